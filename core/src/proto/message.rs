//! Messages in the library's memory: unexpected ones, unread stream data, and AM data that is kept.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{Operation, Peer, Platform, Request, Settings, Stack, flow, rndv};
use crate::base::peek::{At, Peek, field};
use crate::base::{Block, Blocks, Source};
use crate::matching::UnexpectedMessage;
use crate::request::Flags;
use crate::wire::Rts;
use crate::{RawBytes, Ref, Result, Status};

pub(crate) use crate::matching::WAITING;

/// The hook for its sender's list of RTSs to fetch.
pub(crate) const TO_FETCH: usize = 2;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Marks: u8 {
        /// It counts against the budget for unexpected data.
        const CHARGED = 1;
        /// It is in the unexpected queue.
        const UNEXPECTED = 1 << 1;
        /// The active-message handler that got it is running.
        const IN_HANDLER = 1 << 2;
        /// Nobody wants it any more: it is freed once its handler returns or its last data arrives.
        const UNWANTED = 1 << 3;
        /// Part of its data is still on the way.
        const ARRIVING = 1 << 4;
        /// It stores a `GroupAbort` that also applies to all later collectives of the group.
        const ONWARD = 1 << 5;
    }
}

/// A block of received bytes, with their metadata.
pub type Message<P> = Block<MessageInfo<P>>;

pub struct MessageInfo<P: Platform> {
    pub(crate) tag: Cell<u64>,
    /// The length of the whole message, including what has not arrived.
    pub(crate) length: Cell<usize>,
    /// For a rendezvous: the sender, which the message retains, and its RTS.
    pub(crate) rts: Cell<Option<(Ref<Peer<P>>, Rts)>>,
    /// The peer whose account is charged for it, with `FLOW_CONTROL`.
    sender: Cell<Option<Ref<Peer<P>>>>,
    /// The receive that matched it while fragments were missing.
    pub(crate) waiter: Cell<Option<Ref<Request<P>>>>,
    /// The block that its data was fetched into before any receive matched its RTS.
    pub(crate) body: Cell<Option<Ref<Message<P>>>>,
    /// An error if the rest will never arrive. For a declined RTS, the status of the FIN.
    pub(crate) status: Cell<Status>,
    marks: Cell<Marks>,
    position: Cell<u32>,
}

impl<P: Platform> UnexpectedMessage for Message<P> {
    const INDEXED: bool = P::MATCH_INDEXES;

    #[inline]
    fn matching_tag(&self) -> u64 {
        self.tag.get()
    }

    #[inline]
    fn position(&self) -> &Cell<u32> {
        &self.position
    }

    #[inline]
    fn note_queued(&self, is_queued: bool) {
        self.mark(Marks::UNEXPECTED, is_queued);
    }
}

impl<P: Platform> Message<P> {
    pub fn tag(&self) -> u64 {
        self.tag.get()
    }

    pub fn length(&self) -> usize {
        self.length.get()
    }

    pub(crate) fn sender(&self) -> Option<Ref<Peer<P>>> {
        self.sender.get()
    }

    /// Returns false if the block has no room for all of `bytes`.
    #[inline]
    pub(crate) fn add<'a>(&self, bytes: impl Into<RawBytes<'a>>) -> bool {
        self.append::<P>(bytes.into())
    }

    /// Stores an RTS, whose sender waits until it is received or declined.
    pub(crate) fn set_rts(&self, sender: Ref<Peer<P>>, rts: Rts) {
        self.rts.set(Some((sender, rts)));
        sender.retain();
    }

    /// Has a receive wait for the rest of the message.
    pub(crate) fn await_rest(message: Ref<Self>, receive: Ref<Request<P>>) {
        message.waiter.set(Some(receive));
        receive.operation.set(Operation::Arriving(message.as_raw().cast()));
    }

    /// The message that a receive waits for since `await_rest`, unless the receive has ended.
    pub(crate) fn awaited_by(receive: &Request<P>) -> Option<Ref<Self>> {
        let Operation::Arriving(message) = receive.operation.get() else { return None };
        // SAFETY: `await_rest` stored the block, which is freed only as its waiter ends.
        (!receive.has(Flags::ENDED)).then(|| unsafe { Ref::from_slot(message.cast()) })
    }

    /// Whether all of it has arrived in its own block, and its sender waits for nothing.
    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.rts.get().is_none()
            && self.body.get().is_none()
            && self.status.get() == Status::OK
            && !self.has(Marks::ARRIVING)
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

/// A worker's messages, and how much of their memory counts as unexpected data.
pub(crate) struct Messages<P: Platform> {
    blocks: Blocks<MessageInfo<P>>,
    charged: Cell<usize>,
}

impl<P: Platform> Messages<P> {
    pub fn new(source: &'static dyn Source, cache: usize) -> Self {
        Messages { blocks: Blocks::new(source, cache), charged: Cell::new(0) }
    }

    /// Whether two blocks of these sizes could ever be stored together.
    pub fn could_hold(rooms: [usize; 2], settings: &Settings) -> bool {
        let size = |room| Blocks::<MessageInfo<P>>::most_size(room, settings.am_alignment);
        let both = size(rooms[0]).zip(size(rooms[1])).and_then(|(a, b)| a.checked_add(b));
        P::GROWS_POOLS || both.is_some_and(|both| both <= settings.unexpected_limit)
    }

    /// An empty message with `room` bytes for data, at an address aligned as asked.
    #[inline]
    pub fn take(&self, room: usize, alignment: usize) -> Result<Ref<Message<P>>> {
        self.blocks.take(room, alignment, || MessageInfo {
            tag: Cell::new(0),
            length: Cell::new(room),
            rts: Cell::new(None),
            sender: Cell::new(None),
            waiter: Cell::new(None),
            body: Cell::new(None),
            status: Cell::new(Status::OK),
            marks: Cell::new(Marks::empty()),
            position: Cell::new(0),
        })
    }

    #[inline]
    pub fn charge(&self, message: &Message<P>, sender: Ref<Peer<P>>) {
        if P::FLOW_CONTROL {
            message.sender.set(Some(sender));
            sender.account.charge(message.size());
        }
        message.mark(Marks::CHARGED, true);
        self.charged.set(self.charged.get() + message.size());
    }

    /// Undoes `charge`, if there was one.
    #[inline]
    pub fn discharge(&self, message: &Message<P>) {
        if !message.has(Marks::CHARGED) {
            return;
        }
        message.mark(Marks::CHARGED, false);
        self.charged.set(self.charged.get() - message.size());
        if P::FLOW_CONTROL
            && let Some(sender) = message.sender.take()
        {
            sender.account.refund(message.size());
            Peer::collect_if_unused(sender);
            flow::note_freed(&sender.stack, message.size());
        }
    }

    /// The bytes that unexpected data takes.
    #[inline]
    pub fn charged(&self) -> usize {
        self.charged.get()
    }

    pub fn in_use(&self) -> usize {
        self.blocks.in_use()
    }

    pub fn inspect_charged(messages: At<Self>, memory: &impl Peek) -> usize {
        field!(messages, Self, charged).get(memory)
    }
}

impl<P: Platform> Stack<P> {
    /// Frees a message that is in no queue. Debug builds catch any later use.
    #[inline]
    pub(crate) fn free_message(&self, message: Ref<Message<P>>) {
        debug_assert!(message.waiter.get().is_none() && !message.has(Marks::IN_HANDLER));
        if let Some((peer, _)) = message.rts.get() {
            rndv::unlist_rts(message);
            Peer::release(peer);
        }
        if P::FLOW_CONTROL
            && let Some(body) = message.body.take()
        {
            self.free_message(body);
        }
        self.messages.discharge(&message);
        // SAFETY: the caller has taken the message off its queue, and its peer's lists were left
        // above.
        unsafe { self.messages.blocks.give(message) };
    }
}
