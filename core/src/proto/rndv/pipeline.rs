//! The data of a rendezvous or a get, in frames.
//!
//! `Bulk` frames carry their offset, are striped over lanes, and are not kept for replay: when a lane
//! is lost, the sender starts a new attempt from its buffer. A generic datatype needs its bytes once
//! and in order, so it uses numbered `Data` frames, as a get does.
#![allow(unsafe_code)]

use super::copy_selector::CopyMethod;
use super::{Receiver, Sender, cma, send_fin};
use crate::conn::{Backlog, Remainder, State};
use crate::link::{DirectIo, Link, room};
use crate::proto::peer::deadline;
use crate::proto::{Handled, Lane, Operation, Peer, Platform, Request, Step, tx};
use crate::wire::Header;
use crate::{RawBytes, Ref, Result, Status, log};

/// Sends one `Bulk` frame on the next lane that has room.
pub(super) fn send_bulk<P: Platform>(peer: &Peer<P>, send: &Request<P>, header: Header) -> Step {
    for _ in 0..peer.session.lanes().count() {
        if let Some(lane) = peer.session.next_lane()
            && is_stripe(peer, lane)
            && let Some(length) = send_on(&lane, send, header)
        {
            send.offset.set(send.offset.get() + length);
            let is_all = send.offset.get() == send.capacity();
            return if is_all { Step::Ended(Status::OK) } else { Step::Again };
        }
    }
    Step::Blocked
}

/// The stripes are the active lane and the next best ones of its kind.
fn is_stripe<P: Platform>(peer: &Peer<P>, lane: Ref<Lane<P>>) -> bool {
    let Some(active) = peer.session.active_lane() else { return false };
    if lane == active {
        return lane.state() != State::Connecting;
    }
    let is_alike = |lane: &Lane<P>| {
        lane.state() == State::Active && lane.is_usable() && lane.caps.rank == active.caps.rank
    };
    let better = || {
        peer.session
            .lanes()
            .filter(|other| is_alike(other) && other.preference() < lane.preference())
    };
    // Striping needs no failover, only a platform that can have several lanes.
    P::FAILOVER
        && !lane.caps.is_local
        && is_alike(&lane)
        && better().count() < peer.stack.settings.stripes
}

fn send_on<P: Platform>(lane: &Lane<P>, send: &Request<P>, header: Header) -> Option<usize> {
    let link = lane.link()?;
    let mut buffer = send.buffer.get();
    let gathered = (buffer.length() - send.offset.get()).min(lane.caps.max_frag);
    let run = buffer.host_run_at(send.offset.get()).filter(|run| run.len() >= gathered);
    send.buffer.set(buffer);
    if let Some(run) = run {
        // SAFETY: the run is part of the buffer of a send that has not ended.
        let bytes = &unsafe { run.as_ref() }[..run.len().min(lane.caps.max_bulk_frag)];
        return link.send(header, bytes).then_some(bytes.len());
    }
    // SAFETY: the buffer is not generic, so `load` runs no code that could use the link.
    let (head, payload) =
        unsafe { room(link, header.size() + gathered) }?.split_at_mut(header.size());
    header.write(head);
    send.load(payload);
    link.commit(header.size() + gathered);
    Some(gathered)
}

/// Starts a new attempt for every transfer, since its `Bulk` frames may have been lost with a lane.
pub(crate) fn restart<P: Platform>(peer: Ref<Peer<P>>) {
    let restart = |send: Ref<Request<P>>| {
        if let Operation::RndvSend(Sender::Sending { receive, in_order: false, attempt }) =
            send.operation.get()
        {
            let state = Sender::Sending { receive, in_order: false, attempt: attempt + 1 };
            send.operation.set(Operation::RndvSend(state));
            send.offset.set(0);
            tx::transfer(peer, send);
        }
    };
    for endpoint in peer.endpoints.iter() {
        endpoint.outstanding.iter().for_each(restart);
    }
    peer.outstanding.iter().for_each(restart);
}

pub(crate) fn on_data<P: Platform>(peer: Ref<Peer<P>>, id: u64, payload: RawBytes<'_>) -> Handled {
    let Some(receive) = peer.find_request(id) else { return Handled::Done };
    let expects_data = matches!(
        receive.operation.get(),
        Operation::RndvRecv(Receiver::Receiving { .. }) | Operation::Fetching
    );
    if !expects_data || payload.len() > receive.length.get() - receive.offset.get() {
        return Handled::Invalid;
    }
    receive.store(receive.offset.get(), payload);
    count(peer, receive, payload.len());
    Handled::Done
}

/// Counts bytes that were stored, and ends the receive with the last of them.
fn count<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, length: usize) {
    receive.offset.set((receive.offset.get() + length).min(receive.length.get()));
    if receive.offset.get() < receive.length.get() {
        return;
    }
    if let Operation::RndvRecv(state) = receive.operation.get() {
        let is_local = peer.session.caps().is_some_and(|caps| caps.is_local);
        if P::CMA && is_local && receive.buffer.get().host_start().is_some() {
            cma::note_arrival(&peer, CopyMethod::Ring, receive.length.get());
        }
        if peer.session.has_failover() {
            return send_fin(peer, receive, state.send());
        }
    }
    peer.stack.complete(receive, Status::OK);
}

/// The receive that frames of this attempt are for, unless they come too late.
fn receive_for<P: Platform>(peer: &Peer<P>, id: u64, attempt: u64) -> Option<Ref<Request<P>>> {
    deadline::note_bulk(peer);
    let receive = peer.find_request(id)?;
    let Operation::RndvRecv(Receiver::Receiving { send, attempt: current }) =
        receive.operation.get()
    else {
        return None;
    };
    if attempt > current {
        receive.operation.set(Operation::RndvRecv(Receiver::Receiving { send, attempt }));
        receive.offset.set(0);
    }
    (attempt >= current).then_some(receive)
}

pub(crate) fn on_bulk<P: Platform>(
    lane: Ref<Lane<P>>,
    id: u64,
    attempt: u64,
    offset: u64,
    payload: RawBytes<'_>,
    missing: usize,
) -> Handled {
    let receive = receive_for(&lane.peer, id, attempt);
    if let Some(receive) = receive {
        let end = offset.saturating_add(payload.len() as u64).saturating_add(missing as u64);
        if end > receive.length.get() as u64 || receive.buffer.get().is_generic() {
            return Handled::Invalid;
        }
    }
    if P::DIRECT_IO && missing > 0 {
        let (receive, offset) =
            (receive.map_or(0, |_| id), (offset as usize).wrapping_add(payload.len()));
        lane.backlog.set(Some(Backlog::Partial(Remainder { receive, attempt, offset, missing })));
    }
    if let Some(receive) = receive {
        if !(P::CMA && store_large(&receive, offset as usize, payload)) {
            receive.store(offset as usize, payload);
        }
        count(lane.peer, receive, payload.len());
    }
    Handled::Done
}

/// Lets the platform copy into a contiguous buffer, if it has a faster way for this length.
fn store_large<P: Platform>(receive: &Request<P>, offset: usize, payload: RawBytes<'_>) -> bool {
    let Some(mut run) = receive.buffer.get().host_run_at(offset) else { return false };
    if run.len() < payload.len() || receive.outcome.get().is_error() {
        return false;
    }
    // SAFETY: the run is part of the buffer of a receive that has not ended.
    P::copy_large(&mut unsafe { run.as_mut() }[..payload.len()], payload, receive.length.get())
}

/// Receives more of a `Bulk` frame, straight into the program's buffer. Returns whether any came.
pub(crate) fn receive_rest<P: Platform>(
    lane: Ref<Lane<P>>,
    link: &P::Link,
    mut rest: Remainder,
) -> Result<bool> {
    let socket = link.direct_io().ok_or(Status::UNSUPPORTED)?;
    let receive = receive_for(&lane.peer, rest.receive, rest.attempt);
    let mut run = None;
    if let Some(receive) = receive.filter(|receive| !receive.outcome.get().is_error()) {
        let mut buffer = receive.buffer.get();
        run = buffer.host_run_at(rest.offset);
        receive.buffer.set(buffer);
    }
    let most = run.map_or(rest.missing, |run| run.len().min(rest.missing));
    // SAFETY: the run is part of the receive's buffer, and at least that long.
    let result = unsafe { socket.receive_rest(run.map(|run| run.cast()), most) };
    if let (Some(receive), Err(Status::CANCELED | Status::INVALID_ADDR)) = (receive, result) {
        receive.outcome.set(Status::INVALID_ADDR);
    }
    let length = match result {
        // The sender could not read its buffer. Its FIN follows, and ends the receive.
        Err(Status::CANCELED) => return Ok(true),
        // The rest of the message is dropped, and the receive ends with it.
        Err(Status::INVALID_ADDR) => {
            log!(lane.peer.stack, Error, "cannot receive: the buffer is not writable memory");
            0
        }
        result => result?,
    };
    (rest.offset, rest.missing) = (rest.offset.wrapping_add(length), rest.missing - length);
    lane.backlog.set((rest.missing > 0).then_some(Backlog::Partial(rest)));
    if let Some(receive) = receive {
        count(lane.peer, receive, length);
    }
    Ok(length > 0)
}
