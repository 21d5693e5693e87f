//! The memory that two local workers share: control words for each, a ring each way, a bounce
//! buffer for each, and the transfer buffers. Pages that are never used take no memory.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use ferrolane_core::shm::bounce::{self, BounceBuffer};
use ferrolane_core::shm::ring;
use ferrolane_core::shm::transfer_buffers::{self, Share, TransferBuffers};
use ferrolane_core::shm::{CachePadded, ControlBlock};

use super::revoke;
use crate::os::memory::{Mapping, Placement};
use crate::os::shared::Shared;
use crate::os::{cma, process};

const HEADER: usize = 4096;
pub const SMALLEST_RING: usize = 32 << 10;
const LARGEST_RING: usize = 16 << 20;
/// A process has this many segments with rings of the configured size. Later ones use only
/// `SMALL_RING` bytes of each ring, so that memory stays small with many local peers.
const MOST_LARGE_RINGS: usize = 6;
const SMALL_RING: usize = 64 << 10;
const LARGEST_BOUNCE_BUFFER: usize = 128 << 10;
const BOUNCE_STRIDE: usize = LARGEST_BOUNCE_BUFFER + bounce::OVERHEAD;
/// All but the rings.
const FIXED: usize = HEADER + 2 * BOUNCE_STRIDE + transfer_buffers::BYTES;

static LARGE_RINGS: AtomicUsize = AtomicUsize::new(0);

struct LargeRing;

impl LargeRing {
    fn take() -> Option<LargeRing> {
        let more = |count| (count < MOST_LARGE_RINGS).then_some(count + 1);
        LARGE_RINGS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more).ok().map(|_| LargeRing)
    }
}

impl Drop for LargeRing {
    fn drop(&mut self) {
        LARGE_RINGS.fetch_sub(1, Ordering::Relaxed);
    }
}

#[repr(C)]
pub struct Signals {
    /// This side wants its doorbell rung for the next frame.
    pub wants_doorbell: AtomicU32,
    /// This side wants to be woken when its ring has room again.
    pub wants_room: AtomicU32,
    /// This lane's bit on this side's doorbell.
    pub doorbell_bit: AtomicU64,
    /// Whether this side may use the rings at their full size.
    has_large_ring: AtomicU32,
    /// The address and the value of this side's cookie.
    cookie_address: AtomicU64,
    cookie: AtomicU64,
}

#[repr(C)]
pub struct Side {
    pub signals: CachePadded<Signals>,
    /// How far this side has read.
    counters: CachePadded<ring::Counters>,
    pub control: ControlBlock,
}

pub struct Segment {
    mapping: Mapping,
    ring_size: usize,
    large_ring: Option<LargeRing>,
    /// The indices of this worker's side and of its peer's. They are equal on a link to itself.
    ours: usize,
    theirs: usize,
    /// Set by the service thread when the peer is gone.
    pub ended: AtomicBool,
    /// The peer's process, or zero if it is not known.
    pub pid: i32,
    /// A random word in this process's private memory. The peer reads it by CMA to verify our pid.
    cookie: Box<AtomicU64>,
    /// The peer's last CMA write that is known to be unable to land, though it has not ended.
    pub revoked_step: AtomicU32,
}

impl Drop for Segment {
    /// Revokes the peer's writes. It may still have its link, but no later unmap can find this
    /// segment.
    fn drop(&mut self) {
        self.shut();
        revoke::writes([&*self], None);
    }
}

impl Segment {
    fn new(mapping: Mapping, ours: usize, theirs: usize) -> io::Result<Segment> {
        let ring_size = (mapping.length() - FIXED) / 2;
        if !ring_size.is_power_of_two() || !(SMALLEST_RING..=LARGEST_RING).contains(&ring_size) {
            return Err(io::Error::other("the peer's rings have an impossible size"));
        }
        let (large_ring, (ended, pid, revoked_step)) = (LargeRing::take(), Default::default());
        let cookie = Box::new(AtomicU64::new(process::random()));
        let segment = Segment {
            mapping,
            ring_size,
            large_ring,
            ours,
            theirs,
            ended,
            pid,
            cookie,
            revoked_step,
        };
        let signals = &segment.ours().signals;
        signals
            .cookie_address
            .store(segment.cookie.as_ptr().expose_provenance() as u64, Ordering::Relaxed);
        signals.cookie.store(segment.cookie.load(Ordering::Relaxed), Ordering::Relaxed);
        signals.has_large_ring.store(segment.large_ring.is_some().into(), Ordering::Relaxed);
        Ok(segment)
    }

    /// Whether `pid` names the peer. A word in the segment would prove nothing, since this process
    /// maps that too, and perhaps at the same address.
    pub fn is_shared_with(&self, pid: i32) -> io::Result<bool> {
        let (signals, mut found) = (&self.theirs().signals, [0; size_of::<u64>()]);
        let address = signals.cookie_address.load(Ordering::Relaxed);
        // SAFETY: the array has that length.
        unsafe { cma::read(pid, found.as_mut_ptr(), address, found.len()) }?;
        Ok(u64::from_ne_bytes(found) == signals.cookie.load(Ordering::Relaxed))
    }

    /// Fixes the size of the rings, once both sides have opened the segment.
    pub fn negotiated(mut self, pid: i32) -> Segment {
        self.pid = pid;
        if self.large_ring.is_none()
            || self.theirs().signals.0.has_large_ring.load(Ordering::Relaxed) == 0
        {
            (self.ring_size, self.large_ring) = (self.ring_size.min(SMALL_RING), None);
        }
        self
    }

    pub fn ring_size(&self) -> usize {
        self.ring_size
    }

    /// The dialling side's segment, and the memory to pass to the other side.
    pub fn create(ring_size: usize) -> io::Result<(Segment, Shared)> {
        let (memory, mapping) =
            Shared::create(c"ferrolane-rings", FIXED + 2 * ring_size, Placement::default())?;
        Ok((Segment::new(mapping, 0, 1)?, memory))
    }

    pub fn open(memory: &Shared) -> io::Result<Segment> {
        Segment::new(memory.map(FIXED, true)?, 1, 0)
    }

    pub fn to_self(ring_size: usize) -> io::Result<Segment> {
        let mapping = Mapping::private(FIXED + 2 * ring_size.min(SMALL_RING))?;
        let mut segment = Segment::new(mapping, 0, 0)?;
        segment.large_ring = None;
        Ok(segment)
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
    /// The results are used only while the segment lives.
    pub unsafe fn rings(&self) -> [ring::Pinnable; 2] {
        // SAFETY: each ring is a power of two that lies in the mapping, on a page boundary.
        [self.ours, self.theirs].map(|reader| unsafe {
            let start = self.mapping.start().add(HEADER + reader * self.ring_size);
            ring::Pinnable::new(start, self.ring_size, (&self.side(reader).counters.0).into())
        })
    }

    /// The address at this offset behind the two rings.
    fn behind_rings(&self, offset: usize) -> NonNull<u8> {
        // SAFETY: `new` found the mapping to be two rings longer than the fixed parts.
        unsafe {
            self.mapping.start().add(HEADER + (self.mapping.length() - FIXED) / 2 * 2 + offset)
        }
    }

    /// Our bounce buffer and the peer's.
    ///
    /// # Safety
    /// As for `rings`.
    pub unsafe fn bounce_buffers(&self) -> [BounceBuffer; 2] {
        let room = (self.ring_size / 4).min(LARGEST_BOUNCE_BUFFER);
        // SAFETY: each lies in the mapping, aligned to a cache line.
        [self.ours, self.theirs]
            .map(|side| unsafe { BounceBuffer::new(self.behind_rings(side * BOUNCE_STRIDE), room) })
    }

    /// # Safety
    /// As for `rings`.
    pub unsafe fn transfer_buffers(&self) -> TransferBuffers {
        let is_worth_it = self.ring_size > SMALL_RING;
        let share = if is_worth_it { [Share::Even, Share::Odd][self.ours] } else { Share::Nothing };
        // SAFETY: the buffers lie in the mapping, aligned to a cache line.
        unsafe { TransferBuffers::new(self.behind_rings(2 * BOUNCE_STRIDE), share) }
    }

    /// Forbids the peer to start any CMA copy to or from this process.
    pub fn shut(&self) {
        self.ours().control.is_shut.store(1, Ordering::SeqCst);
    }
}
