//! The data of a large message or a get, on its way through the lanes.
//!
//! `Bulk` frames carry their offset, are spread over lanes, and are not kept for replay: when a lane
//! is lost the sender starts a new attempt from its buffer. A generic datatype needs its pieces
//! once and in order, so it uses numbered frames.
#![allow(unsafe_code)]

use super::pace::Way;
use super::{Handled, Step, direct, rendezvous, send_next_piece};
use crate::lane::{Backlog, Lane, Remainder, State};
use crate::link::{Link, room};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::request::Operation;
use crate::wire::Header;
use crate::{Platform, Request, Result, Status, log};

pub(super) fn step<P: Platform>(
    peer: Ref<Peer<P>>,
    send: &Request<P>,
    receive: u64,
    in_order: bool,
    attempt: u64,
) -> Step {
    let step = if in_order {
        send_next_piece(peer, send, Header::Piece { receive })
    } else {
        send_bulk(peer, send, Header::Bulk { receive, attempt, offset: send.offset.get() as u64 })
    };
    match step {
        Step::Ended(Status::OK) if peer.has_failover() => Step::Sent,
        Step::Ended(status) if status.is_error() => {
            outbox::notify(peer, Header::Done { request: receive, status });
            step
        }
        _ => step,
    }
}

fn send_bulk<P: Platform>(peer: Ref<Peer<P>>, send: &Request<P>, header: Header) -> Step {
    let Some(carrier) = peer.session.carrier() else { return Step::Blocked };
    let lanes = &peer.session.lanes;
    let shares = |lane: &Lane<P>| {
        lane.state() == State::Active
            && lane.is_usable()
            && lane.profile.rank == carrier.profile.rank
    };
    let place =
        |lane: &Lane<P>| lanes.iter().filter(|l| shares(l) && l.rank() < lane.rank()).count();
    let is_stripe = |lane: Ref<Lane<P>>| {
        if lane == carrier {
            lane.state() != State::Connecting
        } else {
            !lane.profile.local && shares(&lane) && place(&lane) < peer.worker.settings.stripes
        }
    };
    for _ in 0..lanes.iter().count() {
        lanes.rotate();
        let sent = lanes
            .first()
            .filter(|&lane| is_stripe(lane))
            .and_then(|lane| send_on(&lane, send, header));
        if let Some(length) = sent {
            send.offset.set(send.offset.get() + length);
            return if send.offset.get() == send.capacity() {
                Step::Ended(Status::OK)
            } else {
                Step::Again
            };
        }
    }
    Step::Blocked
}

fn send_on<P: Platform>(lane: &Lane<P>, send: &Request<P>, header: Header) -> Option<usize> {
    let link = lane.link()?;
    let mut buffer = send.buffer.get();
    let gathered = (buffer.length() - send.offset.get()).min(lane.profile.piece);
    let run = buffer.run_at(send.offset.get()).filter(|run| run.len() >= gathered);
    send.buffer.set(buffer);
    if let Some(run) = run {
        // SAFETY: the run is part of the send's buffer.
        let bytes = &unsafe { run.as_ref() }[..run.len().min(lane.profile.bulk_piece)];
        return link.send(header, bytes).then_some(bytes.len());
    }
    let (head, payload) = room(link, header.size() + gathered)?.split_at_mut(header.size());
    header.write(head);
    send.load(payload);
    link.commit(header.size() + gathered);
    Some(gathered)
}

/// Some `Bulk` frames may have gone down with a lane.
pub(crate) fn start_again<P: Platform>(peer: Ref<Peer<P>>) {
    // The sends of collectives belong to the peer itself.
    for endpoint in peer.endpoints.iter().map(Some).chain([None]) {
        for send in endpoint.as_ref().map_or(&peer.open, |endpoint| &endpoint.open).iter() {
            if let Operation::Transferring { receive, in_order: false, attempt } =
                send.operation.get()
            {
                let attempt = attempt + 1;
                send.operation.set(Operation::Transferring { receive, in_order: false, attempt });
                send.offset.set(0);
                outbox::transfer(peer, send);
            }
        }
    }
}

pub(super) fn on_piece<P: Platform>(peer: Ref<Peer<P>>, serial: u64, payload: &[u8]) -> Handled {
    let Some(receive) = peer.worker.requests.find(peer, serial) else { return Handled::Done };
    let expects =
        matches!(receive.operation.get(), Operation::Receiving { .. } | Operation::Fetching);
    if !expects || payload.len() > receive.length.get() - receive.offset.get() {
        return Handled::Invalid;
    }
    receive.store(receive.offset.get(), payload);
    count(peer, receive, payload.len());
    Handled::Done
}

fn count<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, length: usize) {
    receive.offset.set((receive.offset.get() + length).min(receive.length.get()));
    if receive.offset.get() == receive.length.get() {
        let is_local = peer.session.profile().is_some_and(|profile| profile.local);
        if is_local
            && receive.buffer.get().start().is_some()
            && matches!(receive.operation.get(), Operation::Receiving { .. })
        {
            direct::note_arrival(&peer, Way::Ring, receive.length.get());
        }
        match receive.operation.get() {
            Operation::Receiving { send, .. } if peer.has_failover() => {
                rendezvous::conclude(peer, receive, send)
            }
            _ => peer.worker.requests.complete(receive, Status::OK),
        }
    }
}

/// The receive that frames of this attempt are for, unless they come too late.
fn receive_for<P: Platform>(
    peer: Ref<Peer<P>>,
    serial: u64,
    attempt: u64,
) -> Option<Ref<Request<P>>> {
    // A doomed peer is not quiet while its data still flows.
    peer.received_by_then.set(u64::MAX);
    let receive = peer.worker.requests.find(peer, serial)?;
    let Operation::Receiving { send, attempt: current } = receive.operation.get() else {
        return None;
    };
    if attempt > current {
        receive.operation.set(Operation::Receiving { send, attempt });
        receive.offset.set(0);
    }
    (attempt >= current).then_some(receive)
}

pub(super) fn on_bulk<P: Platform>(
    lane: Ref<Lane<P>>,
    serial: u64,
    attempt: u64,
    offset: u64,
    payload: &[u8],
    missing: usize,
) -> Handled {
    let receive = receive_for(lane.peer, serial, attempt);
    if let Some(receive) = receive {
        let end = offset.saturating_add(payload.len() as u64).saturating_add(missing as u64);
        if end > receive.length.get() as u64 || receive.buffer.get().is_generic() {
            return Handled::Invalid;
        }
    }
    if missing > 0 {
        let (offset, serial) =
            ((offset as usize).wrapping_add(payload.len()), receive.map_or(0, |_| serial));
        lane.backlog.set(Some(Backlog::Partial(Remainder {
            receive: serial,
            attempt,
            offset,
            missing,
        })));
    }
    if let Some(receive) = receive {
        if !store_large(&receive, offset as usize, payload) {
            receive.store(offset as usize, payload);
        }
        count(lane.peer, receive, payload.len());
    }
    Handled::Done
}

/// Offers the platform a copy into a contiguous buffer.
fn store_large<P: Platform>(receive: &Request<P>, offset: usize, payload: &[u8]) -> bool {
    let run = receive.buffer.get().run_at(offset).filter(|run| run.len() >= payload.len());
    run.filter(|_| !receive.outcome.get().is_error()).is_some_and(|mut run| {
        // SAFETY: the run is part of the receive's buffer.
        let to = &mut unsafe { run.as_mut() }[..payload.len()];
        P::copy_large(to, payload, receive.length.get())
    })
}

/// Receives more of a `Bulk` frame, straight into the caller's buffer. Returns whether any came.
pub(crate) fn receive_rest<P: Platform>(
    lane: Ref<Lane<P>>,
    link: &P::Link,
    mut rest: Remainder,
) -> Result<bool> {
    let receive = receive_for(lane.peer, rest.receive, rest.attempt);
    let run = receive.filter(|receive| !receive.outcome.get().is_error()).and_then(|receive| {
        let mut buffer = receive.buffer.get();
        let run = buffer.run_at(rest.offset);
        receive.buffer.set(buffer);
        run
    });
    let most = run.map_or(rest.missing, |run| run.len().min(rest.missing));
    // SAFETY: the run is part of the receive's buffer, and at least that long.
    let length = match unsafe { link.receive_rest(run.map(|run| run.cast()), most) } {
        // The sender's word follows, and ends the receive.
        Err(Status::CANCELED) => {
            receive.inspect(|receive| receive.outcome.set(Status::INVALID_ADDR));
            return Ok(true);
        }
        // The rest of the message is dropped, and the receive ends with it.
        Err(Status::INVALID_ADDR) => {
            log!(lane.peer.worker, Error, "cannot receive: the buffer is not writable memory");
            receive.inspect(|receive| receive.outcome.set(Status::INVALID_ADDR));
            0
        }
        result => result?,
    };
    (rest.offset, rest.missing) = (rest.offset.wrapping_add(length), rest.missing - length);
    lane.backlog.set((rest.missing > 0).then_some(Backlog::Partial(rest)));
    receive.inspect(|&receive| count(lane.peer, receive, length));
    Ok(length > 0)
}
