//! What two processes that copy to and from each other's memory publish to each other.
//!
//! Neither waits for one that is stopped. A reader checks afterwards that it still had the right to
//! read. A writer names its place in a window, which the kernel reads only as the copy begins and
//! which the memory's owner may close. So the owner waits at most for one step that has begun.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::link::Link;
use crate::regions::KeySlot;
use crate::{Result, Status};

/// The most that one step writes, which takes a few milliseconds even on new pages.
const STEP: usize = 4 << 20;
/// An owner that aims at one write may close the window of the next. That one then tries again.
const MOST_RETRIES: u32 = 8;

/// Two cache lines, because processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Alone<T>(pub T);

impl<T> core::ops::Deref for Alone<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// What gives a neighbour the right to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Permit {
    /// An invitation to copy a part of a message.
    Assist,
    /// The key to the region in this slot.
    Key(u32),
}

impl Permit {
    fn word(self) -> u32 {
        if let Permit::Key(slot) = self { slot } else { u32::MAX }
    }
}

/// Where a write goes. Its first two words are a `struct iovec`.
#[derive(Default)]
#[repr(C)]
pub struct Window {
    pub address: AtomicUsize,
    /// Zero once the owner of the memory has closed the window.
    pub length: AtomicUsize,
    pub permit: AtomicU32,
    /// The platform's name for the thread that writes.
    pub thread: AtomicU32,
}

/// Words that one side of a link between neighbours publishes to the other. Those that change with
/// each message lie apart, so that the rest stays in both caches.
#[derive(Default)]
#[repr(C)]
pub struct Board {
    /// The unclaimed chunks of the message that this side is receiving.
    pub claims: Alone<AtomicU32>,
    /// Odd while this side writes through its window.
    pub copying: Alone<AtomicU32>,
    pub window: Alone<Window>,
    /// Rises before this side ends an offer that the other may still be reading.
    pub epoch: AtomicU32,
    /// Rises when this side takes back its invitations to assist.
    pub revocations: AtomicU32,
    /// This side has let go of the link, so the other may start no copy.
    pub is_shut: AtomicU32,
    /// This side's worker ends in good order. Its ring may have no room to say so.
    pub has_left: AtomicU32,
    /// A bit for each class of length in which this side wants large messages without an offer.
    pub welcome: AtomicU32,
}

impl Board {
    /// Closes the window of a neighbour that is writing under `permit`, or under any. The permit
    /// must have been withdrawn. Returns the value that `copying` has until that step is over.
    pub fn close_window(&self, permit: Option<Permit>) -> Option<u32> {
        let step = self.copying.load(SeqCst);
        let is_meant = |permit: Permit| self.window.permit.load(Acquire) == permit.word();
        if step.is_multiple_of(2) || !permit.is_none_or(is_meant) {
            return None;
        }
        self.window.length.swap(0, SeqCst);
        Some(step)
    }
}

/// A peer whose memory can be read and written without its help.
#[derive(Clone, Copy)]
pub struct Neighbour<'a> {
    pub ours: &'a Board,
    pub theirs: &'a Board,
    pub keys: &'a [KeySlot],
}

impl Neighbour<'_> {
    #[inline]
    pub(crate) fn is_shut(&self) -> bool {
        self.theirs.is_shut.load(SeqCst) != 0
    }

    pub(crate) fn has_left(&self) -> bool {
        self.theirs.has_left.load(SeqCst) != 0
    }

    /// Writes to the neighbour for as long as `permit` holds, and else gives `CANCELED`.
    ///
    /// # Safety
    /// `local` holds `length` bytes, and the permit covers the place at `remote` while `holds`.
    pub unsafe fn write(
        &self,
        link: &impl Link,
        (local, length): (*const u8, usize),
        remote: u64,
        permit: Permit,
        holds: impl Fn() -> bool,
    ) -> Result {
        let Board { window, copying, .. } = self.ours;
        let (mut done, mut retries) = (0, 0);
        while done < length {
            let most = (length - done).min(STEP);
            window.address.store((remote as usize).wrapping_add(done), Relaxed);
            window.length.store(most, Relaxed);
            window.permit.store(permit.word(), Release);
            // Either the owner sees this and closes the window, or the check sees its withdrawal.
            copying.fetch_add(1, SeqCst);
            let written = if holds() && !self.is_shut() {
                // SAFETY: the step lies within the range that the caller promised.
                unsafe { link.write(local.add(done), most) }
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
}
