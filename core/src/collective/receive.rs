//! Receiving a step's bytes, whether the step or the message comes first.

use super::contact::Contact;
use super::digest::{MISMATCH, report_mismatch};
use super::executor::{begin_transfer, collective_of, end_receive};
use super::operation::{Collective, Stage};
use super::{Key, Span, failure, query};
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::protocol::{Handled, budget, rendezvous};
use crate::request::Operation;
use crate::wire::{Header, Offer};
use crate::{Buffer, Message, Platform, Request, Result, Status, Worker, log};

/// An early message starts with its digest, in a word that keeps the data aligned.
const DIGEST: usize = size_of::<u64>();

#[cold]
fn wrong_length<P: Platform>(worker: &Worker<P>, expected: usize, more: bool) -> Status {
    let than = if more { "more" } else { "fewer" };
    log!(
        worker,
        Error,
        "a member sent {than} than the {expected} bytes that a collective expects; all members \
         must start the same collectives in the same order, with matching counts and equal settings"
    );
    MISMATCH
}

/// Whether a message from this worker is meant for the receive, by its digest.
#[inline(always)]
fn check<P: Platform>(request: &Request<P>, sender: u64, digest: u32) -> Result {
    match collective_of(request) {
        Some(ours) if ours.digest() != digest => Err(report_mismatch(&ours, sender)),
        _ => Ok(()),
    }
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
        return Err(wrong_length(worker, length, end >= length));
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
        let (digest, piece) = message.bytes().split_at(DIGEST);
        if digest != u64::from(collective.digest()).to_ne_bytes() {
            return Err(report_mismatch(&collective, contact.id));
        }
        if let Some((peer, offer)) = message.offer.get() {
            let request = begin_transfer(collective, index, peer, Operation::Waiting, buffer)?;
            contact.early.remove(message);
            accept(peer, request, offer);
            budget::give(&worker, message);
            return Ok(None);
        }
        let is_last = !message.has(Marks::ARRIVING);
        offset = store(&worker, &buffer, offset, piece, is_last)?;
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
    refuse(peer, request, offer, wrong_length(&peer.worker, length, offer.length > length as u64));
}

#[cold]
fn refuse<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>, offer: Offer, status: Status) {
    request.operation.set(Operation::Waiting);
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
    digest: u32,
    piece: &[u8],
    is_last: bool,
) -> Handled {
    let worker = peer.worker;
    let Some((contact, request)) = expected(&peer, key) else {
        return on_unexpected_piece(peer, key, digest, piece, is_last);
    };
    let stored = check(&request, peer.id, digest)
        .and_then(|()| store(&worker, &request.buffer.get(), request.offset.get(), piece, is_last));
    match stored {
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
    digest: u32,
    piece: &[u8],
    is_last: bool,
) -> Handled {
    if refusal(&peer, Key(key), digest).is_none() {
        let Some(message) = keep(peer, key, digest, piece) else { return Handled::Later };
        message.mark(Marks::ARRIVING, !is_last);
    }
    Handled::Done
}

pub(super) fn on_offer<P: Platform>(
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    offer: Offer,
) -> Handled {
    if let Some((contact, request)) = expected(&peer, key) {
        contact.expected.remove(request);
        match check(&request, peer.id, digest) {
            Ok(()) => accept(peer, request, offer),
            Err(status) => refuse(peer, request, offer, status),
        }
    } else if let Some(status) = refusal(&peer, Key(key), digest) {
        outbox::notify(peer, Header::Done { request: offer.send, status });
    } else {
        let Some(message) = keep(peer, key, digest, &[]) else { return Handled::Later };
        message.offer.set(Some((peer, offer)));
        peer.hold();
    }
    Handled::Done
}

/// Why a message that no receive waits for will never be wanted. One with another digest also fails
/// the collective that runs here.
fn refusal<P: Platform>(peer: &Peer<P>, key: Key, digest: u32) -> Option<Status> {
    let groups = &peer.worker.groups;
    let group = groups.by_id.get(key.group().into());
    // Most early messages are for collectives that have not begun.
    if group.is_some_and(|group| !key.is_before(group.next_key())) {
        return None;
    }
    match group.and_then(|group| group.find(key)) {
        None => groups.refuse_stray(key),
        Some(ours) if ours.stage.get() == Stage::Running && ours.digest() != digest => {
            failure::fail(ours, report_mismatch(&ours, peer.id));
            Some(MISMATCH)
        }
        Some(_) => None,
    }
}

/// Early messages count against the budget for unexpected data.
#[inline(never)]
fn keep<P: Platform>(
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    piece: &[u8],
) -> Option<Ref<Message<P>>> {
    let contact = peer.worker.groups.contacts.find_or_add(peer.id).ok()?;
    let message = budget::admit(peer, DIGEST + piece.len())?;
    message.tag.set(key);
    message.append(&u64::from(digest).to_ne_bytes());
    message.append(piece);
    contact.early.push(message);
    query::schedule_check(&peer.worker);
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
