//! The eager protocol: tagged and active messages that leave without waiting for a receive, in one
//! frame or in fragments.
//!
//! Only one message to a peer is in fragments at a time, so a fragment needs no message id.

use core::cell::Cell;

use super::message::{Marks, Messages};
use super::peer::{lanes, stall};
use super::rndv::{self, Method, Outgoing, eager_grant};
use super::{
    Envelope, Handled, Message, Operation, Peer, Platform, Protocol, Request, Step, am, flow, tag,
    tx,
};
use crate::request::Flags;
use crate::wire::Header;
use crate::{RawBytes, Ref, Status, log};

/// Where the fragments of the peer's unfinished message go.
enum Assembly<P: Platform> {
    Idle,
    Receive(Ref<Request<P>>),
    Unexpected(Ref<Message<P>>),
    /// The receive was cancelled, and the remaining bytes are dropped.
    Unwanted {
        missing: usize,
    },
    /// `data.tag` holds the handler's id, and `header.tag` the reply channel.
    Am {
        data: Ref<Message<P>>,
        header: Ref<Message<P>>,
    },
}

impl<P: Platform> Clone for Assembly<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Assembly<P> {}

pub(crate) struct PeerState<P: Platform> {
    assembly: Cell<Assembly<P>>,
    /// Whether a message to the peer was cut short, and the `Abort` has yet to leave.
    owes_abort: Cell<bool>,
}

impl<P: Platform> PeerState<P> {
    pub fn new() -> Self {
        PeerState { assembly: Cell::new(Assembly::Idle), owes_abort: Cell::new(false) }
    }

    /// Whether more fragments of a message are to come.
    #[inline]
    pub fn is_assembling(&self) -> bool {
        !matches!(self.assembly.get(), Assembly::Idle)
    }

    pub fn owes_abort(&self) -> bool {
        self.owes_abort.get()
    }

    /// The unexpected message that is being assembled.
    pub fn unexpected(&self) -> Option<Ref<Message<P>>> {
        if let Assembly::Unexpected(message) = self.assembly.get() { Some(message) } else { None }
    }

    /// Takes out the receive that is being filled, if it was cancelled. The rest is then dropped.
    pub fn take_cancelled(&self) -> Option<Ref<Request<P>>> {
        let Assembly::Receive(receive) = self.assembly.get() else { return None };
        if !receive.has(Flags::CANCELLED) {
            return None;
        }
        self.assembly
            .set(Assembly::Unwanted { missing: receive.length.get() - receive.offset.get() });
        Some(receive)
    }
}

/// Sends the first frame of a tagged or active message: all of it, a fragment, or an RTS.
pub(super) fn start<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    envelope: Envelope,
    protocol: Protocol,
) -> Step {
    let Some(caps) = peer.session.caps() else { return Step::Blocked };
    let (length, buffer) = (request.length.get(), request.buffer.get());
    if let Envelope::Am { header, .. } = envelope
        && header.bytes().len() > caps.max_frag
    {
        return am::refuse_header(&peer.stack, header.bytes().len(), caps.max_frag);
    }
    let is_tag = matches!(envelope, Envelope::Tag(_));
    let mut message = Outgoing {
        length,
        protocol,
        is_tag,
        is_contiguous: P::CMA && buffer.host_start().is_some(),
        is_blocking: P::FLOW_CONTROL && request.has(Flags::BLOCKING),
        is_throttled: is_tag && flow::forces_rndv(&peer, length),
        has_grant: false,
    };
    // Asking for the grant reserves room in the ring, so only a send that would use it asks.
    // Only the call that starts a send is sure to write all of it.
    message.has_grant = P::CMA
        && rndv::wants_grant(&caps, message)
        && !buffer.is_generic()
        && request.has(Flags::STARTING)
        && !peer.throttle.is_on()
        && eager_grant::covers(&peer, length);
    if let Method::Rndv { auto_fetch } = rndv::select(&caps, message) {
        return rndv::send_rts(peer, request, envelope, auto_fetch);
    }
    if P::FLOW_CONTROL && is_tag {
        peer.throttle.note_eager(length);
    }
    let fits = |extra: usize| length + extra <= caps.max_frag && !buffer.is_generic();
    let step = match envelope {
        Envelope::Tag(tag) if fits(0) => {
            return tx::send_next_fragment(peer, &request, Header::Tag { tag });
        }
        Envelope::Tag(tag) => {
            tx::send_next_fragment(peer, &request, Header::TagStart { tag, length: length as u64 })
        }
        Envelope::Am { id, channel, header } if length == 0 || fits(header.bytes().len()) => {
            let is_sent = am::send_whole(&peer, id, channel, header.bytes(), length, |to| {
                if length > 0 {
                    request.load(to);
                }
            });
            return if is_sent { Step::Ended(Status::OK) } else { Step::Blocked };
        }
        Envelope::Am { id, channel, header } => {
            let start = Header::AmStart { id, channel, length: length as u64 };
            if peer.session.send(start, header.bytes()) { Step::Again } else { Step::Blocked }
        }
        Envelope::Group { .. } => {
            debug_assert!(false, "a collective's message is in an endpoint's queue");
            Step::Blocked
        }
    };
    if step != Step::Blocked {
        request.operation.replace(Operation::Fragmenting).drop_header(&peer.stack);
    }
    step
}

/// Notes that a send has ended between two fragments. Nothing else leaves before the `Abort`.
pub(super) fn abort_send<P: Platform>(peer: Ref<Peer<P>>) {
    peer.eager.owes_abort.set(true);
    tx::update_short_limit(&peer);
    Peer::schedule(peer);
}

/// Returns whether there was room.
pub(super) fn send_abort<P: Platform>(peer: &Peer<P>) -> bool {
    let is_sent = peer.session.send(Header::Abort {}, &[]);
    peer.eager.owes_abort.set(!is_sent);
    tx::update_short_limit(peer);
    is_sent
}

/// The length from a `TagStart` or `AmStart`, or `None` if that frame is invalid.
fn whole_length<P: Platform>(peer: &Peer<P>, length: u64) -> Option<usize> {
    if peer.eager.is_assembling() { None } else { usize::try_from(length).ok() }
}

pub(crate) fn on_tag_start<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    length: u64,
    payload: RawBytes<'_>,
) -> Handled {
    let Some(length) = whole_length(&peer, length) else { return Handled::Invalid };
    let receive = peer.stack.posted.take(tag);
    eager_grant::note_start(&peer, length, receive.is_some(), true);
    if let Some(receive) = receive {
        tag::note_match(&receive, tag, length);
        tag::depend_on(&receive, Some(peer));
        peer.eager.assembly.set(Assembly::Receive(receive));
    } else {
        let Some(message) = flow::admit(peer, length) else { return Handled::Later };
        message.tag.set(tag);
        message.mark(Marks::ARRIVING, true);
        peer.stack.unexpected.push(message);
        peer.eager.assembly.set(Assembly::Unexpected(message));
    }
    on_fragment(peer, payload)
}

pub(crate) fn on_am_start<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    channel: u64,
    length: u64,
    user_header: RawBytes<'_>,
) -> Handled {
    let Some(length) = whole_length(&peer, length) else { return Handled::Invalid };
    let stack = peer.stack;
    if !Messages::<P>::could_hold([user_header.len(), length], &stack.settings) {
        log!(
            stack,
            Error,
            "an eager active message of {length} bytes can never fit, so its sender's endpoints \
             fail; raise message_bytes, or send it without UCP_AM_SEND_FLAG_EAGER"
        );
        lanes::fail(peer, Status::EXCEEDS_LIMIT);
        return Handled::Done;
    }
    let Ok(header) = stack.messages.take(user_header.len(), size_of::<u64>()) else {
        return Handled::Later;
    };
    let Ok(data) = stack.messages.take(length, stack.settings.am_alignment) else {
        stack.free_message(header);
        stall::warn_of_memory(&peer, length);
        return Handled::Later;
    };
    header.add(user_header);
    header.tag.set(channel);
    data.tag.set(id.into());
    peer.eager.assembly.set(Assembly::Am { data, header });
    Handled::Done
}

pub(crate) fn on_fragment<P: Platform>(peer: Ref<Peer<P>>, payload: RawBytes<'_>) -> Handled {
    let (stack, assembly) = (peer.stack, peer.eager.assembly.get());
    let missing = match assembly {
        Assembly::Idle => return Handled::Invalid,
        Assembly::Receive(receive) => receive.length.get() - receive.offset.get(),
        Assembly::Unwanted { missing } => missing,
        Assembly::Unexpected(data) | Assembly::Am { data, .. } => {
            data.length() - data.bytes().len()
        }
    };
    let Some(missing) = missing.checked_sub(payload.len()) else { return Handled::Invalid };
    let mut reply = None;
    if missing == 0 {
        if let Assembly::Am { header, .. } = assembly {
            let Ok(endpoint) = am::reply_endpoint(peer, header.tag()) else {
                return Handled::Later;
            };
            reply = endpoint;
        }
        peer.eager.assembly.set(Assembly::Idle);
    }
    match assembly {
        Assembly::Receive(receive) => {
            receive.store(receive.offset.replace(receive.offset.get() + payload.len()), payload);
        }
        Assembly::Unexpected(data) | Assembly::Am { data, .. } => _ = data.add(payload),
        Assembly::Unwanted { .. } if P::TRACKS_LOSS && missing > 0 => {
            peer.eager.assembly.set(Assembly::Unwanted { missing });
        }
        Assembly::Idle | Assembly::Unwanted { .. } => {}
    }
    match assembly {
        _ if missing > 0 => {}
        Assembly::Receive(receive) => {
            eager_grant::note_eager_end(&peer, receive.length.get());
            stack.complete(receive, Status::OK);
        }
        Assembly::Unexpected(message) => tag::arrived(&stack, message, Status::OK),
        Assembly::Am { data, header } => {
            if header.tag() != 0 && reply.is_none() {
                // This side has closed the reply endpoint, and handlers rely on getting one.
                stack.free_message(data);
            } else {
                am::deliver_message(&stack, data.tag() as u32, header.bytes().into(), reply, data);
            }
            stack.free_message(header);
        }
        Assembly::Idle | Assembly::Unwanted { .. } => {}
    }
    Handled::Done
}

/// Drops the peer's unfinished message, and fails its receive. No callback runs here.
pub(crate) fn abort_receive<P: Platform>(peer: Ref<Peer<P>>, status: Status) -> Handled {
    let stack = peer.stack;
    match peer.eager.assembly.replace(Assembly::Idle) {
        Assembly::Idle | Assembly::Unwanted { .. } => {}
        Assembly::Receive(receive) => stack.complete_deferred(receive, status),
        Assembly::Unexpected(message) => tag::arrived(&stack, message, status),
        Assembly::Am { data, header } => {
            stack.free_message(data);
            stack.free_message(header);
        }
    }
    Handled::Done
}
