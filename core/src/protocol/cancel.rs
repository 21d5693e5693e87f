//! Cancelling. An operation ends with `CANCELED` and has no effect, or else it goes on as if nobody
//! had asked.
//!
//! That is, unless the program also gives up on its peer, by a forced close. A matched receive or an
//! offer that was cancelled then ends without the peer, and its message is lost.

use super::eager::Assembly;
use super::offload::Purpose;
use super::{Handled, budget, rendezvous};
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::request::{Flags, Ledger, Operation, Place};
use crate::wire::{Header, Offer};
use crate::{Message, Platform, Request, Status, endpoint};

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
        _ => {
            return match request.endpoint().filter(|it| it.closer.get() == Some(request)) {
                Some(endpoint) => endpoint::cancel_close(endpoint, &request),
                None => ask_peer(request),
            };
        }
    }
    if request.endpoint().is_some_and(|endpoint| !endpoint.is_in_use()) {
        // A close may have waited for just this one.
        worker.call_for_chores();
    }
    worker.requests.complete(request, Status::CANCELED);
}

fn ask_peer<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    if matches!(request.operation.get(), Operation::Offered)
        && Ledger::reserve_own(peer.worker).is_ok()
    {
        outbox::notify(peer, Header::Revoke { send: request.serial.get() });
    }
    if P::IS_BOARD || !request.has(Flags::MATCHED | Flags::OUTLASTS_ENDPOINT) {
        return;
    }
    request.raise(Flags::CANCELLED);
    if !peer.is_given_up.get() {
        peer.has_cancelled.set(true);
    } else if let Some(message) = Message::awaited_by(&request) {
        end_waiter(&message);
    } else if request.serial.get() != 0 || request.place.get() == Place::Replies {
        end_open(peer, request);
    } else {
        end_cancelled(peer);
    }
}

/// An endpoint to the peer is being closed by force. No callback runs here.
pub(crate) fn on_forced_close<P: Platform>(peer: Ref<Peer<P>>) {
    peer.is_given_up.set(!peer.endpoints.iter().any(|endpoint| endpoint.is_open()));
    if peer.has_cancelled.take() {
        end_cancelled(peer);
    }
}

fn end_cancelled<P: Platform>(peer: Ref<Peer<P>>) {
    match peer.assembly.get() {
        Assembly::Receive(receive) if receive.has(Flags::CANCELLED) => {
            let missing = receive.length.get() - receive.offset.get();
            peer.assembly.set(Assembly::Unwanted { missing });
            peer.worker.requests.abort(receive, Status::CANCELED);
        }
        Assembly::Unexpected(message) => end_waiter(&message),
        _ => {}
    }
    for request in peer.open.iter() {
        if request.has(Flags::CANCELLED) {
            end_open(peer, request);
        } else if let Some(message) = budget::fetched_by(&request) {
            end_waiter(&message);
        }
    }
    // A receive whose message came with its offer has no name, and only its answer is left to send.
    for receive in peer.outbox.replies().filter(|reply| reply.has(Flags::CANCELLED)) {
        end_open(peer, receive);
    }
}

/// Ends a cancelled receive that waits for the rest of an unexpected message.
fn end_waiter<P: Platform>(message: &Message<P>) {
    if let Some(receive) = message.waiter.get().filter(|it| it.has(Flags::CANCELLED)) {
        message.waiter.set(None);
        message.mark(Marks::SPENT, true);
        receive.worker().requests.abort(receive, Status::CANCELED);
    }
}

/// Ends a rendezvous without the peer, and tells it so.
fn end_open<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    let failed = |send| Some(Header::Done { request: send, status: Status::CONNECTION_RESET });
    let (status, word) = match request.operation.get() {
        Operation::Concluding { send } => {
            (Status::OK, Some(Header::Done { request: send, status: Status::OK }))
        }
        Operation::Pulling { send } | Operation::Receiving { send, .. } => {
            (Status::CANCELED, failed(send))
        }
        Operation::Assisted { offer, .. } => (Status::CANCELED, failed(offer.send)),
        Operation::Offloaded(errand) => match errand.purpose {
            Purpose::Message { send, .. } | Purpose::Confirmation { send, .. } => {
                (Status::CANCELED, failed(send))
            }
            _ => return,
        },
        _ => {
            rendezvous::withdraw_offers(&peer);
            (Status::CANCELED, rendezvous::parting_word(&request))
        }
    };
    peer.worker.requests.abort(request, status);
    if let Some(word) = word {
        outbox::notify(peer, word);
    }
}

fn is_own<P: Platform>(peer: &Peer<P>) -> bool {
    peer.id == peer.worker.settings.id
}

/// Whether an offer that has just been read is still meant. Only a worker's own can be known not to be.
pub(super) fn still_stands<P: Platform>(peer: Ref<Peer<P>>, offer: Offer) -> bool {
    let send = || peer.worker.requests.find(peer, offer.send);
    !is_own(&peer) || send().inspect(|send| send.raise(Flags::OFFER_READ)).is_some()
}

/// The unexpected message that a send has offered.
pub(super) fn find_unmatched<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
) -> Option<Ref<Message<P>>> {
    if !P::IS_BOARD {
        return peer.offers.get(send).filter(|message| message.has(Marks::UNEXPECTED));
    }
    let named = |(sender, offer): (Ref<Peer<P>>, Offer)| sender == peer && offer.send == send;
    peer.worker.unexpected.iter().find(|message| message.offer.get().is_some_and(named))
}

fn take_unmatched<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Option<Ref<Message<P>>> {
    let message = find_unmatched(peer, send)?;
    peer.worker.unexpected.remove(message);
    Message::unlist_offer(message);
    Some(message)
}

pub(super) fn on_revoke<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    if let Some(message) = take_unmatched(peer, send) {
        message.status.set(Status::CANCELED);
        outbox::decline(message, &peer.worker);
    }
    Handled::Done
}
