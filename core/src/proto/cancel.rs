//! `ucp_request_cancel`. A request either ends with `CANCELED` and has no effect, or goes on as if
//! it had not been cancelled.
//!
//! The exception is a forced close of the last endpoint to the peer. A cancelled receive that has
//! matched, or a cancelled send that has outlived its endpoint, then ends without waiting for the
//! peer, and its message is lost.

use core::cell::Cell;

use super::message::Marks;
use super::rndv::{self, Receiver, Sender};
use super::{Handled, Message, Operation, Peer, Platform, Request, endpoint, flow, tx};
use crate::request::{Flags, Place};
use crate::wire::{Header, Rts};
use crate::{Ref, Status};

#[derive(Default)]
pub(crate) struct PeerState {
    /// Whether a request that waits for the peer may have been cancelled.
    has_cancelled: Cell<bool>,
    /// Whether the program closed its last endpoint to the peer by force.
    is_given_up: Cell<bool>,
}

impl PeerState {
    pub fn note_new_endpoint(&self) {
        self.is_given_up.set(false);
    }
}

/// Cancels a request. If nothing of it has reached the peer, its callback runs within this call.
pub fn request<P: Platform>(request: Ref<Request<P>>) {
    let stack = request.home();
    if request.has(Flags::ENDED) {
        return;
    }
    match (request.place.get(), request.operation.get()) {
        (Place::Posted, _) => stack.posted.remove(request),
        // Inside a datatype callback, this may be the very request that is being packed.
        _ if stack.callouts.is_restricted() => return,
        (Place::Stream, _) if request.length.get() == 0 => {}
        (Place::Endpoint, Operation::Message { .. }) => {}
        (Place::Endpoint, Operation::Streaming) if request.offset.get() == 0 => {}
        // MPI programs cancel a send to themselves and test the result without progress.
        (_, Operation::RndvSend(Sender::RtsSent))
            if request.peer().is_some_and(|peer| peer.is_own_worker()) =>
        {
            if request.has(Flags::RTS_READ) {
                let unmatched = request.peer().and_then(|peer| take_unmatched(peer, request.id()));
                let Some(message) = unmatched else { return };
                stack.free_message(message);
            }
        }
        _ => {
            return match request.endpoint().filter(|it| it.close_request() == Some(request)) {
                Some(endpoint) => endpoint::cancel_close(endpoint, &request),
                None => ask_peer(request),
            };
        }
    }
    if request.endpoint().is_some_and(|endpoint| !endpoint.is_in_use()) {
        // The endpoint's close may have been waiting for this request alone.
        stack.defer_work();
    }
    stack.complete(request, Status::CANCELED);
}

/// Cancels a request that the peer knows of. Only an unmatched RTS can be taken back.
fn ask_peer<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    if matches!(request.operation.get(), Operation::RndvSend(Sender::RtsSent))
        && peer.stack.reserve_internal().is_ok()
    {
        tx::notify(peer, Header::CancelRts { send: request.id() });
    }
    if !P::TRACKS_LOSS || !request.has(Flags::MATCHED | Flags::OUTLASTS_ENDPOINT) {
        return;
    }
    request.raise(Flags::CANCELLED);
    if !peer.cancel.is_given_up.get() {
        peer.cancel.has_cancelled.set(true);
    } else if let Some(message) = Message::awaited_by(&request) {
        end_waiter(&message);
    } else if request.id() != 0 || request.place.get() == Place::Replies {
        end_rndv(peer, request);
    } else {
        end_cancelled(peer);
    }
}

/// An endpoint to the peer is being closed by force. No callback runs here.
pub(crate) fn on_forced_close<P: Platform>(peer: Ref<Peer<P>>) {
    peer.cancel.is_given_up.set(!peer.endpoints.iter().any(|endpoint| endpoint.is_open()));
    if peer.cancel.has_cancelled.take() {
        end_cancelled(peer);
    }
}

/// Ends every cancelled request that waits for the peer.
fn end_cancelled<P: Platform>(peer: Ref<Peer<P>>) {
    if let Some(receive) = peer.eager.take_cancelled() {
        peer.stack.complete_deferred(receive, Status::CANCELED);
    } else if let Some(message) = peer.eager.unexpected() {
        end_waiter(&message);
    }
    for request in peer.outstanding.iter() {
        if request.has(Flags::CANCELLED) {
            end_rndv(peer, request);
        } else if let Some(message) = flow::fetched_by(&request) {
            end_waiter(&message);
        }
    }
    // A receive whose data came inside the RTS has no request id. It only has its FIN to send.
    for receive in peer.tx.replies().filter(|reply| reply.has(Flags::CANCELLED)) {
        end_rndv(peer, receive);
    }
}

/// Ends a cancelled receive that waits for the rest of an unexpected message.
fn end_waiter<P: Platform>(message: &Message<P>) {
    if let Some(receive) = message.waiter.get().filter(|it| it.has(Flags::CANCELLED)) {
        message.waiter.set(None);
        message.mark(Marks::UNWANTED, true);
        receive.home().complete_deferred(receive, Status::CANCELED);
    }
}

/// Ends a rendezvous without waiting for the peer, and sends it a FIN.
fn end_rndv<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    let operation = request.operation.get();
    if let Operation::RndvSend(_) = operation {
        rndv::invalidate_rts(&peer);
    }
    let has_data = matches!(operation, Operation::RndvRecv(Receiver::FinQueued { .. }));
    let fin = rndv::early_fin(&request, Status::CONNECTION_RESET);
    peer.stack.complete_deferred(request, if has_data { Status::OK } else { Status::CANCELED });
    if let Some(fin) = fin {
        tx::notify(peer, fin);
    }
}

/// Whether the send behind an arriving RTS was cancelled. Only a worker that sends to itself can
/// know that.
pub(crate) fn is_withdrawn<P: Platform>(peer: Ref<Peer<P>>, rts: Rts) -> bool {
    if !peer.is_own_worker() {
        return false;
    }
    let Some(send) = peer.find_request(rts.send) else { return true };
    send.raise(Flags::RTS_READ);
    false
}

fn take_unmatched<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Option<Ref<Message<P>>> {
    let message = rndv::find_unmatched(peer, send)?;
    peer.stack.unexpected.remove(message);
    rndv::unlist_rts(message);
    Some(message)
}

pub(crate) fn on_cancel_rts<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    if let Some(message) = take_unmatched(peer, send) {
        message.status.set(Status::CANCELED);
        rndv::decline(message, &peer.stack);
    }
    Handled::Done
}
