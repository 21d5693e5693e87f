//! Active messages: a handler runs for each, in the order in which they were sent.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr::NonNull;

use super::{Handled, Step, rendezvous, tag};
use crate::link::copy;
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::request::{Envelope, Flags, Immediacy, Ledger, Operation};
use crate::wire::{self, Header, Offer};
use crate::{
    Buffer, Endpoint, Message, Options, Platform, Result, Started, Status, Worker, endpoint, log,
};

/// What a handler may do with the data.
#[derive(Clone, Copy, PartialEq)]
pub enum Custody {
    /// Read it before returning.
    Lent,
    /// Also keep it by returning `IN_PROGRESS`, for `receive` or `release`.
    Keepable,
    /// It is still with the sender. The address serves only for `receive` and `release`.
    Offered,
}

pub struct Delivery<'a, P: Platform> {
    pub header: &'a [u8],
    pub data: NonNull<u8>,
    pub length: usize,
    pub custody: Custody,
    pub reply: Option<Ref<Endpoint<P>>>,
}

pub struct Handler<P: Platform> {
    /// Adapts a delivery to the signature of `target`.
    pub run: unsafe fn(&Handler<P>, &Delivery<'_, P>) -> Status,
    pub target: *const c_void,
    pub argument: *mut c_void,
    /// Its data is never merely lent.
    pub keeps_data: bool,
    pub takes_offers: bool,
}

impl<P: Platform> Clone for Handler<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Handler<P> {}

/// # Safety
/// The handler can be run until it is replaced or the worker ends.
pub unsafe fn set_handler<P: Platform>(
    worker: &Worker<P>,
    id: u16,
    handler: Option<Handler<P>>,
) -> Result {
    match handler {
        Some(handler) => return worker.handlers.insert(id.into(), handler),
        None => worker.handlers.remove(id.into()),
    };
    Ok(())
}

/// The caller's header of a send that has not left yet.
#[derive(Clone, Copy)]
pub(crate) struct UserHeader {
    bytes: NonNull<[u8]>,
    copied: bool,
}

impl UserHeader {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: promised to `send`, or our own copy.
        unsafe { self.bytes.as_ref() }
    }

    pub fn free<P: Platform>(&self, worker: &Worker<P>) {
        if self.copied {
            // SAFETY: `send` exposed the copy's block.
            worker.blocks.give(unsafe { Message::from_data(self.bytes.cast()) });
        }
    }
}

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub id: u16,
    /// The send fails if it is longer than the lane's `Profile::piece`.
    pub header: &'a [u8],
    pub wants_reply: bool,
    /// Forces the choice between eager and rendezvous.
    pub eager: Option<bool>,
    pub copy_header: bool,
}

/// The shortest way to send, which declines whatever is not plain. `send` takes everything.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, message: &Outgoing<'_>, data: &[u8]) -> bool {
    let channel = if message.wants_reply { endpoint.name_remote() } else { 0 };
    let frame =
        Header::Am { id: message.id.into(), header_length: message.header.len() as u32, channel };
    message.eager != Some(false) && endpoint.send_quickly(frame, [data, message.header])
}

/// Sends a short message at once and without a request, if nothing stands in the way.
fn send_short<P: Platform>(endpoint: &Endpoint<P>, message: &Outgoing<'_>, data: &[u8]) -> bool {
    message.eager != Some(false)
        && endpoint.clear_for(message.header.len() + data.len()).is_some_and(|peer| {
            let channel = if message.wants_reply { endpoint.name_remote() } else { 0 };
            send_whole(&peer, message.id.into(), channel, message.header, data.len(), |to| {
                copy(to, data)
            })
        })
}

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
        && buffer.bytes().is_some_and(|data| send_short(&endpoint, message, data))
    {
        return super::sent_whole(endpoint, options);
    }
    let mut header = UserHeader { bytes: message.header.into(), copied: false };
    if message.copy_header && !message.header.is_empty() {
        let Ok(block) = endpoint.worker().blocks.take(message.header.len(), size_of::<u64>())
        else {
            buffer.finish();
            return Started::refused(Status::NO_MEMORY);
        };
        block.append(message.header);
        let bytes = NonNull::slice_from_raw_parts(Message::expose(block), message.header.len());
        header = UserHeader { bytes, copied: true };
    }
    let channel = if message.wants_reply { endpoint.name_remote() } else { 0 };
    let envelope = Envelope::Am { id: message.id.into(), channel, header };
    let eager = if buffer.length() == 0 { Some(true) } else { message.eager };
    outbox::submit(
        endpoint,
        Operation::Message { envelope, eager },
        buffer,
        Flags::empty(),
        options,
    )
}

#[cold]
pub(super) fn refuse_header<P: Platform>(worker: &Worker<P>, length: usize, most: usize) -> Step {
    log!(
        worker,
        Error,
        "an active message has a header of {length} bytes, and the frames to its peer hold {most}; \
         move the rest to the data"
    );
    Step::Ended(Status::EXCEEDS_LIMIT)
}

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
fn handler_for<P: Platform>(worker: &Worker<P>, id: u32) -> Option<Handler<P>> {
    worker.handlers.get(id.into()).or_else(|| {
        log!(
            worker,
            Warn,
            "dropped an active message: id {id} has no handler; set one before the peer sends"
        );
        None
    })
}

#[inline(never)]
pub(crate) fn on_whole<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    header_length: u32,
    channel: u64,
    payload: &[u8],
) -> Handled {
    let Some(length) = payload.len().checked_sub(header_length as usize) else {
        return Handled::Invalid;
    };
    let (worker, (data, header)) = (peer.worker, payload.split_at(length));
    let Ok(reply) = reply_endpoint(peer, channel) else { return Handled::Later };
    if channel != 0 && reply.is_none() {
        // The connection was closed on this side, and handlers count on their endpoint.
        return Handled::Done;
    }
    let Some(handler) = handler_for(&worker, id) else { return Handled::Done };
    if can_borrow(&worker, &handler, data) {
        lend(&worker, id, &handler, [header, data], reply);
        return Handled::Done;
    }
    let Ok(block) = worker.blocks.take(length, worker.settings.am_alignment) else {
        return Handled::Later;
    };
    block.append(data);
    deliver_block(&worker, id, header, reply, block);
    Handled::Done
}

/// What runs the handler of a message that wants no reply, if the data can stay where it lies.
#[inline(always)]
pub(crate) fn lend_plainly<P: Platform>(
    worker: &Worker<P>,
    id: u32,
    header_length: u32,
    payload: &[u8],
) -> Option<impl FnOnce()> {
    let (data, header) = payload.split_at(payload.len().checked_sub(header_length as usize)?);
    let handler = worker.handlers.get(id.into()).filter(|it| can_borrow(worker, it, data))?;
    Some(
        #[inline(always)]
        move || lend(worker, id, &handler, [header, data], None),
    )
}

#[inline(always)]
fn can_borrow<P: Platform>(worker: &Worker<P>, handler: &Handler<P>, data: &[u8]) -> bool {
    !handler.keeps_data && data.as_ptr().addr() & (worker.settings.am_alignment - 1) == 0
}

#[inline(always)]
fn lend<P: Platform>(
    worker: &Worker<P>,
    id: u32,
    handler: &Handler<P>,
    [header, data]: [&[u8]; 2],
    reply: Option<Ref<Endpoint<P>>>,
) {
    if let Some(endpoint) = reply {
        endpoint.lend();
    }
    let (data, length) = (NonNull::from(data).cast(), data.len());
    let delivery = Delivery { header, data, length, custody: Custody::Lent, reply };
    // SAFETY: promised to `set_handler`.
    if unsafe { (handler.run)(handler, &delivery) } == Status::IN_PROGRESS {
        warn_of_keeping(worker, id);
    }
}

#[cold]
fn warn_of_keeping<P: Platform>(worker: &Worker<P>, id: u32) {
    log!(
        worker,
        Warn,
        "the handler for id {id} tried to keep data that was only lent; \
         register it with UCP_AM_FLAG_PERSISTENT_DATA"
    );
}

pub(super) fn on_offer<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    channel: u64,
    offer: Offer,
    header: &[u8],
) -> Handled {
    let length = wire::length(offer.length);
    let worker = peer.worker;
    let Ok(reply) = reply_endpoint(peer, channel) else { return Handled::Later };
    let Ok(message) = worker.blocks.take(0, size_of::<u64>()) else { return Handled::Later };
    message.length.set(length);
    message.offer.set(Some((peer, offer)));
    peer.hold();
    if channel != 0 && reply.is_none() {
        message.status.set(Status::CONNECTION_RESET);
        outbox::decline(message, &worker);
    } else {
        deliver_block(&worker, id, header, reply, message);
    }
    Handled::Done
}

pub(super) fn deliver_block<P: Platform>(
    worker: &Worker<P>,
    id: u32,
    header: &[u8],
    reply: Option<Ref<Endpoint<P>>>,
    message: Ref<Message<P>>,
) {
    let custody = if message.offer.get().is_some() { Custody::Offered } else { Custody::Keepable };
    let status = match handler_for(worker, id) {
        None => Status::NO_ELEM,
        Some(handler) if custody == Custody::Offered && !handler.takes_offers => {
            log!(
                worker,
                Error,
                "the handler for id {id} cannot take a rendezvous message; set it with \
                 ucp_worker_set_am_recv_handler, or send with UCP_AM_SEND_FLAG_EAGER"
            );
            Status::UNSUPPORTED
        }
        Some(handler) => {
            if let Some(endpoint) = reply {
                endpoint.lend();
            }
            message.mark(Marks::IN_HANDLER, true);
            let (data, length) = (Message::expose(message), message.length());
            // SAFETY: promised to `set_handler`.
            unsafe { (handler.run)(&handler, &Delivery { header, data, length, custody, reply }) }
        }
    };
    message.mark(Marks::IN_HANDLER, false);
    if status != Status::IN_PROGRESS || message.has(Marks::SPENT) {
        message.status.set(if status.is_error() {
            Status::final_from(status.0)
        } else {
            Status::OK
        });
        outbox::decline(message, worker);
    }
}

/// Gives up a message that was kept or offered. The sender of an offer ends without an error.
pub fn release<P: Platform>(worker: &Worker<P>, message: Ref<Message<P>>) {
    if message.has(Marks::IN_HANDLER) {
        message.mark(Marks::SPENT, true);
    } else {
        outbox::decline(message, worker);
    }
}

/// Copies or fetches the data of a message that was kept or offered, and releases it.
pub fn receive<P: Platform>(
    worker: Ref<Worker<P>>,
    message: Ref<Message<P>>,
    buffer: Buffer,
    options: &Options,
) -> Started {
    let offer = message.offer.get();
    if message.has(Marks::SPENT) || offer.is_some() && options.immediacy == Immediacy::Required {
        buffer.finish();
        return Started::refused(if offer.is_some() {
            Status::NO_RESOURCE
        } else {
            Status::INVALID_PARAM
        });
    }
    let request = match Ledger::begin(worker, Operation::Waiting, buffer, options) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    if offer.is_some()
        && let Err(status) = worker.requests.reserve_name()
    {
        return worker.requests.refuse(request, status);
    }
    tag::note_match(&request, 0, message.length());
    let Some((peer, offer)) = message.offer.take() else {
        request.store(0, message.bytes());
        release(&worker, message);
        worker.requests.complete(request, Status::OK);
        return worker.requests.settle(request, options.immediacy, true);
    };
    release(&worker, message);
    rendezvous::accept(peer, request, offer, (offer.length == 0).then_some(&[]));
    Peer::let_go(peer);
    // Some callers cannot cope with a rendezvous that ends at once.
    worker.requests.settle(request, Immediacy::Never, false)
}
