//! Tagged messages: sending, posting receives, probing, and matching what arrives.
//!
//! A message in one frame is handled here. `eager` has those in fragments, and `rndv` takes over
//! once an RTS has met its receive. A message without a receive waits in the unexpected queue.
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

/// The fast path of `send`, for a message in one frame. It may always decline.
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

/// The fast path of `receive`, for an empty unexpected queue and a pool with a free request. If it
/// declines, the buffer is untouched.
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
    if options.immediacy == Immediacy::Required && !has_complete_match(stack, tag, mask) {
        buffer.finish();
        return Started::refused(Status::NO_RESOURCE);
    }
    let request = match stack.begin(Operation::Waiting, buffer, options) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    if let Some(message) = stack.unexpected.find(tag, mask) {
        return receive_unexpected(stack, request, message, options.immediacy);
    }
    stack.posted.push(request, tag, mask);
    stack.finish_start(request, options.immediacy, true)
}

/// Whether the message that a receive would match has all of its data here.
#[cold]
fn has_complete_match<P: Platform>(stack: &Stack<P>, tag: u64, mask: u64) -> bool {
    let whole =
        |message: Ref<Message<P>>| message.rts.get().is_none() && !message.has(Marks::ARRIVING);
    stack.unexpected.find(tag, mask).is_some_and(whole)
}

/// Searches the unexpected queue. A message that is removed must be passed to `receive_probed`.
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
    stack.begin(Operation::Waiting, buffer, options).map_or_else(Started::refused, |request| {
        receive_unexpected(stack, request, message, options.immediacy)
    })
}

/// Starts a receive that has matched an unexpected message.
#[inline(never)]
fn receive_unexpected<P: Platform>(
    stack: &Stack<P>,
    request: Ref<Request<P>>,
    message: Ref<Message<P>>,
    immediacy: Immediacy,
) -> Started {
    // A rendezvous needs a request id. Without one, the message stays for a later receive.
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
        // Programs read a rendezvous message's tag from the request, so one is always returned.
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

/// Makes the sender the owner of a matched receive, so that `cancel` and `loss` can find it.
#[inline]
pub(super) fn depend_on<P: Platform>(receive: &Request<P>, sender: Option<Ref<Peer<P>>>) {
    if P::TRACKS_LOSS
        && let Some(peer) = sender
    {
        receive.owner.set(Owner::Peer(peer));
    }
}

/// The status of a receive whose message was lost. `NO_MEMORY` would say that it can be retried.
pub(super) fn lost_status(cause: Status) -> Status {
    if cause == Status::NO_MEMORY { Status::CONNECTION_RESET } else { cause }
}

/// Copies an unexpected message into its receive and frees it, or fails the receive if it was lost.
fn consume<P: Platform>(stack: &Stack<P>, receive: Ref<Request<P>>, message: Ref<Message<P>>) {
    let status = message.status.get();
    if status == Status::OK {
        receive.store(0, message.body.get().unwrap_or(message).bytes().into());
    }
    stack.free_message(message);
    if status == Status::OK {
        stack.complete(receive, status);
    } else {
        stack.complete_deferred(receive, lost_status(status));
    }
}

/// The last data of an unexpected message has arrived, or with an error status, never will.
pub(super) fn arrived<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>, status: Status) {
    message.mark(Marks::ARRIVING, false);
    message.status.set(status);
    if let Some(receive) = message.waiter.take() {
        consume(stack, receive, message);
    } else if P::TRACKS_LOSS && message.has(Marks::UNWANTED) {
        stack.free_message(message);
    }
}

/// Turns a failed peer's unmatched RTSs into messages that are complete or lost. Firmware needs
/// that peer's slot for the next connection, whether or not they are ever received.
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

/// Handles a message in one frame.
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

/// Copies a message into a receive, if its buffer is contiguous and large enough.
#[inline(always)]
fn fill<P: Platform>(receive: &Request<P>, tag: u64, payload: RawBytes<'_>) -> bool {
    let fits = receive.buffer.get().host_store::<P>(0, payload);
    if fits {
        receive.tag.set(tag);
        receive.length.set(payload.len());
    }
    fits
}

/// The fast path of `on_whole`: fills and unposts a receive, if one copy does that.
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

/// Handles an RTS. Its payload is empty, or the whole of a short message.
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
