//! Cancelling. An operation ends with `CANCELED` and has no effect, or else it goes on as if nobody
//! had asked.

use super::{Handled, budget};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::request::{Flags, Ledger, Operation, Place};
use crate::wire::{Header, Offer};
use crate::{Message, Platform, Request, Status};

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
        // MPI programs that send to themselves look for the result without waiting for it.
        (_, Operation::Offered) if request.peer().is_some_and(|peer| is_own(&peer)) => {
            if request.has(Flags::OFFER_READ) {
                let unmatched =
                    request.peer().and_then(|peer| take_unmatched(peer, request.serial.get()));
                let Some(message) = unmatched else { return };
                budget::give(&worker, message);
            }
        }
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

fn is_own<P: Platform>(peer: &Peer<P>) -> bool {
    peer.id == peer.worker.settings.id
}

/// Whether an offer that has just been read is still meant. Only a worker's own can be known not to be.
pub(super) fn still_stands<P: Platform>(peer: Ref<Peer<P>>, offer: Offer) -> bool {
    let send = || peer.worker.requests.find(peer, offer.send);
    !is_own(&peer) || send().inspect(|send| send.raise(Flags::OFFER_READ)).is_some()
}

fn take_unmatched<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Option<Ref<Message<P>>> {
    let named = |(sender, offer): (Ref<Peer<P>>, Offer)| sender == peer && offer.send == send;
    let unexpected = &peer.worker.unexpected;
    let message = unexpected.iter().find(|message| message.offer.get().is_some_and(named))?;
    unexpected.remove(message);
    Some(message)
}

pub(super) fn on_revoke<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    if let Some(message) = take_unmatched(peer, send) {
        message.status.set(Status::CANCELED);
        outbox::decline(message, &peer.worker);
    }
    Handled::Done
}
