//! A peer's one timer: for a lane to come back, or for the last frames of a peer that is doomed.

use super::{Health, Peer, lanes, outbox, patience};
use crate::lane::Lane;
use crate::link::Link;
use crate::memory::Ref;
use crate::{Millis, Platform, Status, Worker, endpoint, log};

/// Deadlines are multiples of this, so that many peers share few alarms.
const GRANULE: Millis = 32;
/// How long the other lanes of a doomed peer may stay quiet before they are given up.
const LAST_WORDS: Millis = 500;
/// How long a doomed peer's connections may take to become lanes.
const PENDING_LANE_PATIENCE: Millis = 3000;
/// How long the frames that a doomed peer has left behind wait for memory.
const MEMORY_PATIENCE: Millis = 60_000;
/// The least time between two looks at a peer whose lanes are all lost.
const SHORTEST_EXTENSION: Millis = 1000;

fn set<P: Platform>(peer: Ref<Peer<P>>, delay: Millis) {
    let worker = peer.worker;
    let deadline = worker.platform.now().saturating_add(delay).saturating_add(GRANULE - 1);
    let deadline = deadline - deadline % GRANULE;
    peer.deadline.set(Some(deadline));
    peer.received_by_then.set(peer.session.received.get());
    worker.peers.timed.include(peer);
    worker.alarm_by(deadline);
}

pub(super) fn clear<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.deadline.take().is_some() {
        peer.worker.peers.timed.remove(peer);
    }
}

fn begin<P: Platform>(peer: Ref<Peer<P>>, delay: Millis) {
    if !P::IS_BOARD {
        peer.troubled_since.set(peer.worker.platform.now());
    }
    set(peer, delay);
}

/// The peer has no usable lane, or a lane's next frame is early. The lane with those before it may
/// never come, and while this one waits, it does not see its own end either.
pub(crate) fn await_lane<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.is_alive() && peer.deadline.get().is_none() {
        begin(peer, peer.worker.settings.failover_grace);
    }
}

/// The peer has a lane, and no memory yet for its replay buffer.
pub(super) fn await_memory<P: Platform>(peer: Ref<Peer<P>>) {
    begin(peer, GRANULE);
}

pub(super) fn await_last_frames<P: Platform>(peer: Ref<Peer<P>>) {
    begin(peer, LAST_WORDS);
}

pub(crate) fn on_alarm<P: Platform>(worker: &Worker<P>, now: Millis) {
    for peer in worker.peers.timed.iter() {
        if let Some(deadline) = peer.deadline.get().filter(|&deadline| now < deadline) {
            worker.alarm_by(deadline);
            continue;
        }
        clear(peer);
        let waited = if P::IS_BOARD { 0 } else { now - peer.troubled_since.get() };
        match peer.health.get() {
            Health::Alive => on_grace_over(peer, waited),
            Health::Doomed(status) => on_last_words_over(peer, status, waited),
            Health::Failed(_) => {}
        }
    }
}

/// Whether a lane waits for earlier frames, and no other can have them.
fn has_gap<P: Platform>(peer: &Peer<P>) -> bool {
    let lanes = || peer.session.lanes.iter().filter(|lane| lane.state().can_receive());
    let is_ahead = |lane: &Lane<P>| lane.next_number.get() > peer.session.received.get();
    let is_quiet = |lane: &Lane<P>| lane.is_stalled() || lane.link().is_none_or(Link::rest);
    lanes().any(|lane| lane.is_stalled()) && lanes().all(|lane| is_ahead(&lane) && is_quiet(&lane))
}

fn on_grace_over<P: Platform>(peer: Ref<Peer<P>>, waited: Millis) {
    let settings = &peer.worker.settings;
    if peer.session.carrier().is_some() {
        if has_gap(&peer) {
            lanes::doom(peer, Status::ENDPOINT_TIMEOUT);
        }
    } else if !P::IS_BOARD && peer.session.lanes.iter().any(|lane| lane.is_usable()) {
        lanes::rearrange(peer);
    } else if !peer.session.lanes.iter().any(|lane| lane.is_replayed())
        || waited >= settings.silence_limit
    {
        lanes::doom(peer, Status::ENDPOINT_TIMEOUT);
    } else if patience::run_out(peer, Status::ENDPOINT_TIMEOUT) {
        let left = settings.silence_limit - waited;
        set(peer, settings.failover_grace.max(SHORTEST_EXTENSION).min(left));
    }
}

fn on_last_words_over<P: Platform>(peer: Ref<Peer<P>>, status: Status, waited: Millis) {
    let is_quiet = peer.session.received.get() == peer.received_by_then.get();
    let was_quiet = P::IS_BOARD || peer.was_quiet.replace(is_quiet);
    let awaits_lane =
        waited < PENDING_LANE_PATIENCE && peer.worker.platform.has_pending_lane(peer.id);
    if !is_quiet || awaits_lane {
        return set(peer, LAST_WORDS);
    }
    // The program may not have called progress meanwhile, so the lanes are polled once more.
    if !was_quiet {
        peer.session.lanes.iter().for_each(|lane| peer.worker.wake(lane));
        return set(peer, 1);
    }
    if !peer.session.lanes.iter().any(|lane| lane.waits_for_room()) {
        return lanes::fail(peer, status);
    }
    if P::IS_BOARD {
        return set(peer, LAST_WORDS);
    }
    if waited >= MEMORY_PATIENCE {
        log!(
            peer.worker,
            Error,
            "dropped the last messages of worker {:#x}, which has gone: they found no memory for \
             a minute",
            peer.id
        );
        return lanes::fail(peer, status);
    }
    // The program hears of the death now, and still gets those messages if memory comes back.
    set(peer, LAST_WORDS);
    let known = peer.endpoints.iter().filter(|endpoint| !endpoint.is_hidden());
    known.for_each(|endpoint| endpoint::fail(endpoint, status));
    outbox::clear(peer, status);
}
