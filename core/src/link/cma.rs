//! A link to a process on the same host, whose memory the kernel copies: cross-memory attach.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::Never;
use crate::shm::bounce::BounceBuffer;
use crate::shm::{ControlBlock, LocalPeer, Permit};
use crate::{Result, Status};

/// The most that one system call writes, which takes a few milliseconds even on new pages.
const STEP: usize = 4 << 20;
/// An owner that aims at one write may close the window of the next. That one then tries again.
const MOST_RETRIES: u32 = 8;

pub trait Cma {
    fn local_peer(&self) -> LocalPeer<'_>;

    /// Whether `read` and `write` may still work.
    fn can_copy(&self) -> bool {
        true
    }

    /// Copies from the peer. `UNSUPPORTED` means that this will never work again, and
    /// `INVALID_ADDR` that the kernel could not reach one of the two buffers.
    ///
    /// # Safety
    /// `local` has room for `length` bytes.
    unsafe fn read(&self, local: *mut u8, remote: u64, length: usize) -> Result;

    /// Copies to the place that this side's window names when the copy begins. Returns how many
    /// bytes that were, which is none if the window was closed. It fails as `read` does.
    ///
    /// # Safety
    /// `local` holds `length` bytes, and the peer has granted the place.
    unsafe fn write(&self, local: *const u8, length: usize) -> Result<usize>;

    /// Returns once no write of the peer's under this permit, which was withdrawn, can land.
    fn revoke(&self, permit: Permit) {
        self.local_peer().theirs.close_window(Some(permit));
    }

    /// The bounce buffers for this side's puts and gets, and for the peer's.
    fn bounce_buffers(&self) -> Option<[BounceBuffer; 2]> {
        None
    }

    /// Whether the ring takes all of a large eager message of this length now.
    fn has_room_for(&self, _length: usize) -> bool {
        false
    }

    /// A frame of this length has ended a wait, so an answer is likely. The link may fetch the
    /// cache lines for it.
    #[inline(always)]
    fn expect_send(&self, _received: usize) {}

    /// After a copy has met a fault: whether this side's buffer would crash `memcpy` too.
    ///
    /// # Safety
    /// With `is_written`, the buffer's contents may be destroyed.
    unsafe fn is_faulty(&self, _local: *mut u8, _length: usize, _is_written: bool) -> bool {
        false
    }
}

impl Cma for Never {
    fn local_peer(&self) -> LocalPeer<'_> {
        match *self {}
    }

    unsafe fn read(&self, _: *mut u8, _: u64, _: usize) -> Result {
        match *self {}
    }

    unsafe fn write(&self, _: *const u8, _: usize) -> Result<usize> {
        match *self {}
    }
}

/// Writes to the peer for as long as `permit` holds, and else gives `CANCELED`.
///
/// # Safety
/// `local` holds `length` bytes, and the permit covers the place at `remote` while `holds`.
pub unsafe fn write_in_steps(
    cma: &impl Cma,
    (local, length): (*const u8, usize),
    remote: u64,
    permit: Permit,
    holds: impl Fn() -> bool,
) -> Result {
    let peer = cma.local_peer();
    let ControlBlock { window, copying, .. } = peer.ours;
    let (mut done, mut retries) = (0, 0);
    while done < length {
        let most = (length - done).min(STEP);
        window.address.store((remote as usize).wrapping_add(done), Relaxed);
        window.length.store(most, Relaxed);
        window.permit.store(permit.word(), Release);
        // Either the owner sees this and closes the window, or the check sees its withdrawal.
        copying.fetch_add(1, SeqCst);
        let written = if holds() && !peer.is_shut() {
            // SAFETY: `done + most` is at most `length`, and the permit has just been checked.
            unsafe { cma.write(local.add(done), most) }
        } else {
            Err(Status::CANCELED)
        };
        copying.fetch_add(1, Release);
        match written? {
            0 if retries == MOST_RETRIES => return Err(Status::CANCELED),
            0 => retries += 1,
            more => (done, retries) = (done + more, 0),
        }
    }
    Ok(())
}
