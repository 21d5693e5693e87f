//! From a frame to its protocol: in its turn, and by a short way if it is a common one.
//!
//! A callback may call progress, which releases frames. So a protocol is finished with its frame
//! before it runs a callback. Only an active message's handler reads one, which is pinned or copied.
#![allow(unsafe_code)]

use super::Lane;
use crate::link::Lent;
use crate::memory::Ref;
use crate::peer::{Peer, deadline};
use crate::protocol::atomic::{self, Atomic};
use crate::protocol::{self, Handled, am, serve, stream, tag};
use crate::wire::Header;
use crate::{Platform, Worker, collective};

/// Handles a whole message that is simply taken or put aside, and declines all else.
#[inline(always)]
pub(super) fn deliver_plainly<P: Platform>(
    worker: Ref<Worker<P>>,
    lane: Ref<Lane<P>>,
    frame: Lent,
) -> bool {
    let (peer, number) = (lane.peer, lane.next_number.get());
    if number != peer.session.received.get() || peer.has_failover() {
        return false;
    }
    let count = || {
        lane.next_number.set(number + 1);
        peer.session.received.set(number + 1);
    };
    // SAFETY: the link lends the bytes until `release`.
    let bytes = unsafe { frame.bytes.as_ref() };
    if let Some((tag, payload)) = Header::parse_tag(bytes) {
        let Some(receive) = worker.posted.find(tag) else {
            return (tag::keep_whole(peer, tag, payload) == Handled::Done).then(count).is_some();
        };
        let Some(receive) = tag::fill_posted(&worker, receive, tag, payload) else { return false };
        count();
        worker.requests.complete_plain(receive);
        return true;
    }
    let receive = match Header::parse(bytes) {
        Some((Header::Stream { channel }, payload)) => stream::fill_oldest(&peer, channel, payload),
        Some((Header::Am { id, header_length, channel: 0 }, payload)) if can_pin(&lane) => {
            let Some(run) = am::lend_plainly(&worker, id, header_length, payload) else {
                return false;
            };
            count();
            lane.with_pinned(bytes, run);
            return true;
        }
        Some((Header::Atomic { .. } | Header::Fetched { .. }, _)) => {
            return deliver_atomic(peer, bytes, count);
        }
        _ => None,
    };
    let Some(receive) = receive else { return false };
    count();
    worker.requests.complete_plain(receive);
    true
}

/// The part of `deliver_plainly` for an atomic or its result. It calls `count` unless it declines.
#[inline(never)]
fn deliver_atomic<P: Platform>(peer: Ref<Peer<P>>, bytes: &[u8], count: impl FnOnce()) -> bool {
    match Header::parse(bytes) {
        Some((
            Header::Atomic { channel, receive, target, operation, width, operand, replacement },
            _,
        )) => {
            let atomic = Atomic::from_wire(operation, width, operand, replacement);
            let Some(atomic) = atomic.filter(|_| protocol::can_answer(&peer)) else { return false };
            count();
            serve::on_atomic(peer, channel, receive, target, atomic);
            true
        }
        Some((Header::Fetched { receive, value }, _)) => {
            let request = peer.worker.requests.find(peer, receive);
            let Some(request) = request.filter(|it| atomic::awaits_value(it)) else { return false };
            count();
            atomic::finish(request, value);
            true
        }
        _ => false,
    }
}

#[inline(always)]
pub(super) fn deliver<P: Platform>(
    worker: Ref<Worker<P>>,
    lane: Ref<Lane<P>>,
    frame: Lent,
) -> Handled {
    // SAFETY: the link lends the bytes until `release`, after which no protocol reads them.
    let bytes = unsafe { frame.bytes.as_ref() };
    let (peer, length) = (lane.peer, bytes.len());
    // The commonest frames are parsed apart, so that their fields stay in registers.
    match Header::parse(bytes) {
        Some((Header::Tag { tag }, payload)) => in_turn(
            lane,
            length,
            #[inline(always)]
            || tag::on_whole(worker, peer, tag, payload),
        ),
        Some((Header::Am { id, header_length, channel }, payload)) => {
            let handle = |payload: &[u8]| am::on_whole(peer, id, header_length, channel, payload);
            in_turn(lane, length, || lend_to_handler(&lane, bytes, payload, &handle))
        }
        Some((Header::Stream { channel }, payload)) => {
            in_turn(lane, length, || stream::on_data(peer, channel, payload))
        }
        _ => deliver_rarer(lane, bytes, frame.missing),
    }
}

#[inline(never)]
fn deliver_rarer<P: Platform>(lane: Ref<Lane<P>>, bytes: &[u8], missing: usize) -> Handled {
    let Some((header, payload)) = Header::parse(bytes) else { return Handled::Invalid };
    if !P::IS_BOARD
        && let Header::GroupLast { key, digest } = header
    {
        return in_turn(lane, bytes.len(), || {
            collective::on_piece(lane.peer, key, digest, payload, true)
        });
    }
    if !header.is_numbered() {
        return protocol::on_lane_frame(lane, header, payload, missing);
    }
    let handle = |payload: &[u8]| protocol::on_frame(lane.peer, &header, payload);
    in_turn(lane, bytes.len(), || match header {
        Header::AmOffer { .. } => lend_to_handler(&lane, bytes, payload, &handle),
        _ => handle(payload),
    })
}

#[inline(always)]
fn can_pin<P: Platform>(lane: &Lane<P>) -> bool {
    !P::IS_BOARD && lane.profile.pins && lane.pinned.get().is_none()
}

/// Runs `handle` on a frame's payload, which stays readable through any nested progress.
fn lend_to_handler<P: Platform>(
    lane: &Lane<P>,
    frame: &[u8],
    payload: &[u8],
    handle: &dyn Fn(&[u8]) -> Handled,
) -> Handled {
    let worker = lane.peer.worker;
    if !can_pin(lane)
        && let Ok(copy) = worker.blocks.take(payload.len(), worker.settings.am_alignment)
    {
        copy.append(payload);
        let handled = handle(copy.bytes());
        worker.blocks.give(copy);
        return handled;
    }
    if lane.pinned.get().is_some() {
        return Handled::Later;
    }
    // Without memory, a link that cannot pin keeps all of its frames until the handler returns.
    lane.with_pinned(frame, || handle(payload))
}

/// Handles a numbered frame of this length, if its turn has come.
#[inline(always)]
fn in_turn<P: Platform>(
    lane: Ref<Lane<P>>,
    length: usize,
    handle: impl FnOnce() -> Handled,
) -> Handled {
    let peer = lane.peer;
    let number = lane.next_number.get();
    if number != peer.session.received.get() {
        return out_of_turn(lane);
    }
    // Counted first, because the frame's callbacks may call progress.
    lane.next_number.set(number + 1);
    peer.session.received.set(number + 1);
    let handled = handle();
    if handled == Handled::Later {
        lane.next_number.set(number);
        peer.session.received.set(number);
    } else if peer.has_failover() {
        crate::peer::session::count_for_ack(peer, length);
    }
    handled
}

/// A frame that was replayed is passed over. One that is early waits for the lane before it.
#[cold]
fn out_of_turn<P: Platform>(lane: Ref<Lane<P>>) -> Handled {
    match lane.next_number.get() {
        u64::MAX => Handled::Invalid,
        number if number < lane.peer.session.received.get() => {
            lane.next_number.set(number + 1);
            Handled::Done
        }
        _ => {
            deadline::await_lane(lane.peer);
            Handled::Later
        }
    }
}
