//! Putting requests into a peer's `TxQueue`, and taking them out.
//!
//! An endpoint's own operations leave in the order in which they were started. `step` asks a
//! request's protocol for its next frame, and `poll` does that as room comes free.

mod poll;
mod step;
mod unreadable;

pub(crate) use poll::{arm, poll_transmit, send_last_replies, wants_room};
pub(crate) use step::{await_memory, send_last, send_next_fragment, sent_whole, step};

use super::endpoint::Endpoint;
use super::peer::lanes;
use super::rndv::Receiver;
use super::{Operation, Owner, Peer, Platform, Request, Step, eager, rdma, rma, rndv};
use crate::request::{Flags, Place};
use crate::wire::Header;
use crate::{Buffer, Immediacy, Options, Ref, Started, Status};

/// The most frames that one peer sends in one call.
const QUANTUM: u32 = 64;

/// Works out which payloads may skip the queue, after any change to the lanes or the throttle.
pub(crate) fn update_short_limit<P: Platform>(peer: &Peer<P>) {
    let limit = match peer.session.caps() {
        Some(caps) if !peer.throttle.is_on() && !peer.eager.owes_abort() => {
            caps.rndv_thresh.min(caps.max_frag + 1)
        }
        _ => 0,
    };
    peer.tx.set_short_limit(limit);
}

/// Starts an operation of an endpoint. No completion callback runs, not even another request's.
pub(crate) fn submit<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    operation: Operation,
    buffer: Buffer,
    flags: Flags,
    options: &Options,
) -> Started {
    let peer = endpoint.peer();
    let (stack, queue) = (peer.stack, &peer.tx);
    let must_not_wait = (options.immediacy == Immediacy::Required).then_some(Status::NO_RESOURCE);
    let request = match endpoint.refusal().or(must_not_wait) {
        None => stack.begin(operation, buffer, options),
        Some(status) => {
            buffer.finish();
            Err(status)
        }
    };
    let request = match request {
        Ok(request) => request,
        Err(status) => {
            operation.drop_header(&stack);
            endpoint.rma.keep_fence(flags);
            return Started::refused(status);
        }
    };
    request.raise(flags);
    request.length.set(buffer.length());
    request.owner.set(Owner::Endpoint(endpoint));
    let is_first = endpoint.queue.is_empty();
    let has_turn = is_first && queue.next_endpoint().is_none() && !peer.eager.owes_abort();
    request.place.set(Place::Endpoint);
    endpoint.queue.push(request);
    if is_first {
        queue.add_endpoint(endpoint);
    }
    if has_turn
        && !stack.callouts.is_restricted()
        && queue.admits_request(stack.ticks.get(), buffer.length())
    {
        peer.session.in_batch(|| {
            for _ in 0..QUANTUM {
                let is_next = endpoint.queue.first() == Some(request)
                    && queue.next_endpoint() == Some(endpoint);
                if !is_next || !take_turn(peer, endpoint, request) {
                    break;
                }
            }
        });
    }
    if queue.next_endpoint().is_some() {
        Peer::schedule(peer);
    }
    stack.finish_start(request, options.immediacy, false)
}

/// Takes one step for the first operation of the endpoint whose turn it is. Returns false if there
/// was no room.
fn take_turn<P: Platform>(
    peer: Ref<Peer<P>>,
    endpoint: Ref<Endpoint<P>>,
    request: Ref<Request<P>>,
) -> bool {
    let step = step(peer, request);
    match step {
        // The fragments of a message are not mixed with those of another.
        Step::Again if matches!(request.operation.get(), Operation::Fragmenting) => {}
        Step::Blocked => return false,
        Step::Parked => peer.tx.park(endpoint),
        Step::Again | Step::Sent | Step::Ended(_) => {
            peer.tx.end_turn();
            apply(&peer, request, step);
        }
    }
    true
}

/// Dequeues or completes a request whose last frame has left.
fn apply<P: Platform>(peer: &Peer<P>, request: Ref<Request<P>>, step: Step) {
    match step {
        Step::Sent => dequeue(request),
        // The NIC has not been given its frames yet, so the program must not hear of the end.
        Step::Ended(status) if P::RDMA && peer.session.is_batching() => {
            peer.stack.complete_deferred(request, status)
        }
        Step::Ended(status) => peer.stack.complete(request, status),
        Step::Again | Step::Blocked | Step::Parked => {}
    }
}

pub(crate) fn dequeue<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    match (request.place.replace(Place::Nowhere), request.endpoint()) {
        (Place::Replies, _) => peer.tx.remove_reply(request),
        (Place::Transfers, _) => peer.tx.remove_transfer(request),
        (Place::Stream, Some(endpoint)) => endpoint.stream.remove_receive(request),
        (Place::Endpoint, Some(endpoint)) => {
            endpoint.queue.remove(request);
            if endpoint.queue.is_empty() {
                peer.tx.remove_endpoint(endpoint);
            }
        }
        (place, _) => debug_assert_eq!(place, Place::Nowhere),
    }
}

/// Undoes what a request that is ending has left with its peer and its protocol.
pub(crate) fn withdraw<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    dequeue(request);
    if P::FLOW_CONTROL
        && request.has(Flags::AUTO_FETCH)
        && let Some(endpoint) = request.endpoint()
    {
        rma::flush::withdraw_auto_fetch(&endpoint);
    }
    match request.operation.get() {
        Operation::Fragmenting if request.offset.get() < request.length.get() => {
            eager::abort_send(peer)
        }
        Operation::RndvRecv(Receiver::CoopCopy { .. }) if P::CMA => rndv::cma::revoke_coop(&peer),
        Operation::Fetching | Operation::Flushing { .. } => rma::end_read(peer, request),
        Operation::Rdma(op) if P::RDMA => rdma::withdraw(peer, &request, op),
        operation => operation.drop_header(&peer.stack),
    }
}

/// Lets the endpoints that were parked try again.
pub(crate) fn unpark<P: Platform>(peer: Ref<Peer<P>>) {
    if peer.tx.unpark_all() {
        Peer::schedule(peer);
    }
}

/// Moves a client's endpoint from its placeholder's queue to that of its real peer.
pub(crate) fn hand_over<P: Platform>(endpoint: Ref<Endpoint<P>>, from: &Peer<P>) {
    if !endpoint.queue.is_empty() {
        from.tx.remove_endpoint(endpoint);
        endpoint.peer().tx.add_endpoint(endpoint);
        Peer::schedule(endpoint.peer());
    }
}

/// Whether a frame that may need one reply can be handled, since that must not fail halfway.
#[inline]
pub(crate) fn can_reply<P: Platform>(peer: &Peer<P>) -> bool {
    peer.tx.can_reply() && peer.stack.reserve_internal().is_ok()
}

pub(crate) fn has_replies<P: Platform>(peer: &Peer<P>) -> bool {
    peer.tx.next_reply().is_some() || peer.rndv.has_declined()
}

/// Sends the next frame of a request that `peer` owns, now or behind the earlier replies.
pub(crate) fn reply<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    if peer.tx.next_reply().is_none() {
        let step = step(peer, request);
        if matches!(step, Step::Sent | Step::Ended(_)) {
            return apply(&peer, request, step);
        }
    }
    request.place.set(Place::Replies);
    peer.tx.add_reply(request);
    Peer::schedule(peer);
}

/// Sends a frame without payload behind the earlier replies. Where `reserve_internal` did not come
/// first, a lack of memory ends the session, since the peer would wait for ever.
pub(crate) fn notify<P: Platform>(peer: Ref<Peer<P>>, header: Header) {
    if !peer.is_alive() || (peer.tx.next_reply().is_none() && peer.session.send(header, &[])) {
        return;
    }
    match peer.stack.begin_internal(Operation::Control(header)) {
        Ok(request) => {
            request.owner.set(Owner::Peer(peer));
            reply(peer, request);
        }
        Err(status) => lanes::drain(peer, status),
    }
}

/// The fast path of `notify`. It may always decline, and never runs the program's code.
#[inline(always)]
pub(crate) fn try_notify<P: Platform>(peer: &Peer<P>, header: Header) -> bool {
    peer.session.send_fast(header, [&[], &[]], || peer.tx.next_reply().is_none())
}

/// Queues a request whose frames take turns with those of the endpoints.
pub(crate) fn transfer<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    if request.place.replace(Place::Transfers) != Place::Transfers {
        peer.tx.add_transfer(request);
    }
    Peer::schedule(peer);
}

/// Ends the replies and receives of a peer that has failed.
pub(crate) fn clear<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    while let Some(request) = peer.tx.next_reply().or(peer.outstanding.first()) {
        // A message that arrived whole is not lost with its sender.
        let is_whole =
            matches!(request.operation.get(), Operation::RndvRecv(Receiver::FinQueued { .. }));
        peer.stack.complete_deferred(request, if is_whole { Status::OK } else { status });
    }
    rndv::drop_declined(&peer);
}
