//! A peer's one timer. While the peer is alive it is the grace time for a lane to come back. While
//! the peer drains, it is the wait for its last frames.

use core::cell::Cell;

use super::{Health, Peer, lanes, silence};
use crate::base::HostOnly;
use crate::conn::Timer;
use crate::proto::{Platform, Stack, endpoint, tx};
use crate::{Millis, Ref, Status, log};

/// Deadlines are multiples of this, so that many peers share few alarms.
const GRANULE: Millis = 32;
/// How long the lanes of a draining peer may stay quiet before they are given up.
const QUIET_LIMIT: Millis = 500;
/// How long a draining peer's connections may take to become lanes.
const PENDING_LANE_LIMIT: Millis = 3000;
/// How long the frames that a draining peer has left behind wait for memory.
const MEMORY_LIMIT: Millis = 60_000;
/// The least time between two looks at a peer whose lanes are all lost.
const SHORTEST_EXTENSION: Millis = 1000;

#[derive(Default)]
pub(super) struct Deadline {
    timer: Timer,
    /// When the peer lost its last lane, or began to drain.
    since: HostOnly<Cell<Millis>>,
    /// The count of received frames when the timer was set.
    received_by_then: Cell<u64>,
    /// Whether nothing had arrived by the last deadline.
    was_quiet: HostOnly<Cell<bool>>,
}

fn set<P: Platform>(peer: Ref<Peer<P>>, delay: Millis) {
    let stack = peer.stack;
    let deadline = stack.platform.now().saturating_add(delay).saturating_add(GRANULE - 1);
    peer.deadline.received_by_then.set(peer.session.received());
    stack.peers.timed.include(peer);
    stack.set_timer(&peer.deadline.timer, deadline - deadline % GRANULE);
}

pub(super) fn clear<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.deadline.timer.stop() {
        peer.stack.peers.timed.remove(peer);
    }
}

fn begin<P: Platform>(peer: Ref<Peer<P>>, delay: Millis) {
    if P::DIALS {
        peer.deadline.since.set(peer.stack.platform.now());
    }
    set(peer, delay);
}

/// The peer has no usable lane, or a lane's next frame is early. The lane with the frames before it
/// may never come, and a lane whose frame waits does not see its own end either.
pub(crate) fn await_lane<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.is_alive() && peer.deadline.timer.deadline().is_none() {
        begin(peer, peer.stack.settings.failover_grace);
    }
}

/// The peer has a lane, and no memory yet for its replay buffer.
pub(super) fn await_memory<P: Platform>(peer: Ref<Peer<P>>) {
    begin(peer, GRANULE);
}

pub(super) fn await_last_frames<P: Platform>(peer: Ref<Peer<P>>) {
    begin(peer, QUIET_LIMIT);
}

/// `Bulk` frames are not counted, but a draining peer is not quiet while they still come.
#[inline]
pub(crate) fn note_bulk<P: Platform>(peer: &Peer<P>) {
    peer.deadline.received_by_then.set(u64::MAX);
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    for peer in stack.peers.timed.iter() {
        if !stack.has_expired(&peer.deadline.timer, now) {
            continue;
        }
        stack.peers.timed.remove(peer);
        let waited = if P::DIALS { now - peer.deadline.since.get() } else { 0 };
        match peer.health.get() {
            Health::Alive => on_grace_over(peer, waited),
            Health::Draining(status) => on_quiet_limit(peer, status, waited),
            Health::Failed(_) => debug_assert!(false, "a failed peer has a deadline"),
        }
    }
}

fn on_grace_over<P: Platform>(peer: Ref<Peer<P>>, waited: Millis) {
    let (settings, session) = (&peer.stack.settings, &peer.session);
    if session.active_lane().is_some() {
        if session.has_gap() {
            lanes::drain(peer, Status::ENDPOINT_TIMEOUT);
        }
    } else if P::FAILOVER && session.lanes().any(|lane| lane.is_usable()) {
        lanes::update_active(peer);
    } else if !session.lanes().any(|lane| session.is_replayed(&lane))
        || waited >= settings.silence_limit
    {
        lanes::drain(peer, Status::ENDPOINT_TIMEOUT);
    } else if silence::time_out(peer, Status::ENDPOINT_TIMEOUT) {
        let left = settings.silence_limit - waited;
        set(peer, settings.failover_grace.max(SHORTEST_EXTENSION).min(left));
    }
}

fn on_quiet_limit<P: Platform>(peer: Ref<Peer<P>>, status: Status, waited: Millis) {
    let is_quiet = peer.session.received() == peer.deadline.received_by_then.get();
    let was_quiet = !P::DIALS || peer.deadline.was_quiet.replace(is_quiet);
    let awaits_lane = waited < PENDING_LANE_LIMIT && peer.stack.platform.has_pending_lane(peer.id);
    if !is_quiet || awaits_lane {
        return set(peer, QUIET_LIMIT);
    }
    // The program may not have called progress meanwhile, so the lanes are polled once more.
    if !was_quiet {
        for lane in peer.session.lanes() {
            peer.stack.wake(lane);
        }
        return set(peer, 1);
    }
    if !peer.session.waits_for_memory() {
        return lanes::fail(peer, status);
    }
    // With fixed pools, memory comes back as soon as the program receives.
    if !P::GROWS_POOLS {
        return set(peer, QUIET_LIMIT);
    }
    if waited >= MEMORY_LIMIT {
        log!(
            peer.stack,
            Error,
            "dropped the last messages of worker {:#x}, which has gone: they found no memory for \
             a minute",
            peer.id
        );
        return lanes::fail(peer, status);
    }
    // The program hears of the death now, and still gets those messages if memory comes back.
    set(peer, QUIET_LIMIT);
    for endpoint in peer.endpoints.iter().filter(|endpoint| !endpoint.is_hidden()) {
        endpoint::fail(endpoint, status);
    }
    tx::clear(peer, status);
}
