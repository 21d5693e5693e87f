//! The two rings between a lane and its line, which last for one conversation.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::Status;
use crate::link::{RxEvent, RxFrame};
use crate::shm::ring::{LINE, Reader, Shared, Writer};

#[derive(Clone, Copy)]
pub struct Rings {
    pub(super) outgoing: Shared,
    pub(super) incoming: Shared,
}

impl Rings {
    /// The memory for two rings of `ring` bytes, and for their counters.
    pub const fn size(ring: usize) -> usize {
        2 * ring + 2 * size_of::<u32>()
    }

    /// # Safety
    /// `ring` is a power of two of at least 512. The `size(ring)` bytes at `start` are aligned to
    /// [`LINE`] and zeroed, and outlast the one `LaneEnd` and the one `Bridge` that use them.
    pub unsafe fn new(start: NonNull<u8>, ring: usize) -> Rings {
        debug_assert!(start.addr().get().is_multiple_of(LINE));
        // SAFETY: both rings and both counters lie within the `size(ring)` bytes of the caller.
        let shared = |index: usize| unsafe {
            Shared::new(start.add(index * ring), ring, start.add(2 * ring).cast().add(index))
        };
        Rings { outgoing: shared(0), incoming: shared(1) }
    }
}

/// The lane's side, with the methods of [`crate::link::Link`].
pub struct LaneEnd {
    writer: Writer<Shared>,
    reader: Reader<Shared>,
    committed: Cell<u32>,
}

impl LaneEnd {
    pub fn new(rings: Rings) -> LaneEnd {
        let (writer, reader) = (Writer::new(rings.outgoing), Reader::new(rings.incoming));
        LaneEnd { writer, reader, committed: Cell::new(0) }
    }

    pub fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.writer.reserve(length)
    }

    pub fn commit(&self, length: usize) {
        self.writer.commit(length);
        self.committed.set(self.committed.get().wrapping_add(1));
    }

    /// How many frames it has sent, to compare with `Bridge::delivered`.
    pub fn committed(&self) -> u32 {
        self.committed.get()
    }

    /// `end` comes from `Bridge::ending`, so every frame before it is in the ring.
    pub fn next(&self, end: Option<Status>) -> RxEvent {
        match self.reader.read() {
            Ok(Some(bytes)) => RxEvent::Frame(RxFrame { bytes, missing: 0 }),
            Ok(None) => end.map_or(RxEvent::Nothing, RxEvent::End),
            Err(_) => RxEvent::End(Status::IO_ERROR),
        }
    }

    /// Returns whether the bridge has more room.
    pub fn release(&self) -> bool {
        self.reader.release()
    }

    pub fn is_empty(&self) -> bool {
        self.reader.is_empty()
    }
}
