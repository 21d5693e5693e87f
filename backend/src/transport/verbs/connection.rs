//! One reliable connection, as its worker sees it: credits, frames received, and requests posted.
//!
//! It outlives its link. It then says farewell, finishes its works, and is destroyed only after the
//! adapter has had time to hand back every receive buffer that it took.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::Status;
use ferrolane_core::wire::{Cursor, Filler, Prefix, QpInfo};

use super::PREFIX;
use super::health::{self, Health};
use super::ibv::abi::IBV_WC_SUCCESS;
use super::ibv::{Chain, Completion, QueuePair, Registration, Send};
use super::rail::Rail;
use super::receives::{Share, WIDEST_WINDOW};
use super::resources::Arrival;
use super::slots::Slot;
use super::work::Report;
use crate::log;
use crate::transport::{NewLane, Origin};

/// The most requests in a send queue.
pub const DEPTH: usize = 128;
/// The last places in the queue are for credits, probes and the farewell.
const SPARE: usize = 4;
const SIGNAL_EVERY: usize = 16;
/// The ids of sends are odd, and those of receives even. This one is in no list.
pub const UNCOUNTED: u64 = u64::MAX;

/// What a request holds until it completes.
#[derive(Default)]
pub struct Posted {
    /// Whether it is a frame, and not a probe, credits or a farewell.
    pub is_frame: bool,
    pub slot: Option<Slot>,
    pub registration: Option<Rc<Registration>>,
    pub report: Option<Report>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The caller's queue pair may not be connected yet.
    Unconfirmed,
    Ready,
    Linked,
    /// Its link is gone, and this farewell is still to be sent.
    Leaving(u8),
    Left,
}

pub struct Connection {
    pub pair: Arc<QueuePair>,
    pub credits: Cell<usize>,
    /// Credits that the peer has not been told of. Their buffers may still wait to be posted.
    owed: Cell<usize>,
    window: Cell<usize>,
    pub posted: RefCell<VecDeque<Posted>>,
    /// The number of the oldest request in `posted`.
    pub completed: Cell<u64>,
    pub unsignalled: Cell<usize>,
    /// How many of the requests hold a slot.
    slots_held: Cell<usize>,
    /// While this is set, the newest requests wait in `chain`.
    pub is_batching: Cell<bool>,
    chain: RefCell<Chain>,
    /// Buffers with frames, of which the first `lent` are on loan.
    pub inbox: RefCell<VecDeque<NonNull<[u8]>>>,
    pub lent: Cell<usize>,
    pub stage: Cell<Stage>,
    /// Why nothing more is sent or received.
    pub end: Cell<Option<Status>>,
    pub is_shut: Cell<bool>,

    pub health: Health,
    share: RefCell<Share>,
    pub theirs: QpInfo,
    pub origin: NewLane,
}

impl Connection {
    pub fn new(Arrival { pair, share, theirs, lane }: Arrival) -> Connection {
        Connection {
            pair,
            credits: Cell::new(theirs.window.into()),
            owed: Cell::new(0),
            window: Cell::new(share.window),
            posted: RefCell::new(VecDeque::with_capacity(DEPTH)),
            completed: Cell::new(0),
            unsignalled: Cell::new(0),
            slots_held: Cell::new(0),
            is_batching: Cell::new(false),
            chain: RefCell::new(Chain::new()),
            inbox: RefCell::new(VecDeque::with_capacity(WIDEST_WINDOW)),
            lent: Cell::new(0),
            stage: Cell::new(if lane.origin == Origin::Dialled {
                Stage::Ready
            } else {
                Stage::Unconfirmed
            }),
            end: Cell::new(None),
            is_shut: Cell::new(false),

            health: Health::default(),
            share: RefCell::new(share),
            theirs,
            origin: lane,
        }
    }

    #[inline]
    pub fn has_room(&self, rail: &Rail) -> bool {
        self.end.get().is_none() && self.posted.borrow().len() < DEPTH - SPARE && rail.has_room()
    }

    fn has_spare_room(&self, rail: &Rail) -> bool {
        self.end.get().is_none() && self.posted.borrow().len() < DEPTH && rail.has_spare_room()
    }

    #[inline]
    pub fn may_take_slot(&self, rail: &Rail) -> bool {
        rail.slots.can_spare(self.slots_held.get())
    }

    /// # Safety
    /// The request's bytes go inline, or stay valid for as long as `holds` is kept.
    #[inline]
    pub unsafe fn post(&self, rail: &Rail, send: Send, holds: Posted, must_signal: bool) {
        let signalled = must_signal
            || self.unsignalled.get() + 1 >= SIGNAL_EVERY
            || rail.is_crowded()
            || holds.slot.is_some() && rail.slots.are_scarce();
        self.unsignalled.set(if signalled { 0 } else { self.unsignalled.get() + 1 });
        let number = self.completed.get() + self.posted.borrow().len() as u64;
        self.slots_held.set(self.slots_held.get() + usize::from(holds.slot.is_some()));
        self.posted.borrow_mut().push_back(holds);
        rail.outstanding.set(rail.outstanding.get() + 1);
        rail.stats.note_request(send.is_inline(), signalled);
        let send = send.named(number << 1 | 1, signalled);
        // SAFETY: promised by the caller.
        unsafe {
            if !self.is_batching.get() {
                self.hand_over(rail, &mut [send]);
            } else if self.chain.borrow_mut().add(send) {
                self.post_chain(rail);
            }
        }
    }

    #[inline]
    pub fn post_chain(&self, rail: &Rail) {
        // SAFETY: the chain has the inline bytes, and `posted` keeps the others valid.
        self.chain.borrow_mut().drain(|requests| unsafe { self.hand_over(rail, requests) });
    }

    /// # Safety
    /// As for `QueuePair::post`.
    #[inline]
    unsafe fn hand_over(&self, rail: &Rail, requests: &mut [Send]) {
        // A flushed completion would pass for the success of earlier requests that never left.
        if self.is_shut.get() {
            return;
        }
        rail.stats.note_post();
        // SAFETY: promised by the caller.
        if let Err(error) = unsafe { self.pair.post(requests) } {
            log!(Diag, "cannot post to {}: {error}", rail.name());
            self.fail(rail, Status::IO_ERROR);
        }
    }

    /// Sends the `length` bytes behind the prefix in `slot`. Returns whether it keeps the slot.
    #[inline]
    pub fn send(&self, rail: &Rail, slot: Slot, length: usize, farewell: u8) -> bool {
        let is_due = self.owed.get() >= self.window.get() / 4;
        let credits = if is_due && rail.repost() { self.owed.take() as u16 } else { 0 };
        let starved = length > 0 && self.credits.get() == 0;
        let is_inline = PREFIX + length <= self.pair.inline;
        let key = (!is_inline).then(|| rail.slots.key());
        let holds = Posted { is_frame: length > 0, slot: key.and(Some(slot)), ..Posted::default() };
        // SAFETY: the slot is the caller's, and is kept unless its bytes go inline.
        unsafe {
            let mut start = Filler(std::slice::from_raw_parts_mut(slot.as_ptr(), PREFIX));
            start.put(Prefix { credits, starved, disconnect: farewell });
            let send = Send::message().bytes(slot.as_ptr(), PREFIX + length, key);
            self.post(rail, send, holds, farewell != 0);
        }
        !is_inline
    }

    /// Sends the credits or the farewell that no frame will carry, or has the rail come back.
    #[inline]
    pub fn settle(&self, rail: &Rail) {
        let farewell = match self.stage.get() {
            Stage::Linked if self.owed.get() >= self.window.get() / 2 => 0,
            Stage::Leaving(farewell) => farewell,
            _ => return,
        };
        let Some(slot) = self.has_spare_room(rail).then(|| rail.slots.take()).flatten() else {
            return rail.is_unsettled.set(rail.is_unsettled.get() || self.end.get().is_none());
        };
        if !self.send(rail, slot, 0, farewell) {
            rail.slots.give(slot);
        }
        if farewell != 0 {
            self.stage.set(Stage::Left);
        }
    }

    /// Has the peer's adapter acknowledge all that was posted. Its program takes no part.
    pub fn probe(&self, rail: &Rail) {
        if self.has_spare_room(rail) {
            // SAFETY: the write has no bytes.
            unsafe { self.post(rail, Send::probe(), Posted::default(), true) };
        }
    }

    /// Ends the loan of every frame but the first `kept`.
    pub fn release(&self, rail: &Rail, kept: usize) {
        let lent = self.lent.replace(kept);
        self.inbox.borrow_mut().drain(kept..lent).for_each(|buffer| rail.recycle(buffer.cast()));
        self.owed.set(self.owed.get() + lent - kept);
        self.settle(rail);
    }

    /// Returns whether the lane has news.
    pub fn on_receive(&self, rail: &Rail, buffer: NonNull<u8>, done: Completion) -> bool {
        // SAFETY: the adapter has written that much.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.as_ptr(), done.length) };
        let prefix: Prefix = Cursor(bytes).take().unwrap_or_default();
        let is_wanted =
            matches!(self.stage.get(), Stage::Unconfirmed | Stage::Ready | Stage::Linked);
        let is_frame = done.length > PREFIX && is_wanted;
        let fits = self.inbox.borrow().len() < self.window.get();
        if is_frame && fits {
            self.inbox.borrow_mut().push_back(NonNull::slice_from_raw_parts(buffer, done.length));
        } else {
            rail.recycle_at_once(buffer);
        }
        if done.status != IBV_WC_SUCCESS {
            health::on_error(self, rail, done.status);
            return true;
        }
        if is_frame && !fits {
            log!(Error, "a peer sent more than its credit; run both sides on the same release");
            self.fail(rail, Status::IO_ERROR);
        }
        self.health.note_life();
        self.credits.set(self.credits.get() + usize::from(prefix.credits));
        if self.stage.get() == Stage::Unconfirmed {
            self.stage.set(Stage::Ready);
            rail.needs_review.set(true);
        }
        if prefix.starved && is_wanted && self.window.get() < WIDEST_WINDOW {
            let more = self.share.borrow_mut().widen();
            self.window.set(self.window.get() + more);
            self.owed.set(self.owed.get() + more);
            self.settle(rail);
        }
        if prefix.disconnect != 0 {
            self.end.set(self.end.get().or(Some(Status::CONNECTION_RESET)));
            if prefix.disconnect == Prefix::WORKER_ENDS && self.origin.call.failover {
                rail.note_departure(self.origin.remote.worker);
            }
        }
        is_frame || prefix.disconnect != 0
    }

    /// A completion stands for every request before it, and those did not fail.
    pub fn on_sent(&self, rail: &Rail, done: Completion) {
        let status = match done.status {
            IBV_WC_SUCCESS => Status::OK,
            error => health::on_error(self, rail, error),
        };
        let count = (done.id >> 1).wrapping_add(1).wrapping_sub(self.completed.get());
        if count == 0 || count > self.posted.borrow().len() as u64 {
            return;
        }
        (1..count).for_each(|_| self.retire(rail, Status::OK));
        // A write that has a read behind it is reported with that.
        if status == Status::INVALID_ADDR && self.posted.borrow()[0].report.is_none() {
            self.retire(rail, status);
        }
        self.retire(rail, status);
    }

    fn retire(&self, rail: &Rail, status: Status) {
        let Some(posted) = self.posted.borrow_mut().pop_front() else { return };
        self.completed.set(self.completed.get() + 1);
        self.slots_held.set(self.slots_held.get() - usize::from(posted.slot.is_some()));
        rail.outstanding.set(rail.outstanding.get() - 1);
        match posted.report {
            Some(report) => rail.finished.borrow_mut().push_back((report, status, posted.slot)),
            None => _ = posted.slot.map(|slot| rail.slots.give(slot)),
        }
    }

    /// Gives up on the requests whose completions never came. The pair has been shut.
    pub fn abandon(&self, rail: &Rail) {
        while !self.posted.borrow().is_empty() {
            self.retire(rail, Status::ENDPOINT_TIMEOUT);
        }
    }

    /// Stops all traffic in both directions.
    pub fn fail(&self, rail: &Rail, status: Status) {
        self.end.set(self.end.get().or(Some(status)));
        if !self.is_shut.replace(true) {
            self.pair.shut();
            self.health.note_shut();
            rail.needs_review.set(true);
        }
    }

    /// The link is gone, or there will never be one.
    pub fn leave(&self, rail: &Rail, farewell: u8) {
        self.origin.end_pending();
        self.stage.set(Stage::Leaving(farewell));
        self.lent.set(self.inbox.borrow().len());
        self.release(rail, 0);
    }

    pub fn holds_frames(&self) -> bool {
        self.posted.borrow().iter().any(|posted| posted.is_frame)
    }

    /// Whether the peer has all that it is ever going to get.
    pub fn is_finished(&self) -> bool {
        self.end.get().is_some()
            || self.stage.get() == Stage::Left && self.posted.borrow().is_empty()
    }
}
