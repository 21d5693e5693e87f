//! Put and get at their origin.
//!
//! Each takes the first path that it can: a mapping of the region, a copy to or from a local peer
//! (`local`), RDMA, or frames that the target serves (`target`). Only frames take effect in order.
//! So after a fence, an endpoint sends frames until all its earlier ones have taken effect.
#![allow(unsafe_code)]

pub(crate) mod assisted;
pub mod atomic;
pub mod flush;
mod key;
mod local;
mod order;
pub(crate) mod target;

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{Ordering, fence};

pub use key::RemoteKey;
pub(crate) use order::Order;

use self::local::{Copied, copy_locally};
use super::endpoint::{self, Endpoint};
use super::{Handled, Operation, Owner, Peer, Platform, Request, Stack, Step, rdma, tx};
use crate::base::{HostOnly, store_word};
use crate::link::Caps;
use crate::request::Flags;
use crate::wire::{Header, Rights, Target};
use crate::{Buffer, Handle, Immediacy, Options, RawBytes, Ref, Started, Status, log};

#[derive(Default)]
pub(crate) struct PeerState {
    /// Gets, fetching atomics and flushes that the peer has yet to answer.
    reads: Cell<u32>,
    /// The channel whose last refused write was reported, until the next flush.
    last_fault: Cell<u64>,
    /// Whether an access has fallen back to frames, which rules out the bounce buffer.
    avoids_bounce: HostOnly<Cell<bool>>,
}

#[inline(always)]
fn ordering<P: Platform>(endpoint: &Endpoint<P>) -> Flags {
    endpoint.rma.next_flags(endpoint.stack().fences.get(), || !endpoint.queue.is_empty())
}

/// Operations that start after this take effect after those that started before.
pub fn fence_worker<P: Platform>(stack: &Stack<P>) {
    stack.fences.set(stack.fences.get().wrapping_add(1));
    fence(Ordering::SeqCst);
}

/// Stores the bytes of a put.
///
/// # Safety
/// `to` has room for the bytes.
#[inline(always)]
unsafe fn store<P: Platform>(to: *mut u8, bytes: RawBytes<'_>) {
    // SAFETY: `to` has the room. The two can overlap only through a mapping, which needs `CMA`.
    unsafe {
        if store_word(to, bytes) {
            return;
        }
        if P::CMA {
            to.copy_from(bytes.as_ptr(), bytes.len());
        } else {
            // `memmove` would cost firmware 1.5 KiB of flash.
            to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
    }
}

/// # Safety
/// `length` bytes at `place` are mapped while the result is used.
#[inline(always)]
unsafe fn mapped<'a>(place: *mut u8, length: usize) -> RawBytes<'a> {
    // SAFETY: mapped memory is readable, and not at address zero.
    unsafe { RawBytes::new(NonNull::slice_from_raw_parts(NonNull::new_unchecked(place), length)) }
}

/// The fast path of `put`, for mapped memory and no pending fence. It may always decline.
#[inline(always)]
pub fn try_put<P: Platform>(
    endpoint: &Endpoint<P>,
    bytes: &[u8],
    address: u64,
    key: &RemoteKey,
) -> bool {
    let Some(place) = key.fast_pointer(endpoint, address, bytes.len(), Rights::WRITE) else {
        return false;
    };
    // SAFETY: `fast_pointer` has found the range inside the mapped region.
    unsafe { store::<P>(place, bytes.into()) };
    true
}

/// The fast path of `get`, into a contiguous buffer.
#[inline(always)]
pub fn try_get<P: Platform>(
    endpoint: &Endpoint<P>,
    buffer: Buffer,
    address: u64,
    key: &RemoteKey,
) -> bool {
    let length = buffer.length();
    let Some(place) = key.fast_pointer(endpoint, address, length, Rights::READ) else {
        return false;
    };
    // SAFETY: `fast_pointer` has found the range inside the mapped region.
    buffer.host_store::<P>(0, unsafe { mapped(place, length) })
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
    let (target, place) = match endpoint.stack().reserve_finished(options).and(checked) {
        Ok(checked) => checked,
        Err(status) => {
            buffer.finish();
            return endpoint.stack().finished(status.result(), options);
        }
    };
    let flags = ordering(&endpoint);
    let place = match place {
        Some(place) if flags.is_empty() && !buffer.is_generic() => place,
        _ => return access_unmapped(endpoint, buffer, target, key, right, flags, options),
    };
    // SAFETY: `check` found the range inside the mapped region.
    let result = unsafe {
        if right == Rights::READ {
            let bytes = mapped(place, length);
            if buffer.host_store::<P>(0, bytes) {
                Ok(())
            } else {
                buffer.unpack::<P>(&endpoint.stack().callouts, 0, bytes)
            }
        } else if let Some(bytes) = buffer.host_bytes() {
            store::<P>(place, bytes.into());
            Ok(())
        } else {
            let to = core::slice::from_raw_parts_mut(place, length);
            buffer.pack(&endpoint.stack().callouts, 0, to);
            Ok(())
        }
    };
    endpoint.stack().finished(result, options)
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
        && let Some(copied) = copy_locally(&endpoint.peer(), buffer, target, right)
    {
        return match copied {
            Copied::Ended(result) => endpoint.stack().finished(result, options),
            Copied::Pending => assisted::wait(endpoint, options),
        };
    }
    let operation = rdma::put_or_get::<P>(target, key.packed.transport_key, &buffer, right);
    tx::submit(endpoint, operation, buffer, flags, options)
}

/// The endpoint of a queued access or flush. Such a request never outlasts its endpoint.
pub(super) fn endpoint_of<P: Platform>(request: &Request<P>) -> Option<Ref<Endpoint<P>>> {
    debug_assert!(request.endpoint().is_some(), "a queued {} has no endpoint", request.describe());
    request.endpoint()
}

/// Parks an access behind its fence, or serves it by a `local` copy. `None` means that it must be
/// sent.
pub(super) fn before_sending<P: Platform>(
    peer: &Peer<P>,
    request: &Request<P>,
    local: Option<(Target, Rights)>,
) -> Option<Step> {
    if request.has(Flags::FENCED) && endpoint_of(request)?.rma.awaits_any() {
        return Some(Step::Parked);
    }
    let (target, right) = local?;
    if request.has(Flags::BY_MESSAGE) || request.offset.get() > 0 {
        return None;
    }
    // The access may have been queued before there was a lane to copy through.
    Some(match copy_locally(peer, request.buffer.get(), target, right)? {
        Copied::Ended(result) => Step::Ended(result.into()),
        Copied::Pending => assisted::step(peer, request),
    })
}

pub(super) fn step_put<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    mut target: Target,
) -> Step {
    let Some(endpoint) = endpoint_of(&request) else { return Step::Sent };
    if let Some(step) = before_sending(&peer, &request, Some((target, Rights::WRITE))) {
        return step;
    }
    target.address = target.address.wrapping_add(request.offset.get() as u64);
    let step = tx::send_next_fragment(
        peer,
        &request,
        Header::Put { channel: endpoint.use_remote_channel(), target },
    );
    if step != Step::Blocked {
        endpoint.rma.unflushed.set(true);
    }
    step
}

pub(super) fn step_get<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    target: Target,
) -> Step {
    if let Some(step) = before_sending(&peer, &request, Some((target, Rights::READ))) {
        return step;
    }
    let length = request.length.get() as u64;
    send_read(peer, request, Operation::Fetching, |receive| Header::Get { receive, target, length })
}

fn may_read<P: Platform>(peer: &Peer<P>) -> bool {
    let reads = peer.rma.reads.get();
    reads < Caps::MIN_READS
        || peer.session.active_lane().is_none_or(|lane| reads < lane.caps.max_reads)
}

/// Sends a frame that the peer answers, and leaves the request in `waiting`.
pub(super) fn send_read<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    waiting: Operation,
    frame: impl FnOnce(u64) -> Header,
) -> Step {
    if !may_read(&peer) {
        return Step::Parked;
    }
    match peer.stack.assign_id(request) {
        Err(status) => tx::await_memory(&peer, status),
        Ok(id) if !peer.session.send(frame(id), &[]) => Step::Blocked,
        Ok(_) => {
            note_read(&peer, &request, waiting);
            Step::Sent
        }
    }
}

#[inline]
fn note_read<P: Platform>(peer: &Peer<P>, request: &Request<P>, waiting: Operation) {
    request.operation.set(waiting);
    peer.rma.reads.set(peer.rma.reads.get() + 1);
    if let Some(endpoint) = request.endpoint() {
        endpoint.rma.reads.set(endpoint.rma.reads.get() + 1);
    }
}

/// The fast path of `send_read`. The frame leaves first, so making the request adds no latency.
#[inline(always)]
pub(super) fn try_send_read<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    reply: Buffer,
    options: &Options,
    frame: impl FnOnce(u64) -> Header,
) -> Option<Handle> {
    let (stack, peer) = (endpoint.stack(), endpoint.peer());
    if options.immediacy == Immediacy::Required || !may_read(&peer) {
        return None;
    }
    let id = stack.requests.next_id(options)?;
    if !endpoint.send_fast(frame(id), [&[], &[]]) {
        return None;
    }
    let request = stack.begin(Operation::Waiting, reply, options).ok()?;
    request.length.set(reply.length());
    request.owner.set(Owner::Endpoint(endpoint));
    _ = stack.assign_id(request);
    note_read(&peer, &request, Operation::Fetching);
    Some(Request::leave_start(request))
}

/// A get, fetching atomic or flush that was sent has ended.
pub(crate) fn end_read<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    peer.rma.reads.set(peer.rma.reads.get() - 1);
    if let Some(endpoint) = request.endpoint() {
        endpoint.rma.reads.set(endpoint.rma.reads.get() - 1);
        // Nobody sees the status of a released request, so the next flush reports its failure. A
        // flush with a callback, such as a member of a worker's flush, has reported its own.
        let has_reported = || {
            matches!(request.operation.get(), Operation::Flushing { .. })
                && request.callback().is_some()
        };
        if request.outcome.get().is_error() && request.has(Flags::RELEASED) && !has_reported() {
            endpoint.rma.note_fault(request.outcome.get());
        }
    }
    tx::unpark(peer);
}

pub(crate) fn on_fault<P: Platform>(peer: Ref<Peer<P>>, channel: u64, status: Status) -> Handled {
    log_refusal(&peer.stack, status);
    if let Some(endpoint) = peer.endpoints.get(endpoint::remote_channel(channel)) {
        endpoint.rma.note_fault(status);
    }
    Handled::Done
}

fn log_refusal<P: Platform>(stack: &Stack<P>, status: Status) {
    log!(
        stack,
        Error,
        "a remote access was refused ({status}): its region is no longer mapped; \
         flush before the target calls ucp_mem_unmap"
    );
}
