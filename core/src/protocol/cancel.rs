//! Cancelling. An operation ends with `CANCELED` and has no effect, or else it goes on as if nobody
//! had asked.

use super::Handled;
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::request::{Flags, Ledger, Operation, Place};
use crate::wire::Header;
use crate::{Platform, Request, Status};

/// The callback of a request that has not reached the peer runs within this call.
pub fn request<P: Platform>(request: Ref<Request<P>>) {
    let worker = request.worker();
    if request.has(Flags::ENDED) {
        return;
    }
    match (request.place.get(), request.operation.get()) {
        (Place::Posted, _) => worker.posted.remove(request),
        // The request may be the one whose datatype is running.
        _ if worker.is_in_datatype() => return,
        (Place::Stream, _) if request.length.get() == 0 => {}
        (Place::Endpoint, Operation::Message { .. }) => {}
        (Place::Endpoint, Operation::Streaming) if request.offset.get() == 0 => {}
        (_, Operation::Offered) if Ledger::reserve_own(worker).is_ok() => {
            let revoke = Header::Revoke { send: request.serial.get() };
            request.peer().inspect(|&peer| outbox::notify(peer, revoke));
            return;
        }
        _ => return,
    }
    if request.endpoint().is_some_and(|endpoint| !endpoint.is_in_use()) {
        // A close may have waited for just this one.
        worker.call_for_chores();
    }
    worker.requests.complete(request, Status::CANCELED);
}

pub(super) fn on_revoke<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    let worker = peer.worker;
    let named = |offer: Option<(Ref<Peer<P>>, crate::wire::Offer)>| {
        offer.is_some_and(|(sender, offer)| sender == peer && offer.send == send)
    };
    if let Some(message) = worker.unexpected.iter().find(|message| named(message.offer.get())) {
        worker.unexpected.remove(message);
        message.status.set(Status::CANCELED);
        outbox::decline(message, &worker);
    }
    Handled::Done
}
