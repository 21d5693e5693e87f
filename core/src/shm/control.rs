//! The control block: what two local peers publish to each other to make CMA safe.
//!
//! Neither waits for a peer that is stopped. A reader checks after its copy that the source was
//! still valid. A writer puts its destination in a [`Window`], which the kernel reads only as the
//! copy begins and which the memory's owner may close. So the owner waits at most for one system
//! call that has begun.

use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::regions::KeySlot;

/// Two cache lines, because processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct CachePadded<T>(pub T);

impl<T> core::ops::Deref for CachePadded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// What gives a local peer the right to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Permit {
    /// A `CoopRtr`, which asks the sender to copy a part of a message.
    CoopCopy,
    /// The key to the region in this slot.
    Key(u32),
}

impl Permit {
    pub(crate) fn word(self) -> u32 {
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
    /// The platform's id of the thread that writes.
    pub thread: AtomicU32,
}

/// The words that one side of a local link writes and the other reads. Those that change with each
/// message have their own cache lines, so that the rest stays in both caches.
#[derive(Default)]
#[repr(C)]
pub struct ControlBlock {
    /// The unclaimed chunks of the message that this side is receiving.
    pub claims: CachePadded<AtomicUsize>,
    /// Odd while this side writes through its window.
    pub copying: CachePadded<AtomicU32>,
    pub window: CachePadded<Window>,
    /// Rises before this side ends a send whose buffer the other may still be reading.
    pub epoch: AtomicU32,
    /// Rises when this side revokes its `CoopRtr`s.
    pub revocations: AtomicU32,
    /// This side has closed the link, so the other may start no copy.
    pub is_shut: AtomicU32,
    /// This side's worker is being destroyed in order. Its ring may have no room to say so.
    pub has_left: AtomicU32,
    /// A bit for each size class in which this side accepts large messages without an RTS.
    pub eager_grant: AtomicU32,
}

impl ControlBlock {
    /// Closes the window of a peer that is writing under `permit`, or under any. The permit must
    /// have been withdrawn. Returns the value that `copying` has until that write is over.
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
pub struct LocalPeer<'a> {
    pub ours: &'a ControlBlock,
    pub theirs: &'a ControlBlock,
    pub keys: &'a [KeySlot],
}

impl LocalPeer<'_> {
    #[inline]
    pub(crate) fn is_shut(&self) -> bool {
        self.theirs.is_shut.load(SeqCst) != 0
    }

    pub(crate) fn has_left(&self) -> bool {
        self.theirs.has_left.load(SeqCst) != 0
    }
}
