//! Receiving a step's bytes, whether the step or the message comes first.

use super::contact::Contact;
use super::executor::{begin_transfer, end_receive};
use super::operation::Collective;
use super::{Key, Span};
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::protocol::{Handled, budget, rendezvous};
use crate::request::Operation;
use crate::wire::{Header, Offer};
use crate::{Buffer, Message, Platform, Request, Result, Status, Worker, log};

#[cold]
fn mismatch<P: Platform>(worker: &Worker<P>, expected: usize, more: bool) -> Status {
    let than = if more { "more" } else { "fewer" };
    log!(
        worker,
        Error,
        "a member sent {than} than the {expected} bytes that a collective expects; all members \
         must start the same collectives in the same order, with matching counts and equal settings"
    );
    Status::MESSAGE_TRUNCATED
}

/// Returns the offset of the next piece.
#[inline(always)]
fn store<P: Platform>(
    worker: &Worker<P>,
    buffer: &Buffer,
    offset: usize,
    piece: &[u8],
    is_last: bool,
) -> Result<usize> {
    let (end, length) = (offset + piece.len(), buffer.length());
    let is_stored = || piece.is_empty() || { *buffer }.unpack::<P>(offset, piece).is_ok();
    if is_last != (end >= length) || !is_stored() {
        return Err(mismatch(worker, length, end >= length));
    }
    Ok(end)
}

#[inline(never)]
pub(super) fn start<P: Platform>(
    collective: Ref<Collective<P>>,
    index: u32,
    into: &Span,
) -> Result {
    let buffer = collective.buffer(into);
    let member = collective.group.member(index).ok_or(Status::NOT_CONNECTED)?;
    let mut offset = 0;
    if !member.contact.early.is_empty() {
        match take_early(collective, index, &member.contact, buffer)? {
            Some(received) => offset = received,
            None => return Ok(()),
        }
    }
    member.peer.failure().map_or(Ok(()), Err)?;
    let request = begin_transfer(collective, index, member.peer, Operation::Expecting, buffer)?;
    request.offset.set(offset);
    member.contact.expected.push(request);
    Ok(())
}

/// Returns how much has come, or `None` if that is all or an offer was accepted.
#[inline(never)]
fn take_early<P: Platform>(
    collective: Ref<Collective<P>>,
    index: u32,
    contact: &Contact<P>,
    buffer: Buffer,
) -> Result<Option<usize>> {
    let (worker, key, mut offset) = (collective.group.worker, collective.key.get().0, 0);
    for message in contact.early.iter().filter(|message| message.tag() == key) {
        if let Some((peer, offer)) = message.offer.get() {
            let request = begin_transfer(collective, index, peer, Operation::Waiting, buffer)?;
            contact.early.remove(message);
            accept(peer, request, offer);
            budget::give(&worker, message);
            return Ok(None);
        }
        let is_last = !message.has(Marks::ARRIVING);
        offset = store(&worker, &buffer, offset, message.bytes(), is_last)?;
        contact.early.remove(message);
        budget::give(&worker, message);
        if is_last {
            return Ok(None);
        }
    }
    Ok(Some(offset))
}

fn accept<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>, offer: Offer) {
    let length = request.length.get();
    request.operation.set(Operation::Waiting);
    if offer.length == length as u64 && length > 0 && request.offset.get() == 0 {
        return rendezvous::accept(peer, request, offer, None);
    }
    let status = mismatch(&peer.worker, length, offer.length > length as u64);
    outbox::notify(peer, Header::Done { request: offer.send, status });
    peer.worker.requests.complete(request, status);
}

type Expected<P> = (Ref<Contact<P>>, Ref<Request<P>>);

#[inline(always)]
fn expected<P: Platform>(peer: &Peer<P>, key: u64) -> Option<Expected<P>> {
    let contact = peer.worker.groups.contacts.find(peer.id)?;
    let mut request = contact.expected.first()?;
    while request.tag.get() != key {
        request = contact.expected.after(request)?;
    }
    Some((contact, request))
}

#[inline(never)]
pub(crate) fn on_piece<P: Platform>(
    peer: Ref<Peer<P>>,
    key: u64,
    _digest: u32,
    piece: &[u8],
    is_last: bool,
) -> Handled {
    let worker = peer.worker;
    let Some((contact, request)) = expected(&peer, key) else {
        return on_unexpected_piece(peer, key, piece, is_last);
    };
    match store(&worker, &request.buffer.get(), request.offset.get(), piece, is_last) {
        Ok(offset) if !is_last => request.offset.set(offset),
        result => {
            contact.expected.remove(request);
            end_receive(request, result.map(drop).into());
        }
    }
    Handled::Done
}

#[inline(never)]
fn on_unexpected_piece<P: Platform>(
    peer: Ref<Peer<P>>,
    key: u64,
    piece: &[u8],
    is_last: bool,
) -> Handled {
    if peer.worker.groups.refusal(Key(key)).is_none() {
        let Some(message) = keep(peer, key, piece) else { return Handled::Later };
        message.mark(Marks::ARRIVING, !is_last);
    }
    Handled::Done
}

pub(crate) fn on_offer<P: Platform>(peer: Ref<Peer<P>>, key: u64, offer: Offer) -> Handled {
    if let Some((contact, request)) = expected(&peer, key) {
        contact.expected.remove(request);
        accept(peer, request, offer);
    } else if let Some(status) = peer.worker.groups.refusal(Key(key)) {
        outbox::notify(peer, Header::Done { request: offer.send, status });
    } else {
        let Some(message) = keep(peer, key, &[]) else { return Handled::Later };
        message.offer.set(Some((peer, offer)));
        peer.hold();
    }
    Handled::Done
}

/// Early messages count against the budget for unexpected data.
#[inline(never)]
fn keep<P: Platform>(peer: Ref<Peer<P>>, key: u64, piece: &[u8]) -> Option<Ref<Message<P>>> {
    let contact = peer.worker.groups.contacts.find_or_add(peer.id).ok()?;
    let message = budget::admit(peer, piece.len())?;
    message.tag.set(key);
    message.append(piece);
    contact.early.push(message);
    Some(message)
}

/// Ends the receives that wait for a peer that has failed. No callback runs here.
pub(crate) fn abandon<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    let Some(contact) = peer.worker.groups.contacts.find(peer.id) else { return };
    for request in contact.expected.iter().filter(|request| request.peer() == Some(peer)) {
        contact.expected.remove(request);
        peer.worker.requests.abort(request, status);
    }
}
