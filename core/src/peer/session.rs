//! The one ordered flow of frames to a peer, carried by whichever of its lanes is best.
//!
//! Frames bear no number on the wire. A lane that takes over starts with `Resume`, and both ends
//! count from there. Under failover it starts at the oldest unacknowledged frame, and the receiver
//! passes over what it already has. Otherwise the receiver waits until the old lane has caught up.

use core::cell::{Cell, RefCell};

use super::replay::{ACK_EVERY, Replay, footprint};
use super::{Peer, patience};
use crate::lane::{Event, Lane, OF_PEER, State};
use crate::link::{Link, Profile, room};
use crate::memory::{List, Ref, Source};
use crate::platform::UnusedOnBoards;
use crate::protocol::offload;
use crate::wire::Header;
use crate::{Platform, Result};

const LOSSES: usize = 8;

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub(crate) struct Session<P: Platform> {
    /// The carrier, while numbered frames may be put on it.
    open: Cell<Option<Ref<Lane<P>>>>,
    pub sent: Cell<u64>,
    pub received: Cell<u64>,
    replays: Cell<bool>,
    /// Whether `service` has frames to send.
    due: Cell<bool>,
    is_batching: Cell<bool>,
    /// How many frames are known to have taken effect.
    pub confirmed: Cell<u64>,
    carrier: Cell<Option<Ref<Lane<P>>>>,
    resume_at: Cell<Option<u64>>,
    unacknowledged: Cell<usize>,
    lane_down: UnusedOnBoards<Cell<Option<u64>>>,
    /// The lanes that were lost last, newest first. Every new lane names them, because a peer
    /// that still counts on one would retire its successors as spare, one after the other.
    lost: UnusedOnBoards<Cell<[Option<u64>; LOSSES]>>,
    pub lanes: List<Lane<P>, OF_PEER>,
    replay: UnusedOnBoards<RefCell<Option<Replay>>>,
}

impl<P: Platform> Session<P> {
    pub fn new() -> Self {
        Session {
            open: Cell::new(None),
            replays: Cell::new(false),
            sent: Cell::new(0),
            received: Cell::new(0),
            confirmed: Cell::new(0),
            carrier: Cell::new(None),
            resume_at: Cell::new(None),
            due: Cell::new(false),
            is_batching: Cell::new(false),
            unacknowledged: Cell::new(0),
            lane_down: UnusedOnBoards::new(Cell::default),
            lost: UnusedOnBoards::new(Cell::default),
            lanes: List::new(),
            replay: UnusedOnBoards::new(RefCell::default),
        }
    }

    #[inline]
    pub fn carrier(&self) -> Option<Ref<Lane<P>>> {
        self.carrier.get()
    }

    pub fn profile(&self) -> Option<Profile> {
        self.carrier.get().map(|lane| lane.profile)
    }

    /// Whether the session outlives its lanes.
    #[inline(always)]
    pub fn replays(&self) -> bool {
        !P::IS_BOARD && self.replays.get()
    }

    pub fn is_due(&self) -> bool {
        self.due.get()
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub fn send(&self, header: Header, payload: &[u8]) -> bool {
        let Some(lane) = self.open.get() else { return false };
        let Some(link) = lane.link() else { return false };
        if self.replays() {
            return self.send_and_keep(link, header, payload);
        }
        let sent = link.send(header, payload);
        self.sent.set(self.sent.get() + u64::from(sent));
        sent
    }

    /// The open link, if frames need nothing but it. Count what it takes with `note_sent`.
    #[inline(always)]
    pub fn plain_lane(&self) -> Option<Ref<Lane<P>>> {
        self.open.get().filter(|lane| lane.profile.local && !self.replays())
    }

    #[inline(always)]
    pub fn note_sent(&self) {
        self.sent.set(self.sent.get() + 1);
    }

    #[inline(never)]
    fn send_and_keep(&self, link: &P::Link, header: Header, payload: &[u8]) -> bool {
        let sent = self.can_keep(header.size() + payload.len()) && link.send(header, payload);
        if sent {
            self.keep(header, payload);
        }
        sent
    }

    /// Sends a frame whose payload `fill` writes in place, and returns the length that it gave.
    #[inline(always)]
    pub fn send_with(
        &self,
        header: Header,
        most: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Option<usize> {
        let lane = self.open.get().filter(|_| self.can_keep(header.size() + most))?;
        let link = lane.link()?;
        let (head, payload) = room(link, header.size() + most)?.split_at_mut(header.size());
        // `fill` may run the caller's code. Sends from there find the session shut, and queue.
        self.open.set(None);
        let length = fill(payload);
        self.open.set(self.carrier.get().filter(|&carrier| carrier == lane));
        header.write(head);
        self.keep(header, &payload[..length]);
        link.commit(header.size() + length);
        Some(length)
    }

    #[inline]
    fn can_keep(&self, length: usize) -> bool {
        !self.replays() || self.replay.borrow().as_ref().is_some_and(|r| r.has_room(length))
    }

    #[inline]
    fn keep(&self, header: Header, payload: &[u8]) {
        self.sent.set(self.sent.get() + 1);
        if self.replays()
            && let Some(replay) = self.replay.borrow_mut().as_mut()
        {
            replay.keep(header, payload);
        }
    }

    /// Lets an adapter's links pass on all that `send` gives them at once. It must run no
    /// completion callback, so requests that end meanwhile are deferred.
    #[inline(always)]
    pub fn in_batch<R>(&self, send: impl FnOnce() -> R) -> R {
        let began =
            self.carrier.get().is_some_and(|lane| !lane.profile.local) && self.begin_batch();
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
        let began = self.lanes.iter().filter(|lane| lane.link().is_some_and(Link::begin_batch));
        self.is_batching.set(began.count() > 0);
        self.is_batching.get()
    }

    #[inline(never)]
    fn end_batch(&self) {
        self.is_batching.set(false);
        self.lanes.iter().for_each(|lane| _ = lane.link().map(Link::end_batch));
    }

    /// Moves the flow to the best usable lane, after any change to the lanes.
    pub fn choose_carrier(&self, source: &'static dyn Source) -> Result {
        let usable = self.lanes.iter().filter(|lane| lane.is_usable());
        let best = usable.min_by_key(|lane| lane.rank());
        self.due.set(true);
        if best == self.carrier.get() {
            return Ok(());
        }
        self.open.set(None);
        self.carrier.set(None);
        let Some(lane) = best else { return Ok(()) };
        if P::IS_BOARD {
            self.carrier.set(best);
            self.resume_at.set(Some(self.sent.get()));
            return Ok(());
        }
        let mut replay = self.replay.borrow_mut();
        if lane.failover && !lane.profile.local && replay.is_none() {
            *replay = Some(Replay::new(source, self.sent.get())?);
            self.replays.set(true);
        }
        self.carrier.set(best);
        self.resume_at.set(Some(replay.as_mut().map_or(self.sent.get(), Replay::rewind)));
        if lane.failover {
            self.repeat_ack();
        }
        Ok(())
    }

    /// The last acknowledgement may have gone down with a lane.
    pub fn repeat_ack(&self) {
        self.unacknowledged.set(ACK_EVERY);
        self.due.set(true);
    }

    /// Tells the peer of a loss that it may not have noticed yet.
    pub fn report_lane_down(&self, token: u64) {
        let mut lost = self.lost.get();
        lost.rotate_right(1);
        lost[0] = Some(token);
        self.lost.set(lost);
        self.lane_down.set(Some(token));
        self.due.set(true);
    }

    /// Returns false if the peer acknowledges frames that were never sent.
    pub fn on_ack(&self, count: u64) -> bool {
        P::IS_BOARD
            || self.replay.borrow_mut().as_mut().is_none_or(|replay| replay.acknowledge(count))
    }

    /// Sends the session's own frames, as far as there is room.
    pub fn service(&self) {
        let mut finished = true;
        for lane in self.lanes.iter() {
            let Some(link) = lane.link().filter(|_| lane.state().can_send()) else { continue };
            if lane.state() == State::Connecting && link.send(greeting(&lane.peer), &[]) {
                lane.handle(Event::Greeted);
            }
            let served = lane.state() != State::Connecting
                && (P::IS_BOARD || self.name_losses(&lane, link))
                && if Some(lane) == self.carrier.get() {
                    self.service_carrier(lane, link)
                } else {
                    P::IS_BOARD || self.retire_if_spare(lane, link)
                };
            // The peer may not read on for long, and its path must be free for a new lane.
            if !served && lane.heard_retire.get() && lane.is_replayed() {
                super::lanes::discard(lane, Event::Close);
            }
            finished &= served;
        }
        self.due.set(!finished);
    }

    fn name_losses(&self, lane: &Lane<P>, link: &P::Link) -> bool {
        for token in self.lost.get().into_iter().flatten().skip(lane.losses_named.get()) {
            if !link.send(Header::LaneDown { token }, &[]) {
                return false;
            }
            lane.losses_named.set(lane.losses_named.get() + 1);
        }
        lane.losses_named.set(LOSSES);
        true
    }

    fn service_carrier(&self, lane: Ref<Lane<P>>, link: &P::Link) -> bool {
        if !P::IS_BOARD && self.unacknowledged.get() >= ACK_EVERY {
            if !link.send(Header::Ack { count: self.received.get() }, &[]) {
                return false;
            }
            self.unacknowledged.set(0);
        }
        let resume = |number| Header::Resume { number };
        if !P::IS_BOARD && !send_once(link, &self.lane_down, |token| Header::LaneDown { token })
            || !send_once(link, &self.resume_at, resume)
        {
            return false;
        }
        let repeat = |replay: &mut Replay| replay.repeat(|header, bytes| link.send(header, bytes));
        let caught_up = P::IS_BOARD || self.replay.borrow_mut().as_mut().is_none_or(repeat);
        self.open.set(caught_up.then_some(lane));
        caught_up
    }

    /// Two workers that dial each other at once get two lanes on one path, and keep one. Lanes
    /// without failover give way to those with it.
    fn retire_if_spare(&self, lane: Ref<Lane<P>>, link: &P::Link) -> bool {
        let better = |twin: Ref<Lane<P>>| {
            twin.is_usable() && twin.id.path == lane.id.path && twin.rank() < lane.rank()
        };
        let is_spare =
            lane.heard_retire.get() || lane.is_outdated() || self.lanes.iter().any(better);
        if !lane.sent_retire.get() && is_spare {
            if offload::needs_lane(&lane) || !link.send(Header::Retire {}, &[]) {
                return false;
            }
            lane.sent_retire.set(true);
        }
        if lane.sent_retire.get() && lane.heard_retire.get() {
            // Nothing would repeat what a link without replay still has to deliver.
            if !link.push() || !lane.is_replayed() && !link.is_delivered() {
                return false;
            }
            super::lanes::discard(lane, Event::Close);
        }
        true
    }

    /// Returns whether the links hold nothing back. With replay, a dead stripe must not count.
    #[inline]
    pub fn push(&self) -> bool {
        let pushed =
            |lane: Ref<Lane<P>>| !lane.state().can_send() || lane.link().is_none_or(Link::push);
        match self.carrier.get() {
            Some(carrier) if self.replays() => {
                self.lanes.iter().filter(|&lane| lane == carrier || !lane.failover).all(pushed)
            }
            Some(carrier) if !carrier.profile.local => self.lanes.iter().all(pushed),
            _ => true,
        }
    }

    pub fn is_delivered(&self) -> bool {
        let open = self.open.get();
        // An open carrier has repeated all that is unacknowledged, so other replayed lanes do not matter.
        let matters = |lane: &Ref<Lane<P>>| {
            lane.state().can_send() && (!lane.is_replayed() || Some(*lane) == open)
        };
        (!self.replays() || open.is_some())
            && self
                .lanes
                .iter()
                .filter(matters)
                .all(|lane| lane.link().is_none_or(Link::is_delivered))
    }

    pub fn shut(&self) {
        self.open.set(None);
        self.carrier.set(None);
        self.due.set(false);
        self.replays.set(false);
        if !P::IS_BOARD {
            self.replay.take();
        }
    }
}

fn greeting<P: Platform>(peer: &Peer<P>) -> Header {
    let is_impatient = !P::IS_BOARD && patience::of_endpoints(peer) == Some(false);
    Header::Greet { session: peer.name, is_impatient }
}

fn send_once(link: &impl Link, due: &Cell<Option<u64>>, frame: impl Fn(u64) -> Header) -> bool {
    due.set(due.get().filter(|&value| !link.send(frame(value), &[])));
    due.get().is_none()
}

#[inline(never)]
pub(crate) fn count_for_ack<P: Platform>(peer: Ref<Peer<P>>, length: usize) {
    let session = &peer.session;
    session.unacknowledged.set(session.unacknowledged.get() + footprint(length));
    if session.unacknowledged.get() >= ACK_EVERY {
        session.due.set(true);
        Peer::schedule(peer);
    }
}
