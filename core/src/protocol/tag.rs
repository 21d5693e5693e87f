//! Tagged messages.

use super::{Handled, budget, rendezvous, welcome};
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::request::{Envelope, Flags, Immediacy, Ledger, Operation, Owner};
use crate::wire::{self, Header, Offer};
use crate::{
    Buffer, Endpoint, Handle, Message, Options, Platform, Request, Started, Status, Worker,
};

/// The shortest way to send, which declines whatever is not plain. `send` takes everything.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, tag: u64, bytes: &[u8]) -> bool {
    endpoint.send_quickly(Header::Tag { tag }, [bytes, &[]])
}

/// Sends a short message at once and without a request, if nothing stands in the way.
fn send_short<P: Platform>(endpoint: &Endpoint<P>, tag: u64, bytes: &[u8]) -> bool {
    endpoint
        .clear_for(bytes.len())
        .is_some_and(|peer| peer.session.send(Header::Tag { tag }, bytes))
}

/// A `synchronous` send ends only after a receive has matched it.
pub fn send<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    tag: u64,
    buffer: Buffer,
    synchronous: bool,
    options: &Options,
) -> Started {
    if !synchronous
        && options.immediacy != Immediacy::Never
        && buffer.bytes().is_some_and(|bytes| send_short(&endpoint, tag, bytes))
    {
        return super::sent_whole(endpoint, options);
    }
    let eager = synchronous.then_some(false);
    let operation = Operation::Message { envelope: Envelope::Tag(tag), eager };
    let mut flags = Flags::empty();
    flags.set(Flags::SYNCHRONOUS, synchronous);
    flags.set(Flags::BLOCKING, !P::IS_BOARD && options.is_blocking && !synchronous);
    outbox::submit(endpoint, operation, buffer, flags, options)
}

/// The shortest way to post a receive, if no message waits and a request is at hand. Otherwise it
/// leaves the buffer to `receive`, which takes everything.
#[inline(always)]
pub fn try_post<P: Platform>(
    worker: Ref<Worker<P>>,
    tag: u64,
    mask: u64,
    buffer: Buffer,
    options: &Options,
) -> Option<Handle> {
    if !worker.unexpected.is_empty()
        || !worker.requests.has_pooled()
        || options.immediacy == Immediacy::Required
    {
        return None;
    }
    let request = Ledger::begin(worker, Operation::Waiting, buffer, options).ok()?;
    let handle = worker.requests.settle_pending(request);
    worker.posted.push(request, tag, mask);
    Some(handle)
}

/// Receives the oldest message whose tag equals `tag` in the bits of `mask`.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn receive<P: Platform>(
    worker: Ref<Worker<P>>,
    tag: u64,
    mask: u64,
    buffer: Buffer,
    options: &Options,
) -> Started {
    if options.immediacy == Immediacy::Required && !is_at_hand(&worker, tag, mask) {
        buffer.finish();
        return Started::refused(Status::NO_RESOURCE);
    }
    let request = match Ledger::begin(worker, Operation::Waiting, buffer, options) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    if let Some(message) = worker.unexpected.find(tag, mask) {
        return take(worker, request, message, options.immediacy);
    }
    worker.posted.push(request, tag, mask);
    worker.requests.settle(request, options.immediacy, true)
}

#[cold]
fn is_at_hand<P: Platform>(worker: &Worker<P>, tag: u64, mask: u64) -> bool {
    let whole =
        |message: Ref<Message<P>>| message.offer.get().is_none() && !message.has(Marks::ARRIVING);
    worker.unexpected.find(tag, mask).is_some_and(whole)
}

/// Looks for a message. One that is removed must be passed to `receive_probed`.
pub fn probe<P: Platform>(
    worker: &Worker<P>,
    tag: u64,
    mask: u64,
    remove: bool,
) -> Option<Ref<Message<P>>> {
    let Some(message) = worker.unexpected.find(tag, mask) else {
        if !P::IS_BOARD {
            worker.budget.note_missed_probe();
        }
        return None;
    };
    if remove {
        worker.unexpected.remove(message);
    }
    Some(message)
}

pub fn receive_probed<P: Platform>(
    worker: Ref<Worker<P>>,
    message: Ref<Message<P>>,
    buffer: Buffer,
    options: &Options,
) -> Started {
    Ledger::begin(worker, Operation::Waiting, buffer, options)
        .map_or_else(Started::refused, |request| take(worker, request, message, options.immediacy))
}

#[inline(never)]
fn take<P: Platform>(
    worker: Ref<Worker<P>>,
    request: Ref<Request<P>>,
    message: Ref<Message<P>>,
    immediacy: Immediacy,
) -> Started {
    // The message stays for a later try, rather than being lost.
    if message.offer.get().is_some()
        && let Err(status) = worker.requests.reserve_name()
    {
        return worker.requests.refuse(request, status);
    }
    if message.has(Marks::UNEXPECTED) {
        worker.unexpected.remove(message);
    }
    if !P::IS_BOARD && message.is_plain() && fill(&request, message.tag(), message.bytes()) {
        budget::give(&worker, message);
        request.raise(Flags::ENDED);
        return worker.requests.settle(request, immediacy, true);
    }
    note_match(&request, message.tag(), message.length());
    if let Some((peer, offer)) = message.offer.get() {
        Message::unlist_offer(message);
        let inline = message.bytes().len() == message.length();
        rendezvous::accept(peer, request, offer, inline.then(|| message.bytes()));
        budget::give(&worker, message);
        // Callers learn the tag of a large message from its request, so there always is one.
        return worker.requests.settle(request, Immediacy::Never, inline);
    }
    depend_on(&request, message.sender());
    if message.has(Marks::ARRIVING) {
        if !P::IS_BOARD {
            budget::note_matched(&worker, &message);
        }
        Message::await_rest(message, request);
    } else {
        consume(&worker, request, message);
    }
    worker.requests.settle(request, immediacy, true)
}

#[inline]
pub(super) fn note_match<P: Platform>(receive: &Request<P>, tag: u64, length: usize) {
    receive.tag.set(tag);
    receive.length.set(length);
    receive.raise(Flags::MATCHED);
    if length > receive.capacity() {
        receive.outcome.set(Status::MESSAGE_TRUNCATED);
    }
}

/// Lets a cancel or a loss find the sender on whom a matched receive depends.
#[inline]
pub(super) fn depend_on<P: Platform>(receive: &Request<P>, sender: Option<Ref<Peer<P>>>) {
    if !P::IS_BOARD
        && let Some(peer) = sender
    {
        receive.owner.set(Owner::Peer(peer));
    }
}

/// The status of a receive whose message is gone. `NO_MEMORY` would say that it is still there.
pub(super) fn loss(cause: Status) -> Status {
    if cause == Status::NO_MEMORY { Status::CONNECTION_RESET } else { cause }
}

fn consume<P: Platform>(worker: &Worker<P>, receive: Ref<Request<P>>, message: Ref<Message<P>>) {
    let status = message.status.get();
    if status == Status::OK {
        receive.store(0, message.body.get().unwrap_or(message).bytes());
    }
    budget::give(worker, message);
    if status == Status::OK {
        worker.requests.complete(receive, status);
    } else {
        worker.requests.abort(receive, loss(status));
    }
}

/// The rest of an unexpected message has come, or with an error, never will.
pub(super) fn arrived<P: Platform>(
    worker: Ref<Worker<P>>,
    message: Ref<Message<P>>,
    status: Status,
) {
    message.mark(Marks::ARRIVING, false);
    message.status.set(status);
    if let Some(receive) = message.waiter.take() {
        consume(&worker, receive, message);
    } else if !P::IS_BOARD && message.has(Marks::SPENT) {
        budget::give(&worker, message);
    }
}

/// Turns a failed peer's unmatched offers into messages that are whole or lost. A board needs that
/// peer's place for the next connection, whether or not they are ever received.
pub(crate) fn settle_offers<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    for message in peer.worker.unexpected.iter() {
        if message.offer.get().is_some_and(|(sender, _)| sender == peer) {
            message.offer.set(None);
            if message.bytes().len() != message.length() {
                message.status.set(status);
            }
            Peer::let_go(peer);
        }
    }
}

#[inline(always)]
pub(crate) fn on_whole<P: Platform>(
    worker: Ref<Worker<P>>,
    peer: Ref<Peer<P>>,
    tag: u64,
    payload: &[u8],
) -> Handled {
    let Some(receive) = worker.posted.take(tag) else { return keep_whole(peer, tag, payload) };
    receive.tag.set(tag);
    receive.length.set(payload.len());
    receive.store(0, payload);
    worker.requests.complete(receive, Status::OK);
    Handled::Done
}

/// Gives a message to a receive, if that is contiguous and has room.
#[inline(always)]
fn fill<P: Platform>(receive: &Request<P>, tag: u64, payload: &[u8]) -> bool {
    let mut buffer = receive.buffer.get();
    let fits = buffer.start().is_some() && buffer.unpack::<P>(0, payload).is_ok();
    if fits {
        receive.tag.set(tag);
        receive.length.set(payload.len());
    }
    fits
}

/// Fills a posted receive, unless that takes more than a copy.
#[inline(always)]
pub(crate) fn fill_posted<P: Platform>(
    worker: &Worker<P>,
    receive: Ref<Request<P>>,
    tag: u64,
    payload: &[u8],
) -> Option<Ref<Request<P>>> {
    fill(&receive, tag, payload).then(|| worker.posted.remove(receive))?;
    Some(receive)
}

#[inline(never)]
pub(crate) fn keep_whole<P: Platform>(peer: Ref<Peer<P>>, tag: u64, payload: &[u8]) -> Handled {
    let Some(message) = budget::admit(peer, payload.len()) else { return Handled::Later };
    message.tag.set(tag);
    message.append(payload);
    peer.worker.unexpected.push(message);
    Handled::Done
}

pub(super) fn on_offer<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    offer: Offer,
    held: bool,
    payload: &[u8],
) -> Handled {
    let length = wire::length(offer.length);
    if !payload.is_empty() && payload.len() != length {
        return Handled::Invalid;
    }
    let worker = peer.worker;
    if worker.requests.reserve_name().is_err() {
        return Handled::Later;
    }
    let receive = worker.posted.take(tag);
    if welcome::is_large(&peer, length) {
        welcome::note(&peer, receive.is_some());
    }
    if let Some(receive) = receive {
        note_match(&receive, tag, length);
        rendezvous::accept(peer, receive, offer, (payload.len() == length).then_some(payload));
        return Handled::Done;
    }
    let Some(message) = budget::admit(peer, payload.len()) else { return Handled::Later };
    if !P::IS_BOARD && peer.offers.insert(offer.send, message).is_err() {
        budget::give(&worker, message);
        return Handled::Later;
    }
    message.tag.set(tag);
    message.length.set(length);
    message.append(payload);
    message.offer.set(Some((peer, offer)));
    peer.hold();
    worker.unexpected.push(message);
    if held && !P::IS_BOARD {
        budget::note_held(peer, message);
    }
    Handled::Done
}
