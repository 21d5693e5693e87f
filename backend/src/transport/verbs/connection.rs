//! One RC queue pair on the worker's thread: its credits, its received frames and its work
//! requests.
//!
//! A connection outlives its link. It then sends a disconnect message and finishes its work
//! requests. It is destroyed only after the NIC has had time to complete every SRQ buffer that it
//! took.
#![allow(unsafe_code)]

use std::cell::{Cell, Ref, RefCell};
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
use super::rdma::Report;
use super::receives::{Share, WIDEST_WINDOW};
use super::resources::NewConnection;
use super::slots::Slot;
use crate::log;
use crate::transport::{NewLane, Origin};

/// The most work requests in a send queue.
pub const DEPTH: usize = 128;
/// The last entries of the send queue are kept for credits, probes and the disconnect message.
const SPARE: usize = 4;
const SIGNAL_EVERY: usize = 16;
/// The `wr_id` of a send that is not in `posted`. Sends have odd ids, and receives even ones.
pub const UNTRACKED: u64 = u64::MAX;

/// What a work request keeps alive until it completes.
#[derive(Default)]
pub struct Posted {
    /// Whether it carries a frame, as opposed to a probe, credits or a disconnect message.
    pub is_frame: bool,
    pub slot: Option<Slot>,
    pub registration: Option<Rc<Registration>>,
    pub report: Option<Report>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The dialling side's queue pair may not be connected yet.
    Unconfirmed,
    Ready,
    Linked,
    /// The link is gone, and this disconnect code is still to be sent.
    Disconnecting(u8),
    Disconnected,
}

pub struct Connection {
    pub pair: Arc<QueuePair>,
    credits: Cell<usize>,
    /// Credits that the peer has not been told of. Their buffers may still wait to be posted.
    owed: Cell<usize>,
    window: Cell<usize>,
    posted: RefCell<VecDeque<Posted>>,
    /// The number of the oldest request in `posted`.
    completed: Cell<u64>,
    unsignalled: Cell<usize>,
    /// How many of the requests hold a slot.
    slots_held: Cell<usize>,
    /// While this is set, the newest requests wait in `chain`.
    is_batching: Cell<bool>,
    chain: RefCell<Chain>,
    /// The buffers that hold frames. The core has borrowed the first `borrowed` of them.
    received: RefCell<VecDeque<NonNull<[u8]>>>,
    borrowed: Cell<usize>,
    stage: Cell<Stage>,
    /// Why nothing more is sent or received.
    end: Cell<Option<Status>>,
    is_shut: Cell<bool>,

    pub health: Health,
    share: RefCell<Share>,
    pub theirs: QpInfo,
    pub lane: NewLane,
}

impl Connection {
    pub fn new(NewConnection { pair, share, theirs, lane }: NewConnection) -> Connection {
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
            received: RefCell::new(VecDeque::with_capacity(WIDEST_WINDOW)),
            borrowed: Cell::new(0),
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
            lane,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage.get()
    }

    pub fn set_linked(&self) {
        self.stage.set(Stage::Linked);
    }

    #[inline]
    pub fn end(&self) -> Option<Status> {
        self.end.get()
    }

    pub fn is_shut(&self) -> bool {
        self.is_shut.get()
    }

    /// The work requests that have not completed, the oldest first.
    pub fn posted(&self) -> Ref<'_, VecDeque<Posted>> {
        self.posted.borrow()
    }

    pub fn completed(&self) -> u64 {
        self.completed.get()
    }

    /// Whether the newest work request is unsignalled, so that no completion is due for it.
    pub fn has_unsignalled(&self) -> bool {
        self.unsignalled.get() > 0
    }

    /// The service thread has posted an unsignalled probe.
    pub fn note_unsignalled(&self) {
        self.unsignalled.set(self.unsignalled.get() + 1);
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.credits.get() > 0
    }

    #[inline]
    pub fn take_credit(&self) {
        self.credits.set(self.credits.get() - 1);
    }

    pub fn set_batching(&self, is_batching: bool) {
        self.is_batching.set(is_batching);
    }

    /// Borrows the next buffer that holds a frame, until `release`.
    #[inline]
    pub fn next_buffer(&self) -> Option<NonNull<[u8]>> {
        let buffer = *self.received.borrow().get(self.borrowed.get())?;
        self.borrowed.set(self.borrowed.get() + 1);
        Some(buffer)
    }

    pub fn has_next_buffer(&self) -> bool {
        self.received.borrow().len() > self.borrowed.get()
    }

    /// Releases every borrowed buffer but the one that starts at this address.
    pub fn release_except(&self, rail: &Rail, start: usize) {
        let place = self.received.borrow().iter().position(|buffer| buffer.addr().get() == start);
        self.received.borrow_mut().swap(0, place.expect("a pinned frame is borrowed"));
        self.release(rail, 1);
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
    /// The request's bytes go inline, or stay valid for as long as `keeps` is kept.
    #[inline]
    pub unsafe fn post(&self, rail: &Rail, send: Send, keeps: Posted, must_signal: bool) {
        let signalled = must_signal
            || self.unsignalled.get() + 1 >= SIGNAL_EVERY
            || rail.is_half_full()
            || keeps.slot.is_some() && rail.slots.are_scarce();
        self.unsignalled.set(if signalled { 0 } else { self.unsignalled.get() + 1 });
        let number = self.completed.get() + self.posted.borrow().len() as u64;
        self.slots_held.set(self.slots_held.get() + usize::from(keeps.slot.is_some()));
        self.posted.borrow_mut().push_back(keeps);
        rail.note_posted();
        rail.stats.note_request(send.is_inline(), signalled);
        let send = send.named(number << 1 | 1, signalled);
        // SAFETY: inline bytes are copied by the post or into the chain. Other bytes stay valid
        // while `keeps` is in `posted`, as the caller guarantees.
        unsafe {
            if !self.is_batching.get() {
                self.post_now(rail, &mut [send]);
            } else if self.chain.borrow_mut().add(send) {
                self.post_chain(rail);
            }
        }
    }

    #[inline]
    pub fn post_chain(&self, rail: &Rail) {
        // SAFETY: the chain has the inline bytes, and `posted` keeps the others valid.
        self.chain.borrow_mut().drain(|requests| unsafe { self.post_now(rail, requests) });
    }

    /// # Safety
    /// As for `QueuePair::post`.
    #[inline]
    unsafe fn post_now(&self, rail: &Rail, requests: &mut [Send]) {
        // After a shutdown, the flush of this request would complete earlier ones that never left.
        if self.is_shut.get() {
            return;
        }
        rail.stats.note_post();
        // SAFETY: `QueuePair::post` has the same contract as this function.
        if let Err(error) = unsafe { self.pair.post(requests) } {
            log!(Diag, "cannot post to {}: {error}", rail.name());
            self.fail(rail, Status::IO_ERROR);
        }
    }

    /// Sends the `length` bytes behind the prefix in `slot`. Returns whether it keeps the slot.
    #[inline]
    pub fn send(&self, rail: &Rail, slot: Slot, length: usize, disconnect: u8) -> bool {
        let is_due = self.owed.get() >= self.window.get() / 4;
        let credits = if is_due && rail.repost() { self.owed.take() as u16 } else { 0 };
        let starved = length > 0 && self.credits.get() == 0;
        let is_inline = PREFIX + length <= self.pair.inline;
        let key = (!is_inline).then(|| rail.slots.key());
        let keeps = Posted { is_frame: length > 0, slot: key.and(Some(slot)), ..Posted::default() };
        // SAFETY: the slot is the caller's, and is kept unless its bytes go inline.
        unsafe {
            let mut start = Filler(std::slice::from_raw_parts_mut(slot.as_ptr(), PREFIX));
            start.put(Prefix { credits, starved, disconnect });
            let send = Send::message().bytes(slot.as_ptr(), PREFIX + length, key);
            self.post(rail, send, keeps, disconnect != 0);
        }
        !is_inline
    }

    /// Sends a control message, if credits or a disconnect are due and no frame has carried them.
    /// Without room, the rail tries again after the next completion.
    #[inline]
    pub fn send_control(&self, rail: &Rail) {
        let disconnect = match self.stage.get() {
            Stage::Linked if self.owed.get() >= self.window.get() / 2 => 0,
            Stage::Disconnecting(disconnect) => disconnect,
            _ => return,
        };
        let Some(slot) = self.has_spare_room(rail).then(|| rail.slots.take()).flatten() else {
            if self.end.get().is_none() {
                rail.defer_control();
            }
            return;
        };
        if !self.send(rail, slot, 0, disconnect) {
            rail.slots.give(slot);
        }
        if disconnect != 0 {
            self.stage.set(Stage::Disconnected);
        }
    }

    /// Posts an empty RDMA write, so that the peer's NIC acknowledges all that was posted before.
    pub fn probe(&self, rail: &Rail) {
        if self.has_spare_room(rail) {
            // SAFETY: the write has no bytes.
            unsafe { self.post(rail, Send::probe(), Posted::default(), true) };
        }
    }

    /// Releases every borrowed buffer but the first `kept`.
    pub fn release(&self, rail: &Rail, kept: usize) {
        let borrowed = self.borrowed.replace(kept);
        for buffer in self.received.borrow_mut().drain(kept..borrowed) {
            rail.recycle(buffer.cast());
        }
        self.owed.set(self.owed.get() + borrowed - kept);
        self.send_control(rail);
    }

    /// Handles a receive completion. Returns whether the lane must be woken.
    pub fn on_receive(&self, rail: &Rail, buffer: NonNull<u8>, done: Completion) -> bool {
        // SAFETY: the NIC has written that many bytes, and the buffer is not posted.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.as_ptr(), done.length) };
        let prefix: Prefix = Cursor(bytes).take().unwrap_or_default();
        let is_wanted =
            matches!(self.stage.get(), Stage::Unconfirmed | Stage::Ready | Stage::Linked);
        let is_frame = done.length > PREFIX && is_wanted;
        let fits = self.received.borrow().len() < self.window.get();
        if is_frame && fits {
            self.received
                .borrow_mut()
                .push_back(NonNull::slice_from_raw_parts(buffer, done.length));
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
        self.health.note_received();
        self.credits.set(self.credits.get() + usize::from(prefix.credits));
        if self.stage.get() == Stage::Unconfirmed {
            self.stage.set(Stage::Ready);
            rail.note_change();
        }
        if prefix.starved && is_wanted && self.window.get() < WIDEST_WINDOW {
            let more = self.share.borrow_mut().widen();
            self.window.set(self.window.get() + more);
            self.owed.set(self.owed.get() + more);
            self.send_control(rail);
        }
        if prefix.disconnect != 0 {
            self.end.set(self.end.get().or(Some(Status::CONNECTION_RESET)));
            if prefix.disconnect == Prefix::WORKER_ENDS && self.lane.ids.failover {
                rail.note_ended(self.lane.remote.worker);
            }
        }
        is_frame || prefix.disconnect != 0
    }

    /// Handles a send completion. It also completes all earlier work requests, which have
    /// succeeded.
    pub fn on_sent(&self, rail: &Rail, done: Completion) {
        let status = match done.status {
            IBV_WC_SUCCESS => Status::OK,
            error => health::on_error(self, rail, error),
        };
        let count = (done.id >> 1).wrapping_add(1).wrapping_sub(self.completed.get());
        if count == 0 || count > self.posted.borrow().len() as u64 {
            return;
        }
        for _ in 1..count {
            self.retire(rail, Status::OK);
        }
        // A write that is followed by a read has its report in that read.
        if status == Status::INVALID_ADDR && self.posted.borrow()[0].report.is_none() {
            self.retire(rail, status);
        }
        self.retire(rail, status);
    }

    fn retire(&self, rail: &Rail, status: Status) {
        let Some(posted) = self.posted.borrow_mut().pop_front() else { return };
        self.completed.set(self.completed.get() + 1);
        self.slots_held.set(self.slots_held.get() - usize::from(posted.slot.is_some()));
        rail.retire(posted, status);
    }

    /// Fails the work requests whose completions never came. The QP is in the error state.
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
            rail.note_change();
        }
    }

    /// Starts to disconnect, because the link is gone or there will never be one.
    pub fn close(&self, rail: &Rail, disconnect: u8) {
        self.lane.end_pending();
        self.stage.set(Stage::Disconnecting(disconnect));
        self.borrowed.set(self.received.borrow().len());
        self.release(rail, 0);
    }

    pub fn holds_frames(&self) -> bool {
        self.posted.borrow().iter().any(|posted| posted.is_frame)
    }

    /// Whether the peer has received all that it ever will.
    pub fn is_finished(&self) -> bool {
        self.end.get().is_some()
            || self.stage.get() == Stage::Disconnected && self.posted.borrow().is_empty()
    }
}
