//! Messages that wait in the library's memory, and the blocks that hold them.
//!
//! Blocks come in four sizes to each doubling, so a message takes little more than its own length
//! and a header. Free ones are kept for reuse up to a limit. The word before a message's data points
//! back at the message, since callers hold only the data.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use crate::memory::{Hook, Hooked, List, Ref, Source};
use crate::peer::Peer;
use crate::request::{Flags, Operation};
use crate::wire::Offer;
use crate::{Buffer, Platform, Request, Result, Settings, Status};

/// The hook for the queue that a message waits in.
pub(crate) const WAITING: usize = 0;
const OWNED: usize = 1;
/// The hook for its sender's list of offers that were held back.
pub(crate) const HELD: usize = 2;
const HOOKS: usize = 2 + cfg!(not(target_os = "none")) as usize;

const SMALLEST_BITS: u32 = 8;
/// A board has one size to each doubling, which its arena can reuse best.
const STEP_BITS: u32 = if cfg!(target_os = "none") { 0 } else { 2 };
/// Up to 1 MiB.
const CLASSES: usize = (12 << STEP_BITS) + 1;
const BACK_POINTER: usize = size_of::<usize>();

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Marks: u8 {
        /// It counts against the budget for unexpected data.
        const CHARGED = 1;
        const UNEXPECTED = 1 << 1;
        /// The active-message handler that got it is running.
        const IN_HANDLER = 1 << 2;
        /// It was received or released inside its handler, or its receive was given up.
        const SPENT = 1 << 3;
        /// Part of its data is still on the way.
        const ARRIVING = 1 << 4;
    }
}

pub struct Message<P: Platform> {
    pub(crate) hooks: [Hook<Self>; HOOKS],
    pub(crate) tag: Cell<u64>,
    /// The length of the whole message, whether it is here or not.
    pub(crate) length: Cell<usize>,
    data: Cell<NonNull<u8>>,
    pub(crate) filled: Cell<usize>,
    size: usize,
    /// The sender that waits for an answer. The message holds that peer.
    pub(crate) offer: Cell<Option<(Ref<Peer<P>>, Offer)>>,
    /// Whose share of the budget it takes. A board keeps no accounts.
    sender: Cell<Option<Ref<Peer<P>>>>,
    /// The receive that matched it while fragments were missing.
    pub(crate) waiter: Cell<Option<Ref<Request<P>>>>,
    /// The block that an offer was fetched into before any receive matched it.
    pub(crate) body: Cell<Option<Ref<Self>>>,
    /// Why the rest will never come.
    pub(crate) status: Cell<Status>,
    marks: Cell<Marks>,
    /// Its place in the table of a deep unexpected queue, counted from one, or zero.
    pub(crate) position: Cell<u32>,
}

impl<P: Platform> Hooked for Message<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Message<P> {
    /// # Safety
    /// `data` was handed out for a message of this platform, which has not been released.
    pub unsafe fn from_data(data: NonNull<u8>) -> Ref<Self> {
        // SAFETY: `expose` wrote the pointer there.
        unsafe { data.sub(BACK_POINTER).cast::<Ref<Self>>().read_unaligned() }
    }

    /// The address of the data, for a caller who will hand it back.
    pub(crate) fn expose(message: Ref<Self>) -> NonNull<u8> {
        let data = message.data.get();
        // SAFETY: a block has room for the pointer before its data, and bytes that were skipped
        // since then are not needed again.
        unsafe { data.sub(BACK_POINTER).cast::<Ref<Self>>().write_unaligned(message) };
        data
    }

    pub fn tag(&self) -> u64 {
        self.tag.get()
    }

    pub fn length(&self) -> usize {
        self.length.get()
    }

    pub(crate) fn sender(&self) -> Option<Ref<Peer<P>>> {
        self.sender.get()
    }

    /// Has a receive wait for the rest of the message.
    pub(crate) fn await_rest(message: Ref<Self>, receive: Ref<Request<P>>) {
        message.waiter.set(Some(receive));
        receive.operation.set(Operation::Arriving(message.as_raw().cast()));
    }

    /// The message whose rest a receive that has not ended waits for.
    pub(crate) fn awaited_by(receive: &Request<P>) -> Option<Ref<Self>> {
        let Operation::Arriving(message) = receive.operation.get() else { return None };
        // SAFETY: `await_rest` stored it, and a message is freed only as its waiter ends.
        (!receive.has(Flags::ENDED)).then(|| unsafe { Ref::from_raw(message.cast()) })
    }

    /// Takes an offer off its sender's lists of those that wait for a receive.
    pub(crate) fn unlist_offer(message: Ref<Self>) {
        if !P::IS_BOARD
            && let Some((peer, offer)) = message.offer.get()
        {
            peer.account.held.remove(message);
            if peer.offers.get(offer.send) == Some(message) {
                peer.offers.remove(offer.send);
            }
        }
    }

    /// Whether all of it has arrived in its own block, and its sender waits for nothing.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.offer.get().is_none()
            && self.body.get().is_none()
            && self.status.get() == Status::OK
            && !self.has(Marks::ARRIVING)
    }

    /// What has arrived and was not skipped.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: `append` wrote that many bytes there.
        unsafe { core::slice::from_raw_parts(self.data.get().as_ptr(), self.filled.get()) }
    }

    /// Returns false if the block has no room for all of `bytes`.
    #[inline]
    pub(crate) fn append(&self, bytes: &[u8]) -> bool {
        let used = self.data.get().addr().get() - core::ptr::from_ref(self).addr();
        if bytes.len() > self.size - used - self.filled.get() {
            return false;
        }
        // SAFETY: the block has room behind the filled part, which is all that is ever borrowed.
        let room = unsafe {
            let end = self.data.get().add(self.filled.get());
            core::slice::from_raw_parts_mut(end.as_ptr(), bytes.len())
        };
        crate::link::copy_arrived::<P>(room, bytes);
        self.filled.set(self.filled.get() + bytes.len());
        true
    }

    /// The room of a new message as a receive's buffer. It counts as filled, so the message must
    /// be read only after that receive has succeeded, and freed only after it has ended.
    pub(crate) fn lend(&self) -> Buffer {
        self.filled.set(self.length());
        // SAFETY: the block was taken with room for its length.
        unsafe { Buffer::contiguous(self.data.get().as_ptr(), self.length()) }
    }

    pub(crate) fn skip(&self, length: usize) {
        let length = length.min(self.filled.get());
        // SAFETY: the new start is within the filled part.
        self.data.set(unsafe { self.data.get().add(length) });
        self.filled.set(self.filled.get() - length);
    }

    #[inline]
    pub(crate) fn has(&self, marks: Marks) -> bool {
        self.marks.get().contains(marks)
    }

    #[inline]
    pub(crate) fn mark(&self, marks: Marks, on: bool) {
        self.marks.set(if on { self.marks.get() | marks } else { self.marks.get() - marks });
    }
}

pub(crate) struct Blocks<P: Platform> {
    free: [List<Message<P>, OWNED>; CLASSES],
    /// So that blocks which the caller never released go with the worker.
    live: List<Message<P>, OWNED>,
    cache_room: Cell<usize>,
    pub charged: Cell<usize>,
    source: &'static dyn Source,
}

impl<P: Platform> Blocks<P> {
    const HEADER: usize = size_of::<Message<P>>() + BACK_POINTER;

    pub fn new(source: &'static dyn Source, cache: usize) -> Self {
        Blocks {
            free: [const { List::new() }; CLASSES],
            live: List::new(),
            cache_room: Cell::new(cache),
            charged: Cell::new(0),
            source,
        }
    }

    /// The class of the smallest block of at least this size, and that block's size if it has one.
    #[inline]
    fn class_of(size: usize) -> (usize, usize) {
        let last = size.max(1 << SMALLEST_BITS) - 1;
        let shift = last.ilog2() - STEP_BITS;
        let steps = (last >> shift) + 1;
        let class = ((shift + STEP_BITS + 1 - SMALLEST_BITS) << STEP_BITS) as usize + steps
            - (2 << STEP_BITS);
        (class, if class < CLASSES { steps << shift } else { size })
    }

    fn layout(size: usize) -> Option<Layout> {
        Layout::from_size_align(size, align_of::<Message<P>>()).ok()
    }

    /// Whether blocks with this much room each would fit if no other were taken. Only a board's
    /// limit says that.
    pub fn could_hold(rooms: [usize; 2], settings: &Settings) -> bool {
        let size = |room: usize| {
            let needed = room.checked_add(Self::HEADER + settings.am_alignment.max(8) - 1)?;
            needed.max(1 << SMALLEST_BITS).checked_next_power_of_two()
        };
        let both = size(rooms[0]).zip(size(rooms[1])).and_then(|(a, b)| a.checked_add(b));
        !P::IS_BOARD || both.is_some_and(|both| both <= settings.unexpected_limit)
    }

    /// An empty message with `room` bytes for data, at an address aligned as asked.
    #[inline]
    pub fn take(&self, room: usize, alignment: usize) -> Result<Ref<Message<P>>> {
        // A block and its header are both multiples of a pointer's size.
        let padding = alignment.saturating_sub(BACK_POINTER);
        let needed = room.checked_add(Self::HEADER + padding).ok_or(Status::NO_MEMORY)?;
        let (class, size) = Self::class_of(needed);
        let block = match self.free.get(class).and_then(List::last) {
            Some(cached) => {
                self.free[class].remove(cached);
                self.cache_room.set(self.cache_room.get() + size);
                cached.as_raw()
            }
            None => {
                let chunk = Self::layout(size).and_then(|layout| self.source.take(layout));
                chunk.ok_or(Status::NO_MEMORY)?.cast()
            }
        };
        // SAFETY: the block is ours, and has room for the header, the padding and the data.
        let message = unsafe {
            let data = block.cast::<u8>().add(Self::HEADER);
            block.write(Message {
                hooks: [const { Hook::new() }; HOOKS],
                tag: Cell::new(0),
                length: Cell::new(room),
                data: Cell::new(data.add(data.addr().get().wrapping_neg() & (alignment - 1))),
                filled: Cell::new(0),
                size,
                offer: Cell::new(None),
                sender: Cell::new(None),
                waiter: Cell::new(None),
                body: Cell::new(None),
                status: Cell::new(Status::OK),
                marks: Cell::new(Marks::empty()),
                position: Cell::new(0),
            });
            Ref::from_raw(block)
        };
        self.live.push(message);
        Ok(message)
    }

    #[inline]
    pub fn charge(&self, message: &Message<P>, sender: Ref<Peer<P>>) {
        if !P::IS_BOARD {
            message.sender.set(Some(sender));
            sender.account.charge(message.size);
        }
        message.mark(Marks::CHARGED, true);
        self.charged.set(self.charged.get() + message.size);
    }

    /// Undoes `charge` for the body of a message, whose own charge keeps the sender in use.
    pub fn discharge(&self, body: &Message<P>) {
        if let Some(sender) = body.sender.take() {
            sender.account.refund(body.size);
            body.mark(Marks::CHARGED, false);
            self.charged.set(self.charged.get() - body.size);
        }
    }

    /// The bytes that unexpected data takes.
    pub fn charged(&self) -> usize {
        self.charged.get()
    }

    pub fn in_use(&self) -> usize {
        self.live.iter().count()
    }

    /// The message is in no queue, and is not used again.
    #[inline]
    pub fn give(&self, message: Ref<Message<P>>) {
        if let Some((peer, _)) = message.offer.get() {
            Message::unlist_offer(message);
            message.offer.set(None);
            Peer::let_go(peer);
        }
        if let Some(body) = message.body.take() {
            self.give(body);
        }
        if message.has(Marks::CHARGED) {
            self.charged.set(self.charged.get() - message.size);
        }
        if !P::IS_BOARD
            && let Some(sender) = message.sender.get()
        {
            sender.account.refund(message.size);
            Peer::collect_if_unused(sender);
        }
        self.live.remove(message);
        let room = self.cache_room.get().checked_sub(message.size);
        match (self.free.get(Self::class_of(message.size).0), room) {
            (Some(free), Some(room)) => {
                self.cache_room.set(room);
                free.push(message);
            }
            _ => self.discard(message),
        }
    }

    fn discard(&self, message: Ref<Message<P>>) {
        if let Some(layout) = Self::layout(message.size) {
            // SAFETY: `take` got the block with this layout, and it is on no list.
            unsafe { self.source.give(message.as_raw().cast(), layout) };
        }
    }
}

impl<P: Platform> Drop for Blocks<P> {
    fn drop(&mut self) {
        for list in self.free.iter().chain([&self.live]) {
            while let Some(message) = list.pop() {
                self.discard(message);
            }
        }
    }
}
