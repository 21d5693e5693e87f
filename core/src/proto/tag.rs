//! Tagged messages.
#![allow(unsafe_code)]

use super::endpoint::Endpoint;
use super::message::Marks;
use super::rndv::{self, eager_grant};
use super::{
    Envelope, Handled, Message, Operation, Owner, Peer, Platform, Protocol, Request, Stack, flow,
    tx,
};
use crate::matching::PostedReceive;
use crate::request::{Flags, Place};
use crate::wire::{self, Header, Rts};
use crate::{Buffer, Handle, Immediacy, Options, RawBytes, Ref, Started, Status};

impl<P: Platform> PostedReceive for Request<P> {
    const INDEXED: bool = P::MATCH_INDEXES;

    #[inline(always)]
    fn note_posted(&self, tag: u64, mask: u64, order: u64) {
        self.tag.set(tag);
        self.place.set(Place::Posted);
        self.operation.set(Operation::Posted { mask, order });
    }

    #[inline]
    fn matching_tag(&self) -> u64 {
        self.tag.get()
    }

    #[inline]
    fn mask_and_order(&self) -> (u64, u64) {
        let Operation::Posted { mask, order } = self.operation.get() else {
            debug_assert!(false, "a {} is in the posted queue", self.describe());
            return (0, 0);
        };
        (mask, order)
    }

    #[inline(always)]
    fn note_removed(&self) {
        self.place.set(Place::Nowhere);
    }
}

/// The shortest way to send, which declines whatever is not plain. `send` takes everything.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, tag: u64, bytes: &[u8]) -> bool {
    endpoint.send_fast(Header::Tag { tag }, [bytes, &[]])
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
        && buffer.host_bytes().is_some_and(|bytes| endpoint.send_short(Header::Tag { tag }, bytes))
    {
        return tx::sent_whole(endpoint, options);
    }
    let protocol = if synchronous { Protocol::Rndv } else { Protocol::Auto };
    let operation = Operation::Message { envelope: Envelope::Tag(tag), protocol };
    let mut flags = Flags::empty();
    flags.set(Flags::SYNCHRONOUS, synchronous);
    flags.set(Flags::BLOCKING, P::FLOW_CONTROL && options.is_blocking && !synchronous);
    tx::submit(endpoint, operation, buffer, flags, options)
}

/// The shortest way to post a receive, if no message waits and a request is at hand. Otherwise it
/// leaves the buffer to `receive`, which takes everything.
#[inline(always)]
pub fn try_post<P: Platform>(
    stack: &Stack<P>,
    tag: u64,
    mask: u64,
    buffer: Buffer,
    options: &Options,
) -> Option<Handle> {
    if !stack.unexpected.is_empty()
        || !stack.requests.has_pooled()
        || options.immediacy == Immediacy::Required
    {
        return None;
    }
    let request = stack.begin(Operation::Waiting, buffer, options).ok()?;
    let handle = Request::leave_start(request);
    stack.posted.push(request, tag, mask);
    Some(handle)
}

/// Receives the oldest message whose tag equals `tag` in the bits of `mask`.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn receive<P: Platform>(
    stack: &Stack<P>,
    tag: u64,
    mask: u64,
    buffer: Buffer,
    options: &Options,
) -> Started {
    if options.immediacy == Immediacy::Required && !is_at_hand(stack, tag, mask) {
        buffer.finish();
        return Started::refused(Status::NO_RESOURCE);
    }
    let request = match stack.begin(Operation::Waiting, buffer, options) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    if let Some(message) = stack.unexpected.find(tag, mask) {
        return take(stack, request, message, options.immediacy);
    }
    stack.posted.push(request, tag, mask);
    stack.finish_start(request, options.immediacy, true)
}

#[cold]
fn is_at_hand<P: Platform>(stack: &Stack<P>, tag: u64, mask: u64) -> bool {
    let whole =
        |message: Ref<Message<P>>| message.rts.get().is_none() && !message.has(Marks::ARRIVING);
    stack.unexpected.find(tag, mask).is_some_and(whole)
}

/// Looks for a message. One that is removed must be passed to `receive_probed`.
pub fn probe<P: Platform>(
    stack: &Stack<P>,
    tag: u64,
    mask: u64,
    remove: bool,
) -> Option<Ref<Message<P>>> {
    let Some(message) = stack.unexpected.find(tag, mask) else {
        if P::FLOW_CONTROL {
            stack.budget.note_missed_probe();
        }
        return None;
    };
    if remove {
        stack.unexpected.remove(message);
    }
    Some(message)
}

/// # Safety
/// `probe` has removed the message. Unless the call is refused, it is not used again.
pub unsafe fn receive_probed<P: Platform>(
    stack: &Stack<P>,
    message: Ref<Message<P>>,
    buffer: Buffer,
    options: &Options,
) -> Started {
    stack
        .begin(Operation::Waiting, buffer, options)
        .map_or_else(Started::refused, |request| take(stack, request, message, options.immediacy))
}

#[inline(never)]
fn take<P: Platform>(
    stack: &Stack<P>,
    request: Ref<Request<P>>,
    message: Ref<Message<P>>,
    immediacy: Immediacy,
) -> Started {
    // The message stays for a later try, rather than being lost.
    if message.rts.get().is_some()
        && let Err(status) = stack.requests.reserve_id()
    {
        return stack.refuse(request, status);
    }
    if message.has(Marks::UNEXPECTED) {
        stack.unexpected.remove(message);
    }
    if P::FAST_PATHS
        && message.is_complete()
        && fill(&request, message.tag(), message.bytes().into())
    {
        stack.free_message(message);
        request.raise(Flags::ENDED);
        return stack.finish_start(request, immediacy, true);
    }
    note_match(&request, message.tag(), message.length());
    if let Some((peer, rts)) = message.rts.get() {
        rndv::unlist_rts(message);
        let inline = message.bytes().len() == message.length();
        rndv::accept(peer, request, rts, inline.then(|| message.bytes().into()));
        stack.free_message(message);
        // Callers learn the tag of a large message from its request, so there always is one.
        return stack.finish_start(request, Immediacy::Never, inline);
    }
    depend_on(&request, message.sender());
    if message.has(Marks::ARRIVING) {
        if P::FLOW_CONTROL {
            flow::note_matched(stack, &message);
        }
        Message::await_rest(message, request);
    } else {
        consume(stack, request, message);
    }
    stack.finish_start(request, immediacy, true)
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
    if P::TRACKS_LOSS
        && let Some(peer) = sender
    {
        receive.owner.set(Owner::Peer(peer));
    }
}

/// The status of a receive whose message is gone. `NO_MEMORY` would say that it is still there.
pub(super) fn loss(cause: Status) -> Status {
    if cause == Status::NO_MEMORY { Status::CONNECTION_RESET } else { cause }
}

fn consume<P: Platform>(stack: &Stack<P>, receive: Ref<Request<P>>, message: Ref<Message<P>>) {
    let status = message.status.get();
    if status == Status::OK {
        receive.store(0, message.body.get().unwrap_or(message).bytes().into());
    }
    stack.free_message(message);
    if status == Status::OK {
        stack.complete(receive, status);
    } else {
        stack.complete_deferred(receive, loss(status));
    }
}

/// The rest of an unexpected message has come, or with an error, never will.
pub(super) fn arrived<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>, status: Status) {
    message.mark(Marks::ARRIVING, false);
    message.status.set(status);
    if let Some(receive) = message.waiter.take() {
        consume(stack, receive, message);
    } else if P::TRACKS_LOSS && message.has(Marks::SPENT) {
        stack.free_message(message);
    }
}

/// Turns a failed peer's unmatched offers into messages that are whole or lost. A board needs that
/// peer's place for the next connection, whether or not they are ever received.
pub(crate) fn detach_rts<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    for message in peer.stack.unexpected.iter() {
        if message.rts.get().is_some_and(|(sender, _)| sender == peer) {
            message.rts.set(None);
            if message.bytes().len() != message.length() {
                message.status.set(status);
            }
            Peer::release(peer);
        }
    }
}

pub(crate) fn on_whole<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    payload: RawBytes<'_>,
) -> Handled {
    let stack = peer.stack;
    let Some(receive) = stack.posted.take(tag) else { return keep_unexpected(peer, tag, payload) };
    receive.tag.set(tag);
    receive.length.set(payload.len());
    receive.store(0, payload);
    stack.complete(receive, Status::OK);
    Handled::Done
}

/// Gives a message to a receive, if that is contiguous and has room.
#[inline(always)]
fn fill<P: Platform>(receive: &Request<P>, tag: u64, payload: RawBytes<'_>) -> bool {
    let fits = receive.buffer.get().host_store::<P>(0, payload);
    if fits {
        receive.tag.set(tag);
        receive.length.set(payload.len());
    }
    fits
}

/// Fills a posted receive, unless that takes more than a copy.
#[inline(always)]
pub(crate) fn try_fill_posted<P: Platform>(
    stack: &Stack<P>,
    receive: Ref<Request<P>>,
    tag: u64,
    payload: RawBytes<'_>,
) -> bool {
    let is_filled = fill(&receive, tag, payload);
    if is_filled {
        stack.posted.remove(receive);
    }
    is_filled
}

#[inline(never)]
pub(crate) fn keep_unexpected<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    payload: RawBytes<'_>,
) -> Handled {
    let Some(message) = flow::admit(peer, payload.len()) else { return Handled::Later };
    message.tag.set(tag);
    message.add(payload);
    peer.stack.unexpected.push(message);
    Handled::Done
}

pub(crate) fn on_rts<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    rts: Rts,
    auto_fetch: bool,
    payload: RawBytes<'_>,
) -> Handled {
    let length = wire::length(rts.length);
    if !payload.is_empty() && payload.len() != length {
        return Handled::Invalid;
    }
    let stack = peer.stack;
    if stack.requests.reserve_id().is_err() {
        return Handled::Later;
    }
    let receive = stack.posted.take(tag);
    eager_grant::note_start(&peer, length, receive.is_some(), false);
    if let Some(receive) = receive {
        note_match(&receive, tag, length);
        rndv::accept(peer, receive, rts, (payload.len() == length).then_some(payload));
        return Handled::Done;
    }
    let Some(message) = flow::admit(peer, payload.len()) else { return Handled::Later };
    if rndv::list_rts(&peer, &rts, message).is_err() {
        stack.free_message(message);
        return Handled::Later;
    }
    message.tag.set(tag);
    message.length.set(length);
    message.add(payload);
    message.set_rts(peer, rts);
    stack.unexpected.push(message);
    if auto_fetch && P::FLOW_CONTROL {
        flow::note_auto_fetch(peer, message);
    }
    Handled::Done
}
