//! From a frame to its protocol.
//!
//! A callback may call progress, which releases frames. So a protocol is finished with its frame
//! before it runs a callback. Only an active message's handler reads one, which is pinned or copied.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::Worker;
use crate::conn::Sequence;
use crate::link::RxFrame;
use crate::proto::peer::{deadline, lanes};
use crate::proto::rma::atomic::{self, Atomic};
use crate::proto::rma::target;
use crate::proto::rndv::{cma, pipeline};
use crate::proto::{
    Handled, Lane, Peer, Platform, am, cancel, eager, endpoint, flow, rma, rndv, stream, tag, tx,
};
use crate::wire::{Header, Target};
use crate::{RawBytes, Ref, Status, coll};

const TAG: Header = Header::Tag { tag: 0 };
const AM: Header = Header::Am { id: 0, header_length: 0, channel: 0 };
const STREAM: Header = Header::Stream { channel: 0 };
const FETCHED: Header = Header::Fetched { receive: 0, value: 0 };
const GROUP_LAST: Header = Header::GroupLast { key: 0, digest: 0 };
const ATOMIC: Header = Header::Atomic {
    channel: 0,
    receive: 0,
    target: Target { slot: 0, generation: 0, address: 0 },
    operation: 0,
    width: 0,
    operand: 0,
    replacement: 0,
};

macro_rules! read_like {
    ($sample:ident, $bytes:expr) => {
        Header::read_like::<{ $sample.max_size() }>($sample, $bytes)
    };
}

/// The fast path of `frame`, for a whole message that has its turn and needs only a copy or a call.
/// It may always decline, and then has changed nothing.
#[inline(always)]
pub(super) fn try_fast<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    frame: NonNull<[u8]>,
) -> bool {
    let (peer, session) = (lane.peer, &lane.peer.session);
    if !session.is_next(&lane) || session.has_failover() {
        return false;
    }
    // SAFETY: the link keeps the frame until `release`, and no protocol reads it after a callback.
    let bytes = unsafe { RawBytes::new(frame) };
    let filled = if let Some((Header::Tag { tag }, payload)) = read_like!(TAG, bytes) {
        let Some(receive) = worker.posted.find(tag) else {
            let is_kept = tag::keep_unexpected(peer, tag, payload) == Handled::Done;
            if is_kept {
                session.count(&lane);
            }
            return is_kept;
        };
        tag::try_fill_posted(worker, receive, tag, payload).then_some(receive)
    } else if let Some((Header::Am { id, header_length, channel }, payload)) = read_like!(AM, bytes)
    {
        if channel != 0 || !can_pin(&lane) {
            return false;
        }
        let Some(run) = am::try_in_place(worker, id, header_length, payload) else { return false };
        session.count(&lane);
        lane.with_pinned(frame, run);
        return true;
    } else if let Some((Header::Stream { channel }, payload)) = read_like!(STREAM, bytes) {
        stream::try_fill_oldest(&peer, channel, payload)
    } else {
        return try_fast_rarer(worker, lane, bytes);
    };
    let Some(receive) = filled else { return false };
    session.count(&lane);
    worker.complete_fast(receive);
    true
}

/// The part of `try_fast` for atomics and collectives.
#[inline(never)]
fn try_fast_rarer<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    bytes: RawBytes<'_>,
) -> bool {
    let (peer, session) = (lane.peer, &lane.peer.session);
    if let Some((
        Header::Atomic { channel, receive, target, operation, width, operand, replacement },
        _,
    )) = read_like!(ATOMIC, bytes)
        && let Some(atomic) = Atomic::from_wire(operation, width, operand, replacement)
        && tx::can_reply(&peer)
    {
        session.count(&lane);
        target::on_atomic(peer, channel, receive, target, atomic);
        return true;
    }
    if let Some((Header::Fetched { receive, value }, _)) = read_like!(FETCHED, bytes)
        && let Some(request) = peer.find_request(receive)
        && atomic::awaits_value(&request)
    {
        session.count(&lane);
        atomic::finish(request, value);
        return true;
    }
    if P::COLLECTIVES
        && let Some((Header::GroupLast { key, digest }, payload)) = read_like!(GROUP_LAST, bytes)
    {
        session.count(&lane);
        if coll::on_fragment(&worker.groups, peer, key, digest, payload, true) == Handled::Done {
            return true;
        }
        session.uncount(&lane);
    }
    false
}

/// Handles any frame.
#[inline(always)]
pub(super) fn frame<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    frame: RxFrame,
) -> Handled {
    // SAFETY: the link keeps the frame until `release`, and no protocol reads it after a callback.
    let Some((header, payload)) = Header::read(unsafe { RawBytes::new(frame.bytes) }) else {
        return Handled::Invalid;
    };
    if !header.is_numbered() {
        return unnumbered(worker, lane, &header, payload, frame.missing);
    }
    let (peer, session) = (lane.peer, &lane.peer.session);
    match session.sequence_of(&lane) {
        Sequence::Next => session.count(&lane),
        Sequence::Duplicate => return Handled::Done,
        Sequence::Unnumbered => return Handled::Invalid,
        Sequence::Early => {
            deadline::await_lane(peer);
            return Handled::Later;
        }
    }
    let handle = |payload: RawBytes<'_>| numbered(worker, peer, &header, payload);
    let handled = match header {
        Header::Am { .. } | Header::AmRts { .. } => {
            keep_readable(&lane, frame.bytes, payload, &handle)
        }
        _ => handle(payload),
    };
    if handled == Handled::Later {
        session.uncount(&lane);
    } else if session.has_failover() && session.count_for_ack(frame.bytes.len()) {
        Peer::schedule(peer);
    }
    handled
}

#[inline(always)]
fn can_pin<P: Platform>(lane: &Lane<P>) -> bool {
    P::FAST_PATHS && lane.caps.can_pin && !lane.has_pinned()
}

/// Runs `handle` on a payload that stays readable while its handler calls progress.
fn keep_readable<P: Platform>(
    lane: &Lane<P>,
    frame: NonNull<[u8]>,
    payload: RawBytes<'_>,
    handle: &dyn Fn(RawBytes<'_>) -> Handled,
) -> Handled {
    let stack = lane.peer.stack;
    if !can_pin(lane)
        && let Ok(copy) = stack.messages.take(payload.len(), stack.settings.am_alignment)
    {
        copy.add(payload);
        let handled = handle(copy.bytes().into());
        stack.free_message(copy);
        return handled;
    }
    if lane.has_pinned() {
        return Handled::Later;
    }
    // Without memory, a link that cannot pin keeps all of its frames until the handler returns.
    lane.with_pinned(frame, || handle(payload))
}

/// Handles a numbered frame whose turn has come.
#[inline(never)]
fn numbered<P: Platform>(
    worker: &Worker<P>,
    peer: Ref<Peer<P>>,
    header: &Header,
    payload: RawBytes<'_>,
) -> Handled {
    let is_control = matches!(
        header,
        Header::Flush { .. } | Header::Fin { .. } | Header::Close { .. } | Header::Leave {}
    );
    // One that has to wait is counted when it comes again.
    if P::DIALS && is_control && tx::can_reply(&peer) {
        count_control(worker);
    }
    match *header {
        Header::Tag { tag } => tag::on_whole(peer, tag, payload),
        Header::Am { id, header_length, channel } => {
            am::on_whole(peer, id, header_length, channel, payload)
        }
        Header::Stream { channel } => stream::on_data(peer, channel, payload),
        Header::GroupLast { key, digest } if P::COLLECTIVES => {
            coll::on_fragment(&worker.groups, peer, key, digest, payload, true)
        }
        // Each of the others may need one reply.
        _ if !tx::can_reply(&peer) => Handled::Later,

        Header::TagStart { tag, length } => eager::on_tag_start(peer, tag, length, payload),
        Header::AmStart { id, channel, length } => {
            eager::on_am_start(peer, id, channel, length, payload)
        }
        Header::Fragment {} => eager::on_fragment(peer, payload),
        Header::Abort {} => eager::abort_receive(peer, Status::CONNECTION_RESET),

        Header::TagRts { rts, .. } | Header::AmRts { rts, .. }
            if cancel::is_withdrawn(peer, rts) =>
        {
            Handled::Done
        }
        Header::TagRts { tag, rts, auto_fetch } => tag::on_rts(peer, tag, rts, auto_fetch, payload),
        Header::AmRts { id, channel, rts } => am::on_rts(peer, id, channel, rts, payload),
        Header::Rtr { send, receive, in_order } => rndv::on_rtr(peer, send, receive, in_order),
        Header::Data { receive } => pipeline::on_data(peer, receive, payload),
        Header::TryRtr { send, receive } if P::CMA => cma::on_try_rtr(peer, send, receive),
        Header::CoopRtr { send, receive, address } if P::CMA => {
            cma::on_coop_rtr(peer, send, receive, address)
        }
        Header::CoopFin { receive, status } if P::CMA => cma::on_coop_fin(peer, receive, status),
        Header::Fin { request, status } => rndv::on_fin(peer, request, status),
        Header::CancelRts { send } => cancel::on_cancel_rts(peer, send),
        Header::FetchRts { send, may_buffer } => flow::on_fetch_rts(peer, send, may_buffer),
        Header::Unmatched { send } if P::DIALS => endpoint::on_unmatched(peer, send),
        Header::Throttle { on } => flow::on_throttle(peer, on),

        Header::Put { channel, target } => target::on_put(peer, channel, target, payload),
        Header::Get { receive, target, length } => target::on_get(peer, receive, target, length),
        Header::Atomic { channel, receive, target, operation, width, operand, replacement } => {
            match Atomic::from_wire(operation, width, operand, replacement) {
                Some(atomic) => target::on_atomic(peer, channel, receive, target, atomic),
                None => Handled::Invalid,
            }
        }
        Header::Fetched { receive, value } => atomic::on_fetched(peer, receive, value),
        Header::Fault { channel, status } => rma::on_fault(peer, channel, status),
        Header::Flush { request } => target::on_flush(peer, request),

        Header::Close { channel, reset } => endpoint::on_close(peer, channel, reset),
        Header::Leave {} => {
            if P::TRACKS_LOSS {
                peer.loss.note_leave();
            }
            Handled::Done
        }
        _ if P::COLLECTIVES => coll::on_frame(&worker.groups, peer, header, payload),
        _ => Handled::Invalid,
    }
}

/// Handles a frame that concerns its lane alone, or may take any lane.
#[inline(never)]
fn unnumbered<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    header: &Header,
    payload: RawBytes<'_>,
    missing: usize,
) -> Handled {
    match *header {
        Header::Bulk { receive, attempt, offset } => {
            return pipeline::on_bulk(lane, receive, attempt, offset, payload, missing);
        }
        Header::AssistedRma { target, length, put } if P::CMA => {
            return rma::assisted::serve(&lane, target, length, put);
        }
        Header::Greet { session, fails_fast } => lanes::on_greet(lane, session, fails_fast),
        Header::Resume { number } => lanes::on_resume(&lane, number),
        Header::Ack { count } if lanes::on_ack(lane, count) => {}
        Header::LaneDown { token } if P::FAILOVER => lanes::on_lane_down(lane.peer, token),
        Header::Retire {} if P::FAILOVER => lanes::on_retire(lane),
        _ => return Handled::Invalid,
    }
    count_control(worker);
    Handled::Done
}

/// Notes a frame that two workers would exchange even if their programs had nothing to say.
#[inline]
fn count_control<P: Platform>(worker: &Worker<P>) {
    if P::DIALS {
        worker.control_frames.set(worker.control_frames.get() + 1);
    }
}
