//! The one ordered flow of frames to a peer, on whichever of its lanes is best: the active lane.
//!
//! Frames bear no number on the wire. A lane that becomes active starts with `Resume`, and both
//! ends count from there. With failover the sender keeps a copy of each frame until the receiver's
//! `Ack`, and resumes at the oldest copy:
//!
//! ```text
//! sender                                              receiver
//!   lane A: Resume 0, frames 0 1 2 ------------------> counts 0 1 2
//!   lane A: frames 3 4 ------X  lane A is lost
//!   lane B: Ack, LaneDown A, Resume 0, frames 0 to 4 -> drops 0 1 2, counts 3 4
//! ```
//!
//! Without failover a new lane resumes at the next frame, and the receiver leaves that frame in its
//! link until the old lane has delivered the earlier ones.
//!
//! `ConnTypes::FAILOVER` says that the platform can have several lanes at all. `Lane::failover` says
//! that a lane was dialled for failover, and the session `has_failover` once it has such a lane. It
//! `replays` only once it has used one that is not shared memory, which cannot lose a frame.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};

use super::lane::OF_SESSION;
use super::replay::{ACK_EVERY, Replay, footprint};
use super::{ConnTypes, Event, Lane, LaneView, State};
use crate::base::peek::{At, Peek, field};
use crate::base::{HostOnly, List, Ref, Result, Source};
use crate::link::{Caps, Link, Rdma, room};
use crate::wire::Header;

const LOSSES: usize = 8;

/// Where a lane's next numbered frame lies in the sequence of those that have taken effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sequence {
    Next,
    /// It is a replay of a frame that has taken effect, and is dropped.
    Duplicate,
    /// Earlier frames are still on another lane.
    Early,
    /// No `Resume` has come before it.
    Unnumbered,
}

/// What only a session with failover needs.
#[derive(Default)]
struct Recovery {
    /// The bytes received since the last `Ack` was sent.
    unacknowledged: Cell<usize>,
    /// How many sent frames a flush has shown to have taken effect.
    confirmed: Cell<u64>,
    /// The token for the next `LaneDown`.
    lane_down: Cell<Option<u64>>,
    /// The lanes that were lost last, newest first. Every new lane reports them, because a peer
    /// that still counts on one would retire its successors as duplicates, one after the other.
    lost: Cell<[Option<u64>; LOSSES]>,
    replay: RefCell<Option<Replay>>,
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub(crate) struct Session<T: ConnTypes> {
    /// The active lane, while new numbered frames may be put on it.
    open: Cell<Option<Ref<Lane<T>>>>,
    sent: Cell<u64>,
    received: Cell<u64>,
    /// Whether it has had a lane with failover. From then on, no other lane takes traffic.
    failover: Cell<bool>,
    replays: Cell<bool>,
    /// Whether `send_control` has frames to send.
    is_due: Cell<bool>,
    is_batching: Cell<bool>,
    is_shut: Cell<bool>,
    active: Cell<Option<Ref<Lane<T>>>>,
    /// The number for the next `Resume`.
    resume_at: Cell<Option<u64>>,
    lanes: List<Lane<T>, OF_SESSION>,
    recovery: HostOnly<Recovery>,
}

impl<T: ConnTypes> Session<T> {
    pub fn new() -> Self {
        Session {
            open: Cell::new(None),
            sent: Cell::new(0),
            received: Cell::new(0),
            failover: Cell::new(false),
            replays: Cell::new(false),
            is_due: Cell::new(false),
            is_batching: Cell::new(false),
            is_shut: Cell::new(false),
            active: Cell::new(None),
            resume_at: Cell::new(None),
            lanes: List::new(),
            recovery: HostOnly::default(),
        }
    }

    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = Ref<Lane<T>>> {
        self.lanes.iter()
    }

    pub fn has_no_lanes(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Each call gives the next lane, round and round, for striping.
    pub fn next_lane(&self) -> Option<Ref<Lane<T>>> {
        self.lanes.rotate();
        self.lanes.first()
    }

    #[inline]
    pub fn active_lane(&self) -> Option<Ref<Lane<T>>> {
        self.active.get()
    }

    pub fn caps(&self) -> Option<Caps> {
        self.active.get().map(|lane| lane.caps)
    }

    /// The counts of numbered frames.
    #[inline]
    pub fn sent(&self) -> u64 {
        self.sent.get()
    }

    #[inline]
    pub fn received(&self) -> u64 {
        self.received.get()
    }

    #[inline(always)]
    pub fn has_failover(&self) -> bool {
        T::FAILOVER && self.failover.get()
    }

    /// Whether it keeps copies of its frames, and so outlives its lanes.
    #[inline(always)]
    pub fn replays(&self) -> bool {
        T::FAILOVER && self.replays.get()
    }

    /// Whether the numbered frames on this lane can be sent again.
    pub fn is_replayed(&self, lane: &Lane<T>) -> bool {
        // Nothing is sent while the replay buffer waits for memory.
        let will_replay =
            || !lane.caps.is_local && !self.is_shut.get() && self.active.get().is_none();
        T::FAILOVER && lane.failover && (self.replays() || will_replay())
    }

    /// Call `choose_active` afterwards, as after any change to the lanes.
    pub fn add(&self, lane: Ref<Lane<T>>) {
        self.lanes.push(lane);
        if T::FAILOVER && lane.failover && !self.is_shut.get() {
            self.failover.set(true);
        }
        if self.has_failover() {
            for lane in self.lanes.iter() {
                lane.is_outdated.set(!lane.failover);
            }
        }
    }

    pub fn remove(&self, lane: Ref<Lane<T>>) {
        self.lanes.remove(lane);
    }

    /// Moves the flow to the best usable lane. It fails if the replay buffer finds no memory.
    pub fn choose_active(&self, source: &'static dyn Source) -> Result {
        let best =
            self.lanes.iter().filter(|lane| lane.is_usable()).min_by_key(|lane| lane.preference());
        self.is_due.set(true);
        if best == self.active.get() {
            return Ok(());
        }
        self.open.set(None);
        self.active.set(None);
        let Some(lane) = best else { return Ok(()) };
        let mut first = self.sent.get();
        if T::FAILOVER {
            let mut replay = self.recovery.replay.borrow_mut();
            if lane.failover && !lane.caps.is_local && replay.is_none() {
                *replay = Some(Replay::new(source, first)?);
                self.replays.set(true);
            }
            first = replay.as_mut().map_or(first, Replay::rewind);
            if lane.failover {
                self.repeat_ack();
            }
        }
        self.active.set(best);
        self.resume_at.set(Some(first));
        Ok(())
    }

    /// Sends nothing more. Frames are still received.
    pub fn shut(&self) {
        self.open.set(None);
        self.active.set(None);
        self.is_due.set(false);
        if T::FAILOVER {
            self.is_shut.set(true);
            self.replays.set(false);
            self.recovery.replay.take();
        }
    }

    // Sending numbered frames

    /// The active lane, if it is shared memory and a frame needs nothing but room in it.
    #[inline(always)]
    pub fn fast_lane(&self) -> Option<Ref<Lane<T>>> {
        self.open.get().filter(|lane| lane.caps.is_local && !self.replays())
    }

    /// The fast path of `send`. It may always decline, and runs `admit` only if the lane is fit.
    #[inline(always)]
    pub fn send_fast(
        &self,
        header: Header,
        parts: [&[u8]; 2],
        admit: impl FnOnce() -> bool,
    ) -> bool {
        let Some(lane) = self.fast_lane() else { return false };
        let Some(link) = lane.link() else { return false };
        let is_sent = admit() && link.send_fast(header, parts);
        if is_sent {
            self.sent.set(self.sent.get() + 1);
        }
        is_sent
    }

    /// Sends a whole frame, or nothing if there is no room.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn send(&self, header: Header, payload: &[u8]) -> bool {
        let Some(lane) = self.open.get() else { return false };
        let Some(link) = lane.link() else { return false };
        if self.replays() {
            return self.send_and_keep(link, header, payload);
        }
        let is_sent = link.send(header, payload);
        self.sent.set(self.sent.get() + u64::from(is_sent));
        is_sent
    }

    #[inline(never)]
    fn send_and_keep(&self, link: &T::Link, header: Header, payload: &[u8]) -> bool {
        let is_sent = self.can_keep(header.size() + payload.len()) && link.send(header, payload);
        if is_sent {
            self.keep(header, payload);
        }
        is_sent
    }

    /// Sends a frame whose payload `fill` writes in place, and returns the length that it gave.
    /// `fill` may run a restricted callback.
    #[inline(always)]
    pub fn send_with(
        &self,
        header: Header,
        most: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Option<usize> {
        let lane = self.open.get()?;
        let link = lane.link()?;
        if !self.can_keep(header.size() + most) {
            return None;
        }
        // SAFETY: the session is closed to other sends until the commit.
        let (head, payload) =
            unsafe { room(link, header.size() + most) }?.split_at_mut(header.size());
        self.open.set(None);
        let length = fill(payload);
        self.open.set(self.active.get().filter(|&active| active == lane));
        header.write(head);
        self.keep(header, &payload[..length]);
        link.commit(header.size() + length);
        Some(length)
    }

    #[inline]
    fn can_keep(&self, length: usize) -> bool {
        !self.replays()
            || self.recovery.replay.borrow().as_ref().is_some_and(|it| it.has_room(length))
    }

    #[inline]
    fn keep(&self, header: Header, payload: &[u8]) {
        self.sent.set(self.sent.get() + 1);
        if self.replays()
            && let Some(replay) = self.recovery.replay.borrow_mut().as_mut()
        {
            replay.keep(header, payload);
        }
    }

    /// Lets a NIC post all that `send` gives it at once. `send` must run no completion callback.
    #[inline(always)]
    pub fn in_batch<R>(&self, send: impl FnOnce() -> R) -> R {
        let has_rdma = |lane: Ref<Lane<T>>| lane.link().and_then(Link::rdma).is_some();
        let began = self.active.get().is_some_and(has_rdma) && self.begin_batch();
        let result = send();
        if began {
            self.end_batch();
        }
        result
    }

    #[inline]
    pub fn is_batching(&self) -> bool {
        self.is_batching.get()
    }

    #[inline(never)]
    fn begin_batch(&self) -> bool {
        if self.is_batching.get() {
            return false;
        }
        for lane in self.lanes.iter() {
            if lane.link().and_then(Link::rdma).is_some_and(Rdma::begin_batch) {
                self.is_batching.set(true);
            }
        }
        self.is_batching.get()
    }

    #[inline(never)]
    fn end_batch(&self) {
        self.is_batching.set(false);
        for lane in self.lanes.iter() {
            if let Some(rdma) = lane.link().and_then(Link::rdma) {
                rdma.end_batch();
            }
        }
    }

    /// Returns whether the links hold nothing back. With replay, a dead stripe must not count.
    #[inline]
    pub fn flush(&self) -> bool {
        let flush =
            |lane: Ref<Lane<T>>| !lane.state().can_send() || lane.link().is_none_or(Link::flush);
        match self.active.get() {
            Some(active) if self.replays() => {
                self.lanes.iter().filter(|&lane| lane == active || !lane.failover).all(flush)
            }
            Some(active) if !active.caps.is_local => self.lanes.iter().all(flush),
            _ => true,
        }
    }

    /// Whether all that was sent would arrive even if this program ended.
    pub fn is_delivered(&self) -> bool {
        let open = self.open.get();
        if self.replays() && open.is_none() {
            return false;
        }
        // An open lane has repeated all that is unacknowledged, so other replayed lanes do not
        // matter.
        let matters = |lane: &Ref<Lane<T>>| {
            lane.state().can_send() && (!self.is_replayed(lane) || Some(*lane) == open)
        };
        self.lanes.iter().filter(matters).all(|lane| lane.link().is_none_or(Link::is_delivered))
    }

    /// The peer has answered a flush that followed this many frames.
    pub fn confirm(&self, frames: u64) {
        if T::FAILOVER {
            self.recovery.confirmed.set(self.recovery.confirmed.get().max(frames));
        }
    }

    /// Whether a flush has shown that every frame has taken effect.
    #[inline]
    pub fn is_confirmed(&self) -> bool {
        self.recovery.confirmed.get() >= self.sent.get()
    }

    // Receiving numbered frames

    #[inline(always)]
    pub fn is_next(&self, lane: &Lane<T>) -> bool {
        lane.next_number.get() == self.received.get()
    }

    /// Classifies the numbered frame that the lane has just delivered, and counts a duplicate.
    #[inline(always)]
    pub fn sequence_of(&self, lane: &Lane<T>) -> Sequence {
        match lane.next_number.get() {
            _ if self.is_next(lane) => Sequence::Next,
            u64::MAX => Sequence::Unnumbered,
            number if number < self.received.get() => {
                lane.next_number.set(number + 1);
                Sequence::Duplicate
            }
            _ => Sequence::Early,
        }
    }

    /// Counts the next frame. That comes before its callbacks, which may receive the one after it.
    #[inline(always)]
    pub fn count(&self, lane: &Lane<T>) {
        debug_assert!(self.is_next(lane));
        let number = self.received.get() + 1;
        lane.next_number.set(number);
        self.received.set(number);
    }

    /// Undoes `count` for a frame that had no effect, and will be delivered again.
    pub fn uncount(&self, lane: &Lane<T>) {
        debug_assert!(self.is_next(lane));
        let number = self.received.get() - 1;
        lane.next_number.set(number);
        self.received.set(number);
    }

    /// Whether a lane's frame is the next, and cannot be stored.
    pub fn waits_for_memory(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_stalled() && self.is_next(&lane))
    }

    /// Whether a lane waits for earlier frames, and no other can have them.
    pub fn has_gap(&self) -> bool {
        let lanes = || self.lanes.iter().filter(|lane| lane.state().can_receive());
        let is_ahead = |lane: &Lane<T>| lane.next_number.get() > self.received.get();
        let is_quiet = |lane: &Lane<T>| lane.is_stalled() || lane.link().is_none_or(Link::arm_rx);
        lanes().any(|lane| lane.is_stalled())
            && lanes().all(|lane| is_ahead(&lane) && is_quiet(&lane))
    }

    // The session's own frames

    /// Notes a frame that the peer keeps a copy of. Returns whether an `Ack` is due.
    pub fn count_for_ack(&self, length: usize) -> bool {
        let unacknowledged = &self.recovery.unacknowledged;
        unacknowledged.set(unacknowledged.get() + footprint(length));
        let is_due = unacknowledged.get() >= ACK_EVERY;
        self.is_due.set(self.is_due.get() || is_due);
        is_due
    }

    /// The last `Ack` may have been lost with a lane.
    pub fn repeat_ack(&self) {
        self.recovery.unacknowledged.set(ACK_EVERY);
        self.is_due.set(true);
    }

    /// Returns false if the peer acknowledges frames that were never sent.
    pub fn on_ack(&self, count: u64) -> bool {
        !T::FAILOVER
            || self.recovery.replay.borrow_mut().as_mut().is_none_or(|it| it.acknowledge(count))
    }

    /// Tells the peer of a loss that it may not have noticed yet.
    pub fn report_lane_down(&self, token: u64) {
        let mut lost = self.recovery.lost.get();
        lost.rotate_right(1);
        lost[0] = Some(token);
        self.recovery.lost.set(lost);
        self.recovery.lane_down.set(Some(token));
        self.is_due.set(true);
    }

    #[inline]
    pub fn has_control_due(&self) -> bool {
        self.is_due.get()
    }

    /// Sends greetings, acknowledgements and replayed frames, as far as there is room.
    ///
    /// A lane that `is_needed` is not retired yet. If a lane has finished retiring, this returns it:
    /// the caller discards that lane, and calls again.
    pub fn send_control(
        &self,
        greeting: impl Fn() -> Header,
        is_needed: impl Fn(&Lane<T>) -> bool,
    ) -> Option<Ref<Lane<T>>> {
        let mut is_finished = true;
        for lane in self.lanes.iter().filter(|lane| lane.state().can_send()) {
            let Some(link) = lane.link() else { continue };
            if lane.state() == State::Connecting && link.send(greeting(), &[]) {
                lane.handle(Event::Greeted);
            }
            let is_ready = lane.state() != State::Connecting
                && (!T::FAILOVER || self.report_losses(&lane, link));
            let is_active = Some(lane) == self.active.get();
            let is_served = match (is_ready, is_active) {
                (false, _) => false,
                (true, true) => self.resume(lane, link),
                (true, false) => !T::FAILOVER || self.retire_if_duplicate(&lane, link, &is_needed),
            };
            // With replay the peer may not read on for long, and the path must be free for a new
            // lane.
            let may_go = if is_served { lane.sent_retire.get() } else { self.is_replayed(&lane) };
            if T::FAILOVER && lane.heard_retire.get() && may_go {
                return Some(lane);
            }
            is_finished &= is_served;
        }
        self.is_due.set(!is_finished);
        None
    }

    fn report_losses(&self, lane: &Lane<T>, link: &T::Link) -> bool {
        for token in self.recovery.lost.get().into_iter().flatten().skip(lane.losses_reported.get())
        {
            if !link.send(Header::LaneDown { token }, &[]) {
                return false;
            }
            lane.losses_reported.set(lane.losses_reported.get() + 1);
        }
        lane.losses_reported.set(LOSSES);
        true
    }

    /// Returns whether the active lane has caught up, and so is open to new frames.
    fn resume(&self, lane: Ref<Lane<T>>, link: &T::Link) -> bool {
        if T::FAILOVER {
            if self.recovery.unacknowledged.get() >= ACK_EVERY {
                if !link.send(Header::Ack { count: self.received.get() }, &[]) {
                    return false;
                }
                self.recovery.unacknowledged.set(0);
            }
            if !send_once(link, &self.recovery.lane_down, |token| Header::LaneDown { token }) {
                return false;
            }
        }
        if !send_once(link, &self.resume_at, |number| Header::Resume { number }) {
            return false;
        }
        let repeat = |replay: &mut Replay| replay.repeat(|header, bytes| link.send(header, bytes));
        let has_caught_up =
            !T::FAILOVER || self.recovery.replay.borrow_mut().as_mut().is_none_or(repeat);
        self.open.set(has_caught_up.then_some(lane));
        has_caught_up
    }

    /// Two workers that dial each other at once get two lanes on one path, and keep one. Lanes
    /// without failover give way to those with it. Returns false while that waits for the link.
    fn retire_if_duplicate(
        &self,
        lane: &Lane<T>,
        link: &T::Link,
        is_needed: impl Fn(&Lane<T>) -> bool,
    ) -> bool {
        let is_better = |other: Ref<Lane<T>>| {
            other.is_usable()
                && other.id.path == lane.id.path
                && other.preference() < lane.preference()
        };
        let is_spare =
            lane.heard_retire.get() || lane.is_outdated.get() || self.lanes.iter().any(is_better);
        if !lane.sent_retire.get() && is_spare {
            if is_needed(lane) || !link.send(Header::Retire {}, &[]) {
                return false;
            }
            lane.sent_retire.set(true);
        }
        // Nothing would repeat what a link without replay still has to deliver.
        !lane.heard_retire.get()
            || (link.flush() && (self.is_replayed(lane) || link.is_delivered()))
    }

    /// Whether another thread's session has failover, and its counts of sent and received frames.
    pub fn inspect(session: At<Self>, memory: &impl Peek) -> (bool, u64, u64) {
        (
            field!(session, Self, failover).get(memory),
            field!(session, Self, sent).get(memory),
            field!(session, Self, received).get(memory),
        )
    }

    pub fn inspect_lanes(session: At<Self>, memory: &impl Peek) -> impl Iterator<Item = LaneView> {
        field!(session, Self, lanes)
            .walk(memory, Lane::hooks_at)
            .map(|lane| Lane::inspect(lane, memory))
    }
}

/// Sends the frame for a value that is due. Returns whether none is due afterwards.
fn send_once(link: &impl Link, due: &Cell<Option<u64>>, frame: impl Fn(u64) -> Header) -> bool {
    if due.get().is_some_and(|value| !link.send(frame(value), &[])) {
        return false;
    }
    due.set(None);
    true
}

#[cfg(test)]
mod tests;
