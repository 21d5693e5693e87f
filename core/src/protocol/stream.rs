//! Streams: the bytes sent on an endpoint, read at any boundaries.

use core::cell::Cell;
use core::ptr::NonNull;

use super::{Handled, Step, budget, send_next_piece};
use crate::memory::{List, Ref};
use crate::message::WAITING;
use crate::peer::{Peer, outbox};
use crate::request::{Flags, Immediacy, Ledger, Operation, Owner, Place, QUEUED};
use crate::wire::Header;
use crate::{
    Buffer, Endpoint, Handle, Message, Options, Platform, Request, Result, Started, Status, Worker,
    endpoint,
};

/// Short pieces share a block.
pub(crate) const SMALLEST_BLOCK: usize = 768;

/// Data waits only while no receive does.
pub(crate) struct Inbox<P: Platform> {
    data: List<Message<P>, WAITING>,
    pub waiting_bytes: Cell<usize>,
    /// Whether a datatype is unpacking the data, which its callback must then leave alone.
    is_being_read: Cell<bool>,
    pub receives: List<Request<P>, QUEUED>,
}

impl<P: Platform> Inbox<P> {
    pub fn new() -> Self {
        Inbox {
            data: List::new(),
            waiting_bytes: Cell::new(0),
            is_being_read: Cell::new(false),
            receives: List::new(),
        }
    }
}

/// The shortest way to send, which declines whatever is not plain. `send` takes everything.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, bytes: &[u8]) -> bool {
    endpoint.send_quickly(Header::Stream { channel: endpoint.name_remote() }, [bytes, &[]])
}

/// Sends a few bytes at once and without a request, if nothing stands in the way.
fn send_short<P: Platform>(endpoint: &Endpoint<P>, bytes: &[u8]) -> bool {
    let send = |peer: Ref<Peer<P>>| {
        peer.session.send(Header::Stream { channel: endpoint.name_remote() }, bytes)
    };
    endpoint.clear_for(bytes.len()).is_some_and(send)
}

pub fn send<P: Platform>(endpoint: Ref<Endpoint<P>>, buffer: Buffer, options: &Options) -> Started {
    if options.immediacy != Immediacy::Never
        && buffer.bytes().is_some_and(|bytes| send_short(&endpoint, bytes))
    {
        return super::sent_whole(endpoint, options);
    }
    outbox::submit(endpoint, Operation::Streaming, buffer, Flags::empty(), options)
}

pub(super) fn step<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>) -> Step {
    let channel = request.endpoint().map_or(0, |endpoint| endpoint.name_remote());
    send_next_piece(peer, request, Header::Stream { channel })
}

/// The shortest way to post a receive of bytes, as `tag::try_post` is for a message.
#[inline(always)]
pub fn try_post<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    wait_all: bool,
    options: &Options,
) -> Option<Handle> {
    let (worker, inbox) = (endpoint.worker(), &endpoint.stream);
    let must_wait = inbox.data.is_empty() && buffer.length() > 0 && !inbox.is_being_read.get();
    let may_wait = endpoint.refusal().is_none() && options.immediacy != Immediacy::Required;
    if !must_wait || !may_wait || !worker.requests.has_pooled() {
        return None;
    }
    let operation = Operation::StreamReceive { element: 1, wait_all };
    let request = Ledger::begin(worker, operation, buffer, options).ok()?;
    enqueue(endpoint, request);
    Some(worker.requests.settle_pending(request))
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
    let (worker, inbox, element) = (endpoint.worker(), &endpoint.stream, element.max(1));
    let needed = if wait_all { buffer.length() } else { element.min(buffer.length()) };
    let at_hand = inbox.receives.is_empty() && inbox.waiting_bytes.get() >= needed;
    let must_not_wait = (options.immediacy == Immediacy::Required).then_some(Status::NO_RESOURCE);
    let busy = inbox.is_being_read.get().then_some(Status::BUSY);
    if let Some(status) = busy.or(endpoint.refusal().or(must_not_wait).filter(|_| !at_hand)) {
        buffer.finish();
        return Started::refused(status);
    }
    let request = match Ledger::begin(
        worker,
        Operation::StreamReceive { element, wait_all },
        buffer,
        options,
    ) {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    let waiting = inbox.waiting_bytes.get();
    let whole = if at_hand && !wait_all { waiting / element * element } else { waiting };
    let wanted = whole.min(buffer.length());
    inbox.is_being_read.set(true);
    while let Some(block) = inbox.data.first().filter(|_| request.length.get() < wanted) {
        let length = block.bytes().len().min(wanted - request.length.get());
        fill(&request, &block.bytes()[..length]);
        block.skip(length);
        inbox.waiting_bytes.set(inbox.waiting_bytes.get() - length);
        if block.bytes().is_empty() {
            inbox.data.remove(block);
            budget::give(&worker, block);
        }
    }
    inbox.is_being_read.set(false);
    if inbox.data.is_empty() {
        worker.endpoints.readable.remove(endpoint);
    }
    if at_hand {
        worker.requests.complete(request, Status::OK);
    } else {
        enqueue(endpoint, request);
    }
    worker.requests.settle(request, options.immediacy, true)
}

#[inline]
fn fill<P: Platform>(receive: &Request<P>, bytes: &[u8]) {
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
pub(crate) fn fill_oldest<P: Platform>(
    peer: &Peer<P>,
    channel: u64,
    payload: &[u8],
) -> Option<Ref<Request<P>>> {
    let endpoint = peer.channels.get(channel).filter(|_| !peer.worker.requests.has_deferred())?;
    let receive = endpoint.stream.receives.first()?;
    let mut buffer = receive.buffer.get();
    let is_exact = buffer.length() == payload.len() && receive.length.get() == 0;
    buffer.start().filter(|_| is_exact).and_then(|_| buffer.unpack::<P>(0, payload).ok())?;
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
    mut payload: &[u8],
) -> Handled {
    let Ok(found) = endpoint::for_channel(peer, channel, false) else { return Handled::Later };
    let Some(endpoint) = found else { return Handled::Done };
    let (worker, inbox) = (peer.worker, &endpoint.stream);
    let mut left = payload.len();
    for receive in inbox.receives.iter() {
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
    inbox.is_being_read.set(true);
    while let Some(receive) = inbox.receives.first().filter(|_| !payload.is_empty()) {
        let (length, ends) = share(&receive, payload.len());
        fill(&receive, &payload[..length]);
        payload = &payload[length..];
        // A callback may read on, so none runs before all of the frame is in place.
        match (ends, payload.is_empty() && rest.is_empty() && !worker.requests.has_deferred()) {
            (true, true) => {
                inbox.is_being_read.set(false);
                worker.requests.complete(receive, Status::OK);
                return Handled::Done;
            }
            (true, false) => worker.requests.abort(receive, Status::OK),
            (false, _) => {}
        }
    }
    inbox.is_being_read.set(false);
    Handled::Done
}

fn keep<P: Platform>(peer: Ref<Peer<P>>, endpoint: Ref<Endpoint<P>>, bytes: &[u8]) -> bool {
    let inbox = &endpoint.stream;
    if !inbox.data.last().is_some_and(|block| block.append(bytes)) {
        let Some(block) = budget::admit(peer, bytes.len().max(SMALLEST_BLOCK)) else {
            return false;
        };
        block.append(bytes);
        inbox.data.push(block);
    }
    inbox.waiting_bytes.set(inbox.waiting_bytes.get() + bytes.len());
    endpoint.note_stream_data();
    announce(endpoint);
    true
}

/// Has `poll` report the endpoint, if it is the caller's and has data.
pub(crate) fn announce<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    if endpoint.is_in_use() && !endpoint.stream.data.is_empty() {
        endpoint.worker().endpoints.readable.include(endpoint);
    }
}

/// The next endpoint that has got data since it was last reported.
pub fn poll<P: Platform>(worker: &Worker<P>) -> Option<Ref<Endpoint<P>>> {
    worker.endpoints.readable.pop()
}

/// Hands out the oldest data where it lies, until `release`.
pub fn take_data<P: Platform>(endpoint: Ref<Endpoint<P>>) -> Result<Option<NonNull<[u8]>>> {
    let inbox = &endpoint.stream;
    if inbox.is_being_read.get() {
        return Err(Status::BUSY);
    }
    let Some(block) = inbox.data.pop() else { return endpoint.refusal().map_or(Ok(None), Err) };
    inbox.waiting_bytes.set(inbox.waiting_bytes.get() - block.bytes().len());
    if inbox.data.is_empty() {
        endpoint.worker().endpoints.readable.remove(endpoint);
    }
    Ok(Some(NonNull::slice_from_raw_parts(Message::expose(block), block.bytes().len())))
}

pub fn release<P: Platform>(worker: &Worker<P>, block: Ref<Message<P>>) {
    budget::give(worker, block);
}

pub(crate) fn discard<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let worker = endpoint.worker();
    worker.endpoints.readable.remove(endpoint);
    endpoint.stream.waiting_bytes.set(0);
    while let Some(block) = endpoint.stream.data.pop() {
        budget::give(&worker, block);
    }
}
