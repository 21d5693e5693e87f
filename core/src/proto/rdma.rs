//! RDMA: put, get, atomics and the reads of a rendezvous, carried out by the NIC.
//!
//! A request is split into work requests, which are striped over lanes, and it completes with the
//! last of them. A rendezvous uses reads, so the receiver knows when the NIC has stopped writing to
//! its buffer. If a read fails, it sends an RTR instead. Under failover, RMA goes as frames, since
//! nobody could tell whether a lost work request had taken effect.
#![allow(unsafe_code)]

use super::rma::atomic::{Atomic, Opcode};
use super::rndv::{self, Receiver};
use super::{Lane, Operation, Peer, Platform, Request, Stack, Step, rma, tx};
use crate::conn::State;
use crate::link::{Link, Rdma, WorkCompletion, WorkOpcode, WorkRequest};
use crate::request::{Flags, Place};
use crate::wire::{Rights, Rts, Target, TransportKey};
use crate::{Buffer, Ref, Status};

/// Shorter transfers keep to one lane.
const STRIPE_FROM: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Purpose {
    Put,
    Get,
    /// An atomic that NICs lack is a compare-and-swap loop, with its guess in the request's tag.
    Atomic(Atomic),
    /// Reads the data of an RTS.
    Message {
        send: u64,
        epoch: u32,
    },
    /// The data of an RTS is here. It is valid only if the sender's epoch is still this one.
    EpochCheck {
        send: u64,
        epoch: u32,
    },
}

#[derive(Clone, Copy)]
pub struct RdmaOp {
    pub(super) purpose: Purpose,
    address: u64,
    key: TransportKey,
    /// Work requests that are posted and not completed.
    in_flight: u32,
    failed: bool,
}

impl RdmaOp {
    fn new(purpose: Purpose, address: u64, key: TransportKey) -> RdmaOp {
        RdmaOp { purpose, address, key, in_flight: 0, failed: false }
    }

    /// The id of the send whose message it reads, if it is part of a rendezvous.
    pub(super) fn rndv_send(&self) -> Option<u64> {
        match self.purpose {
            Purpose::Message { send, .. } | Purpose::EpochCheck { send, .. } => Some(send),
            Purpose::Put | Purpose::Get | Purpose::Atomic(_) => None,
        }
    }

    fn rkey_on<P: Platform>(&self, lane: &Lane<P>) -> Option<u64> {
        let is_open = match self.rndv_send() {
            Some(_) => lane.is_usable(),
            // RMA that has begun cannot turn into frames, so it may finish on a retiring lane.
            None => lane.state().can_send() && !lane.has_sent_retire() && !lane.failover,
        };
        if !is_open {
            return None;
        }
        lane.link()?.rdma()?.rkey(&self.key, matches!(self.purpose, Purpose::Atomic(_)))
    }

    fn has_lane<P: Platform>(&self, peer: &Peer<P>) -> bool {
        peer.session.lanes().any(|lane| lane.is_usable() && self.rkey_on(&lane).is_some())
    }

    fn opcode(&self, guess: u64) -> WorkOpcode {
        let atomic = match self.purpose {
            Purpose::Put => return WorkOpcode::Write,
            Purpose::Get | Purpose::Message { .. } => return WorkOpcode::Read,
            Purpose::EpochCheck { .. } => return WorkOpcode::ReadEpoch,
            Purpose::Atomic(atomic) => atomic,
        };
        let (expected, replacement) = match atomic.opcode {
            Opcode::Add => return WorkOpcode::Add(atomic.operand),
            Opcode::CompareSwap => (atomic.operand, atomic.replacement),
            _ => (guess, atomic.applied_to(guess)),
        };
        WorkOpcode::CompareSwap { expected, replacement }
    }
}

/// Whether a lane must not retire yet, because RMA that has begun may have no other to its port.
pub(super) fn needs_lane<P: Platform>(lane: &Lane<P>) -> bool {
    let peer = &lane.peer;
    let replaces_it =
        |other: Ref<Lane<P>>| other.id.path == lane.id.path && other.is_usable() && !other.failover;
    !lane.failover
        && lane.link().and_then(Link::rdma).is_some()
        && !peer.session.lanes().any(replaces_it)
        && peer.endpoints.iter().any(|endpoint| endpoint.rma.has_rdma())
}

/// Whether an access fetches data.
pub(super) fn fetches<P: Platform>(request: &Request<P>, purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Get | Purpose::Atomic(_)) && request.capacity() > 0
}

/// The operation for a put or get that neither a mapping nor a local copy has served.
pub(super) fn put_or_get<P: Platform>(
    target: Target,
    key: TransportKey,
    local: &Buffer,
    right: Rights,
) -> Operation {
    match (right == Rights::READ, P::RDMA && !key.is_empty() && local.host_start().is_some()) {
        (true, false) => Operation::Get(target),
        (false, false) => Operation::Put(target),
        (true, true) => Operation::RdmaQueued(key, target, Purpose::Get),
        (false, true) => Operation::RdmaQueued(key, target, Purpose::Put),
    }
}

fn read_of(rts: &Rts) -> RdmaOp {
    let purpose = Purpose::Message { send: rts.send, epoch: rts.epoch };
    RdmaOp::new(purpose, rts.address, rts.transport_key)
}

/// Whether the RTS has a key for one of the usable lanes.
pub(super) fn can_read<P: Platform>(peer: &Peer<P>, rts: &Rts) -> bool {
    !rts.transport_key.is_empty() && read_of(rts).has_lane(peer)
}

/// Starts to read the message of an RTS.
pub(super) fn read<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, rts: Rts) {
    receive.operation.set(Operation::Rdma(read_of(&rts)));
    tx::transfer(peer, receive);
}

/// Chooses between RDMA and frames, for a put, get or atomic at the head of its queue.
pub(super) fn choose<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    target: Target,
    key: TransportKey,
    purpose: Purpose,
) -> Step {
    let Some(endpoint) = rma::endpoint_of(&request) else { return Step::Sent };
    if peer.session.active_lane().is_none() {
        return Step::Blocked;
    }
    if let Some(step) = rma::before_sending(&peer, &request, None) {
        return step;
    }
    let (order, op) = (&endpoint.rma, RdmaOp::new(purpose, target.address, key));
    let behind_messages = request.has(Flags::BY_MESSAGE) && order.has_messages_in_flight();
    if peer.session.has_failover() || behind_messages || !op.has_lane(&peer) {
        request.operation.set(match purpose {
            Purpose::Put => Operation::Put(target),
            Purpose::Atomic(atomic) => Operation::Atomic(target, atomic),
            _ => {
                debug_assert!(op.rndv_send().is_none(), "a rendezvous is queued as RMA");
                Operation::Get(target)
            }
        });
        return tx::step(peer, request);
    }
    if let Err(status) = peer.stack.assign_id(request) {
        return tx::await_memory(&peer, status);
    }
    order.begin_rdma();
    request.operation.set(Operation::Rdma(op));
    step(peer, request, op)
}

/// Posts the next work request, on one of the best lanes that have an rkey.
pub(super) fn step<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    mut op: RdmaOp,
) -> Step {
    let (offset, total) = (request.offset.get(), request.length.get());
    let opcode = op.opcode(request.tag.get());
    let moves_data = matches!(opcode, WorkOpcode::Read | WorkOpcode::Write);
    let rank = |lane: &Lane<P>| (lane.state() == State::Suspect, lane.preference());
    let candidates = || peer.session.lanes().filter(|lane| op.rkey_on(lane).is_some());
    let wanted = if moves_data && total >= STRIPE_FROM { peer.stack.settings.stripes } else { 1 };
    let stripes = candidates().filter(|lane| !rank(lane).0).count().min(wanted).max(1);
    let start = request.buffer.get().host_start().unwrap_or_default();
    let work = |rkey| WorkRequest {
        request: request.id(),
        opcode,
        buffer: core::ptr::slice_from_raw_parts_mut(start, total),
        offset,
        length: if moves_data { total.div_ceil(stripes).min(total - offset) } else { 0 },
        remote: op.address.wrapping_add(offset as u64),
        rkey,
    };
    let mut result = Err(Status::CONNECTION_RESET);
    for _ in 0..peer.session.lanes().count() {
        let chosen = |lane: &Ref<Lane<P>>| {
            candidates().filter(|other| rank(other) < rank(lane)).count() < stripes
        };
        let Some(lane) = peer.session.next_lane().filter(chosen) else { continue };
        let Some((link, rkey)) = lane.link().and_then(Link::rdma).zip(op.rkey_on(&lane)) else {
            continue;
        };
        // SAFETY: the buffer is the request's, and `withdraw` waits for the NIC before that ends.
        result = unsafe { link.post(&work(rkey)) };
        if result.is_ok() {
            break;
        }
    }
    let step = match result {
        Ok(length) => {
            op.in_flight += 1;
            request.offset.set(offset + length);
            if moves_data && offset + length < total { Step::Again } else { Step::Sent }
        }
        Err(Status::NO_RESOURCE) => return Step::Blocked,
        Err(status) if op.in_flight > 0 => {
            note_failure(&request, &mut op, status);
            Step::Sent
        }
        Err(status) => {
            let Some(send) = op.rndv_send() else { return Step::Ended(status) };
            request.offset.set(0);
            request.operation.set(Operation::RndvRecv(Receiver::RtrQueued { send }));
            return Step::Again;
        }
    };
    request.operation.set(Operation::Rdma(op));
    step
}

fn note_failure<P: Platform>(request: &Request<P>, op: &mut RdmaOp, status: Status) {
    // A rendezvous has no endpoint. It falls back to an RTR, and so has not failed.
    if !op.failed && request.endpoint().is_some() {
        request.outcome.set(status);
    }
    op.failed = true;
}

/// Handles the completion of a work request. It may run the program's callbacks, so the platform
/// calls it only while it is polled.
pub fn on_completion<P: Platform>(stack: &Stack<P>, completion: &WorkCompletion<'_>) {
    let Some(request) = stack.requests.find(completion.request) else { return };
    let (Operation::Rdma(mut op), Some(peer)) = (request.operation.get(), request.peer()) else {
        debug_assert!(request.has(Flags::ENDED), "a {} has a work request", request.describe());
        return;
    };
    op.in_flight -= 1;
    let mut again = false;
    match op.purpose {
        _ if completion.status.is_error() => {
            note_failure(&request, &mut op, completion.status);
            tx::dequeue(request);
        }
        Purpose::Atomic(atomic) => again = !finish_atomic(&request, atomic, completion.bytes),
        Purpose::EpochCheck { epoch, .. } => op.failed = completion.bytes != epoch.to_le_bytes(),
        _ if completion.bytes.is_empty() => {}
        _ => request.store(completion.offset, completion.bytes.into()),
    }
    let is_idle = op.in_flight == 0 && request.place.get() == Place::Nowhere;
    if is_idle
        && !op.failed
        && let Purpose::Message { send, epoch } = op.purpose
    {
        (op.purpose, again) = (Purpose::EpochCheck { send, epoch }, true);
    }
    request.operation.set(Operation::Rdma(op));
    if !is_idle {
        return;
    }
    match op.purpose {
        _ if again => tx::transfer(peer, request),
        Purpose::Message { send, .. } | Purpose::EpochCheck { send, .. } if op.failed => {
            request.offset.set(0);
            rndv::send_rtr(peer, request, send);
        }
        Purpose::EpochCheck { send, .. } => rndv::send_fin(peer, request, send),
        _ => stack.complete(request, Status::OK),
    }
}

/// Returns false if a compare-and-swap that emulates the atomic has guessed wrong.
fn finish_atomic<P: Platform>(request: &Request<P>, atomic: Atomic, old: &[u8]) -> bool {
    debug_assert_eq!(old.len(), size_of::<u64>());
    let found = u64::from_ne_bytes(old.try_into().unwrap_or_default());
    let has_applied = matches!(atomic.opcode, Opcode::Add | Opcode::CompareSwap)
        || request.tag.replace(found) == found;
    if has_applied && request.capacity() > 0 {
        request.store(0, old.into());
    }
    has_applied
}

/// A request is ending. Waits for its work requests, since the program gets its buffer back.
pub(crate) fn withdraw<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>, op: RdmaOp) {
    if op.in_flight > 0 {
        P::wait_for_rdma(&peer.stack, request.id(), peer.is_alive());
    }
    let Some(endpoint) = request.endpoint() else { return };
    if request.outcome.get().is_error() && request.has(Flags::RELEASED) {
        endpoint.rma.note_fault(request.outcome.get());
    }
    if endpoint.rma.end_rdma() {
        tx::unpark(peer);
    }
}
