//! What the coming and going of lanes means for a peer.
//!
//! With replay, a lost lane is dialled again and the peer has a grace time to get one back.
//! Without, the loss dooms the peer. Either way all that has arrived is delivered first.

use super::directory::Directory;
use super::{Health, Peer, deadline, outbox};
use crate::lane::{Event, Lane, LaneId, State};
use crate::link::Link;
use crate::memory::Ref;
use crate::protocol::{budget, eager, rendezvous, tag, transfer};
use crate::wire::{Call, Header};
use crate::{Platform, Result, Status, Worker, endpoint, log};

const MOST_LANES: usize = 64;

pub enum Origin<'a, P: Platform> {
    /// The answer to our own call.
    Dialled(Call),
    /// The call of a worker that can be called back on this route.
    Accepted(Call, &'a P::Route),
    /// A fixed link, which neither end dials. It serves the current session, or starts one.
    Wired(&'a P::Route),
}

/// Makes `link` a lane to the worker `id`. A link that no session wants is dropped.
pub fn attach<P: Platform>(
    worker: Ref<Worker<P>>,
    id: u64,
    origin: Origin<'_, P>,
    lane: LaneId,
    link: P::Link,
) -> Result<Ref<Lane<P>>> {
    let (call, is_wired) = match origin {
        Origin::Dialled(call) | Origin::Accepted(call, _) => (call, false),
        Origin::Wired(_) => (Call::default(), true),
    };
    let (peer, dialled) = match origin {
        Origin::Dialled(call) => (own_call(&worker, id, call), true),
        Origin::Accepted(call, route) => (their_call(worker, id, call, route)?, false),
        Origin::Wired(route) => (Some(Directory::find_or_add(worker, id, route)?), true),
    };
    let Some(peer) = peer.filter(|peer| peer.session.lanes.iter().count() < MOST_LANES) else {
        link.send(Header::Greet { session: 0, is_impatient: false }, &[]);
        link.push();
        return Err(Status::NOT_CONNECTED);
    };
    let second_choice = dialled != (worker.settings.id < id);
    let lane =
        worker.peers.lane_pool.take(|| Lane::new(peer, link, lane, second_choice, call.failover));
    let lane = lane.inspect_err(|&status| doom(peer, status))?;
    let recovered =
        |old: &Ref<Lane<P>>| old.state() == State::Recovering && old.id.path == lane.id.path;
    peer.session.lanes.iter().filter(recovered).for_each(close);
    peer.session.lanes.push(lane);
    rendezvous::publish_epoch(&peer);
    worker.poller.wake(lane);
    if peer.is_alive() {
        if !P::IS_BOARD && call.failover {
            peer.failover.set(true);
            peer.wants_failover.set(true);
        }
        if lane.is_usable() {
            deadline::clear(peer);
        }
        rearrange(peer);
        if !P::IS_BOARD && worker.settings.failover && !is_wired {
            peer.reach(true);
        }
    }
    Ok(lane)
}

pub(super) fn own_call<P: Platform>(
    worker: &Worker<P>,
    id: u64,
    call: Call,
) -> Option<Ref<Peer<P>>> {
    let named = |peer: &Ref<Peer<P>>| peer.name == call.session && peer.failure().is_none();
    worker.peers.find(id).filter(named).or_else(|| worker.peers.timed.iter().find(named))
}

fn their_call<P: Platform>(
    worker: Ref<Worker<P>>,
    id: u64,
    call: Call,
    route: &P::Route,
) -> Result<Option<Ref<Peer<P>>>> {
    if call.known != 0 {
        let peer = own_call(&worker, id, Call { session: call.known, ..call });
        return Ok(peer.filter(|peer| on_greet(*peer, call.session)));
    }
    let current = worker.peers.find(id);
    if worker.peers.has_ended(call.session) {
        // A doomed peer may have its last frames on a lane that is attached only now.
        return Ok(worker.peers.timed.iter().find(|peer| {
            peer.id == id && peer.their_name.get() == call.session && peer.failure().is_none()
        }));
    }
    if current.is_some_and(|peer| on_greet(peer, call.session)) {
        return Ok(current);
    }
    // This side's endpoints belong to the doomed session, which never heard the other side's name.
    let is_unnamed = |peer: &Ref<Peer<P>>| peer.their_name.get() == 0 && peer.failure().is_none();
    if current.is_none()
        && let Some(doomed) = worker.peers.find_departed(id).filter(is_unnamed)
    {
        return Ok(on_greet(doomed, call.session).then_some(doomed));
    }
    let peer = Directory::find_or_add(worker, id, route)?;
    peer.their_name.set(call.session);
    Ok(Some(peer))
}

/// Returns whether the other side still means this session. If not, that is its end.
pub(crate) fn on_greet<P: Platform>(peer: Ref<Peer<P>>, session: u64) -> bool {
    let same = match peer.their_name.get() {
        // Its frames must not take effect in two sessions of ours.
        0 => {
            let current = peer.worker.peers.find(peer.id);
            let is_taken = current.is_some_and(|other| other.their_name.get() == session);
            !is_taken && !peer.worker.peers.has_ended(session)
        }
        known => known == session,
    };
    if same {
        peer.their_name.set(session);
        if !peer.is_alive() {
            peer.worker.peers.note_ended(session);
        }
    } else {
        doom(peer, Status::CONNECTION_RESET);
    }
    same
}

/// Reports that a dial has ended without a lane. `gone` says that the worker is known to be no more.
pub fn unreachable<P: Platform>(
    worker: &Worker<P>,
    id: u64,
    call: Call,
    status: Status,
    gone: bool,
) {
    let Some(peer) = own_call(worker, id, call) else { return };
    peer.dialling.set(false);
    if gone && peer.session.carrier().is_none() || peer.session.lanes.is_empty() {
        doom(peer, status);
    }
}

/// Reports what the machine has seen of a lane: `Silent`, `Heard` or `Broken`.
pub fn lane_event<P: Platform>(lane: Ref<Lane<P>>, event: Event) {
    if event == Event::Broken && lane.state().can_receive() {
        let peer = lane.peer;
        // A peer that has closed does not send its frames again, so it is polled until it has none.
        lane.patience.set(0);
        peer.worker.poller.wake(lane);
        peer.worker.call_for_chores();
        if lane.is_replayed() && lane.handle(event) {
            rearrange(peer);
        }
    } else if matches!(event, Event::Silent | Event::Heard) {
        lane.handle(event);
    }
}

pub(crate) fn on_lane_down<P: Platform>(peer: Ref<Peer<P>>, token: u64) {
    let named = |lane: &Ref<Lane<P>>| lane.id.token == token && lane.state().can_receive();
    if let Some(lane) = peer.session.lanes.iter().find(named).filter(|lane| lane.is_replayed()) {
        drained(lane, Status::ENDPOINT_TIMEOUT);
    }
}

pub(crate) fn on_retire<P: Platform>(lane: Ref<Lane<P>>) {
    lane.heard_retire.set(true);
    if lane.peer.is_alive() {
        rearrange(lane.peer);
    }
}

/// The lane has nothing more to deliver.
#[cold]
pub(crate) fn drained<P: Platform>(lane: Ref<Lane<P>>, status: Status) -> u32 {
    let peer = lane.peer;
    if !P::IS_BOARD && lane.link().and_then(Link::neighbour).is_some_and(|it| it.has_left()) {
        peer.has_left.set(true);
    }
    discard(lane, Event::Drained);
    if !peer.is_alive() {
        return 1;
    }
    if lane.is_replayed() && !lane.profile.local {
        log!(peer.worker, Diag, "lost a lane to worker {:#x}: {status}", peer.id);
        peer.session.report_lane_down(lane.id.token);
        // The link stays until the outermost call, whose callback may be waiting for this path.
        if peer.worker.is_nested() && !has_successor(&lane) {
            peer.dial(Some(lane.id.path));
        }
        rearrange(peer);
    } else if lane.heard_retire.get() {
        // The peer has moved to a twin, which may hold its last frames and not be attached yet.
        rearrange(peer);
    } else {
        doom(peer, status);
    }
    1
}

#[cold]
pub(crate) fn misbehaved<P: Platform>(lane: Ref<Lane<P>>) {
    let peer = lane.peer;
    log!(
        peer.worker,
        Error,
        "worker {:#x} sent a frame that breaks the protocol, so its endpoints fail; \
         check that both sides run the same release and that its memory is sound",
        peer.id
    );
    fail(peer, Status::IO_ERROR);
}

pub(super) fn rearrange<P: Platform>(peer: Ref<Peer<P>>) {
    let had_carrier = peer.session.carrier().is_some();
    let has_memory = peer.session.choose_carrier(peer.worker.settings.source).is_ok();
    outbox::review_limit(&peer);
    if !P::IS_BOARD && !has_memory {
        deadline::await_memory(peer);
    } else if peer.session.carrier().is_none() {
        // A deadline for a gap that has closed, or for memory, must not cut the grace short.
        if had_carrier || !peer.session.replays() {
            deadline::clear(peer);
        }
        deadline::await_lane(peer);
    }
    Peer::schedule(peer);
}

pub(crate) fn discard<P: Platform>(lane: Ref<Lane<P>>, event: Event) {
    let worker = lane.peer.worker;
    if lane.state().can_receive() && lane.handle(event) {
        worker.poller.forget(lane);
        worker.peers.discarding.push(lane);
        // Even a lane that retires in good order may yet lose what it carries.
        if lane.peer.session.replays() {
            transfer::start_again(lane.peer);
        }
        worker.call_for_chores();
    }
}

/// Whether another lane has the path of one that has ended, or is being dialled for it.
fn has_successor<P: Platform>(lane: &Lane<P>) -> bool {
    lane.peer.session.lanes.iter().any(|other| {
        other.id.path == lane.id.path && (other.is_usable() || other.state() == State::Recovering)
    })
}

pub(super) fn link_dropped<P: Platform>(lane: Ref<Lane<P>>) {
    let peer = lane.peer;
    if peer.is_alive() && lane.is_replayed() && !has_successor(&lane) {
        lane.handle(Event::Redial);
        return peer.dial(Some(lane.id.path));
    }
    close(lane);
    if let Health::Doomed(status) = peer.health.get()
        && !may_deliver_more(&peer)
    {
        fail(peer, status);
    }
    Peer::collect_if_unused(peer);
}

/// Frees a lane that has no link.
fn close<P: Platform>(lane: Ref<Lane<P>>) {
    lane.handle(Event::Close);
    lane.peer.session.lanes.remove(lane);
    lane.peer.worker.peers.lane_pool.give(lane);
}

/// Stops sending to a peer, which fails once its lanes have run dry.
pub(crate) fn doom<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    if !peer.is_alive() {
        return;
    }
    peer.health.set(Health::Doomed(status));
    peer.worker.peers.unlist(peer);
    peer.worker.platform.hang_up(peer.name);
    peer.session.shut();
    budget::forget(peer);
    rendezvous::withdraw_offers(&peer);
    for lane in peer.session.lanes.iter() {
        lane.handle(Event::Broken);
        peer.worker.poller.wake(lane);
        if lane.state() == State::Recovering {
            close(lane);
        }
    }
    if may_deliver_more(&peer) { deadline::await_last_frames(peer) } else { fail(peer, status) }
}

fn may_deliver_more<P: Platform>(peer: &Peer<P>) -> bool {
    !peer.session.lanes.is_empty() || peer.worker.platform.has_pending_lane(peer.id)
}

/// Ends everything that waits for a peer. The callbacks run later, from progress.
pub(crate) fn fail<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    doom(peer, status);
    if peer.failure().is_some() {
        return;
    }
    peer.health.set(Health::Failed(status));
    deadline::clear(peer);
    if !P::IS_BOARD && !peer.has_early_stream() {
        peer.worker.peers.unlist_departed(peer);
    }
    peer.endpoints.iter().for_each(|endpoint| endpoint::fail(endpoint, status));
    eager::abandon(peer, status);
    if P::IS_BOARD {
        tag::settle_offers(peer, status);
    } else {
        crate::collective::abandon(peer, status);
    }
    outbox::clear(peer, status);
    peer.session.lanes.iter().for_each(|lane| discard(lane, Event::Close));
    Peer::collect_if_unused(peer);
}
