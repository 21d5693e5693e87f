//! Put and get on a neighbour's unmapped memory, with the help of its progress.
//!
//! Two copies through a tray can take a third of the time of the kernel's one. The origin still
//! needs nobody: it copies directly whatever the target leaves undone.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Handled, Step};
use crate::lane::Lane;
use crate::link::Link;
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::regions::Rights;
use crate::request::{Flags, Operation};
use crate::wire::{Header, Target};
use crate::{Buffer, Endpoint, Options, Platform, Request, Started, Status};

/// In `Done`, this names no request, and says that a put has ceased to linger.
pub(super) const LINGERED: u64 = 0;

/// Returns how many of the first bytes of `local` it has dealt with.
///
/// # Safety
/// `local` is writable for a get and readable for a put.
pub(super) unsafe fn run<P: Platform>(
    peer: &Peer<P>,
    local: NonNull<[u8]>,
    mut target: Target,
    right: Rights,
) -> usize {
    let Some(lane) = peer.session.plain_lane() else { return 0 };
    let Some(link) = lane.link() else { return 0 };
    let Some([tray, _]) = link.trays() else { return 0 };
    let (clock, mut done) = (|| peer.worker.platform.nanoseconds(), 0);
    while done < local.len() && tray.is_free() && !peer.shuns_tray.get() {
        let length = (local.len() - done).min(tray.room());
        let errand = Header::Errand { target, length: length as u32, put: right == Rights::WRITE };
        let call = || link.send(errand, &[]);
        // SAFETY: the range is part of `local`.
        let served = unsafe {
            let start = local.cast::<u8>().as_ptr().add(done);
            if right == Rights::WRITE {
                tray.put(core::slice::from_raw_parts(start, length), target.address, call, clock)
            } else {
                tray.get((start, length), target.address, call, clock)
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

/// Whether the peer was held up in a put, and is still storing it.
#[inline]
pub(super) fn lingers<P: Platform>(peer: &Peer<P>) -> bool {
    let carrier = peer.session.carrier();
    carrier.is_some_and(|lane| {
        lane.link().and_then(Link::trays).is_some_and(|[ours, _]| ours.lingers())
    })
}

/// A put that lingers stays in its endpoint's queue, ahead of any flush or fence.
pub(super) fn step<P: Platform>(peer: &Peer<P>, put: &Request<P>) -> Step {
    put.operation.set(Operation::Lingering);
    if lingers(peer) { Step::Held } else { Step::Ended(Status::OK) }
}

/// Starts the request for a put that has begun to linger within its call.
#[cold]
pub(super) fn wait<P: Platform>(endpoint: Ref<Endpoint<P>>, options: &Options) -> Started {
    match outbox::submit(endpoint, Operation::Lingering, Buffer::EMPTY, Flags::empty(), options) {
        // The put takes effect even so, and the next flush asks the target about it.
        Started::Finished(report) if report.status.is_error() => {
            endpoint.rma.unflushed.set(true);
            Started::DONE
        }
        started => started,
    }
}

pub(super) fn on_errand<P: Platform>(
    lane: &Lane<P>,
    target: Target,
    length: u32,
    put: bool,
) -> Handled {
    let Some([_, tray]) = lane.link().and_then(Link::trays) else { return Handled::Invalid };
    let platform = &lane.peer.worker.platform;
    // SAFETY: the table gives the address only for a range that may be used in that way.
    let serve = |place| unsafe {
        if put {
            return tray.serve_put(place, length as usize, || platform.nanoseconds());
        }
        tray.serve_get(place, length as usize);
        false
    };
    let right = if put { Rights::WRITE } else { Rights::READ };
    match platform.regions().with(target, length.into(), right, serve) {
        Ok(true) => {
            outbox::notify(lane.peer, Header::Done { request: LINGERED, status: Status::OK })
        }
        Ok(false) => {}
        Err(_) => tray.decline(),
    }
    Handled::Done
}
