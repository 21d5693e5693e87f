//! Put and get, as their origin sees them.
//!
//! Each takes the shortest way there is: through a mapping of the region, by a direct copy to a
//! neighbour, or as a message. Messages take effect in order, so after a fence an endpoint sends
//! messages until all of its earlier ones are known to have done so.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::sync::atomic::{Ordering, fence};

use super::key::RemoteKey;
use super::{Handled, Step, direct, errand, offload, send_next_piece};
use crate::link::{Link, Permit};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::regions::Rights;
use crate::request::{Flags, Handle, Immediacy, Ledger, Operation, Owner};
use crate::wire::{Grants, Header, Target};
use crate::{Buffer, Endpoint, Options, Platform, Request, Result, Started, Status, Worker, log};

/// What an endpoint must know to keep fences and flushes.
#[derive(Default)]
pub(crate) struct Order {
    /// The worker's count of fences at the endpoint's last operation.
    fences_seen: Cell<u32>,
    by_message: Cell<bool>,
    /// Whether a put or an atomic has left as a message since the last flush did.
    pub(super) unflushed: Cell<bool>,
    /// Gets, fetching atomics and flushes that wait for an answer.
    pub(super) questions: Cell<u32>,
    /// Puts, gets and atomics that an adapter is carrying out.
    pub(super) offloaded: Cell<u32>,
    /// The first refusal that no flush has reported.
    pub(super) fault: Cell<Option<Status>>,
}

impl Order {
    /// Whether an operation may go ahead of all others, at this count of the worker's fences.
    #[inline(always)]
    pub(super) fn is_unfenced(&self, fences: u32) -> bool {
        self.fences_seen.get() == fences && !self.by_message.get()
    }

    /// An operation with these flags was refused, so the next one stands behind its fence.
    pub fn keep_fence(&self, flags: Flags) {
        if flags.contains(Flags::FENCED) {
            self.fences_seen.set(self.fences_seen.get().wrapping_sub(1));
        }
    }
}

/// The flags for an endpoint's next operation. With none it may take a direct way.
#[inline(always)]
pub(super) fn ordering<P: Platform>(endpoint: &Endpoint<P>) -> Flags {
    let order = &endpoint.rma;
    let fences = endpoint.worker().fences.get();
    let fenced = order.fences_seen.replace(fences) != fences;
    if !fenced && !order.by_message.get() {
        return Flags::empty();
    }
    order.by_message.set(order.unflushed.get() || order.awaits_any() || !endpoint.queue.is_empty());
    match (order.by_message.get(), fenced) {
        (false, _) => Flags::empty(),
        (true, false) => Flags::BY_MESSAGE,
        (true, true) => Flags::BY_MESSAGE | Flags::FENCED,
    }
}

/// Operations that start after this take effect after those that started before.
pub fn fence_worker<P: Platform>(worker: &Worker<P>) {
    worker.fences.set(worker.fences.get().wrapping_add(1));
    fence(Ordering::SeqCst);
}

/// Stores an aligned word in one piece, because programs poll such words. It declines all else.
///
/// # Safety
/// `to` has room for the bytes.
#[inline(always)]
pub(crate) unsafe fn store_word(to: *mut u8, bytes: &[u8]) -> bool {
    // SAFETY: promised by the caller, and the alignment is checked.
    unsafe {
        match (<[u8; 8]>::try_from(bytes), <[u8; 4]>::try_from(bytes)) {
            (Ok(word), _) if to.cast::<u64>().is_aligned() => {
                to.cast::<u64>().write_volatile(u64::from_ne_bytes(word))
            }
            (_, Ok(word)) if to.cast::<u32>().is_aligned() => {
                to.cast::<u32>().write_volatile(u32::from_ne_bytes(word))
            }
            _ => return false,
        }
    }
    true
}

/// # Safety
/// As for `store_word`.
#[inline(always)]
pub(super) unsafe fn store<P: Platform>(to: *mut u8, bytes: &[u8]) {
    // SAFETY: promised by the caller.
    unsafe {
        match store_word(to, bytes) {
            true => {}
            // A board stores only from frames, and `memmove` would cost it 1.5 KiB of flash.
            false if P::IS_BOARD => to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
            false => core::ptr::copy(bytes.as_ptr(), to, bytes.len()),
        }
    }
}

/// The shortest way: a put to mapped memory that nothing has to precede. `put` takes everything.
#[inline(always)]
pub fn try_put<P: Platform>(
    endpoint: &Endpoint<P>,
    bytes: &[u8],
    address: u64,
    key: &RemoteKey,
) -> bool {
    let place = key.place_at_hand(endpoint, address, bytes.len(), Rights::WRITE);
    // SAFETY: the range lies inside the mapped region.
    place.map(|place| unsafe { store::<P>(place, bytes) }).is_some()
}

/// The same for a get, into a contiguous buffer.
#[inline(always)]
pub fn try_get<P: Platform>(
    endpoint: &Endpoint<P>,
    mut buffer: Buffer,
    address: u64,
    key: &RemoteKey,
) -> bool {
    let length = buffer.length();
    key.place_at_hand(endpoint, address, length, Rights::READ).is_some_and(|place| {
        // SAFETY: the range lies inside the mapped region.
        buffer.unpack::<P>(0, unsafe { core::slice::from_raw_parts(place, length) }).is_ok()
    })
}

#[inline(always)]
pub fn put<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    address: u64,
    key: &RemoteKey,
    options: &Options,
) -> Started {
    access(endpoint, buffer, address, key, Rights::WRITE, options)
}

#[inline(always)]
pub fn get<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    address: u64,
    key: &RemoteKey,
    options: &Options,
) -> Started {
    access(endpoint, buffer, address, key, Rights::READ, options)
}

#[inline(always)]
fn access<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    mut buffer: Buffer,
    address: u64,
    key: &RemoteKey,
    right: Rights,
    options: &Options,
) -> Started {
    let length = buffer.length();
    let checked =
        if length == 0 { Err(Status::OK) } else { key.check(&endpoint, address, length, right) };
    let (target, place) = match Ledger::reserve_finished(endpoint.worker(), options).and(checked) {
        Ok(checked) => checked,
        Err(status) => {
            buffer.finish();
            return Ledger::finished(endpoint.worker(), status.result(), options);
        }
    };
    let flags = ordering(&endpoint);
    let Some(place) = place.filter(|_| flags.is_empty() && !buffer.is_generic()) else {
        return access_unmapped(endpoint, buffer, target, key, right, flags, options);
    };
    // SAFETY: `check` found the range inside the mapped region.
    let result = unsafe {
        if right == Rights::READ {
            buffer.unpack::<P>(0, core::slice::from_raw_parts(place, length))
        } else if let Some(bytes) = buffer.bytes() {
            store::<P>(place, bytes);
            Ok(())
        } else {
            buffer.pack(0, core::slice::from_raw_parts_mut(place, length));
            Ok(())
        }
    };
    Ledger::finished(endpoint.worker(), result, options)
}

#[inline(never)]
fn access_unmapped<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    buffer: Buffer,
    target: Target,
    key: &RemoteKey,
    right: Rights,
    flags: Flags,
    options: &Options,
) -> Started {
    if flags.is_empty()
        && let Some(copied) = copy_directly(&endpoint.peer(), buffer, target, right)
    {
        return match copied {
            Copied::Ended(result) => Ledger::finished(endpoint.worker(), result, options),
            Copied::Lingering => errand::wait(endpoint, options),
        };
    }
    let grants = if P::IS_BOARD { Grants::default() } else { key.packed.grants };
    let operation = offload::put_or_get(target, grants, &buffer, right);
    outbox::submit(endpoint, operation, buffer, flags, options)
}

enum Copied {
    Ended(Result),
    /// The buffer is free, but the target is still storing a part of the put.
    Lingering,
}

/// Returns `None` if it takes messages after all.
fn copy_directly<P: Platform>(
    peer: &Peer<P>,
    mut buffer: Buffer,
    target: Target,
    right: Rights,
) -> Option<Copied> {
    let carrier = peer.session.carrier().filter(|_| !buffer.is_generic())?;
    let link = carrier.link()?;
    let neighbour = link.neighbour()?;
    let slot = neighbour.keys.get(target.slot as usize)?;
    let (length, mut lingers) = (buffer.length(), false);
    let is_allowed = || slot.bears(target.stamp);
    let mut copy = || {
        if neighbour.is_shut() {
            return Err(Status::UNSUPPORTED);
        }
        slot.allows(target, length as u64, right).inspect_err(|&s| log_refusal(&peer.worker, s))?;
        let mut offset = 0;
        while let Some(run) = buffer.run_at(offset) {
            let place = Target { address: target.address.wrapping_add(offset as u64), ..target };
            // SAFETY: the run is part of the caller's buffer.
            let done = unsafe { errand::run(peer, run, place, right) };
            lingers |= done > 0 && right == Rights::WRITE && errand::lingers(peer);
            offset += run.len();
            let (local, left) = (run.cast::<u8>().as_ptr().wrapping_add(done), run.len() - done);
            let remote = place.address.wrapping_add(done as u64);
            if left == 0 {
                continue;
            }
            let (copied, is_late) = if right == Rights::READ {
                // SAFETY: that is the rest of the run.
                let read = unsafe { link.read(local, remote, left) };
                // The target waits for no reader, so it may have used the memory again meanwhile.
                fence(Ordering::Acquire);
                (read, !is_allowed())
            } else {
                let permit = Permit::Key(target.slot);
                // SAFETY: that is the rest of the run, and the key allows the access.
                let written =
                    unsafe { neighbour.write(link, (local, left), remote, permit, is_allowed) };
                (written, written.is_err() && !is_allowed())
            };
            if is_late {
                log_refusal(&peer.worker, Status::INVALID_ADDR);
                return Err(Status::INVALID_ADDR);
            }
            let is_written = right == Rights::READ;
            if copied == Err(Status::INVALID_ADDR)
                // SAFETY: a get's buffer is filled again, or else the get fails.
                && unsafe { link.is_faulty(local, left, is_written) }
            {
                direct::log_faulty(peer, if is_written { "write" } else { "read" }, local, left);
                return copied;
            }
            copied.map_err(|_| Status::UNSUPPORTED)?;
        }
        Ok(())
    };
    match copy() {
        Ok(()) if lingers => Some(Copied::Lingering),
        Err(Status::UNSUPPORTED) => {
            // Without direct copies, what an errand left undone would be sent again from its start.
            peer.shuns_tray.set(true);
            None
        }
        result => Some(Copied::Ended(result)),
    }
}

/// What comes of an operation whose turn it is, short of a message.
pub(super) fn before_sending<P: Platform>(
    peer: &Peer<P>,
    request: &Request<P>,
    direct: Option<(Target, Rights)>,
) -> Option<Step> {
    if request.has(Flags::FENCED) && request.endpoint()?.rma.awaits_any() {
        return Some(Step::Held);
    }
    // It may have been queued before there was a lane.
    let (target, right) =
        direct.filter(|_| !request.has(Flags::BY_MESSAGE) && request.offset.get() == 0)?;
    copy_directly(peer, request.buffer.get(), target, right).map(|copied| match copied {
        Copied::Ended(result) => Step::Ended(result.into()),
        Copied::Lingering => errand::step(peer, request),
    })
}

pub(super) fn step_put<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    mut target: Target,
) -> Step {
    let Some(endpoint) = request.endpoint() else { return Step::Sent };
    before_sending(&peer, &request, Some((target, Rights::WRITE))).unwrap_or_else(|| {
        target.address = target.address.wrapping_add(request.offset.get() as u64);
        let step = send_next_piece(
            peer,
            &request,
            Header::Put { channel: endpoint.name_remote(), target },
        );
        endpoint.rma.unflushed.set(endpoint.rma.unflushed.get() || step != Step::Blocked);
        step
    })
}

pub(super) fn step_get<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    target: Target,
) -> Step {
    before_sending(&peer, &request, Some((target, Rights::READ))).unwrap_or_else(|| {
        let length = request.length.get() as u64;
        ask(peer, request, Operation::Fetching, |receive| Header::Get { receive, target, length })
    })
}

/// Sends a frame that the peer answers, and leaves the request in `waiting`.
pub(super) fn ask<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    waiting: Operation,
    frame: impl FnOnce(u64) -> Header,
) -> Step {
    if !outbox::may_ask(&peer) {
        return Step::Held;
    }
    match peer.worker.requests.open(request) {
        Err(status) => super::await_memory(&peer, status),
        Ok(serial) if !peer.session.send(frame(serial), &[]) => Step::Blocked,
        Ok(_) => {
            note_question(&peer, &request, waiting);
            Step::Sent
        }
    }
}

#[inline]
fn note_question<P: Platform>(peer: &Peer<P>, request: &Request<P>, waiting: Operation) {
    request.operation.set(waiting);
    peer.outbox.questions.set(peer.outbox.questions.get() + 1);
    request.endpoint().inspect(|e| e.rma.questions.set(e.rma.questions.get() + 1));
}

/// The shortest way to ask a neighbour for data. The request is made while the frame is on its way.
#[inline(always)]
pub(super) fn try_ask<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    reply: Buffer,
    options: &Options,
    frame: impl FnOnce(u64) -> Header,
) -> Option<Handle> {
    let (worker, peer) = (endpoint.worker(), endpoint.peer());
    let can_wait = options.immediacy != Immediacy::Required && outbox::may_ask(&peer);
    let serial = worker.requests.next_serial(options).filter(|_| can_wait)?;
    if !endpoint.send_quickly(frame(serial), [&[], &[]]) {
        return None;
    }
    let request = Ledger::begin(worker, Operation::Waiting, reply, options).ok()?;
    request.length.set(reply.length());
    request.owner.set(Owner::Endpoint(endpoint));
    _ = worker.requests.open(request);
    note_question(&peer, &request, Operation::Fetching);
    Some(worker.requests.settle_pending(request))
}

/// A request that had asked has ended.
pub(crate) fn answered<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    peer.outbox.questions.set(peer.outbox.questions.get() - 1);
    if let Some(endpoint) = request.endpoint() {
        endpoint.rma.questions.set(endpoint.rma.questions.get() - 1);
        // Nobody looks at a detached get, so the next flush tells of its failure.
        // A flush with a callback, as a part of a worker's flush is, has told of its own.
        let has_told = || {
            matches!(request.operation.get(), Operation::Flushing { .. })
                && request.callback.get().is_some()
        };
        if request.outcome.get().is_error() && request.has(Flags::RELEASED) && !has_told() {
            endpoint.rma.fault.set(endpoint.rma.fault.get().or(Some(request.outcome.get())));
        }
    }
    outbox::release_held(peer);
}

pub(super) fn on_fault<P: Platform>(peer: Ref<Peer<P>>, channel: u64, status: Status) -> Handled {
    log_refusal(&peer.worker, status);
    if let Some(endpoint) = peer.channels.get(crate::endpoint::other_half(channel)) {
        endpoint.rma.fault.set(endpoint.rma.fault.get().or(Some(status)));
    }
    Handled::Done
}

fn log_refusal<P: Platform>(worker: &Worker<P>, status: Status) {
    log!(
        worker,
        Error,
        "a remote access was refused ({status}): its region is no longer mapped; \
         flush before the target calls ucp_mem_unmap"
    );
}
