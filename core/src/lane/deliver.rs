//! From a frame to its protocol: in its turn, and by a short way if it is a common one.
#![allow(unsafe_code)]

use super::Lane;
use crate::link::Lent;
use crate::memory::Ref;
use crate::peer::{Peer, lanes};
use crate::protocol::atomic::{self, Atomic};
use crate::protocol::{self, Handled, am, serve, stream, tag};
use crate::wire::Header;
use crate::{Platform, Worker, collective};

/// Handles a whole message that is simply taken or put aside, and declines all else. A
/// receive's frame is finished with before its callback runs, so a nested call may end its loan.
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
        Some((Header::Am { id, header_length, channel: 0 }, payload)) => {
            let Some(run) = am::lend_plainly(&worker, id, header_length, payload) else {
                return false;
            };
            count();
            lane.on_loan.set(true);
            run();
            lane.on_loan.set(false);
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
    // SAFETY: the link lends the bytes until `release`, which waits for this handler.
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
            in_turn(lane, length, || am::on_whole(peer, id, header_length, channel, payload))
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
        && let Header::GroupLast { key } = header
    {
        return in_turn(lane, bytes.len(), || collective::on_piece(lane.peer, key, payload, true));
    }
    if !header.is_numbered() {
        return protocol::on_lane_frame(lane, header, payload, missing);
    }
    in_turn(lane, bytes.len(), || protocol::on_frame(lane.peer, &header, payload))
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
            lanes::await_earlier_frames(lane.peer);
            Handled::Later
        }
    }
}
