//! Large messages between neighbours, copied once and by both ends at the same time.
//!
//! The receiver publishes a word with the range of unclaimed chunks and invites the sender. It takes
//! chunks from the front and the sender from the back, so neither waits if the other is busy. Any
//! failure sends the whole message through the lanes instead, unless a buffer is not there to be
//! copied. Then only the requests that depend on that buffer fail.
//!
//! Where the ring has been faster, the receiver first gives the sender a moment to claim all of the
//! message for the ring. A sender that is away then is not waited for.
#![allow(unsafe_code)]

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering};

use super::pace::Way;
use super::{Handled, rendezvous, welcome};
use crate::link::{Link, Permit, Profile};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::request::{Ledger, Operation};
use crate::wire::{Header, Offer};
use crate::{Platform, Request, Status, log};

const CHUNK: usize = 256 << 10;
const MOST_CHUNKS: usize = 64;
const PAGE: usize = 4096;
/// In `Assist`, this address grants nothing, and asks the sender to check its buffer.
const CHECK_ONLY: u64 = 0;
/// In `Assisted`, this says that the send has failed, because its buffer cannot be read.
const UNREADABLE: Status = Status::IO_ERROR;

/// How many nanoseconds a sender has to answer a summons: about what a direct copy would lose.
fn summons(length: usize) -> u64 {
    (length as u64 / 16).clamp(10_000, 1_000_000)
}

pub(super) fn is_possible(profile: &Profile) -> bool {
    profile.direct != usize::MAX
}

#[derive(Clone, Copy)]
struct Claims {
    ticket: u16,
    front: u8,
    back: u8,
}

impl Claims {
    fn of(word: u32) -> Claims {
        Claims { ticket: (word >> 16) as u16, front: (word >> 8) as u8, back: word as u8 }
    }

    fn word(self) -> u32 {
        u32::from(self.ticket) << 16 | u32::from(self.front) << 8 | u32::from(self.back)
    }

    /// Takes the first or the last chunk of the message with this ticket, if any is left.
    fn take(word: &AtomicU32, ticket: u16, from_front: bool) -> Option<u8> {
        let before = word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |word| {
            let Claims { ticket: current, front, back } = Claims::of(word);
            (current == ticket && front < back).then(|| {
                let (front, back) = if from_front { (front + 1, back) } else { (front, back - 1) };
                Claims { ticket, front, back }.word()
            })
        });
        before.ok().map(Claims::of).map(|c| if from_front { c.front } else { c.back - 1 })
    }
}

fn chunk_count(length: usize) -> usize {
    (length / CHUNK).clamp(2, MOST_CHUNKS)
}

/// The first is a page longer, because the receiver starts on it before the sender hears of the rest.
fn chunk(length: usize, index: u8) -> Range<usize> {
    let size = length.div_ceil(chunk_count(length)).next_multiple_of(PAGE);
    let end_of = |chunks: usize| size.saturating_mul(chunks).saturating_add(PAGE).min(length);
    (if index == 0 { 0 } else { end_of(index.into()) })..end_of(usize::from(index) + 1)
}

/// Returns once no write of the neighbour's for an earlier `Assist` can land. It reports a write
/// that this cuts short as failed, so a receive that goes on gets its message through the lanes.
pub(crate) fn revoke_assist<P: Platform>(peer: &Peer<P>) {
    if P::IS_BOARD {
        return;
    }
    for lane in peer.session.lanes.iter() {
        if let Some(link) = lane.link()
            && let Some(neighbour) = link.neighbour()
        {
            neighbour.ours.revocations.fetch_add(1, Ordering::SeqCst);
            link.revoke(Permit::Assist);
        }
    }
}

/// Returns false, with nothing started, if the message must come through the lanes.
pub(super) fn copy<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: Ref<Request<P>>,
    offer: Offer,
) -> bool {
    let length = receive.length.get();
    let Some(carrier) = peer.session.carrier().filter(|lane| length >= lane.profile.direct) else {
        return false;
    };
    let start = receive.buffer.get().start().filter(|_| offer.address != 0);
    let Some((link, start)) = carrier.link().zip(start) else {
        note_failure(&peer, length);
        return false;
    };
    let is_current = |epoch: &AtomicU32| epoch.load(Ordering::SeqCst) == offer.epoch;
    let Some(neighbour) = link.neighbour().filter(|n| is_current(&n.theirs.epoch)) else {
        return false;
    };

    let word = &neighbour.ours.claims;
    let is_own = peer.id == peer.worker.settings.id;
    if !is_own
        && let Some(now) = peer.worker.platform.nanoseconds()
        && peer.pace.choose(length, now, is_alone(&peer)) == Way::Ring
    {
        let pulls =
            |other: Ref<Request<P>>| matches!(other.operation.get(), Operation::Receiving { .. });
        if peer.open.first().is_some_and(pulls) {
            // The sender is filling the ring already, and a wait for it would stop the flow.
            return false;
        }
        if summon(peer, &receive, offer.send, word, now + summons(length)) {
            return true;
        }
        peer.pace.note_miss(Way::Ring, length, now);
    }
    let read = |range: Range<usize>| {
        let remote = offer.address.wrapping_add(range.start as u64);
        // SAFETY: the range lies within the message, which fits the receive's buffer.
        unsafe { link.read(start.add(range.start), remote, range.len()) }
    };
    let count = chunk_count(length) as u8;
    let (mut left, mut invited) = (0, false);
    let result = if is_own {
        read(0..length)
    } else {
        // The first chunk is ours from the start, which saves a race for the word.
        let ticket = publish(&peer, word, 1..count);
        let (receive, address) = (receive.serial.get(), start.expose_provenance() as u64);
        let invitation = Header::Assist { send: offer.send, receive, address, ticket };
        (left, invited) = (count - 1, peer.session.send(invitation, &[]));
        let mut result = read(chunk(length, 0));
        // The bound holds even if the neighbour scribbles on the word.
        for index in (1..count).map_while(|_| Claims::take(word, ticket, true)) {
            result = result.and_then(|()| read(chunk(length, index)));
            left -= 1;
        }
        result
    };
    core::sync::atomic::fence(Ordering::SeqCst);
    let failed = result.is_err() || !is_current(&neighbour.theirs.epoch);
    // Without room for the check, the receive would end with its peer in the middle of this.
    if result == Err(Status::INVALID_ADDR)
        && !fail_if_unwritable(&peer, &receive)
        && Ledger::reserve_own(peer.worker).is_ok()
    {
        let (send, receive) = (offer.send, receive.serial.get());
        // It precedes the request for the data, which would crash a sender whose buffer is bad.
        let check = Header::Assist { send, receive, address: CHECK_ONLY, ticket: 0 };
        outbox::notify(peer, check);
    }
    if left > 0 && invited {
        receive.operation.set(Operation::Assisted { offer, failed });
    } else {
        finish(peer, receive, offer, failed || left > 0);
    }
    true
}

/// Returns whether the fault that a copy has met lies in the receive's own buffer.
#[cold]
fn fail_if_unwritable<P: Platform>(peer: &Peer<P>, receive: &Request<P>) -> bool {
    let (carrier, length) = (peer.session.carrier(), receive.length.get());
    let link = carrier.as_ref().and_then(|lane| lane.link());
    let Some((link, start)) = link.zip(receive.buffer.get().start()) else { return false };
    // SAFETY: the message fits the buffer, and all of it is received again or not at all.
    if !receive.outcome.get().is_error() && unsafe { link.is_faulty(start, length, true) } {
        log_faulty(peer, "write", start, length);
        receive.outcome.set(Status::INVALID_ADDR);
    }
    receive.outcome.get().is_error()
}

#[cold]
pub(super) fn log_faulty<P: Platform>(peer: &Peer<P>, verb: &str, start: *const u8, length: usize) {
    log!(
        peer.worker,
        Error,
        "cannot {verb} the buffer of {length} bytes at {start:p}, so its operation fails; \
         keep a buffer mapped until its request has ended"
    );
}

fn is_alone<P: Platform>(peer: &Peer<P>) -> bool {
    peer.open.first() == peer.open.last()
}

fn publish<P: Platform>(peer: &Peer<P>, word: &AtomicU32, chunks: Range<u8>) -> u16 {
    let ticket = peer.ticket.get().wrapping_add(1);
    peer.ticket.set(ticket);
    word.store(Claims { ticket, front: chunks.start, back: chunks.end }.word(), Ordering::Release);
    ticket
}

/// Returns whether the sender has taken on the message by the deadline.
fn summon<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: &Request<P>,
    send: u64,
    word: &AtomicU32,
    deadline: u64,
) -> bool {
    let ticket = publish(&peer, word, 0..1);
    if !peer.session.send(Header::Summon { send, receive: receive.serial.get(), ticket }, &[]) {
        return false;
    }
    let has_time = || peer.worker.platform.nanoseconds().is_some_and(|now| now < deadline);
    while Claims::of(word.load(Ordering::Relaxed)).back > 0 && has_time() {
        core::hint::spin_loop();
    }
    let answered = Claims::take(word, ticket, true).is_none();
    if answered {
        receive.operation.set(Operation::Receiving { send, attempt: 0 });
    }
    answered
}

pub(super) fn on_summon<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    receive: u64,
    ticket: u16,
) -> Handled {
    let carrier = peer.session.carrier();
    let neighbour = carrier.as_ref().and_then(|lane| lane.link()?.neighbour());
    if offered(peer, send).is_some()
        && neighbour.is_some_and(|n| Claims::take(&n.theirs.claims, ticket, false).is_some())
    {
        return rendezvous::on_pull(peer, send, receive, false);
    }
    Handled::Done
}

fn offered<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Option<Ref<Request<P>>> {
    let request = peer.worker.requests.find(peer, send)?;
    matches!(request.operation.get(), Operation::Offered).then_some(request)
}

/// A neighbour's message has begun to arrive without an offer.
pub(super) fn note_start<P: Platform>(peer: &Peer<P>, length: usize) {
    let now = peer.worker.platform.nanoseconds();
    now.inspect(|&now| _ = peer.pace.choose(length, now, peer.open.is_empty()));
}

/// A neighbour's message has arrived by this way.
pub(super) fn note_arrival<P: Platform>(peer: &Peer<P>, way: Way, length: usize) {
    if let Some(now) = peer.worker.platform.nanoseconds() {
        peer.pace.note(way, length, now, is_alone(peer));
    }
    welcome::review(peer);
}

fn note_failure<P: Platform>(peer: &Peer<P>, length: usize) {
    let now = peer.worker.platform.nanoseconds();
    now.inspect(|&now| peer.pace.note_miss(Way::Direct, length, now));
}

fn finish<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, offer: Offer, failed: bool) {
    if receive.outcome.get().is_error() {
        // Its buffer is bad, or it was given up while the sender was still writing.
        rendezvous::conclude(peer, receive, offer.send);
    } else if failed {
        note_failure(&peer, receive.length.get());
        rendezvous::pull(peer, receive, offer.send);
    } else {
        note_arrival(&peer, Way::Direct, receive.length.get());
        rendezvous::conclude(peer, receive, offer.send);
    }
}

pub(super) fn on_assist<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    receive: u64,
    address: u64,
    ticket: u16,
) -> Handled {
    let (Some(request), Some(carrier)) = (offered(peer, send), peer.session.carrier()) else {
        return Handled::Done;
    };
    let buffer = request.buffer.get();
    let Some((link, bytes)) = carrier.link().zip(buffer.bytes()) else { return Handled::Done };
    let Some(neighbour) = link.neighbour() else { return Handled::Done };

    // It is read before any claim, since the receiver revokes only when no chunk is left.
    let revocations = neighbour.theirs.revocations.load(Ordering::SeqCst);
    let holds = || neighbour.theirs.revocations.load(Ordering::SeqCst) == revocations;
    let mut outcome = None;
    if address != CHECK_ONLY && link.can_copy() {
        let claim = |_| Claims::take(&neighbour.theirs.claims, ticket, false);
        for range in (0..MOST_CHUNKS).map_while(claim).map(|index| chunk(bytes.len(), index)) {
            let remote = address.wrapping_add(range.start as u64);
            let local = (bytes[range.clone()].as_ptr(), range.len());
            // SAFETY: the range lies within our buffer, and the receiver named the place.
            outcome = Some(unsafe { neighbour.write(link, local, remote, Permit::Assist, holds) });
            if outcome != Some(Ok(())) {
                break;
            }
        }
    }
    let is_suspect = address == CHECK_ONLY || outcome == Some(Err(Status::INVALID_ADDR));
    // SAFETY: the buffer is only read.
    if is_suspect && unsafe { link.is_faulty(bytes.as_ptr().cast_mut(), bytes.len(), false) } {
        log_faulty(&peer, "read", bytes.as_ptr(), bytes.len());
        outbox::notify(peer, Header::Assisted { receive, status: UNREADABLE });
        peer.worker.requests.complete(request, Status::INVALID_ADDR);
    } else if let Some(result) = outcome {
        outbox::notify(peer, Header::Assisted { receive, status: result.into() });
    }
    Handled::Done
}

pub(super) fn on_assisted<P: Platform>(peer: Ref<Peer<P>>, serial: u64, status: Status) -> Handled {
    let Some(receive) = peer.worker.requests.find(peer, serial) else { return Handled::Done };
    match receive.operation.get() {
        Operation::Assisted { .. } | Operation::Pulling { .. } | Operation::Receiving { .. }
            if status == UNREADABLE =>
        {
            peer.worker.requests.complete(receive, Status::INVALID_ADDR);
        }
        Operation::Concluding { .. } if status == UNREADABLE => {}
        Operation::Assisted { offer, failed } => {
            if status == Status::INVALID_ADDR {
                fail_if_unwritable(&peer, &receive);
            }
            finish(peer, receive, offer, failed || status.is_error());
        }
        _ => return Handled::Invalid,
    }
    Handled::Done
}
