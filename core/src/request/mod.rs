//! Requests: operations in flight.
//!
//! A request never moves, and some live in the caller's memory. Each ends exactly once, and its
//! status is the last thing written to it.
#![allow(unsafe_code)]

mod group;
mod ledger;
mod operation;

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI8, Ordering};

pub use group::Group;
pub(crate) use ledger::Ledger;
pub(crate) use operation::{Envelope, Operation};

use crate::memory::{Hook, Hooked, Ref};
use crate::peer::Peer;
use crate::{Buffer, Endpoint, Platform, Status, Worker};

/// The hook for the queue that `Place` names.
pub(crate) const QUEUED: usize = 0;
/// The hook for the owner's list of requests that wait for the peer, or for a matching index.
pub(crate) const OPEN: usize = 1;

/// The published status while the callback of a pooled request runs.
const COMPLETING: i8 = 2;

/// How an operation ended. Receives fill in the tag and the length.
#[derive(Clone, Copy, Debug)]
// Side by side, the two words would be stored apart and loaded as one, which stalls the processor.
#[repr(C)]
pub struct Report {
    pub tag: u64,
    pub status: Status,
    pub length: usize,
}

impl Report {
    pub const fn of(status: Status) -> Report {
        Report { status, tag: 0, length: 0 }
    }
}

/// What the caller knows a request by: the address just behind it.
pub type Handle = NonNull<c_void>;

#[derive(Clone, Copy)]
pub enum Started {
    /// It ended or was refused within the call, and no callback runs.
    Finished(Report),
    Pending(Handle),
}

impl Started {
    pub const DONE: Started = Started::Finished(Report::of(Status::OK));

    pub const fn refused(status: Status) -> Started {
        Started::Finished(Report::of(status))
    }
}

/// `run` adapts the report to the signature of `target`.
#[derive(Clone, Copy)]
pub struct Callback {
    pub run: unsafe fn(&Callback, Handle, &Report),
    pub target: *const c_void,
    pub user_data: *mut c_void,
}

/// Whether an operation may end within the call that starts it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Immediacy {
    #[default]
    Allowed,
    /// A handle is returned in any case.
    Never,
    /// An operation that would have to wait is refused with `NO_RESOURCE`.
    Required,
}

#[derive(Clone, Copy, Default)]
enum Storage {
    #[default]
    Pooled,
    External(Handle),
    Detached,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub immediacy: Immediacy,
    /// Whether the caller will do nothing else until this send has ended.
    pub is_blocking: bool,
    storage: Storage,
    callback: Option<Callback>,
}

impl Options {
    /// For an operation whose handle nobody uses. It frees itself.
    pub const DETACHED: Options = Options {
        immediacy: Immediacy::Allowed,
        is_blocking: false,
        storage: Storage::Detached,
        callback: None,
    };

    /// # Safety
    /// The callback can be run until the operation has ended.
    #[inline]
    pub unsafe fn set_callback(&mut self, callback: Callback) {
        self.callback = Some(callback);
    }

    /// # Safety
    /// Before `handle` there is aligned room for a request, until the operation has ended.
    #[inline]
    pub unsafe fn set_storage(&mut self, handle: Handle) {
        self.storage = Storage::External(handle);
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u16 {
        const EXTERNAL = 1;
        /// From the pool without the caller's extension.
        const INTERNAL = 1 << 1;
        /// It returns to its pool when it ends.
        const RELEASED = 1 << 2;
        /// The call that started it has not returned.
        const STARTING = 1 << 3;
        /// Its outcome is settled, though perhaps not published.
        const ENDED = 1 << 4;
        /// It follows a fence, so it waits for earlier gets.
        const FENCED = 1 << 5;
        /// It must not overtake earlier operations by a direct copy.
        const BY_MESSAGE = 1 << 6;
        /// Its offer to its own worker has been read.
        const OFFER_READ = 1 << 7;
        /// It is a send that must not end before a receive has matched it.
        const SYNCHRONOUS = 1 << 8;
        /// It is a send whose endpoint has closed.
        const OUTLASTS_ENDPOINT = 1 << 9;
        /// It is a receive of the caller's, and has a message that is not all here.
        const MATCHED = 1 << 10;
        /// It was cancelled too late, and ends early only if its peer is given up.
        const CANCELLED = 1 << 11;
        /// It fetches an offer that no receive has matched.
        const PREFETCH = 1 << 12;
        /// It is an offer that its receiver fetches as soon as there is room, matched or not.
        const HELD = 1 << 13;
        /// It is a send whose caller does nothing else meanwhile.
        const BLOCKING = 1 << 14;
        /// It is an offer that its receiver has seen, and neither matched nor buffered.
        const UNMATCHED = 1 << 15;
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Nowhere,
    Posted,
    Endpoint,
    Stream,
    Replies,
    Transfers,
}

pub(crate) enum Owner<P: Platform> {
    Worker,
    Endpoint(Ref<Endpoint<P>>),
    Peer(Ref<Peer<P>>),
}

impl<P: Platform> Clone for Owner<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Owner<P> {}

pub struct Request<P: Platform> {
    published: AtomicI8,
    pub(crate) outcome: Cell<Status>,
    flags: Cell<Flags>,
    pub(crate) place: Cell<Place>,
    worker: Ref<Worker<P>>,
    pub(crate) hooks: [Hook<Self>; 2],
    pub(crate) tag: Cell<u64>,
    pub(crate) length: Cell<usize>,
    /// How much has been sent or received.
    pub(crate) offset: Cell<usize>,
    /// Its name on the wire, or zero.
    pub(crate) serial: Cell<u64>,
    pub(crate) owner: Cell<Owner<P>>,
    pub(crate) callback: Cell<Option<Callback>>,
    pub(crate) buffer: Cell<Buffer>,
    pub(crate) operation: Cell<Operation>,
}

impl<P: Platform> Hooked for Request<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Request<P> {
    /// # Safety
    /// The handle is that of a request of this platform, which has not been freed.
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

    #[inline]
    pub fn worker(&self) -> Ref<Worker<P>> {
        self.worker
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

    /// What the request is doing, for people.
    pub fn describe(&self) -> &'static str {
        self.operation.get().name()
    }

    /// Gives a request in flight a callback, in place of any other.
    ///
    /// # Safety
    /// As for `Options::set_callback`.
    #[inline]
    pub unsafe fn set_callback(&self, callback: Callback) {
        self.callback.set(Some(callback));
    }

    /// Hands the request back. One in flight finishes first, with or without its callback.
    #[inline]
    pub fn release(request: Ref<Self>, keep_callback: bool) {
        // All is read before anything is written, which spares the processor a wait.
        let has_ended = request.published.load(Ordering::Relaxed) <= Status::OK.0;
        let flags = request.flags.get();
        if !flags.intersects(Flags::EXTERNAL | Flags::RELEASED) {
            if has_ended {
                // The library's own requests are released from the start.
                request.worker.requests.pooled.give(request);
            }
            request.flags.set(flags | Flags::RELEASED);
        }
        if !keep_callback {
            request.callback.set(None);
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

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.buffer.get().length()
    }

    /// Stores received bytes. After a first error the rest is passed over, and the error is kept.
    #[inline]
    pub(crate) fn store(&self, offset: usize, bytes: &[u8]) {
        let mut buffer = self.buffer.get();
        if self.outcome.get().is_error() {
            return;
        }
        let result = if buffer.start().is_some() {
            buffer.unpack::<P>(offset, bytes)
        } else {
            let result = self.worker.in_datatype(|| buffer.unpack::<P>(offset, bytes));
            self.buffer.set(buffer);
            result
        };
        self.outcome.set(result.into());
    }

    /// Fills `to` from the buffer at the current offset, and returns how much.
    pub(crate) fn load(&self, to: &mut [u8]) -> usize {
        let mut buffer = self.buffer.get();
        let packed = self.worker.in_datatype(|| buffer.pack(self.offset.get(), to));
        self.buffer.set(buffer);
        packed
    }

    pub(crate) fn endpoint(&self) -> Option<Ref<Endpoint<P>>> {
        if let Owner::Endpoint(endpoint) = self.owner.get() { Some(endpoint) } else { None }
    }

    pub(crate) fn peer(&self) -> Option<Ref<Peer<P>>> {
        match self.owner.get() {
            Owner::Worker => None,
            Owner::Endpoint(endpoint) => Some(endpoint.peer()),
            Owner::Peer(peer) => Some(peer),
        }
    }
}
