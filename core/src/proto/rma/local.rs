//! Put and get on a local peer's memory that is not mapped here: through the bounce buffer if the
//! peer is polling, and else by CMA.
#![allow(unsafe_code)]

use core::sync::atomic::{Ordering, fence};

use super::{assisted, log_refusal};
use crate::link::{Cma, Link, write_in_steps};
use crate::proto::rndv::cma::log_faulty;
use crate::proto::{Peer, Platform};
use crate::regions::KeySlot;
use crate::shm::Permit;
use crate::wire::{Rights, Target};
use crate::{Buffer, Result, Status};

pub(super) enum Copied {
    Ended(Result),
    /// The buffer is free, but the target is still storing a part of the put.
    Pending,
}

/// Returns `None` if it takes messages after all.
pub(super) fn copy_directly<P: Platform>(
    peer: &Peer<P>,
    buffer: Buffer,
    target: Target,
    right: Rights,
) -> Option<Copied> {
    if !P::CMA || buffer.is_generic() {
        return None;
    }
    let lane = peer.session.active_lane()?;
    let cma = lane.link()?.cma()?;
    let slot = cma.local_peer().keys.get(target.slot as usize)?;
    match copy(peer, cma, slot, buffer, target, right) {
        Ok(true) => Some(Copied::Pending),
        Err(Status::UNSUPPORTED) => {
            // Without CMA, what the target left undone would be sent again from its start.
            peer.rma.avoids_bounce.set(true);
            None
        }
        result => Some(Copied::Ended(result.map(drop))),
    }
}

/// Returns whether a put is still pending in the bounce buffer.
fn copy<P: Platform>(
    peer: &Peer<P>,
    cma: &impl Cma,
    slot: &KeySlot,
    mut buffer: Buffer,
    target: Target,
    right: Rights,
) -> Result<bool> {
    if cma.local_peer().is_shut() {
        return Err(Status::UNSUPPORTED);
    }
    let refuse = |status| {
        log_refusal(&peer.stack, status);
        status
    };
    slot.allows(target, buffer.length() as u64, right).map_err(refuse)?;
    let is_allowed = || slot.has_generation(target.generation);
    let (is_get, mut offset, mut is_pending) = (right == Rights::READ, 0, false);
    while let Some(run) = buffer.host_run_at(offset) {
        let place = Target { address: target.address.wrapping_add(offset as u64), ..target };
        // SAFETY: the run is part of the operation's buffer.
        let done = unsafe { assisted::run(peer, run, place, right) };
        is_pending |= done > 0 && !is_get && assisted::is_put_pending(peer);
        offset += run.len();
        let (local, left) = (run.cast::<u8>().as_ptr().wrapping_add(done), run.len() - done);
        let remote = place.address.wrapping_add(done as u64);
        if left == 0 {
            continue;
        }
        let (copied, is_late) = if is_get {
            // SAFETY: that is the rest of the run.
            let read = unsafe { cma.read(local, remote, left) };
            // The target waits for no reader, so it may have used the memory again meanwhile.
            fence(Ordering::Acquire);
            (read, !is_allowed())
        } else {
            // SAFETY: that is the rest of the run, and the key allows the access.
            let written = unsafe {
                write_in_steps(cma, (local, left), remote, Permit::Key(target.slot), is_allowed)
            };
            (written, written.is_err() && !is_allowed())
        };
        if is_late {
            return Err(refuse(Status::INVALID_ADDR));
        }
        // SAFETY: a get's buffer is filled again, or else the get fails.
        if copied == Err(Status::INVALID_ADDR) && unsafe { cma.is_faulty(local, left, is_get) } {
            log_faulty(peer, if is_get { "write" } else { "read" }, local, left);
            return Err(Status::INVALID_ADDR);
        }
        copied.map_err(|_| Status::UNSUPPORTED)?;
    }
    Ok(is_pending)
}
