//! Target-assisted put and get: a local peer that is polling serves them through a bounce buffer.
//!
//! Those two copies can take a third of the time of one CMA call. The origin does not depend on the
//! target's progress: it copies by CMA whatever the target leaves undone.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use crate::link::{Cma, Link};
use crate::proto::endpoint::Endpoint;
use crate::proto::{Handled, Lane, Operation, Peer, Platform, Request, Step, tx};
use crate::request::Flags;
use crate::wire::{Header, Rights, Target};
use crate::{Buffer, Options, Ref, Started, Status};

/// The id of no request. A FIN with it says that the target has stored a pending put.
pub(crate) const PUT_STORED: u64 = 0;

/// Returns how many bytes at the start of `local` the target has served.
///
/// # Safety
/// `local` is writable for a get and readable for a put.
pub(super) unsafe fn copy<P: Platform>(
    peer: &Peer<P>,
    local: NonNull<[u8]>,
    mut target: Target,
    right: Rights,
) -> usize {
    let Some(lane) = peer.session.fast_lane() else { return 0 };
    let Some(link) = lane.link() else { return 0 };
    let Some([buffer, _]) = link.cma().and_then(Cma::bounce_buffers) else { return 0 };
    let (clock, mut done) = (|| peer.stack.platform.nanoseconds(), 0);
    while done < local.len() && buffer.is_free() && !peer.rma.avoids_bounce.get() {
        let length = (local.len() - done).min(buffer.room());
        let header =
            Header::AssistedRma { target, length: length as u32, put: right == Rights::WRITE };
        let ask_target = || link.send(header, &[]);
        // SAFETY: `done + length` is within `local`, which is writable for a get.
        let served = unsafe {
            let start = local.cast::<u8>().as_ptr().add(done);
            if right == Rights::WRITE {
                buffer.put(
                    core::slice::from_raw_parts(start, length),
                    target.address,
                    ask_target,
                    clock,
                )
            } else {
                buffer.get((start, length), target.address, ask_target, clock)
            }
        };
        done += served;
        target.address = target.address.wrapping_add(served as u64);
        if served < length {
            break;
        }
    }
    done
}

/// Whether the target was descheduled during a put, and is still storing it.
#[inline]
pub(super) fn is_put_pending<P: Platform>(peer: &Peer<P>) -> bool {
    let Some(lane) = peer.session.active_lane() else { return false };
    let buffers = lane.link().and_then(Link::cma).and_then(Cma::bounce_buffers);
    buffers.is_some_and(|[ours, _]| ours.is_put_pending())
}

/// A pending put stays in its endpoint's queue, ahead of any flush or fence.
pub(crate) fn step<P: Platform>(peer: &Peer<P>, put: &Request<P>) -> Step {
    put.operation.set(Operation::PutPending);
    if is_put_pending(peer) { Step::Parked } else { Step::Ended(Status::OK) }
}

/// Starts the request for a put that is still pending as its call returns.
#[cold]
pub(super) fn wait<P: Platform>(endpoint: Ref<Endpoint<P>>, options: &Options) -> Started {
    match tx::submit(endpoint, Operation::PutPending, Buffer::EMPTY, Flags::empty(), options) {
        // The put takes effect even so, and the next flush asks the target about it.
        Started::Finished(report) if report.status.is_error() => {
            endpoint.rma.unflushed.set(true);
            Started::DONE
        }
        started => started,
    }
}

/// The target's side. If the key is refused here, the origin finds that out by its own check.
pub(crate) fn serve<P: Platform>(
    lane: &Lane<P>,
    target: Target,
    length: u32,
    put: bool,
) -> Handled {
    let Some([_, buffer]) = lane.link().and_then(Link::cma).and_then(Cma::bounce_buffers) else {
        return Handled::Invalid;
    };
    let platform = &lane.peer.stack.platform;
    // SAFETY: `with` has checked the range and the right, and pins the region meanwhile.
    let copy = |place| unsafe {
        if put {
            return buffer.serve_put(place, length as usize, || platform.nanoseconds());
        }
        buffer.serve_get(place, length as usize);
        false
    };
    let right = if put { Rights::WRITE } else { Rights::READ };
    match platform.regions().with(target, length.into(), right, copy) {
        Ok(true) => tx::notify(lane.peer, Header::Fin { request: PUT_STORED, status: Status::OK }),
        Ok(false) => {}
        Err(_) => buffer.decline(),
    }
    Handled::Done
}
