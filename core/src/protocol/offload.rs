//! Work that an adapter does on a peer's memory: large messages, put, get and atomics.
//!
//! A request is cut into works, which are spread over lanes, and it ends with the last of them. A
//! large message is read by its receiver, who therefore knows when its buffer is quiet. If a read
//! fails, the message comes through the lanes instead. Under failover, RMA is never offloaded,
//! since nobody could tell whether lost work had taken effect.
#![allow(unsafe_code)]

use super::atomic::{Atomic, Opcode};
use super::{Step, rendezvous, rma};
use crate::adapter::{Action, Finished, Work};
use crate::lane::{Lane, State};
use crate::link::Link;
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::regions::Rights;
use crate::request::{Flags, Operation, Place};
use crate::wire::{Grants, Offer, Target};
use crate::{Buffer, Platform, Request, Status, Worker};

/// Shorter transfers keep to one lane.
const STRIPE_FROM: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Put,
    Get,
    /// One that adapters lack is a loop of compare-and-swap, with its guess in the request's tag.
    Atomic(Atomic),
    Message {
        send: u64,
        epoch: u32,
    },
    /// The data is here, and counts only if the sender still stands by it.
    Confirmation {
        send: u64,
        epoch: u32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Errand {
    pub(super) purpose: Purpose,
    address: u64,
    grants: Grants,
    in_flight: u32,
    failed: bool,
}

impl Errand {
    fn new(purpose: Purpose, address: u64, grants: Grants) -> Errand {
        Errand { purpose, address, grants, in_flight: 0, failed: false }
    }

    fn key_on<P: Platform>(&self, lane: &Lane<P>) -> Option<u32> {
        let is_open = match self.purpose {
            Purpose::Message { .. } | Purpose::Confirmation { .. } => lane.is_usable(),
            // RMA that has begun cannot turn into frames, so it may finish on a retiring lane.
            _ => lane.state().can_send() && !lane.sent_retire.get() && !lane.failover,
        };
        let reach = lane.link().filter(|_| is_open)?.reach()?;
        let able = reach.atomics || !matches!(self.purpose, Purpose::Atomic(_));
        self.grants.key(reach.remote).filter(|_| able)
    }

    fn has_lane<P: Platform>(&self, peer: &Peer<P>) -> bool {
        peer.session.lanes.iter().any(|lane| lane.is_usable() && self.key_on(&lane).is_some())
    }

    fn action(&self, guess: u64) -> Action {
        let atomic = match self.purpose {
            Purpose::Put => return Action::Write,
            Purpose::Get | Purpose::Message { .. } => return Action::Read,
            Purpose::Confirmation { .. } => return Action::ReadEpoch,
            Purpose::Atomic(atomic) => atomic,
        };
        let (expected, replacement) = match atomic.opcode {
            Opcode::Add => return Action::Add(atomic.operand),
            Opcode::CompareSwap => (atomic.operand, atomic.replacement),
            _ => (guess, atomic.applied_to(guess)),
        };
        Action::CompareSwap { expected, replacement }
    }
}

impl rma::Order {
    /// Whether an operation has left whose end is still to be heard of.
    #[inline]
    pub(super) fn awaits_any(&self) -> bool {
        self.questions.get() | self.offloaded.get() != 0
    }
}

/// Whether a lane must not retire yet, because RMA that has begun may have no other to its port.
pub(crate) fn needs_lane<P: Platform>(lane: &Lane<P>) -> bool {
    let peer = &lane.peer;
    let replaces_it =
        |twin: Ref<Lane<P>>| twin.id.path == lane.id.path && twin.is_usable() && !twin.failover;
    !lane.failover
        && lane.link().and_then(Link::reach).is_some()
        && !peer.session.lanes.iter().any(replaces_it)
        && peer.endpoints.iter().any(|endpoint| endpoint.rma.offloaded.get() > 0)
}

/// Whether an access brings something back.
pub(super) fn fetches<P: Platform>(request: &Request<P>, purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Get | Purpose::Atomic(_)) && request.capacity() > 0
}

/// The operation for an access that neither a mapping nor a neighbour's copy has served.
pub(super) fn put_or_get(
    target: Target,
    grants: Grants,
    local: &Buffer,
    right: Rights,
) -> Operation {
    match (right == Rights::READ, grants.any() && local.start().is_some()) {
        (true, false) => Operation::Get(target),
        (false, false) => Operation::Put(target),
        (true, true) => Operation::Offloadable(target, grants, Purpose::Get),
        (false, true) => Operation::Offloadable(target, grants, Purpose::Put),
    }
}

/// Starts to read an offered message. Returns false if it must come through the lanes.
pub(super) fn read<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: Ref<Request<P>>,
    offer: Offer,
) -> bool {
    let purpose = Purpose::Message { send: offer.send, epoch: offer.epoch };
    let errand = Errand::new(purpose, offer.address, offer.grants);
    let able = receive.buffer.get().start().is_some() && errand.has_lane(&peer);
    if able {
        receive.operation.set(Operation::Offloaded(errand));
        outbox::transfer(peer, receive);
    }
    able
}

/// The turn of a put, get or atomic has come: it is offloaded, or goes on as a message.
pub(super) fn choose<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    target: Target,
    grants: Grants,
    purpose: Purpose,
) -> Step {
    let Some(endpoint) = request.endpoint().filter(|_| peer.session.carrier().is_some()) else {
        return Step::Blocked;
    };
    if let Some(step) = rma::before_sending(&peer, &request, None) {
        return step;
    }
    let (order, errand) = (&endpoint.rma, Errand::new(purpose, target.address, grants));
    let behind_messages =
        request.has(Flags::BY_MESSAGE) && (order.unflushed.get() || order.questions.get() > 0);
    if peer.has_failover() || behind_messages || !errand.has_lane(&peer) {
        request.operation.set(match purpose {
            Purpose::Put => Operation::Put(target),
            Purpose::Atomic(atomic) => Operation::Atomic(target, atomic),
            _ => Operation::Get(target),
        });
        return super::step(peer, request);
    }
    if let Err(status) = peer.worker.requests.open(request) {
        return super::await_memory(&peer, status);
    }
    order.offloaded.set(order.offloaded.get() + 1);
    request.operation.set(Operation::Offloaded(errand));
    step(peer, request, errand)
}

/// Starts the next work of a request.
pub(super) fn step<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    mut errand: Errand,
) -> Step {
    let (offset, total) = (request.offset.get(), request.length.get());
    let action = errand.action(request.tag.get());
    let moves_data = matches!(action, Action::Read | Action::Write);
    let lanes = &peer.session.lanes;
    let rank = |lane: &Lane<P>| (lane.state() == State::Suspect, lane.rank());
    let able = || lanes.iter().filter(|lane| errand.key_on(lane).is_some());
    let wanted = if moves_data && total >= STRIPE_FROM { peer.worker.settings.stripes } else { 1 };
    let stripes = able().filter(|lane| !rank(lane).0).count().min(wanted).max(1);
    let start = request.buffer.get().start().unwrap_or_default();
    let work = |key| Work {
        ticket: request.serial.get(),
        action,
        buffer: core::ptr::slice_from_raw_parts_mut(start, total),
        offset,
        length: if moves_data { total.div_ceil(stripes).min(total - offset) } else { 0 },
        remote: errand.address.wrapping_add(offset as u64),
        key,
    };
    let mut result = Err(Status::CONNECTION_RESET);
    for _ in 0..lanes.iter().count() {
        lanes.rotate();
        let chosen =
            |lane: &Ref<Lane<P>>| able().filter(|other| rank(other) < rank(lane)).count() < stripes;
        let Some(lane) = lanes.first().filter(chosen) else { continue };
        let Some((link, key)) = lane.link().zip(errand.key_on(&lane)) else { continue };
        // SAFETY: the buffer is the request's, which does not end before `withdraw` has waited.
        result = unsafe { link.start(&work(key)) };
        if result.is_ok() {
            break;
        }
    }
    let step = match result {
        Ok(length) => {
            errand.in_flight += 1;
            request.offset.set(offset + length);
            if moves_data && offset + length < total { Step::Again } else { Step::Sent }
        }
        Err(Status::NO_RESOURCE) => return Step::Blocked,
        Err(status) if errand.in_flight > 0 => {
            note_failure(&request, &mut errand, status);
            Step::Sent
        }
        Err(status) => {
            let (Purpose::Message { send, .. } | Purpose::Confirmation { send, .. }) =
                errand.purpose
            else {
                return Step::Ended(status);
            };
            request.offset.set(0);
            request.operation.set(Operation::Pulling { send });
            return Step::Again;
        }
    };
    request.operation.set(Operation::Offloaded(errand));
    step
}

fn note_failure<P: Platform>(request: &Request<P>, errand: &mut Errand, status: Status) {
    if !core::mem::replace(&mut errand.failed, true) && request.endpoint().is_some() {
        request.outcome.set(status);
    }
}

/// Reports the end of a work. It runs the caller's callbacks, so it belongs in `Platform::poll`.
pub fn on_finished<P: Platform>(worker: &Worker<P>, finished: &Finished<'_>) {
    let Some(request) = worker.requests.named(finished.ticket) else { return };
    let (Operation::Offloaded(mut errand), Some(peer)) = (request.operation.get(), request.peer())
    else {
        return;
    };
    errand.in_flight -= 1;
    let mut again = false;
    match errand.purpose {
        _ if finished.status.is_error() => {
            note_failure(&request, &mut errand, finished.status);
            outbox::unqueue(request);
        }
        Purpose::Atomic(atomic) => again = !settles(&request, atomic, finished.bytes),
        Purpose::Confirmation { epoch, .. } => {
            errand.failed = finished.bytes != epoch.to_le_bytes()
        }
        _ if finished.bytes.is_empty() => {}
        _ => request.store(finished.offset, finished.bytes),
    }
    let is_over = errand.in_flight == 0 && request.place.get() == Place::Nowhere;
    if let (Purpose::Message { send, epoch }, true) = (errand.purpose, is_over && !errand.failed) {
        (errand.purpose, again) = (Purpose::Confirmation { send, epoch }, true);
    }
    request.operation.set(Operation::Offloaded(errand));
    match errand.purpose {
        _ if !is_over => {}
        _ if again => outbox::transfer(peer, request),
        Purpose::Message { send, .. } | Purpose::Confirmation { send, .. } if errand.failed => {
            request.offset.set(0);
            rendezvous::pull(peer, request, send);
        }
        Purpose::Confirmation { send, .. } => rendezvous::conclude(peer, request, send),
        _ => worker.requests.complete(request, Status::OK),
    }
}

/// Returns false if a compare-and-swap that stands in for the atomic has guessed wrong.
fn settles<P: Platform>(request: &Request<P>, atomic: Atomic, old: &[u8]) -> bool {
    let found = u64::from_ne_bytes(old.try_into().unwrap_or_default());
    let settled = matches!(atomic.opcode, Opcode::Add | Opcode::CompareSwap)
        || request.tag.replace(found) == found;
    if settled && request.capacity() > 0 {
        request.store(0, old);
    }
    settled
}

/// An offloaded request has ended. Its buffer is the caller's again only once the adapter is done.
pub(crate) fn withdraw<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>, errand: Errand) {
    if errand.in_flight > 0 {
        P::wait_out(&peer.worker, request.serial.get(), peer.is_alive());
    }
    let Some(endpoint) = request.endpoint() else { return };
    let order = &endpoint.rma;
    order.offloaded.set(order.offloaded.get() - 1);
    if request.outcome.get().is_error() && request.has(Flags::RELEASED) {
        order.fault.set(order.fault.get().or(Some(request.outcome.get())));
    }
    if order.offloaded.get() == 0 {
        outbox::release_held(peer);
    }
}
