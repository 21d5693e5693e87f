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

/// Returns `None` if the access must go as frames.
pub(super) fn copy_locally<P: Platform>(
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
        Ok(false) => Some(Copied::Ended(Ok(()))),
        Err(Status::UNSUPPORTED) => {
            // Frames repeat the whole access, so a part that went through the bounce buffer would
            // be written twice.
            peer.rma.avoids_bounce.set(true);
            None
        }
        Err(status) => Some(Copied::Ended(Err(status))),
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
    if let Err(status) = slot.allows(target, buffer.length() as u64, right) {
        return Err(refuse(status));
    }
    let is_allowed = || slot.has_generation(target.generation);
    let (is_get, mut offset, mut is_pending) = (right == Rights::READ, 0, false);
    while let Some(run) = buffer.host_run_at(offset) {
        let place = Target { address: target.address.wrapping_add(offset as u64), ..target };
        // SAFETY: the run is part of the operation's buffer, which is writable for a get.
        let done = unsafe { assisted::copy(peer, run, place, right) };
        is_pending |= done > 0 && !is_get && assisted::is_put_pending(peer);
        offset += run.len();
        let (local, left) = (run.cast::<u8>().as_ptr().wrapping_add(done), run.len() - done);
        let remote = place.address.wrapping_add(done as u64);
        if left == 0 {
            continue;
        }
        let (copied, is_unmapped) = if is_get {
            // SAFETY: `left` bytes at `local` are the rest of the run.
            let read = unsafe { cma.read(local, remote, left) };
            // An unmap waits for no reader, so the target may have reused the memory meanwhile.
            fence(Ordering::Acquire);
            (read, !is_allowed())
        } else {
            // SAFETY: the bytes at `local` are the rest of the run, and the key covers `remote`.
            let written = unsafe {
                write_in_steps(cma, (local, left), remote, Permit::Key(target.slot), is_allowed)
            };
            (written, written.is_err() && !is_allowed())
        };
        if is_unmapped {
            return Err(refuse(Status::INVALID_ADDR));
        }
        // SAFETY: the probe may overwrite a get's buffer, but the get is then repeated or fails.
        if copied == Err(Status::INVALID_ADDR) && unsafe { cma.is_faulty(local, left, is_get) } {
            log_faulty(peer, if is_get { "write" } else { "read" }, local, left);
            return Err(Status::INVALID_ADDR);
        }
        if copied.is_err() {
            return Err(Status::UNSUPPORTED);
        }
    }
    Ok(is_pending)
}
