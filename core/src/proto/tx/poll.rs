//! Sending what waits, as room comes free.

use super::{QUANTUM, apply, has_replies, step, take_turn};
use crate::Ref;
use crate::link::Link;
use crate::proto::{Operation, Peer, Platform, Request, Step, eager, rndv};

/// Sends what there is room for, and returns how many steps that took.
pub(crate) fn poll_transmit<P: Platform>(peer: Ref<Peer<P>>) -> u32 {
    peer.session.in_batch(|| {
        let mut steps = 0;
        while steps < QUANTUM {
            peer.send_control();
            let taken = u32::from(send_reply(peer))
                + u32::from(
                    peer.tx
                        .offer_turn(|transfer| advance(peer, transfer), || send_for_endpoint(peer)),
                );
            if taken == 0 {
                break;
            }
            steps += taken;
        }
        peer.tx.set_stuck(steps < QUANTUM);
        steps
    })
}

/// For a worker that ends: sends the frames that the library owes, and ends no request.
pub(crate) fn send_last_replies<P: Platform>(peer: &Peer<P>) {
    peer.send_control();
    for reply in peer.tx.replies() {
        match reply.operation.get() {
            Operation::Control(header) if peer.session.send(header, &[]) => {}
            // What follows must not overtake these: it may be the answer to a flush.
            Operation::Control(_) | Operation::ServingGet { .. } => break,
            _ => {}
        }
    }
}

fn send_reply<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    if peer.rndv.has_declined() {
        return rndv::answer_declined(&peer);
    }
    peer.tx.next_reply().is_some_and(|reply| advance(peer, reply))
}

fn send_for_endpoint<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    if peer.eager.owes_abort() {
        return eager::send_abort(&peer);
    }
    let Some(endpoint) = peer.tx.next_endpoint() else { return false };
    endpoint.queue.first().is_some_and(|request| take_turn(peer, endpoint, request))
}

/// Takes one step for a reply or a transfer, and returns whether it got anywhere.
fn advance<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> bool {
    let step = step(peer, request);
    apply(&peer, request, step);
    !matches!(step, Step::Blocked | Step::Parked)
}

/// Whether progress must come back. A peer without a lane is scheduled again when it gets one.
pub(crate) fn wants_room<P: Platform>(peer: &Peer<P>) -> bool {
    let is_waiting = !peer.tx.is_empty() || has_replies(peer) || peer.eager.owes_abort();
    peer.session.has_control_due() || (is_waiting && peer.session.active_lane().is_some())
}

/// Asks the links for a wake-up when they have room. Returns whether the worker may sleep.
pub(crate) fn arm<P: Platform>(peer: &Peer<P>) -> bool {
    peer.tx.is_stuck()
        && peer
            .session
            .lanes()
            .all(|lane| !lane.state().can_send() || lane.link().is_none_or(Link::arm_tx))
}
