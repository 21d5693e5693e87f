//! The table from a request's state to the protocol that sends its next frame.

use super::{submit, unreadable};
use crate::proto::endpoint::Endpoint;
use crate::proto::rma::{atomic, flush, target};
use crate::proto::{
    Operation, Peer, Platform, Request, Step, eager, group, rdma, rma, rndv, stream,
};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Buffer, Options, Ref, Started, Status, log};

/// A send ends only when its link has passed on all of it: the program may not call progress again.
pub(crate) fn step<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    let mut step = next_frame(peer, request);
    if P::DIRECT_IO && step == Step::Blocked && unreadable::take_report(&peer) {
        step = unreadable::step(peer, request);
    }
    let is_programs = || request.endpoint().is_some() || request.has(Flags::OUTLASTS_ENDPOINT);
    if step == Step::Ended(Status::OK) && is_programs() && !peer.session.flush() {
        request.operation.replace(Operation::InLink).drop_header(&peer.stack);
        return Step::Blocked;
    }
    step
}

pub(super) fn next_frame<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    match request.operation.get() {
        Operation::Message { envelope, protocol } => {
            eager::start(peer, request, envelope, protocol)
        }
        Operation::Fragmenting => send_next_fragment(peer, &request, Header::Fragment {}),
        Operation::RndvSend(sender) => rndv::step_send(peer, &request, sender),
        Operation::RndvRecv(receiver) => rndv::step_receive(peer, &request, receiver),
        Operation::InLink => Step::Ended(Status::OK),
        Operation::PutPending if P::CMA => rma::assisted::step(&peer, &request),
        Operation::Streaming => stream::step(peer, &request),
        Operation::Put(target) => rma::step_put(peer, request, target),
        Operation::Get(target) => rma::step_get(peer, request, target),
        Operation::Atomic(target, atomic) => atomic::step(peer, request, target, atomic),
        Operation::RdmaQueued(key, target, purpose) if P::RDMA => {
            rdma::choose(peer, request, target, key, purpose)
        }
        Operation::Rdma(op) if P::RDMA => rdma::step(peer, request, op),
        Operation::Flush => flush::step(peer, request),
        Operation::Control(header) => send_last(peer, header),
        Operation::ServingGet { receive, target } => {
            target::step_get(peer, &request, receive, target)
        }
        Operation::GroupSend { digest } if P::COLLECTIVES => group::step(peer, request, digest),
        _ => {
            debug_assert!(false, "a {} is queued, with nothing to send", request.describe());
            Step::Sent
        }
    }
}

/// The result of a send without a request, whose one frame a link has just taken.
#[inline]
pub(crate) fn sent_whole<P: Platform>(endpoint: Ref<Endpoint<P>>, options: &Options) -> Started {
    if endpoint.peer().session.flush() {
        return Started::DONE;
    }
    match submit(endpoint, Operation::InLink, Buffer::EMPTY, Flags::empty(), options) {
        // The message is on its way, even if there is no request to wait with.
        Started::Finished(_) => Started::DONE,
        pending => pending,
    }
}

/// Has a request that found no memory for its id try again. It must not fail: programs in mode
/// `NONE` would take that for success.
#[cold]
pub(crate) fn await_memory<P: Platform>(peer: &Peer<P>, status: Status) -> Step {
    // A fixed table has an id for every request.
    if !P::GROWS_POOLS {
        return Step::Ended(status);
    }
    peer.stack.retry_soon();
    Step::Blocked
}

pub(crate) fn send_last<P: Platform>(peer: Ref<Peer<P>>, header: Header) -> Step {
    if peer.session.send(header, &[]) { Step::Ended(Status::OK) } else { Step::Blocked }
}

/// Sends as much of the rest of a request's buffer as one numbered frame takes.
pub(crate) fn send_next_fragment<P: Platform>(
    peer: Ref<Peer<P>>,
    request: &Request<P>,
    header: Header,
) -> Step {
    let Some(caps) = peer.session.caps() else { return Step::Blocked };
    let (offset, buffer) = (request.offset.get(), request.buffer.get());
    // Behind other messages, both ends are copying anyway, and fewer fragments cost less.
    let is_alone = request.has(Flags::STARTING) && !peer.tx.is_burst();
    let fragment = caps.fragment(if is_alone { buffer.length() } else { usize::MAX });
    let most = (buffer.length() - offset).min(fragment);
    let sent = match buffer.host_bytes() {
        Some(bytes) => peer.session.send(header, &bytes[offset..][..most]).then_some(most),
        None => {
            peer.session.send_with(header, most, |to| if most == 0 { 0 } else { request.load(to) })
        }
    };
    let Some(length) = sent else { return Step::Blocked };
    request.offset.set(offset + length);
    if offset + length == buffer.length() {
        Step::Ended(Status::OK)
    } else if length == 0 {
        log!(
            peer.stack,
            Error,
            "a datatype packed nothing at offset {offset} of {}; its pack function must advance",
            buffer.length()
        );
        Step::Ended(Status::IO_ERROR)
    } else {
        Step::Again
    }
}
