//! Messages that leave without waiting for a receive, whole or in fragments.
//!
//! A peer has one message in fragments at a time, so a fragment needs no name.

use super::pace::Way;
use super::{Handled, Step, am, budget, direct, rendezvous, send_next_piece, tag, welcome};
use crate::lane::stall;
use crate::memory::Ref;
use crate::message::{Blocks, Marks};
use crate::peer::{Peer, lanes, outbox};
use crate::request::{Envelope, Flags, Operation};
use crate::wire::Header;
use crate::{Message, Platform, Request, Status, log};

/// Below this length UCX ends a blocking send without a match, and programs have come to count on
/// it. Here it is still offered, and its receiver buffers it if no receive is there.
const BLOCKING_EAGER: usize = 256 << 10;

/// Where the fragments of the peer's unfinished message go.
pub(crate) enum Assembly<P: Platform> {
    Idle,
    Receive(Ref<Request<P>>),
    Unexpected(Ref<Message<P>>),
    /// Its receive was given up.
    Unwanted {
        missing: usize,
    },
    /// The data's tag is the id, and the header's is the channel.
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

/// Sends the first frame of a tag or active message.
pub(super) fn start<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    envelope: Envelope,
    eager: Option<bool>,
) -> Step {
    let Some(profile) = peer.session.profile() else { return Step::Blocked };
    let (length, generic) = (request.length.get(), request.buffer.get().is_generic());
    if let Envelope::Am { header, .. } = envelope
        && header.bytes().len() > profile.piece
    {
        return am::refuse_header(&peer.worker, header.bytes().len(), profile.piece);
    }
    let is_tag = matches!(envelope, Envelope::Tag(_));
    let can_be_copied = !P::IS_BOARD && is_tag && request.buffer.get().start().is_some();
    let threshold = if can_be_copied { profile.tag_rendezvous() } else { profile.rendezvous };
    let short = eager.unwrap_or(length < threshold || length == 0);
    let held = short && is_tag && outbox::must_hold(&peer, length);
    let is_welcome = || {
        let is_plain = is_tag && eager.is_none() && !generic;
        // Only the call that starts a send is sure to write all of it.
        let is_free = request.has(Flags::STARTING) && !peer.outbox.holding_back.get();
        is_plain && is_free && welcome::admits(&peer, length)
    };
    if held || !short && !is_welcome() {
        // A board would not fetch it, and over TCP it is eager anyway.
        let is_fetched = request.has(Flags::BLOCKING)
            && length < BLOCKING_EAGER
            && (profile.local || direct::is_possible(&profile));
        return rendezvous::offer(peer, request, envelope, held || !P::IS_BOARD && is_fetched);
    }
    let step = match envelope {
        Envelope::Tag(tag) if length <= profile.piece && !generic => {
            return send_next_piece(peer, &request, Header::Tag { tag });
        }
        Envelope::Tag(tag) => {
            send_next_piece(peer, &request, Header::TagStart { tag, length: length as u64 })
        }
        Envelope::Am { id, channel, header } => {
            let header = header.bytes();
            if length == 0 || length + header.len() <= profile.piece && !generic {
                let sent = am::send_whole(&peer, id, channel, header, length, |to| {
                    if length > 0 {
                        request.load(to);
                    }
                });
                return if sent { Step::Ended(Status::OK) } else { Step::Blocked };
            }
            let start = Header::AmStart { id, channel, length: length as u64 };
            if peer.session.send(start, header) { Step::Again } else { Step::Blocked }
        }
    };
    if step != Step::Blocked {
        request.operation.replace(Operation::Continuing).drop_header(&peer.worker);
    }
    step
}

fn whole_length<P: Platform>(peer: &Peer<P>, length: u64) -> Option<usize> {
    usize::try_from(length).ok().filter(|_| !peer.is_assembling())
}

pub(super) fn on_tag_start<P: Platform>(
    peer: Ref<Peer<P>>,
    tag: u64,
    length: u64,
    payload: &[u8],
) -> Handled {
    let Some(length) = whole_length(&peer, length) else { return Handled::Invalid };
    let worker = peer.worker;
    let receive = worker.posted.take(tag);
    if welcome::is_large(&peer, length) {
        welcome::note(&peer, receive.is_some());
        direct::note_start(&peer, length);
    }
    if let Some(receive) = receive {
        tag::note_match(&receive, tag, length);
        tag::depend_on(&receive, Some(peer));
        peer.assembly.set(Assembly::Receive(receive));
    } else {
        let Some(message) = budget::admit(peer, length) else { return Handled::Later };
        message.tag.set(tag);
        message.mark(Marks::ARRIVING, true);
        worker.unexpected.push(message);
        peer.assembly.set(Assembly::Unexpected(message));
    }
    on_more(peer, payload)
}

pub(super) fn on_am_start<P: Platform>(
    peer: Ref<Peer<P>>,
    id: u32,
    channel: u64,
    length: u64,
    user_header: &[u8],
) -> Handled {
    let Some(length) = whole_length(&peer, length) else { return Handled::Invalid };
    if !Blocks::<P>::could_hold([user_header.len(), length], &peer.worker.settings) {
        log!(
            peer.worker,
            Error,
            "an eager active message of {length} bytes can never fit, so its sender's endpoints \
             fail; raise message_bytes, or send it without UCP_AM_SEND_FLAG_EAGER"
        );
        lanes::fail(peer, Status::EXCEEDS_LIMIT);
        return Handled::Done;
    }
    let blocks = &peer.worker.blocks;
    let Ok(header) = blocks.take(user_header.len(), size_of::<u64>()) else {
        return Handled::Later;
    };
    let Ok(data) = blocks.take(length, peer.worker.settings.am_alignment) else {
        blocks.give(header);
        stall::warn_of_memory(&peer, length);
        return Handled::Later;
    };
    header.append(user_header);
    header.tag.set(channel);
    data.tag.set(id.into());
    peer.assembly.set(Assembly::Am { data, header });
    Handled::Done
}

pub(super) fn on_more<P: Platform>(peer: Ref<Peer<P>>, payload: &[u8]) -> Handled {
    let assembly = peer.assembly.get();
    let missing = match assembly {
        Assembly::Idle => return Handled::Invalid,
        Assembly::Receive(receive) => receive.length.get() - receive.offset.get(),
        Assembly::Unwanted { missing } => missing,
        Assembly::Unexpected(data) | Assembly::Am { data, .. } => {
            data.length() - data.bytes().len()
        }
    };
    if payload.len() > missing {
        return Handled::Invalid;
    }
    let last = payload.len() == missing;
    let mut reply = None;
    if last {
        if let Assembly::Am { header, .. } = assembly {
            let Ok(endpoint) = am::reply_endpoint(peer, header.tag()) else {
                return Handled::Later;
            };
            reply = endpoint;
        }
        peer.assembly.set(Assembly::Idle);
    }
    match assembly {
        Assembly::Receive(receive) => {
            receive.store(receive.offset.replace(receive.offset.get() + payload.len()), payload);
        }
        Assembly::Unexpected(data) | Assembly::Am { data, .. } => _ = data.append(payload),
        Assembly::Unwanted { .. } if !P::IS_BOARD && !last => {
            peer.assembly.set(Assembly::Unwanted { missing: missing - payload.len() });
        }
        Assembly::Idle | Assembly::Unwanted { .. } => {}
    }
    match assembly {
        Assembly::Receive(receive) if last => {
            if welcome::is_large(&peer, receive.length.get()) {
                direct::note_arrival(&peer, Way::Ring, receive.length.get());
            }
            peer.worker.requests.complete(receive, Status::OK);
        }
        Assembly::Unexpected(message) if last => tag::arrived(peer.worker, message, Status::OK),
        Assembly::Am { data, header } if last => {
            let worker = peer.worker;
            if header.tag() != 0 && reply.is_none() {
                // The connection was closed on this side, and handlers count on their endpoint.
                worker.blocks.give(data);
            } else {
                am::deliver_block(&worker, data.tag() as u32, header.bytes(), reply, data);
            }
            worker.blocks.give(header);
        }
        _ => {}
    }
    Handled::Done
}

/// Gives up on the peer's unfinished message. No callback runs here.
pub(crate) fn abandon<P: Platform>(peer: Ref<Peer<P>>, status: Status) -> Handled {
    let worker = peer.worker;
    match peer.assembly.replace(Assembly::Idle) {
        Assembly::Idle | Assembly::Unwanted { .. } => {}
        Assembly::Receive(receive) => worker.requests.abort(receive, status),
        Assembly::Unexpected(message) => tag::arrived(worker, message, status),
        Assembly::Am { data, header } => {
            [data, header].into_iter().for_each(|m| worker.blocks.give(m))
        }
    }
    Handled::Done
}
