//! Flush. It completes when an endpoint's earlier operations have been sent and its earlier RMA has
//! taken effect. Under failover, all that was sent must have taken effect. A `Flush` frame goes to
//! the peer only if that is not known here.
//!
//! A message whose `auto_fetch` RTS replaced an eager send counts as sent once it is fetched.

use core::sync::atomic::{Ordering, fence};

use crate::proto::endpoint::Endpoint;
use crate::proto::{Compound, Operation, Peer, Platform, Request, Stack, Step, rma, tx};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Buffer, Options, Ref, Started, Status};

#[inline]
fn has_unconfirmed<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    let (order, peer) = (&endpoint.rma, endpoint.peer());
    // Frames may have left before the lanes with failover were there.
    let confirms_all = || {
        let is_remote = || peer.session.active_lane().is_none_or(|lane| !lane.caps.is_local);
        peer.wants_failover() && (peer.session.replays() || is_remote())
    };
    order.unflushed.get() || order.awaits_any() || (confirms_all() && !peer.session.is_confirmed())
}

#[inline]
fn has_auto_fetch_sends<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    P::FLOW_CONTROL && endpoint.auto_fetch_sends.get() > 0
}

pub(crate) fn note_auto_fetch<P: Platform>(send: &Request<P>) {
    if let Some(endpoint) = send.endpoint() {
        send.raise(Flags::AUTO_FETCH);
        endpoint.auto_fetch_sends.set(endpoint.auto_fetch_sends.get() + 1);
    }
}

/// A send with an `auto_fetch` RTS has ended.
pub(crate) fn withdraw_auto_fetch<P: Platform>(endpoint: &Endpoint<P>) {
    endpoint.auto_fetch_sends.set(endpoint.auto_fetch_sends.get() - 1);
    if !has_auto_fetch_sends(endpoint) {
        tx::unpark(endpoint.peer());
    }
}

/// Whether a flush might have to wait for the peer.
#[inline]
pub(crate) fn needs_answer<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !endpoint.queue.is_empty() || has_unconfirmed(endpoint) || has_auto_fetch_sends(endpoint)
}

/// Whether a close must flush. For messages it is enough that they reach the peer's machine: MPICH
/// waits for its closes while ranks that have finished theirs no longer call progress.
pub(crate) fn has_open_rma<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    endpoint.rma.unflushed.get()
        || endpoint.rma.awaits_any()
        || !endpoint.queue.iter().all(|request| request.operation.get().is_message())
}

/// The fast path of `endpoint`, if nothing is outstanding and nothing has failed.
#[inline(always)]
pub fn try_endpoint<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    fence(Ordering::SeqCst);
    endpoint.refusal().is_none()
        && endpoint.rma.fault.get().is_none()
        && !needs_answer(endpoint)
        && endpoint.peer().session.active_lane().is_some()
}

#[inline]
pub fn endpoint<P: Platform>(endpoint: Ref<Endpoint<P>>, options: &Options) -> Started {
    fence(Ordering::SeqCst);
    if let Some(status) = endpoint.refusal() {
        endpoint.rma.unflushed.set(false);
        return Started::refused(status);
    }
    if !needs_answer(&endpoint) && endpoint.peer().session.active_lane().is_some() {
        return endpoint.stack().finished(endpoint.rma.fault.take().map_or(Ok(()), Err), options);
    }
    tx::submit(endpoint, Operation::Flush, Buffer::EMPTY, Flags::empty(), options)
}

/// Has the next flush report an access that failed while nobody watched it.
pub fn note_failure<P: Platform>(endpoint: &Endpoint<P>, status: Status) {
    let order = &endpoint.rma;
    match endpoint.refusal() {
        // A worker's flush skips a failed endpoint, unless something was left unflushed.
        Some(_) => order.unflushed.set(true),
        None => order.note_fault(status),
    }
}

/// Flushes every endpoint that has anything to flush.
pub fn worker<P: Platform>(stack: &Stack<P>, options: &Options) -> Started {
    fence(Ordering::SeqCst);
    let compound = match Compound::begin(stack, options) {
        Ok(compound) => compound,
        Err(status) => return Started::refused(status),
    };
    for peer in stack.peers.iter() {
        let needs_flush = |e: &Ref<Endpoint<P>>| {
            e.is_in_use()
                && (needs_answer(e) || (e.refusal().is_none() && e.rma.fault.get().is_some()))
        };
        for member in peer.endpoints.iter().filter(needs_flush) {
            compound.add(|options| endpoint(member, options));
        }
    }
    compound.finish()
}

pub(crate) fn step<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    let Some(endpoint) = rma::endpoint_of(&request) else { return Step::Sent };
    if peer.session.active_lane().is_none() {
        return Step::Blocked;
    }
    if endpoint.rma.has_rdma() || has_auto_fetch_sends(&endpoint) {
        return Step::Parked;
    }
    if !has_unconfirmed(&endpoint) {
        return Step::Ended(endpoint.rma.fault.take().unwrap_or(Status::OK));
    }
    let waiting = Operation::Flushing { frames: peer.session.sent() + 1 };
    let step = rma::send_read(peer, request, waiting, |request| Header::Flush { request });
    if step == Step::Sent {
        endpoint.rma.unflushed.set(false);
    }
    step
}

/// The status of a flush that the peer has answered.
pub(crate) fn outcome<P: Platform>(peer: Ref<Peer<P>>, flush: &Request<P>, frames: u64) -> Status {
    peer.session.confirm(frames);
    flush.endpoint().and_then(|endpoint| endpoint.rma.fault.take()).unwrap_or(Status::OK)
}
