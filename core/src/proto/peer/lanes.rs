//! What the coming and going of lanes means for a peer.
//!
//! When a lane's link has delivered its last frame, the receive loop calls `on_lane_end`.
//!
//! - With replay, that is a failover. `update_active` moves the session to the next best lane, or
//!   starts the grace time if there is none. Large transfers start again, and the lost path is
//!   dialled until it is back.
//! - Without replay, the peer drains and then fails.
//!
//! Either way, all that has arrived is delivered first.
#![allow(unsafe_code)]

use super::{Health, Peer, PeerTable, deadline};
use crate::conn::{Event, LaneId, State};
use crate::link::{Cma, Link};
use crate::proto::endpoint::{self, ErrorMode};
use crate::proto::{Lane, Platform, Stack, eager, flow, rndv, tag, tx};
use crate::wire::{Header, SessionIds};
use crate::{Ref, Result, Status, log};

const MOST_LANES: usize = 64;

pub enum Origin<'a, P: Platform> {
    /// This worker has dialled it.
    Dialled(SessionIds),
    /// The other worker has, and can be dialled back on this route.
    Accepted(SessionIds, &'a P::Route),
    /// A fixed link, which neither end dials. It serves the current session, or starts one.
    Wired(&'a P::Route),
}

/// Makes `link` a lane to the worker `id`. A link that no session wants is dropped.
pub fn attach<P: Platform>(
    stack: &Stack<P>,
    id: u64,
    origin: Origin<'_, P>,
    lane: LaneId,
    link: P::Link,
) -> Result<Ref<Lane<P>>> {
    let (peer, is_dialler, failover) = match origin {
        Origin::Dialled(ids) => (find_session(stack, id, ids.session), true, ids.failover),
        Origin::Accepted(ids, route) => (accept(stack, id, ids, route)?, false, ids.failover),
        Origin::Wired(route) => (Some(PeerTable::find_or_add(stack, id, route)?), true, false),
    };
    let Some(peer) = peer.filter(|peer| peer.session.lanes().count() < MOST_LANES) else {
        link.send(Header::Greet { session: 0, fails_fast: false }, &[]);
        link.flush();
        return Err(Status::NOT_CONNECTED);
    };
    let is_second_choice = is_dialler != (stack.settings.id < id);
    let lane =
        stack.peers.lane_pool.take(|| Lane::new(peer, link, lane, is_second_choice, failover));
    let lane = lane.inspect_err(|&status| drain(peer, status))?;
    for old in peer.session.lanes() {
        if P::FAILOVER && old.state() == State::Recovering && old.id.path == lane.id.path {
            free(old);
        }
    }
    peer.session.add(lane);
    rndv::publish_epoch(&peer);
    stack.poller.wake(lane);
    if peer.is_alive() {
        if peer.session.has_failover() {
            peer.wants_failover.set(true);
        }
        if lane.is_usable() {
            deadline::clear(peer);
        }
        update_active(peer);
        if P::FAILOVER && stack.settings.failover && !matches!(origin, Origin::Wired(_)) {
            peer.connect(ErrorMode { handles_errors: true, failover: true });
        }
    }
    Ok(lane)
}

/// The peer, alive or draining, whose session has this id of ours.
pub(super) fn find_session<P: Platform>(
    stack: &Stack<P>,
    id: u64,
    session: u64,
) -> Option<Ref<Peer<P>>> {
    let is_meant = |peer: &Ref<Peer<P>>| peer.session_id == session && peer.failure().is_none();
    stack.peers.find(id).filter(is_meant).or_else(|| stack.peers.timed.iter().find(is_meant))
}

/// The peer for a connection that the other worker has dialled.
fn accept<P: Platform>(
    stack: &Stack<P>,
    id: u64,
    ids: SessionIds,
    route: &P::Route,
) -> Result<Option<Ref<Peer<P>>>> {
    if ids.known != 0 {
        return Ok(
            find_session(stack, id, ids.known).filter(|&peer| learn_session(peer, ids.session))
        );
    }
    if stack.peers.has_ended(ids.session) {
        // A draining peer may have its last frames on a lane that is attached only now.
        return Ok(stack.peers.timed.iter().find(|peer| {
            peer.id == id && peer.remote_session_id.get() == ids.session && peer.failure().is_none()
        }));
    }
    // A draining peer that has never heard from the other side still has this side's endpoints.
    let has_not_heard =
        |peer: &Ref<Peer<P>>| peer.remote_session_id.get() == 0 && peer.failure().is_none();
    let known =
        stack.peers.find(id).or_else(|| stack.peers.find_departed(id).filter(has_not_heard));
    if known.is_some_and(|peer| learn_session(peer, ids.session)) {
        return Ok(known);
    }
    let peer = PeerTable::find_or_add(stack, id, route)?;
    peer.remote_session_id.set(ids.session);
    Ok(Some(peer))
}

/// Notes the other side's id for its session. If that is not this session, the peer drains, and the
/// result is false.
fn learn_session<P: Platform>(peer: Ref<Peer<P>>, session: u64) -> bool {
    let peers = &peer.stack.peers;
    let is_same = match peer.remote_session_id.get() {
        // Its frames must not take effect in two sessions of ours.
        0 => {
            let is_taken =
                peers.find(peer.id).is_some_and(|other| other.remote_session_id.get() == session);
            !is_taken && !peers.has_ended(session)
        }
        known => known == session,
    };
    if is_same {
        peer.remote_session_id.set(session);
        if !peer.is_alive() {
            peers.note_ended(session);
        }
    } else {
        drain(peer, Status::CONNECTION_RESET);
    }
    is_same
}

pub(crate) fn on_greet<P: Platform>(lane: Ref<Lane<P>>, session: u64, fails_fast: bool) {
    if !learn_session(lane.peer, session) {
        // What follows belongs to another session.
        discard(lane, Event::Close);
    } else if P::DIALS {
        lane.peer.remote_fails_fast.set(fails_fast);
    }
}

pub(crate) fn on_resume<P: Platform>(lane: &Lane<P>, number: u64) {
    lane.resume_at(number);
    if lane.peer.session.has_failover() && lane.peer.is_alive() {
        lane.peer.session.repeat_ack();
        Peer::schedule(lane.peer);
    }
}

/// Returns false if no correct peer sends this count.
pub(crate) fn on_ack<P: Platform>(lane: Ref<Lane<P>>, count: u64) -> bool {
    let peer = lane.peer;
    if peer.session.on_ack(count) {
        return true;
    }
    // The peer may have dialled this lane for a session that ended here before its `Greet` arrived,
    // so that it was taken for a new one. The count is then of that earlier session's frames.
    let is_stale = peer.session.received() == 0;
    if is_stale {
        drain(peer, Status::CONNECTION_RESET);
        discard(lane, Event::Close);
    }
    is_stale
}

pub(crate) fn on_lane_down<P: Platform>(peer: Ref<Peer<P>>, token: u64) {
    let lane =
        peer.session.lanes().find(|lane| lane.id.token == token && lane.state().can_receive());
    if let Some(lane) = lane.filter(|lane| peer.session.is_replayed(lane)) {
        on_lane_end(lane, Status::ENDPOINT_TIMEOUT);
    }
}

pub(crate) fn on_retire<P: Platform>(lane: Ref<Lane<P>>) {
    lane.note_retire();
    if lane.peer.is_alive() {
        update_active(lane.peer);
    }
}

/// Reports that a dial has ended without a lane. `is_gone` says that the worker is known to be no more.
pub fn unreachable<P: Platform>(
    stack: &Stack<P>,
    id: u64,
    ids: SessionIds,
    status: Status,
    is_gone: bool,
) {
    let Some(peer) = find_session(stack, id, ids.session) else { return };
    peer.is_dialling.set(false);
    if (is_gone && peer.session.active_lane().is_none()) || peer.session.has_no_lanes() {
        drain(peer, status);
    }
}

/// Reports what the platform has seen of a lane: `Silent`, `Heard` or `Broken`.
pub fn lane_event<P: Platform>(lane: Ref<Lane<P>>, event: Event) {
    if event == Event::Broken && lane.state().can_receive() {
        let peer = lane.peer;
        // What has arrived is delivered first, since the peer may never replay it.
        lane.end_when_empty();
        peer.stack.poller.wake(lane);
        peer.stack.defer_work();
        if peer.session.is_replayed(&lane) && lane.handle(event) {
            update_active(peer);
        }
    } else if matches!(event, Event::Silent | Event::Heard) {
        lane.handle(event);
    }
}

/// The lane has nothing more to deliver.
#[cold]
pub(crate) fn on_lane_end<P: Platform>(lane: Ref<Lane<P>>, status: Status) {
    let peer = lane.peer;
    if P::TRACKS_LOSS
        && lane.link().and_then(Link::cma).is_some_and(|cma| cma.local_peer().has_left())
    {
        peer.loss.note_leave();
    }
    discard(lane, Event::Drained);
    if !peer.is_alive() {
        return;
    }
    if peer.session.is_replayed(&lane) && !lane.caps.is_local {
        log!(peer.stack, Diag, "lost a lane to worker {:#x}: {status}", peer.id);
        peer.session.report_lane_down(lane.id.token);
        // The link stays until the outermost progress call, whose callback may be waiting for this path.
        if peer.stack.callouts.is_nested() && !has_successor(&lane) {
            peer.dial(Some(lane.id.path));
        }
        update_active(peer);
    } else if P::FAILOVER && lane.has_heard_retire() {
        // The peer has moved to a duplicate, which may hold its last frames and not be attached yet.
        update_active(peer);
    } else {
        drain(peer, status);
    }
}

#[cold]
pub(crate) fn on_invalid_frame<P: Platform>(peer: Ref<Peer<P>>) {
    log!(
        peer.stack,
        Error,
        "worker {:#x} sent a frame that breaks the protocol, so its endpoints fail; \
         check that both sides run the same release and that its memory is sound",
        peer.id
    );
    fail(peer, Status::IO_ERROR);
}

/// Moves the session to its best lane, after any change to the lanes.
pub(super) fn update_active<P: Platform>(peer: Ref<Peer<P>>) {
    let had_lane = peer.session.active_lane().is_some();
    let has_memory = peer.session.choose_active(peer.stack.settings.source).is_ok();
    tx::update_short_limit(&peer);
    if P::FAILOVER && !has_memory {
        deadline::await_memory(peer);
    } else if peer.session.active_lane().is_none() {
        // A deadline for a gap that has closed, or for memory, must not cut the grace time short.
        if had_lane || !peer.session.replays() {
            deadline::clear(peer);
        }
        deadline::await_lane(peer);
    }
    Peer::schedule(peer);
}

/// Stops using a lane. The outermost progress call drops its link.
pub(super) fn discard<P: Platform>(lane: Ref<Lane<P>>, event: Event) {
    let stack = lane.peer.stack;
    if lane.state().can_receive() && lane.handle(event) {
        stack.poller.remove(lane);
        stack.peers.discarded.push(lane);
        // Even a lane that retires in good order may yet lose what it carries.
        if lane.peer.session.replays() {
            rndv::pipeline::restart(lane.peer);
        }
        stack.defer_work();
    }
}

/// Whether another lane has the path of one that has ended, or is being dialled for it.
fn has_successor<P: Platform>(lane: &Lane<P>) -> bool {
    lane.peer.session.lanes().any(|other| {
        other.id.path == lane.id.path && (other.is_usable() || other.state() == State::Recovering)
    })
}

pub(super) fn on_link_dropped<P: Platform>(lane: Ref<Lane<P>>) {
    let peer = lane.peer;
    if peer.is_alive() && peer.session.is_replayed(&lane) && !has_successor(&lane) {
        lane.handle(Event::Redial);
        return peer.dial(Some(lane.id.path));
    }
    free(lane);
    if let Health::Draining(status) = peer.health.get()
        && !may_deliver_more(&peer)
    {
        fail(peer, status);
    }
    Peer::collect_if_unused(peer);
}

/// Frees a lane that has no link.
fn free<P: Platform>(lane: Ref<Lane<P>>) {
    let peer = lane.peer;
    debug_assert!(lane.link().is_none() && peer.session.active_lane() != Some(lane));
    lane.handle(Event::Close);
    peer.session.remove(lane);
    // SAFETY: `discard` took the lane from the poller, and the platform forgets it with its link.
    unsafe { peer.stack.peers.lane_pool.give(lane) };
}

/// Stops sending to a peer, which fails once its lanes have delivered what they hold.
pub(crate) fn drain<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    if !peer.is_alive() {
        return;
    }
    peer.health.set(Health::Draining(status));
    peer.stack.peers.unlist(peer);
    peer.stack.platform.cancel_dial(peer.session_id);
    peer.session.shut();
    flow::forget(peer);
    rndv::invalidate_rts(&peer);
    for lane in peer.session.lanes() {
        lane.handle(Event::Broken);
        peer.stack.poller.wake(lane);
        if P::FAILOVER && lane.state() == State::Recovering {
            free(lane);
        }
    }
    if may_deliver_more(&peer) { deadline::await_last_frames(peer) } else { fail(peer, status) }
}

fn may_deliver_more<P: Platform>(peer: &Peer<P>) -> bool {
    !peer.session.has_no_lanes() || peer.stack.platform.has_pending_lane(peer.id)
}

/// Ends everything that waits for a peer. The callbacks run later, from progress.
pub(crate) fn fail<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    drain(peer, status);
    if peer.failure().is_some() {
        return;
    }
    peer.health.set(Health::Failed(status));
    deadline::clear(peer);
    if P::DIALS && !peer.endpoints.has_early_stream() {
        peer.stack.peers.unlist_departed(peer);
    }
    for endpoint in peer.endpoints.iter() {
        endpoint::fail(endpoint, status);
    }
    eager::abort_receive(peer, status);
    if !P::GROWS_POOLS {
        tag::detach_rts(peer, status);
    }
    if P::COLLECTIVES {
        peer.stack.peers.report_failure(peer);
    }
    tx::clear(peer, status);
    for lane in peer.session.lanes() {
        discard(lane, Event::Close);
    }
    Peer::collect_if_unused(peer);
}
