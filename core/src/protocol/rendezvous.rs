//! Large messages: the sender offers, and the data moves once a receive is there.
//!
//! A neighbour copies it directly and says `Done`. Anyone else pulls it through the lanes; then the
//! sender is finished when the data has left, or under failover, when the receiver says `Done`.

use core::sync::atomic::Ordering;

use super::{Handled, Step, direct, flush, loan, offload, tag};
use crate::link::Link;
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::request::{Envelope, Operation, Owner};
use crate::wire::{Header, Offer};
use crate::{Buffer, Lane, Platform, Request, Status};

pub(super) fn offer<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    envelope: Envelope,
    held: bool,
) -> Step {
    let Some(carrier) = peer.session.carrier() else { return Step::Blocked };
    let send = match peer.worker.requests.open(request) {
        Ok(serial) => serial,
        Err(status) => return super::await_memory(&peer, status),
    };
    let buffer = request.buffer.get();
    let mut offer = describe(&carrier, send, &buffer);
    if !P::IS_BOARD && buffer.length() >= carrier.profile.direct && !carrier.profile.local {
        // Lending may register the buffer, which is too dear to repeat while the lane is full.
        if carrier.link().and_then(Link::reach).is_some_and(|reach| reach.is_full) {
            return Step::Blocked;
        }
        loan::grant(&peer, &buffer, &mut offer);
    }
    let fits =
        buffer.length() <= carrier.profile.piece && buffer.length() < carrier.profile.rendezvous;
    let sent = match envelope {
        Envelope::Tag(tag) => {
            request.tag.set(tag);
            let inline = buffer.bytes().filter(|_| fits && !held).unwrap_or_default();
            peer.session.send(Header::TagOffer { tag, offer, held }, inline)
        }
        Envelope::Am { id, channel, header } => {
            peer.session.send(Header::AmOffer { id, channel, offer }, header.bytes())
        }
    };
    if !sent {
        loan::end(&peer, send);
        return Step::Blocked;
    }
    if held && !P::IS_BOARD {
        peer.outbox.last_held.set(Some(send));
        flush::note_held(&request);
    }
    request.operation.replace(Operation::Offered).drop_header(&peer.worker);
    Step::Sent
}

#[inline]
pub(crate) fn describe<P: Platform>(carrier: &Lane<P>, send: u64, buffer: &Buffer) -> Offer {
    let mut offer = Offer { send, length: buffer.length() as u64, ..Offer::default() };
    if let Some((_, start)) = carrier.link().and_then(Link::neighbour).zip(buffer.start()) {
        offer.address = start.expose_provenance() as u64;
        offer.epoch = carrier.peer.epoch.get();
    }
    offer
}

/// Makes a neighbour distrust what it reads for any offer so far, and ask for it instead.
pub(crate) fn withdraw_offers<P: Platform>(peer: &Peer<P>) {
    peer.epoch.set(peer.epoch.get().wrapping_add(1).max(1));
    publish_epoch(peer);
    loan::recall(peer);
}

/// The neighbour may read through any of its lanes. A board that is still zero matches no offer.
pub(crate) fn publish_epoch<P: Platform>(peer: &Peer<P>) {
    for lane in peer.session.lanes.iter() {
        if let Some(neighbour) = lane.link().and_then(Link::neighbour) {
            neighbour.ours.epoch.store(peer.epoch.get(), Ordering::SeqCst);
        }
    }
}

/// What the receiver must hear if this send ends early.
pub(crate) fn parting_word<P: Platform>(send: &Request<P>) -> Option<Header> {
    let Operation::Transferring { receive, .. } = send.operation.get() else { return None };
    Some(Header::Done { request: receive, status: Status::CONNECTION_RESET })
}

/// Starts to receive an offered message, whose length is in the request. It may come `inline`.
pub(crate) fn accept<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: Ref<Request<P>>,
    offer: Offer,
    inline: Option<&[u8]>,
) {
    let requests = &peer.worker.requests;
    inline.inspect(|bytes| receive.store(0, bytes));
    let finished = inline.is_some() || receive.outcome.get().is_error();
    receive.owner.set(Owner::Peer(peer));
    if let Some(status) = peer.failure() {
        return requests.complete(receive, if finished { Status::OK } else { tag::loss(status) });
    }
    if finished {
        return conclude(peer, receive, offer.send);
    }
    if let Err(status) = requests.open(receive) {
        receive.outcome.set(status);
        return conclude(peer, receive, offer.send);
    }
    let copy = if offer.grants.any() { offload::read } else { direct::copy };
    if P::IS_BOARD || !copy(peer, receive, offer) {
        pull(peer, receive, offer.send);
    }
}

pub(super) fn pull<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, send: u64) {
    receive.operation.set(Operation::Pulling { send });
    outbox::reply(peer, receive);
}

/// The receive ends only after its word has left, since its caller may never call progress again.
pub(super) fn conclude<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, send: u64) {
    receive.operation.set(Operation::Concluding { send });
    outbox::reply(peer, receive);
}

pub(super) fn step_pull<P: Platform>(peer: Ref<Peer<P>>, receive: &Request<P>, send: u64) -> Step {
    let in_order = receive.buffer.get().is_generic();
    if !peer.session.send(Header::Pull { send, receive: receive.serial.get(), in_order }, &[]) {
        return Step::Blocked;
    }
    receive.operation.set(Operation::Receiving { send, attempt: 0 });
    Step::Sent
}

pub(super) fn on_pull<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    receive: u64,
    in_order: bool,
) -> Handled {
    loan::end(&peer, send);
    let Some(request) = peer.worker.requests.find(peer, send) else {
        outbox::notify(peer, Header::Done { request: receive, status: Status::CONNECTION_RESET });
        return Handled::Done;
    };
    if !matches!(request.operation.get(), Operation::Offered) {
        return Handled::Invalid;
    }
    let in_order = in_order || request.buffer.get().is_generic();
    request.operation.set(Operation::Transferring { receive, in_order, attempt: 0 });
    outbox::transfer(peer, request);
    Handled::Done
}
