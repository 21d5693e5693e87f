//! A send buffer that the kernel cannot read (`EFAULT`) fails its request, and the peer's request
//! that waits for the data.
//!
//! The link refuses such a frame as if it had no room, so the send path needs no extra check.

use super::step::next_frame;
use crate::link::{DirectIo, Link};
use crate::proto::rndv::Sender;
use crate::proto::{Envelope, Operation, Peer, Platform, Request, Step, endpoint, tx};
use crate::wire::Header;
use crate::{Ref, Status, log};

const STATUS: Status = Status::INVALID_ADDR;

/// Whether any link has had a read fault since the last call.
#[inline]
pub(super) fn take_report<P: Platform>(peer: &Peer<P>) -> bool {
    let mut is_reported = false;
    for lane in peer.session.lanes() {
        is_reported |= lane.link().and_then(Link::direct_io).is_some_and(DirectIo::take_read_fault);
    }
    is_reported
}

/// Handles a read fault. It may be that of an earlier short send, so the step is repeated to see
/// whether this request causes one.
#[cold]
pub(super) fn step<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    let step = next_frame(peer, request);
    if !take_report(&peer) || step != Step::Blocked {
        return step;
    }
    let length = request.length.get();
    match (request.operation.get(), request.endpoint()) {
        // `TagStart` and then `Abort` fail the receive that matches the message.
        (Operation::Message { envelope: Envelope::Tag(tag), .. }, _) => {
            if !peer.session.send(Header::TagStart { tag, length: length as u64 }, &[]) {
                return Step::Blocked;
            }
            request.operation.set(Operation::Fragmenting);
        }
        (Operation::RndvSend(Sender::Sending { receive, .. }), _) => {
            tx::notify(peer, Header::Fin { request: receive, status: STATUS });
        }
        // The refusal keeps the get's place in the queue, so that no later flush is answered first.
        (Operation::ServingGet { receive, .. }, _) => {
            log!(peer.stack, Error, "cannot serve a get: its region is not readable memory");
            let refusal = Header::Fin { request: receive, status: STATUS };
            request.operation.set(Operation::Control(refusal));
            return Step::Again;
        }
        // The receiver would take the next send's bytes for the rest of this one.
        (Operation::Streaming, Some(endpoint)) if request.offset.get() > 0 => {
            log!(peer.stack, Error, "a stream breaks off: its buffer is not readable memory");
            endpoint::reset(endpoint, STATUS);
            return Step::Again;
        }
        _ => {}
    }
    log!(peer.stack, Error, "cannot send {length} bytes: their buffer is not readable memory");
    Step::Ended(STATUS)
}
