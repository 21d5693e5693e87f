//! Streams: the bytes sent on an endpoint, read at any boundaries.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use super::endpoint::{self, Endpoint};
use super::message::WAITING;
use super::{Handled, Message, Operation, Owner, Peer, Platform, Request, Stack, Step, flow, tx};
use crate::base::List;
use crate::base::peek::{At, field};
use crate::request::{Flags, Place, QUEUED};
use crate::wire::Header;
use crate::{Buffer, Handle, Immediacy, Options, RawBytes, Ref, Result, Started, Status};

/// Short pieces share a block.
pub(crate) const SMALLEST_BLOCK: usize = 768;

/// Data waits only while no receive does.
pub(crate) struct Incoming<P: Platform> {
    data: List<Message<P>, WAITING>,
    waiting_bytes: Cell<usize>,
    /// Whether a datatype is unpacking the data, which its callback must then leave alone.
    is_being_read: Cell<bool>,
    receives: List<Request<P>, QUEUED>,
}

impl<P: Platform> Incoming<P> {
    pub fn new() -> Self {
        Incoming {
            data: List::new(),
            waiting_bytes: Cell::new(0),
            is_being_read: Cell::new(false),
            receives: List::new(),
        }
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes.get()
    }

    pub fn first_receive(&self) -> Option<Ref<Request<P>>> {
        self.receives.first()
    }

    pub fn remove_receive(&self, receive: Ref<Request<P>>) {
        self.receives.remove(receive);
    }

    /// The count of waiting bytes and the receives, in another thread's endpoint.
    pub fn parts_at(stream: At<Self>) -> (At<Cell<usize>>, At<List<Request<P>, QUEUED>>) {
        (field!(stream, Self, waiting_bytes), field!(stream, Self, receives))
    }
}

/// The shortest way to send, which declines whatever is not plain. `send` takes everything.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, bytes: &[u8]) -> bool {
    endpoint.send_fast(Header::Stream { channel: endpoint.name_remote() }, [bytes, &[]])
}

pub fn send<P: Platform>(endpoint: Ref<Endpoint<P>>, buffer: Buffer, options: &Options) -> Started {
    if options.immediacy != Immediacy::Never
        && buffer.host_bytes().is_some_and(|bytes| {
            endpoint.send_short(Header::Stream { channel: endpoint.name_remote() }, bytes)
        })
    {
        return tx::sent_whole(endpoint, options);
    }
    tx::submit(endpoint, Operation::Streaming, buffer, Flags::empty(), options)
}

pub(super) fn step<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>) -> Step {
    let channel = request.endpoint().map_or(0, |endpoint| endpoint.name_remote());
    tx::send_next_fragment(peer, request, Header::Stream { channel })
}

/// The shortest way to post a receive of bytes, as `tag::try_post` is for a message.
#[inline(always)]
pub fn try_post<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    wait_all: bool,
    options: &Options,
) -> Option<Handle> {
    let (stack, incoming) = (endpoint.stack(), &endpoint.stream);
    let must_wait =
        incoming.data.is_empty() && buffer.length() > 0 && !incoming.is_being_read.get();
    let may_wait = endpoint.refusal().is_none() && options.immediacy != Immediacy::Required;
    if !must_wait || !may_wait || !stack.requests.has_pooled() {
        return None;
    }
    let operation = Operation::StreamReceive { element: 1, wait_all };
    let request = stack.begin(operation, buffer, options).ok()?;
    enqueue(endpoint, request);
    Some(Request::leave_start(request))
}

#[inline(always)]
fn enqueue<P: Platform>(endpoint: Ref<Endpoint<P>>, receive: Ref<Request<P>>) {
    receive.owner.set(Owner::Endpoint(endpoint));
    receive.place.set(Place::Stream);
    endpoint.stream.receives.push(receive);
}

/// Ends when the buffer is full, or unless `wait_all`, as soon as it holds whole `element`s.
pub fn receive<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    element: usize,
    wait_all: bool,
    options: &Options,
) -> Started {
    let (stack, incoming, element) = (endpoint.stack(), &endpoint.stream, element.max(1));
    let needed = if wait_all { buffer.length() } else { element.min(buffer.length()) };
    let at_hand = incoming.receives.is_empty() && incoming.waiting_bytes.get() >= needed;
    let must_not_wait = (options.immediacy == Immediacy::Required).then_some(Status::NO_RESOURCE);
    let busy = incoming.is_being_read.get().then_some(Status::BUSY);
    if let Some(status) = busy.or(endpoint.refusal().or(must_not_wait).filter(|_| !at_hand)) {
        buffer.finish();
        return Started::refused(status);
    }
    let request = match stack.begin(Operation::StreamReceive { element, wait_all }, buffer, options)
    {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    let waiting = incoming.waiting_bytes.get();
    let whole = if at_hand && !wait_all { waiting / element * element } else { waiting };
    let wanted = whole.min(buffer.length());
    incoming.is_being_read.set(true);
    while let Some(block) = incoming.data.first().filter(|_| request.length.get() < wanted) {
        let length = block.bytes().len().min(wanted - request.length.get());
        fill(&request, block.bytes()[..length].into());
        block.skip(length);
        incoming.waiting_bytes.set(incoming.waiting_bytes.get() - length);
        if block.bytes().is_empty() {
            incoming.data.remove(block);
            stack.free_message(block);
        }
    }
    incoming.is_being_read.set(false);
    if incoming.data.is_empty() {
        stack.endpoints.readable.remove(endpoint);
    }
    if at_hand {
        stack.complete(request, Status::OK);
    } else {
        enqueue(endpoint, request);
    }
    stack.finish_start(request, options.immediacy, true)
}

#[inline]
fn fill<P: Platform>(receive: &Request<P>, bytes: RawBytes<'_>) {
    receive.store(receive.length.replace(receive.length.get() + bytes.len()), bytes);
}

/// How much of `available` a receive takes, and whether it ends with that.
#[inline]
fn share<P: Platform>(receive: &Request<P>, available: usize) -> (usize, bool) {
    let (held, capacity) = (receive.length.get(), receive.capacity());
    match receive.operation.get() {
        _ if available >= capacity - held => (capacity - held, true),
        Operation::StreamReceive { element, wait_all: false } if held + available >= element => {
            ((held + available) / element * element - held, true)
        }
        _ => (available, false),
    }
}

/// Gives data to the oldest receive, if that is contiguous and empty, and just filled by it.
#[inline(always)]
pub(crate) fn try_fill_oldest<P: Platform>(
    peer: &Peer<P>,
    channel: u64,
    payload: RawBytes<'_>,
) -> Option<Ref<Request<P>>> {
    let endpoint = peer.endpoints.get(channel).filter(|_| !peer.stack.requests.has_deferred())?;
    let receive = endpoint.stream.receives.first()?;
    let is_exact = receive.capacity() == payload.len() && receive.length.get() == 0;
    if !is_exact || !receive.buffer.get().host_store::<P>(0, payload) {
        return None;
    }
    endpoint.stream.receives.remove(receive);
    receive.place.set(Place::Nowhere);
    receive.owner.set(Owner::Worker);
    receive.length.set(payload.len());
    Some(receive)
}

#[inline(never)]
pub(crate) fn on_data<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    mut payload: RawBytes<'_>,
) -> Handled {
    let Ok(found) = endpoint::for_channel(peer, channel, false) else { return Handled::Later };
    let Some(endpoint) = found else { return Handled::Done };
    let (stack, incoming) = (peer.stack, &endpoint.stream);
    let mut left = payload.len();
    for receive in incoming.receives.iter() {
        left -= share(&receive, left).0;
        if left == 0 {
            break;
        }
    }
    // What no receive takes is stored first, since only that can fail.
    let rest;
    (payload, rest) = payload.split_at(payload.len() - left);
    if !rest.is_empty() && !keep(peer, endpoint, rest) {
        return Handled::Later;
    }
    incoming.is_being_read.set(true);
    while let Some(receive) = incoming.receives.first().filter(|_| !payload.is_empty()) {
        let (length, ends) = share(&receive, payload.len());
        let part;
        (part, payload) = payload.split_at(length);
        fill(&receive, part);
        // A callback may read on, so none runs before all of the frame is in place.
        match (ends, payload.is_empty() && rest.is_empty() && !stack.requests.has_deferred()) {
            (true, true) => {
                incoming.is_being_read.set(false);
                stack.complete(receive, Status::OK);
                return Handled::Done;
            }
            (true, false) => stack.complete_deferred(receive, Status::OK),
            (false, _) => {}
        }
    }
    incoming.is_being_read.set(false);
    Handled::Done
}

fn keep<P: Platform>(peer: Ref<Peer<P>>, endpoint: Ref<Endpoint<P>>, bytes: RawBytes<'_>) -> bool {
    let incoming = &endpoint.stream;
    if !incoming.data.last().is_some_and(|block| block.add(bytes)) {
        let Some(block) = flow::admit(peer, bytes.len().max(SMALLEST_BLOCK)) else {
            return false;
        };
        block.add(bytes);
        incoming.data.push(block);
    }
    incoming.waiting_bytes.set(incoming.waiting_bytes.get() + bytes.len());
    endpoint.note_stream_data();
    announce(endpoint);
    true
}

/// Has `poll` report the endpoint, if it is the caller's and has data.
pub(crate) fn announce<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    if endpoint.is_in_use() && !endpoint.stream.data.is_empty() {
        endpoint.stack().endpoints.readable.include(endpoint);
    }
}

/// The next endpoint that has got data since it was last reported.
pub fn poll<P: Platform>(stack: &Stack<P>) -> Option<Ref<Endpoint<P>>> {
    stack.endpoints.readable.pop()
}

/// Hands out the oldest data where it lies, until `release`.
pub fn take_data<P: Platform>(endpoint: Ref<Endpoint<P>>) -> Result<Option<NonNull<[u8]>>> {
    let incoming = &endpoint.stream;
    if incoming.is_being_read.get() {
        return Err(Status::BUSY);
    }
    let Some(block) = incoming.data.pop() else { return endpoint.refusal().map_or(Ok(None), Err) };
    incoming.waiting_bytes.set(incoming.waiting_bytes.get() - block.bytes().len());
    if incoming.data.is_empty() {
        endpoint.stack().endpoints.readable.remove(endpoint);
    }
    Ok(Some(NonNull::slice_from_raw_parts(Message::expose(block), block.bytes().len())))
}

/// # Safety
/// `take_data` has handed out the block, and it is not used again.
pub unsafe fn release<P: Platform>(stack: &Stack<P>, block: Ref<Message<P>>) {
    stack.free_message(block);
}

pub(crate) fn discard<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let stack = endpoint.stack();
    stack.endpoints.readable.remove(endpoint);
    endpoint.stream.waiting_bytes.set(0);
    while let Some(block) = endpoint.stream.data.pop() {
        stack.free_message(block);
    }
}
