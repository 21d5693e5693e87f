//! Put, get, atomics and flush, as their target sees them. Every access is checked against its key.
//!
//! Answers leave in the order of their questions, so a flush is answered after every earlier get.
#![allow(unsafe_code)]

use super::atomic::Atomic;
use super::{Handled, Step, rma};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::regions::Rights;
use crate::request::{Ledger, Operation, Owner};
use crate::wire::{self, Header, Target};
use crate::{Platform, Request, Status};

/// One report stands for all of an endpoint's refusals until its next flush.
fn report_fault<P: Platform>(peer: Ref<Peer<P>>, channel: u64, status: Status) {
    if peer.last_fault.replace(channel) != channel {
        outbox::notify(peer, Header::Fault { channel, status });
    }
}

pub(super) fn on_put<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    target: Target,
    bytes: &[u8],
) -> Handled {
    // SAFETY: the table gives the address only for a range that may be written.
    let store = |to| unsafe { rma::store::<P>(to, bytes) };
    if let Err(status) =
        peer.worker.platform.regions().with(target, bytes.len() as u64, Rights::WRITE, store)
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
    // Letting go of the region is as slow as the atomic, so a neighbour's answer leaves before that.
    let serve = |word| {
        // SAFETY: the table gives the address only for a word that may be written.
        let value = unsafe { atomic.apply(word) }?;
        let is_owed =
            receive != 0 && !outbox::try_answer(&peer, Header::Fetched { receive, value });
        Ok(is_owed.then_some(value))
    };
    let result =
        peer.worker.platform.regions().with(target, atomic.width() as u64, Rights::all(), serve);
    match (result.and_then(|served| served), receive) {
        (Ok(None), _) => {}
        (Ok(Some(value)), _) => outbox::notify(peer, Header::Fetched { receive, value }),
        (Err(status), 0) => report_fault(peer, channel, status),
        (Err(status), _) => outbox::notify(peer, Header::Done { request: receive, status }),
    }
    Handled::Done
}

pub(super) fn on_get<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: u64,
    target: Target,
    length: u64,
) -> Handled {
    let Ok(request) = Ledger::own(peer.worker, Operation::ServingGet { receive, target }) else {
        return Handled::Later;
    };
    request.length.set(wire::length(length));
    request.owner.set(Owner::Peer(peer));
    outbox::reply(peer, request);
    Handled::Done
}

/// The key is checked for each piece, since the region may be unmapped in between.
pub(super) fn step_get<P: Platform>(
    peer: Ref<Peer<P>>,
    request: &Request<P>,
    receive: u64,
    mut target: Target,
) -> Step {
    let Some(profile) = peer.session.profile() else { return Step::Blocked };
    let left = request.length.get() - request.offset.get();
    let length = left.min(profile.fragment(request.length.get()));
    target.address = target.address.wrapping_add(request.offset.get() as u64);
    let send = |from: *mut u8| {
        let from = core::ptr::NonNull::new(from).unwrap_or(core::ptr::NonNull::dangling());
        // SAFETY: the table gives the address only for a range that may be read.
        let bytes = unsafe { core::slice::from_raw_parts(from.as_ptr(), length) };
        peer.session.send(Header::Piece { receive }, bytes)
    };
    match peer.worker.platform.regions().with(target, left as u64, Rights::READ, send) {
        Ok(false) => Step::Blocked,
        Ok(true) if length == left => Step::Ended(Status::OK),
        Ok(true) => {
            request.offset.set(request.offset.get() + length);
            Step::Again
        }
        Err(status) => super::send_last(peer, Header::Done { request: receive, status }),
    }
}

pub(super) fn on_flush<P: Platform>(peer: Ref<Peer<P>>, request: u64) -> Handled {
    peer.last_fault.set(0);
    outbox::notify(peer, Header::Done { request, status: Status::OK });
    Handled::Done
}
