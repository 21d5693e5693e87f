//! Requests: operations in flight.
//!
//! A request never moves, and some live in the program's memory. Each ends exactly once, and its
//! status is the last thing written to it. The protocols keep their progress in its fields. What
//! its state and its owner mean is left to them, through [`RequestTypes`].
#![allow(unsafe_code)]

mod options;
mod table;

use core::cell::Cell;
use core::sync::atomic::{AtomicI8, Ordering};

pub use options::{Immediacy, Options, Started};
pub(crate) use table::RequestTable;

use crate::base::callout::{Callback, Handle, Report};
use crate::base::peek::{At, field};
use crate::base::{Buffer, Hook, Hooked, Ref, Status};

/// The hook for the queue that `Place` names, and for the list of deferred completions.
pub(crate) const QUEUED: usize = 0;
/// The hook for the owner's list of requests that wait for the peer, or for a matching index.
pub(crate) const OUTSTANDING: usize = 1;

/// The published status while the callback of a pooled request runs.
const COMPLETING: i8 = 2;

/// The object that holds a [`RequestTable`], and the types that it stores in each request.
pub trait RequestTypes: Sized + 'static {
    type Operation: Copy;
    type Owner: Copy + Default;
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u16 {
        /// It lies in the program's memory.
        const EXTERNAL = 1;
        /// It is from the pool without the program's extension.
        const INTERNAL = 1 << 1;
        /// It returns to its pool when it ends.
        const RELEASED = 1 << 2;
        /// The call that started it has not returned.
        const STARTING = 1 << 3;
        /// Its outcome is final, though perhaps not published.
        const ENDED = 1 << 4;
        /// It follows a fence, so it waits for earlier gets.
        const FENCED = 1 << 5;
        /// It must not overtake earlier operations by a direct copy.
        const BY_MESSAGE = 1 << 6;
        /// It is a send to its own worker, which has read the RTS.
        const RTS_READ = 1 << 7;
        /// It is a send that must not end before a receive has matched it.
        const SYNCHRONOUS = 1 << 8;
        /// It is a send whose endpoint has closed.
        const OUTLASTS_ENDPOINT = 1 << 9;
        /// It is a receive of the program's, and has a message that is not all here.
        const MATCHED = 1 << 10;
        /// It was cancelled too late, and ends early only with a forced close.
        const CANCELLED = 1 << 11;
        /// It is the library's own receive for an RTS that no receive has matched.
        const PREFETCH = 1 << 12;
        /// It is a send whose receiver fetches the data as soon as there is room, matched or not.
        const AUTO_FETCH = 1 << 13;
        /// It is a send whose caller does nothing else meanwhile.
        const BLOCKING = 1 << 14;
        /// It is a send whose receiver has seen the RTS, and neither matched nor fetched it.
        const UNMATCHED = 1 << 15;
    }
}

/// The queue that a request is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Nowhere,
    Posted,
    Endpoint,
    Stream,
    Replies,
    Transfers,
}

pub struct Request<T: RequestTypes> {
    published: AtomicI8,
    pub(crate) outcome: Cell<Status>,
    flags: Cell<Flags>,
    pub(crate) place: Cell<Place>,
    home: Ref<T>,
    hooks: [Hook<Self>; 2],
    pub(crate) tag: Cell<u64>,
    pub(crate) length: Cell<usize>,
    /// How much has been sent or received.
    pub(crate) offset: Cell<usize>,
    id: Cell<u64>,
    pub(crate) owner: Cell<T::Owner>,
    callback: Cell<Option<Callback>>,
    pub(crate) buffer: Cell<Buffer>,
    pub(crate) operation: Cell<T::Operation>,
}

impl<T: RequestTypes> Hooked for Request<T> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<T: RequestTypes> Request<T> {
    /// # Safety
    /// The handle is that of a request of this type, which has not been freed.
    #[inline]
    pub unsafe fn from_handle(handle: Handle) -> Ref<Self> {
        // SAFETY: a handle points just behind its request.
        unsafe { Ref::from_raw(handle.cast::<Self>().sub(1)) }
    }

    #[inline]
    pub(crate) fn handle(request: Ref<Self>) -> Handle {
        // SAFETY: one past the end of an object is a valid address.
        unsafe { request.as_raw().add(1).cast() }
    }

    /// The holder of the request's table.
    #[inline]
    pub(crate) fn home(&self) -> Ref<T> {
        self.home
    }

    /// What frames call the request, or zero. A worker never reuses an id.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id.get()
    }

    /// Any thread may ask. While the callback runs there is no answer: a thread that holds the
    /// worker then finds it in `report`.
    #[inline]
    pub fn status(&self) -> Option<Status> {
        Some(self.published.load(Ordering::Acquire)).filter(|&s| s != COMPLETING).map(Status)
    }

    /// Meaningful once the status is no longer `IN_PROGRESS`.
    #[inline]
    pub fn report(&self) -> Report {
        Report { status: self.outcome.get(), tag: self.tag.get(), length: self.length.get() }
    }

    #[inline]
    pub(crate) fn callback(&self) -> Option<Callback> {
        self.callback.get()
    }

    /// Gives a request in flight a callback, in place of any other.
    ///
    /// # Safety
    /// As for `Options::set_callback`.
    #[inline]
    pub unsafe fn set_callback(&self, callback: Callback) {
        self.callback.set(Some(callback));
    }

    /// Notes an error, unless the request has met one before.
    #[inline]
    pub(crate) fn note_outcome(&self, status: Status) {
        if !self.outcome.get().is_error() {
            self.outcome.set(status);
        }
    }

    #[inline]
    pub(crate) fn has(&self, any: Flags) -> bool {
        self.flags.get().intersects(any)
    }

    #[inline]
    pub(crate) fn raise(&self, flags: Flags) {
        self.flags.set(self.flags.get() | flags);
    }

    /// The call that started the request is about to return it.
    #[inline(always)]
    pub(crate) fn leave_start(request: Ref<Self>) -> Handle {
        request.flags.set(request.flags.get() - Flags::STARTING);
        Self::handle(request)
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.buffer.get().length()
    }

    pub(crate) fn hooks_at(request: At<Self>) -> At<[Hook<Self>; 2]> {
        field!(request, Self, hooks)
    }
}
