//! Active messages: a handler runs for each, in the order in which they were sent.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr::NonNull;

pub use super::Protocol;
use super::endpoint::{self, Endpoint};
use super::message::Marks;
use super::{Envelope, Handled, Message, Operation, Peer, Platform, Stack, Step, rndv, tag, tx};
use crate::base::{callout, copy};
use crate::request::Flags;
use crate::wire::{self, Header, Rts};
use crate::{Buffer, Immediacy, Options, RawBytes, Ref, Result, Started, Status, log};

/// What a handler may do with the data.
#[derive(Clone, Copy, PartialEq)]
pub enum DataOwnership {
    /// The data lies in the received frame, and is valid until the handler returns.
    Borrowed,
    /// The handler may keep the data by returning `IN_PROGRESS`, for `receive` or `release`.
    Keepable,
    /// Only an RTS has arrived. The address is a handle for `receive` and `release`.
    Remote,
}

pub struct Delivery<'a, P: Platform> {
    pub header: RawBytes<'a>,
    pub data: NonNull<u8>,
    pub length: usize,
    pub ownership: DataOwnership,
    pub reply: Option<Ref<Endpoint<P>>>,
}

pub struct Handler<P: Platform> {
    /// Adapts a delivery to the signature of `target`.
    pub run: unsafe fn(&Handler<P>, &Delivery<'_, P>) -> Status,
    pub target: *const c_void,
    pub argument: *mut c_void,
    /// `UCP_AM_FLAG_PERSISTENT_DATA`: the handler never gets `Borrowed` data.
    pub keeps_data: bool,
    pub takes_rndv: bool,
}

impl<P: Platform> Clone for Handler<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Handler<P> {}

impl<P: Platform> Handler<P> {
    #[inline(always)]
    fn call(&self, delivery: &Delivery<'_, P>) -> Status {
        // SAFETY: `self` is from the table, and `set_handler` requires its entries to be runnable.
        callout::unrestricted(
            #[inline(always)]
            || unsafe { (self.run)(self, delivery) },
        )
    }
}

/// # Safety
/// The handler can be run until it is replaced or the worker ends.
pub unsafe fn set_handler<P: Platform>(
    stack: &Stack<P>,
    id: u16,
    handler: Option<Handler<P>>,
) -> Result {
    match handler {
        Some(handler) => return stack.handlers.insert(id.into(), handler),
        None => stack.handlers.remove(id.into()),
    };
    Ok(())
}

/// The user header of a queued send: the program's bytes, or a copy of them.
#[derive(Clone, Copy)]
pub struct UserHeader {
    bytes: NonNull<[u8]>,
    copied: bool,
}

impl UserHeader {
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: `send` requires the program's header to stay until the send ends, and a copy
        // stays until `free`.
        unsafe { self.bytes.as_ref() }
    }

    pub(super) fn free<P: Platform>(&self, stack: &Stack<P>) {
        if self.copied {
            // SAFETY: `send` got `bytes` from `Message::expose`, and the header is freed only once.
            stack.free_message(unsafe { Message::from_data(self.bytes.cast()) });
        }
    }
}

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub id: u16,
    /// The send fails if it is longer than the lane's `Caps::fragment`.
    pub header: &'a [u8],
    pub wants_reply: bool,
    pub protocol: Protocol,
    pub copy_header: bool,
}

impl Outgoing<'_> {
    /// The channel of the receiver's reply endpoint, or zero for none.
    #[inline(always)]
    fn reply_channel<P: Platform>(&self, endpoint: &Endpoint<P>) -> u64 {
        if self.wants_reply { endpoint.use_remote_channel() } else { 0 }
    }
}

/// The fast path of `send`, for a message in one frame. It may always decline.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, message: &Outgoing<'_>, data: &[u8]) -> bool {
    let channel = message.reply_channel(endpoint);
    let frame =
        Header::Am { id: message.id.into(), header_length: message.header.len() as u32, channel };
    message.protocol != Protocol::Rndv && endpoint.send_fast(frame, [data, message.header])
}

/// Sends a message in one frame and without a request, if nothing is queued before it.
fn send_short<P: Platform>(endpoint: &Endpoint<P>, message: &Outgoing<'_>, data: &[u8]) -> bool {
    message.protocol != Protocol::Rndv
        && endpoint.peer_for_short(message.header.len() + data.len()).is_some_and(|peer| {
            let channel = message.reply_channel(endpoint);
            send_whole(&peer, message.id.into(), channel, message.header, data.len(), |to| {
                copy(to, data)
            })
        })
}

/// Sends an `Am` frame, whose `length` bytes of data `fill` writes. Returns whether there was room.
#[inline(always)]
pub(super) fn send_whole<P: Platform>(
    peer: &Peer<P>,
    id: u32,
    channel: u64,
    header: &[u8],
    length: usize,
    fill: impl FnOnce(&mut [u8]),
) -> bool {
    let total = length + header.len();
    let frame = Header::Am { id, header_length: header.len() as u32, channel };
    let write = |to: &mut [u8]| {
        let (data, rest) = to.split_at_mut(length);
        fill(data);
        copy(rest, header);
        total
    };
    peer.session.send_with(frame, total, write).is_some()
}

/// # Safety
/// Unless it is copied, the header stays as it is until the send has ended.
pub unsafe fn send<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    message: &Outgoing<'_>,
    buffer: Buffer,
    options: &Options,
) -> Started {
    if options.immediacy != Immediacy::Never
        && buffer.host_bytes().is_some_and(|data| send_short(&endpoint, message, data))
    {
        return tx::sent_whole(endpoint, options);
    }
    let mut header = UserHeader { bytes: message.header.into(), copied: false };
    if message.copy_header && !message.header.is_empty() {
        let Ok(block) = endpoint.stack().messages.take(message.header.len(), size_of::<u64>())
        else {
            buffer.finish();
            return Started::refused(Status::NO_MEMORY);
        };
        block.add(message.header);
        let bytes = NonNull::slice_from_raw_parts(Message::expose(block), message.header.len());
        header = UserHeader { bytes, copied: true };
    }
    let channel = message.reply_channel(&endpoint);
    let envelope = Envelope::Am { id: message.id.into(), channel, header };
    let protocol = if buffer.length() == 0 { Protocol::Eager } else { message.protocol };
    tx::submit(endpoint, Operation::Message { envelope, protocol }, buffer, Flags::empty(), options)
}

#[cold]
pub(super) fn refuse_header<P: Platform>(stack: &Stack<P>, length: usize, most: usize) -> Step {
    log!(
        stack,
        Error,
        "an active message has a header of {length} bytes, and the frames to its peer hold {most}; \
         move the rest to the data"
    );
    Step::Ended(Status::EXCEEDS_LIMIT)
}

/// The endpoint that a handler replies on. With a channel, `None` means that this side closed it.
#[inline]
pub(super) fn reply_endpoint<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
) -> Result<Option<Ref<Endpoint<P>>>> {
    if channel == 0 {
        return Ok(None);
    }
    endpoint::for_channel(peer, channel, true)
}

#[inline]
fn handler_for<P: Platform>(stack: &Stack<P>, id: u32) -> Option<Handler<P>> {
    let handler = stack.handlers.get(id.into());
    if handler.is_none() {
        log!(
            stack,
            Warn,
            "dropped an active message: id {id} has no handler; set one before the peer sends"
        );
    }
    handler
}

#[inline(never)]
pub(crate) fn on_whole<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    header_length: u32,
    channel: u64,
    payload: RawBytes<'_>,
) -> Handled {
    let Some(length) = payload.len().checked_sub(header_length as usize) else {
        return Handled::Invalid;
    };
    let (stack, (data, header)) = (peer.stack, payload.split_at(length));
    let Ok(reply) = reply_endpoint(peer, channel) else { return Handled::Later };
    if channel != 0 && reply.is_none() {
        // This side has closed the reply endpoint, and handlers rely on getting one.
        return Handled::Done;
    }
    let Some(handler) = handler_for(&stack, id) else { return Handled::Done };
    if can_borrow(&stack, &handler, data) {
        run_in_place(&stack, id, &handler, [header, data], reply);
        return Handled::Done;
    }
    let Ok(block) = stack.messages.take(length, stack.settings.am_alignment) else {
        return Handled::Later;
    };
    block.add(data);
    deliver_message(&stack, id, header, reply, block);
    Handled::Done
}

/// The fast path of `on_whole`, for a message without a reply endpoint whose data needs no copy. It
/// returns the call of the handler.
#[inline(always)]
pub(crate) fn try_in_place<P: Platform>(
    stack: &Stack<P>,
    id: u32,
    header_length: u32,
    payload: RawBytes<'_>,
) -> Option<impl FnOnce()> {
    let (data, header) = payload.split_at(payload.len().checked_sub(header_length as usize)?);
    let handler = stack.handlers.get(id.into()).filter(|it| can_borrow(stack, it, data))?;
    Some(
        #[inline(always)]
        move || run_in_place(stack, id, &handler, [header, data], None),
    )
}

#[inline(always)]
fn can_borrow<P: Platform>(stack: &Stack<P>, handler: &Handler<P>, data: RawBytes<'_>) -> bool {
    !handler.keeps_data && data.as_ptr().addr() & (stack.settings.am_alignment - 1) == 0
}

#[inline(always)]
fn run_in_place<P: Platform>(
    stack: &Stack<P>,
    id: u32,
    handler: &Handler<P>,
    [header, data]: [RawBytes<'_>; 2],
    reply: Option<Ref<Endpoint<P>>>,
) {
    if let Some(endpoint) = reply {
        endpoint.show();
    }
    let (data, length) = (data.as_raw().cast(), data.len());
    let delivery = Delivery { header, data, length, ownership: DataOwnership::Borrowed, reply };
    if handler.call(&delivery) == Status::IN_PROGRESS {
        warn_of_keeping(stack, id);
    }
}

#[cold]
fn warn_of_keeping<P: Platform>(stack: &Stack<P>, id: u32) {
    log!(
        stack,
        Warn,
        "the handler for id {id} tried to keep data that is not its to keep; \
         register it with UCP_AM_FLAG_PERSISTENT_DATA"
    );
}

pub(crate) fn on_rts<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    channel: u64,
    rts: Rts,
    header: RawBytes<'_>,
) -> Handled {
    let length = wire::length(rts.length);
    let stack = peer.stack;
    let Ok(reply) = reply_endpoint(peer, channel) else { return Handled::Later };
    let Ok(message) = stack.messages.take(0, size_of::<u64>()) else { return Handled::Later };
    message.length.set(length);
    message.set_rts(peer, rts);
    if channel != 0 && reply.is_none() {
        message.status.set(Status::CONNECTION_RESET);
        rndv::decline(message, &stack);
    } else {
        deliver_message(&stack, id, header, reply, message);
    }
    Handled::Done
}

/// Runs the handler on a stored message or an RTS, and frees it unless the handler keeps it.
pub(super) fn deliver_message<P: Platform>(
    stack: &Stack<P>,
    id: u32,
    header: RawBytes<'_>,
    reply: Option<Ref<Endpoint<P>>>,
    message: Ref<Message<P>>,
) {
    let ownership =
        if message.rts.get().is_some() { DataOwnership::Remote } else { DataOwnership::Keepable };
    let status = match handler_for(stack, id) {
        None => Status::NO_ELEM,
        Some(handler) if ownership == DataOwnership::Remote && !handler.takes_rndv => {
            log!(
                stack,
                Error,
                "the handler for id {id} cannot take a rendezvous message; set it with \
                 ucp_worker_set_am_recv_handler, or send with UCP_AM_SEND_FLAG_EAGER"
            );
            Status::UNSUPPORTED
        }
        Some(handler) => {
            if let Some(endpoint) = reply {
                endpoint.show();
            }
            message.mark(Marks::IN_HANDLER, true);
            let (data, length) = (Message::expose(message), message.length());
            handler.call(&Delivery { header, data, length, ownership, reply })
        }
    };
    message.mark(Marks::IN_HANDLER, false);
    if status != Status::IN_PROGRESS || message.has(Marks::UNWANTED) {
        let status = if status.is_error() { Status::final_from(status.0) } else { Status::OK };
        message.status.set(status);
        rndv::decline(message, stack);
    }
}

/// Frees a message that a handler has kept. The sender of an RTS completes without an error.
///
/// # Safety
/// A handler was given the message, and it is not used again.
pub unsafe fn release<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>) {
    give_up(stack, message);
}

fn give_up<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>) {
    if message.has(Marks::IN_HANDLER) {
        message.mark(Marks::UNWANTED, true);
    } else {
        rndv::decline(message, stack);
    }
}

/// Copies a message's data, or starts its rendezvous, and releases the message.
///
/// # Safety
/// A handler was given the message. Unless the call is refused, it is not used again.
pub unsafe fn receive<P: Platform>(
    stack: &Stack<P>,
    message: Ref<Message<P>>,
    buffer: Buffer,
    options: &Options,
) -> Started {
    let rts = message.rts.get();
    if message.has(Marks::UNWANTED) || (rts.is_some() && options.immediacy == Immediacy::Required) {
        buffer.finish();
        let status = if rts.is_some() { Status::NO_RESOURCE } else { Status::INVALID_PARAM };
        return Started::refused(status);
    }
    let request = match stack.begin(Operation::Waiting, buffer, options) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    if rts.is_some()
        && let Err(status) = stack.requests.reserve_id()
    {
        return stack.refuse(request, status);
    }
    tag::note_match(&request, 0, message.length());
    let Some((peer, rts)) = message.rts.take() else {
        request.store(0, message.bytes().into());
        give_up(stack, message);
        stack.complete(request, Status::OK);
        return stack.finish_start(request, options.immediacy, true);
    };
    give_up(stack, message);
    rndv::accept(peer, request, rts, (rts.length == 0).then_some(RawBytes::EMPTY));
    Peer::release(peer);
    // Some programs mishandle a rendezvous receive that completes within the call.
    stack.finish_start(request, Immediacy::Never, false)
}
