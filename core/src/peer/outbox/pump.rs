//! Sending what waits, as room comes free.

use super::{TURN, conclude, review_limit, take_turn};
use crate::link::Link;
use crate::memory::{List, Ref};
use crate::peer::Peer;
use crate::protocol::{self, Step, budget};
use crate::request::{Operation, QUEUED};
use crate::wire::Header;
use crate::{Platform, Request};

/// Sends what there is room for, and returns how many steps that took.
pub(crate) fn pump<P: Platform>(peer: Ref<Peer<P>>) -> u32 {
    peer.session.in_batch(|| take_steps(peer))
}

fn take_steps<P: Platform>(peer: Ref<Peer<P>>) -> u32 {
    let outbox = &peer.outbox;
    let mut steps = 0;
    while steps < TURN {
        if peer.session.is_due() {
            peer.session.service();
        }
        let moved = u32::from(pump_reply(peer)) + u32::from(pump_in_turn(peer));
        if moved == 0 {
            break;
        }
        steps += moved;
    }
    outbox.stuck.set(steps < TURN);
    steps
}

/// Sends the frames that the library owes, and touches no request of the caller's.
pub(crate) fn pump_replies<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.session.is_due() {
        peer.session.service();
    }
    for reply in peer.outbox.replies.iter() {
        match reply.operation.get() {
            Operation::Notice(header) if peer.session.send(header, &[]) => {}
            // What follows must not overtake these: it may be the answer to a flush.
            Operation::Notice(_) | Operation::ServingGet { .. } => break,
            _ => {}
        }
    }
}

fn pump_reply<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    let Some(message) = peer.outbox.declined.first() else {
        return pump_first(peer, &peer.outbox.replies);
    };
    let request = message.offer.get().map_or(0, |(_, offer)| offer.send);
    let sent = peer.session.send(Header::Done { request, status: message.status.get() }, &[]);
    if sent {
        peer.outbox.declined.remove(message);
        budget::give(&peer.worker, message);
    }
    sent
}

/// The turn outlasts the call, or scarce room would always go to the same side.
fn pump_in_turn<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    let outbox = &peer.outbox;
    let first = outbox.is_transfers_turn.get() && !outbox.transfers.is_empty();
    [first, !first].into_iter().any(|transfers| {
        let moved =
            if transfers { pump_first(peer, &outbox.transfers) } else { pump_endpoint(peer) };
        if moved {
            outbox.is_transfers_turn.set(!transfers);
        }
        moved
    })
}

fn pump_endpoint<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    if peer.outbox.abandoning.get() {
        peer.outbox.abandoning.set(!peer.session.send(Header::Abandon {}, &[]));
        review_limit(&peer);
        return !peer.outbox.abandoning.get();
    }
    let request = peer.outbox.ready.first().and_then(|endpoint| endpoint.queue.first());
    request.is_some_and(|request| take_turn(peer, request))
}

fn pump_first<P: Platform>(peer: Ref<Peer<P>>, queue: &List<Request<P>, QUEUED>) -> bool {
    let Some(request) = queue.first() else { return false };
    let step = protocol::step(peer, request);
    conclude(&peer, request, step);
    !matches!(step, Step::Blocked | Step::Held)
}

/// Whether progress must come back. A peer without a lane is scheduled again when it gets one.
pub(crate) fn wants_room<P: Platform>(peer: &Peer<P>) -> bool {
    let waiting = !peer.outbox.is_idle() || peer.outbox.abandoning.get();
    peer.session.is_due() || waiting && peer.session.carrier().is_some()
}

/// Returns whether the worker may sleep until the peer has made room.
pub(crate) fn await_room<P: Platform>(peer: &Peer<P>) -> bool {
    peer.outbox.stuck.get()
        && peer
            .session
            .lanes
            .iter()
            .all(|lane| !lane.state().can_send() || lane.link().is_none_or(Link::await_room))
}
