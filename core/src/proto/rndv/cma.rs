//! A rendezvous between processes on one host, with a single copy by cross-memory attach.
//!
//! The receiver reads chunks from the front and the sender writes them from the back, so both cores
//! copy and neither waits if the other is busy. Any failure sends the whole message through the ring
//! instead, unless a buffer is not mapped. Then only the requests that depend on that buffer fail.
#![allow(unsafe_code)]

use core::ops::Range;
use core::sync::atomic::{Ordering, fence};

use super::claims::{Claims, MOST_CHUNKS, chunk, chunk_count};
use super::copy_selector::CopyMethod;
use super::select::{DataPath, Incoming};
use super::{Receiver, Sender, eager_grant, on_rtr, send_fin, send_rtr};
use crate::link::{Cma, Link, write_in_steps};
use crate::proto::{Handled, Lane, Operation, Peer, Platform, Request, tx};
use crate::shm::Permit;
use crate::wire::{Header, Rts};
use crate::{Ref, Status, log};

/// In `CoopRtr`, this address grants nothing, and asks the sender to check its buffer.
const CHECK_ONLY: u64 = 0;
/// In `CoopFin`, this says that the send has failed, because its buffer cannot be read.
const UNREADABLE: Status = Status::IO_ERROR;

/// How many nanoseconds a sender has to answer a `TryRtr`: about what CMA would lose to the ring.
fn time_to_answer(length: usize) -> u64 {
    (length as u64 / 16).clamp(10_000, 1_000_000)
}

fn is_current(cma: &impl Cma, rts: &Rts) -> bool {
    cma.local_peer().theirs.epoch.load(Ordering::SeqCst) == rts.epoch
}

fn is_only_rndv<P: Platform>(peer: &Peer<P>) -> bool {
    peer.outstanding.first() == peer.outstanding.last()
}

/// Fills in what `select_path` needs to know of CMA.
pub(super) fn describe<P: Platform>(lane: &Lane<P>, rts: &Rts, message: &mut Incoming) {
    const { assert!(!P::CMA || usize::BITS == 64, "a claims word holds a request's id") };
    let peer = &lane.peer;
    let Some(cma) = lane.link().and_then(Link::cma) else { return };
    if message.length < lane.caps.zcopy_thresh {
        return;
    }
    if rts.address == 0 || !message.is_contiguous {
        return note_miss(peer, CopyMethod::Cma, message.length);
    }
    // An RTS with rkeys has the epoch of the NIC, which says nothing of CMA.
    message.can_cma = rts.transport_key.is_empty() && is_current(cma, rts);
    if let Some(now) = peer.stack.platform.nanoseconds() {
        let method = peer.rndv.zero_copy.selector.choose(message.length, now, is_only_rndv(peer));
        message.prefers_ring = method == CopyMethod::Ring;
    }
    message.is_ring_busy = peer.outstanding.first().is_some_and(|oldest| {
        matches!(oldest.operation.get(), Operation::RndvRecv(Receiver::Receiving { .. }))
    });
}

/// Receives a message on one of the paths that begin with CMA or may fall back to it.
pub(super) fn receive<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: Ref<Request<P>>,
    rts: Rts,
    path: DataPath,
) {
    let (lane, length) = (peer.session.active_lane(), receive.length.get());
    let cma = lane.as_ref().and_then(|lane| lane.link()?.cma());
    let (Some(cma), Some(start)) = (cma, receive.buffer.get().host_start()) else {
        unreachable!("`select_path` has seen the link and the buffer")
    };
    if path == DataPath::TryPipeline {
        if try_rtr(&peer, cma, receive.id(), &rts) {
            let state = Receiver::Receiving { send: rts.send, attempt: 0 };
            return receive.operation.set(Operation::RndvRecv(state));
        }
        note_miss(&peer, CopyMethod::Ring, length);
    }
    let read = |range: Range<usize>| {
        let remote = rts.address.wrapping_add(range.start as u64);
        // SAFETY: the range lies within the message, which fits the receive's buffer.
        unsafe { cma.read(start.add(range.start), remote, range.len()) }
    };
    let (mut unread_chunks, mut is_invited, mut result);
    if path == DataPath::Cma {
        (unread_chunks, is_invited, result) = (0, false, read(0..length));
    } else {
        // The first chunk is this side's from the start, which saves a race for the word.
        let claims = Claims::of_chunks(&cma.local_peer().ours.claims, receive.id());
        unread_chunks = chunk_count(length) - 1;
        claims.publish(1..unread_chunks + 1);
        let address = start.expose_provenance() as u64;
        is_invited = peer
            .session
            .send(Header::CoopRtr { send: rts.send, receive: receive.id(), address }, &[]);
        result = read(chunk(length, 0));
        // The count bounds the loop even if the peer scribbles on the word.
        while unread_chunks > 0
            && let Some(index) = claims.take_first()
        {
            result = result.and_then(|()| read(chunk(length, index)));
            unread_chunks -= 1;
        }
    }
    is_invited &= unread_chunks > 0;
    fence(Ordering::SeqCst);
    let failed = result.is_err() || !is_current(cma, &rts);
    // `notify` without memory would fail the peer, and so end this receive while it is in use.
    if result == Err(Status::INVALID_ADDR)
        && !fail_if_unwritable(&peer, &receive)
        && peer.stack.reserve_internal().is_ok()
    {
        // It precedes the RTR, which would crash a sender whose buffer is not mapped.
        tx::notify(
            peer,
            Header::CoopRtr { send: rts.send, receive: receive.id(), address: CHECK_ONLY },
        );
    }
    if is_invited {
        receive.operation.set(Operation::RndvRecv(Receiver::CoopCopy { send: rts.send, failed }));
    } else {
        finish(peer, receive, rts.send, failed || unread_chunks > 0);
    }
}

/// Sends a `TryRtr`, and spins briefly. Returns whether the sender has claimed the message.
fn try_rtr<P: Platform>(peer: &Peer<P>, cma: &impl Cma, receive: u64, rts: &Rts) -> bool {
    let clock = || peer.stack.platform.nanoseconds();
    let deadline = clock().unwrap_or(0) + time_to_answer(rts.length as usize);
    let claims = Claims::of_message(&cma.local_peer().ours.claims, receive);
    claims.publish(0..1);
    if !peer.session.send(Header::TryRtr { send: rts.send, receive }, &[]) {
        return false;
    }
    while claims.is_any_left() && clock().is_some_and(|now| now < deadline) {
        core::hint::spin_loop();
    }
    claims.take_first().is_none()
}

fn finish<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, send: u64, failed: bool) {
    if receive.outcome.get().is_error() {
        // Its buffer is not writable, so there is no other way to try.
        send_fin(peer, receive, send);
    } else if failed {
        note_miss(&peer, CopyMethod::Cma, receive.length.get());
        send_rtr(peer, receive, send);
    } else {
        note_arrival(&peer, CopyMethod::Cma, receive.length.get());
        send_fin(peer, receive, send);
    }
}

pub(crate) fn on_coop_fin<P: Platform>(peer: Ref<Peer<P>>, id: u64, status: Status) -> Handled {
    let Some(receive) = peer.find_request(id) else { return Handled::Done };
    let Operation::RndvRecv(state) = receive.operation.get() else { return Handled::Invalid };
    match state {
        Receiver::FinQueued { .. } if status == UNREADABLE => {}
        _ if status == UNREADABLE => peer.stack.complete(receive, Status::INVALID_ADDR),
        Receiver::CoopCopy { send, failed } => {
            if status == Status::INVALID_ADDR {
                fail_if_unwritable(&peer, &receive);
            }
            finish(peer, receive, send, failed || status.is_error());
        }
        _ => return Handled::Invalid,
    }
    Handled::Done
}

/// Returns once no write of the peer's for an earlier `CoopRtr` can land. The peer reports a write
/// that this cuts short as failed, so a receive that goes on gets its message through the ring.
pub(crate) fn revoke_coop<P: Platform>(peer: &Peer<P>) {
    for lane in peer.session.lanes() {
        if let Some(cma) = lane.link().and_then(Link::cma) {
            cma.local_peer().ours.revocations.fetch_add(1, Ordering::SeqCst);
            cma.revoke(Permit::CoopCopy);
        }
    }
}

/// Returns whether the fault that a copy has met lies in the receive's own buffer.
#[cold]
fn fail_if_unwritable<P: Platform>(peer: &Peer<P>, receive: &Request<P>) -> bool {
    let (lane, length) = (peer.session.active_lane(), receive.length.get());
    let cma = lane.as_ref().and_then(|lane| lane.link()?.cma());
    let Some((cma, start)) = cma.zip(receive.buffer.get().host_start()) else { return false };
    // SAFETY: the message fits the buffer, and all of it is received again or not at all.
    if !receive.outcome.get().is_error() && unsafe { cma.is_faulty(start, length, true) } {
        log_faulty(peer, "write", start, length);
        receive.outcome.set(Status::INVALID_ADDR);
    }
    receive.outcome.get().is_error()
}

#[cold]
pub(crate) fn log_faulty<P: Platform>(peer: &Peer<P>, verb: &str, start: *const u8, length: usize) {
    log!(
        peer.stack,
        Error,
        "cannot {verb} the buffer of {length} bytes at {start:p}, so its operation fails; \
         keep a buffer mapped until its request has ended"
    );
}

// The sender's side

fn find_waiting<P: Platform>(peer: &Peer<P>, send: u64) -> Option<Ref<Request<P>>> {
    peer.find_request(send)
        .filter(|send| matches!(send.operation.get(), Operation::RndvSend(Sender::RtsSent)))
}

pub(crate) fn on_try_rtr<P: Platform>(peer: Ref<Peer<P>>, send: u64, receive: u64) -> Handled {
    let lane = peer.session.active_lane();
    if let Some(cma) = lane.as_ref().and_then(|lane| lane.link()?.cma())
        && find_waiting(&peer, send).is_some()
        && Claims::of_message(&cma.local_peer().theirs.claims, receive).take_last().is_some()
    {
        return on_rtr(peer, send, receive, false);
    }
    Handled::Done
}

pub(crate) fn on_coop_rtr<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    receive: u64,
    address: u64,
) -> Handled {
    let (Some(request), Some(lane)) = (find_waiting(&peer, send), peer.session.active_lane())
    else {
        return Handled::Done;
    };
    let buffer = request.buffer.get();
    let Some((cma, bytes)) = lane.link().and_then(Link::cma).zip(buffer.host_bytes()) else {
        return Handled::Done;
    };
    let theirs = cma.local_peer().theirs;
    // It is read before any claim, since the receiver revokes only when no chunk is left.
    let revocations = theirs.revocations.load(Ordering::SeqCst);
    let holds = || theirs.revocations.load(Ordering::SeqCst) == revocations;
    let mut outcome = None;
    if address != CHECK_ONLY && cma.can_copy() {
        let claims = Claims::of_chunks(&theirs.claims, receive);
        for index in (0..MOST_CHUNKS).map_while(|_| claims.take_last()) {
            let range = chunk(bytes.len(), index);
            let remote = address.wrapping_add(range.start as u64);
            let local = (bytes[range.clone()].as_ptr(), range.len());
            // SAFETY: the range lies within the send's buffer, and the receiver has named the place.
            outcome = Some(unsafe { write_in_steps(cma, local, remote, Permit::CoopCopy, holds) });
            if outcome != Some(Ok(())) {
                break;
            }
        }
    }
    let is_suspect = address == CHECK_ONLY || outcome == Some(Err(Status::INVALID_ADDR));
    // SAFETY: without `is_written`, the buffer is only read.
    if is_suspect && unsafe { cma.is_faulty(bytes.as_ptr().cast_mut(), bytes.len(), false) } {
        log_faulty(&peer, "read", bytes.as_ptr(), bytes.len());
        tx::notify(peer, Header::CoopFin { receive, status: UNREADABLE });
        peer.stack.complete(request, Status::INVALID_ADDR);
    } else if let Some(result) = outcome {
        tx::notify(peer, Header::CoopFin { receive, status: result.into() });
    }
    Handled::Done
}

// What the copy selector learns from

/// A large eager message has begun to arrive.
pub(super) fn note_eager_start<P: Platform>(peer: &Peer<P>, length: usize) {
    if let Some(now) = peer.stack.platform.nanoseconds() {
        peer.rndv.zero_copy.selector.choose(length, now, peer.outstanding.is_empty());
    }
}

pub(super) fn note_arrival<P: Platform>(peer: &Peer<P>, method: CopyMethod, length: usize) {
    if let Some(now) = peer.stack.platform.nanoseconds() {
        peer.rndv.zero_copy.selector.note(method, length, now, is_only_rndv(peer));
    }
    eager_grant::publish(peer);
}

fn note_miss<P: Platform>(peer: &Peer<P>, method: CopyMethod, length: usize) {
    if let Some(now) = peer.stack.platform.nanoseconds() {
        peer.rndv.zero_copy.selector.note_miss(method, length, now);
    }
}
