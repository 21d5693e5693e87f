//! Put, get, atomics and flush, at their target. Every access is checked against its key.
//!
//! Replies leave in the order of their requests, so a flush is answered after every earlier get.
#![allow(unsafe_code)]

use super::atomic::Atomic;
use crate::proto::{Handled, Operation, Owner, Peer, Platform, Request, Step, rma, tx};
use crate::wire::{self, Header, Rights, Target};
use crate::{RawBytes, Ref, Status};

/// One report stands for all of an endpoint's refusals until its next flush.
fn report_fault<P: Platform>(peer: Ref<Peer<P>>, channel: u64, status: Status) {
    if peer.rma.last_fault.replace(channel) != channel {
        tx::notify(peer, Header::Fault { channel, status });
    }
}

pub(crate) fn on_put<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    target: Target,
    bytes: RawBytes<'_>,
) -> Handled {
    // SAFETY: `with` has checked that the range is writable, and pins the region meanwhile.
    let store = |to| unsafe { rma::store::<P>(to, bytes) };
    if let Err(status) =
        peer.stack.platform.regions().with(target, bytes.len() as u64, Rights::WRITE, store)
    {
        report_fault(peer, channel, status);
    }
    Handled::Done
}

#[inline(always)]
pub(crate) fn on_atomic<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    receive: u64,
    target: Target,
    atomic: Atomic,
) -> Handled {
    // Unpinning the region is as slow as the atomic, so the reply to a local peer leaves first.
    let serve = |word| {
        // SAFETY: `with` has checked that the word is writable, and pins the region meanwhile.
        let value = unsafe { atomic.apply(word) }?;
        let is_unsent = receive != 0 && !tx::try_notify(&peer, Header::Fetched { receive, value });
        Ok(is_unsent.then_some(value))
    };
    let result =
        peer.stack.platform.regions().with(target, atomic.width() as u64, Rights::all(), serve);
    match (result.and_then(|served| served), receive) {
        (Ok(None), _) => {}
        (Ok(Some(value)), _) => tx::notify(peer, Header::Fetched { receive, value }),
        (Err(status), 0) => report_fault(peer, channel, status),
        (Err(status), _) => tx::notify(peer, Header::Fin { request: receive, status }),
    }
    Handled::Done
}

pub(crate) fn on_get<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: u64,
    target: Target,
    length: u64,
) -> Handled {
    let Ok(request) = peer.stack.begin_internal(Operation::ServingGet { receive, target }) else {
        return Handled::Later;
    };
    request.length.set(wire::length(length));
    request.owner.set(Owner::Peer(peer));
    tx::reply(peer, request);
    Handled::Done
}

/// The key is checked for each fragment, since the region may be unmapped in between.
pub(crate) fn step_get<P: Platform>(
    peer: Ref<Peer<P>>,
    request: &Request<P>,
    receive: u64,
    mut target: Target,
) -> Step {
    let Some(caps) = peer.session.caps() else { return Step::Blocked };
    let left = request.length.get() - request.offset.get();
    let length = left.min(caps.fragment(request.length.get()));
    target.address = target.address.wrapping_add(request.offset.get() as u64);
    let send = |from: *mut u8| {
        let from = core::ptr::NonNull::new(from).unwrap_or(core::ptr::NonNull::dangling());
        // SAFETY: `with` has checked that `left` bytes are readable, and pins the region meanwhile.
        let bytes = unsafe { core::slice::from_raw_parts(from.as_ptr(), length) };
        peer.session.send(Header::Data { receive }, bytes)
    };
    match peer.stack.platform.regions().with(target, left as u64, Rights::READ, send) {
        Ok(false) => Step::Blocked,
        Ok(true) if length == left => Step::Ended(Status::OK),
        Ok(true) => {
            request.offset.set(request.offset.get() + length);
            Step::Again
        }
        Err(status) => tx::send_last(peer, Header::Fin { request: receive, status }),
    }
}

pub(crate) fn on_flush<P: Platform>(peer: Ref<Peer<P>>, request: u64) -> Handled {
    peer.rma.last_fault.set(0);
    tx::notify(peer, Header::Fin { request, status: Status::OK });
    Handled::Done
}
