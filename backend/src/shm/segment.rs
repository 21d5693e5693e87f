//! The memory that two neighbours share: a few words for each, then a ring each way.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use ferrolane_core::link::Board;
use ferrolane_core::ring;

use crate::sys::memory::{Mapping, sealed_file};

const HEADER: usize = 4096;
pub const SMALLEST_RING: usize = 32 << 10;
const LARGEST_RING: usize = 16 << 20;

/// Two lines, because processors fetch lines in pairs.
#[repr(C, align(128))]
pub struct Alone<T>(pub T);

#[repr(C)]
pub struct Signals {
    /// This side wants its doorbell rung for the next frame.
    pub resting: AtomicU32,
    /// This side wants to be woken when its ring has room again.
    pub wants_room: AtomicU32,
    /// This lane's bit on this side's doorbell.
    pub bell: AtomicU64,
}

#[repr(C)]
pub struct Side {
    pub signals: Alone<Signals>,
    /// How far this side has read.
    consumed: Alone<AtomicU32>,
    pub board: Alone<Board>,
}

pub struct Segment {
    mapping: Mapping,
    ring_size: usize,
    /// The sides of this worker and of its peer, which are one for a worker's link to itself.
    ours: usize,
    theirs: usize,
    /// Set by the service thread when the peer is gone.
    pub ended: AtomicBool,
}

impl Segment {
    fn new(mapping: Mapping, ours: usize, theirs: usize) -> io::Result<Segment> {
        let ring_size = (mapping.length() - HEADER) / 2;
        if !ring_size.is_power_of_two() || !(SMALLEST_RING..=LARGEST_RING).contains(&ring_size) {
            return Err(io::Error::other("the peer's rings have an impossible size"));
        }
        Ok(Segment { mapping, ring_size, ours, theirs, ended: AtomicBool::new(false) })
    }

    /// The caller's end, and the file for the other.
    pub fn create(ring_size: usize) -> io::Result<(Segment, OwnedFd)> {
        let file = sealed_file(c"ferrolane-rings", HEADER + 2 * ring_size)?;
        Ok((Segment::new(Mapping::of_file(&file, HEADER, true)?, 0, 1)?, file))
    }

    pub fn open(file: &OwnedFd) -> io::Result<Segment> {
        Segment::new(Mapping::of_file(file, HEADER, true)?, 1, 0)
    }

    pub fn to_self(ring_size: usize) -> io::Result<Segment> {
        Segment::new(Mapping::private(HEADER + 2 * ring_size)?, 0, 0)
    }

    fn side(&self, side: usize) -> &Side {
        // SAFETY: the header is mapped and has room for both sides, which hold only atomics.
        unsafe { self.mapping.start().cast::<Side>().add(side).as_ref() }
    }

    pub fn ours(&self) -> &Side {
        self.side(self.ours)
    }

    pub fn theirs(&self) -> &Side {
        self.side(self.theirs)
    }

    /// The ring that we read, and the one that we write.
    ///
    /// # Safety
    /// They are used only while the segment lives.
    pub unsafe fn rings(&self) -> [ring::Shared; 2] {
        // SAFETY: each ring is a power of two that lies in the mapping, on a page boundary.
        [self.ours, self.theirs].map(|reader| unsafe {
            let start = self.mapping.start().add(HEADER + reader * self.ring_size);
            ring::Shared::new(start, self.ring_size, (&self.side(reader).consumed.0).into())
        })
    }

    /// Waits until the copy that a live peer is making to or from this process has ended.
    pub fn wait_out_copy(&self) {
        let copying = &self.theirs().board.0.copying;
        let seen = copying.load(Ordering::SeqCst);
        while seen % 2 == 1
            && copying.load(Ordering::Acquire) == seen
            && !self.ended.load(Ordering::Relaxed)
        {
            std::thread::yield_now();
        }
    }
}
