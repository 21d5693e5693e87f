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

/// Unread data is stored in blocks of at least this size, so that short frames share one.
pub(crate) const SMALLEST_BLOCK: usize = 768;

/// The receiving side of an endpoint's stream. Unread data waits only while no receive does.
pub(crate) struct Incoming<P: Platform> {
    data: List<Message<P>, WAITING>,
    waiting_bytes: Cell<usize>,
    /// Whether data is being copied into a receive. A datatype's callback must not read on.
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

    /// For `inspect`: where the count of unread bytes and the list of receives lie.
    pub fn parts_at(stream: At<Self>) -> (At<Cell<usize>>, At<List<Request<P>, QUEUED>>) {
        (field!(stream, Self, waiting_bytes), field!(stream, Self, receives))
    }
}

/// The fast path of `send`, for bytes that fit one frame. It may always decline.
#[inline(always)]
pub fn try_send<P: Platform>(endpoint: &Endpoint<P>, bytes: &[u8]) -> bool {
    endpoint.send_fast(Header::Stream { channel: endpoint.use_remote_channel() }, [bytes, &[]])
}

pub fn send<P: Platform>(endpoint: Ref<Endpoint<P>>, buffer: Buffer, options: &Options) -> Started {
    if options.immediacy != Immediacy::Never
        && buffer.host_bytes().is_some_and(|bytes| {
            endpoint.send_short(Header::Stream { channel: endpoint.use_remote_channel() }, bytes)
        })
    {
        return tx::sent_whole(endpoint, options);
    }
    tx::submit(endpoint, Operation::Streaming, buffer, Flags::empty(), options)
}

pub(super) fn step<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>) -> Step {
    debug_assert!(request.endpoint().is_some(), "a stream send has outlived its endpoint");
    let channel = request.endpoint().map_or(0, |endpoint| endpoint.use_remote_channel());
    tx::send_next_fragment(peer, request, Header::Stream { channel })
}

/// The fast path of `receive`, for one that has to wait. If it declines, the buffer is untouched.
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
    let is_satisfied = incoming.receives.is_empty() && incoming.waiting_bytes.get() >= needed;
    let refusal = if incoming.is_being_read.get() {
        Some(Status::BUSY)
    } else if is_satisfied {
        None
    } else {
        let must_not_wait = options.immediacy == Immediacy::Required;
        endpoint.refusal().or(must_not_wait.then_some(Status::NO_RESOURCE))
    };
    if let Some(status) = refusal {
        buffer.finish();
        return Started::refused(status);
    }
    let request = match stack.begin(Operation::StreamReceive { element, wait_all }, buffer, options)
    {
        Ok(request) => request,
        Err(status) => return Started::refused(status),
    };
    let waiting = incoming.waiting_bytes.get();
    let whole = if is_satisfied && !wait_all { waiting / element * element } else { waiting };
    let wanted = whole.min(buffer.length());
    incoming.is_being_read.set(true);
    while request.length.get() < wanted
        && let Some(block) = incoming.data.first()
    {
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
    if is_satisfied {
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

/// How many of the `available` bytes a receive takes, and whether they complete it.
#[inline]
fn portion_of<P: Platform>(receive: &Request<P>, available: usize) -> (usize, bool) {
    let element = match receive.operation.get() {
        Operation::StreamReceive { element, wait_all: false } => Some(element),
        operation => {
            debug_assert!(matches!(operation, Operation::StreamReceive { .. }));
            None
        }
    };
    portion(receive.length.get(), receive.capacity(), element, available)
}

/// `portion_of` a receive that has `filled` bytes. Without an `element`, it waits until it is full.
#[inline]
fn portion(
    filled: usize,
    capacity: usize,
    element: Option<usize>,
    available: usize,
) -> (usize, bool) {
    match element {
        _ if available >= capacity - filled => (capacity - filled, true),
        Some(element) if filled + available >= element => {
            ((filled + available) / element * element - filled, true)
        }
        _ => (available, false),
    }
}

/// The fast path of `on_data`: returns the oldest receive, if the frame fills exactly its
/// contiguous buffer.
#[inline(always)]
pub(crate) fn try_fill_oldest<P: Platform>(
    peer: &Peer<P>,
    channel: u64,
    payload: RawBytes<'_>,
) -> Option<Ref<Request<P>>> {
    let endpoint = peer.endpoints.get(channel)?;
    if peer.stack.requests.has_deferred() {
        return None;
    }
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
        left -= portion_of(&receive, left).0;
        if left == 0 {
            break;
        }
    }
    // The bytes that no receive takes are stored first, since only that can fail.
    let rest;
    (payload, rest) = payload.split_at(payload.len() - left);
    if !rest.is_empty() && !store_unread(peer, endpoint, rest) {
        return Handled::Later;
    }
    incoming.is_being_read.set(true);
    while !payload.is_empty()
        && let Some(receive) = incoming.receives.first()
    {
        let (length, ends) = portion_of(&receive, payload.len());
        let part;
        (part, payload) = payload.split_at(length);
        fill(&receive, part);
        // A callback may receive again, so none runs before the whole frame is stored.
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

/// Returns false if there is no room for the bytes.
fn store_unread<P: Platform>(
    peer: Ref<Peer<P>>,
    endpoint: Ref<Endpoint<P>>,
    bytes: RawBytes<'_>,
) -> bool {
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

/// Has `poll` report the endpoint, if the program has it and there is unread data.
pub(crate) fn announce<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    if endpoint.is_in_use() && !endpoint.stream.data.is_empty() {
        endpoint.stack().endpoints.readable.include(endpoint);
    }
}

/// The next endpoint that has got data since it was last reported.
pub fn poll<P: Platform>(stack: &Stack<P>) -> Option<Ref<Endpoint<P>>> {
    stack.endpoints.readable.pop()
}

/// Gives the program the oldest block of unread data, without a copy, until `release`.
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

#[cfg(test)]
mod tests {
    use super::portion;

    #[test]
    fn a_receive_ends_with_the_last_whole_element() {
        assert_eq!(portion(0, 32, Some(4), 3), (3, false));
        assert_eq!(portion(3, 32, Some(4), 7), (5, true));
        assert_eq!(portion(3, 32, Some(4), 100), (29, true));
    }

    #[test]
    fn wait_all_ends_only_with_a_full_buffer() {
        assert_eq!(portion(8, 32, None, 23), (23, false));
        assert_eq!(portion(8, 32, None, 24), (24, true));
    }
}
