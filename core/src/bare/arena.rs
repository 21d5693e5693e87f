//! A fixed piece of memory as a source of chunks.
//!
//! The gaps are listed by address, inside the memory itself. The first that fits is cut, and
//! neighbours are joined, so an arena that has got everything back is whole again.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use crate::Source;

/// Every chunk is aligned to this, and a multiple of it.
const GRAIN: usize = 16;

struct Gap {
    next: Cell<Option<NonNull<Gap>>>,
    size: Cell<usize>,
}

pub struct Arena {
    first: Cell<Option<NonNull<Gap>>>,
}

impl Arena {
    /// What an arena takes for itself, if its memory starts at any address.
    pub const OVERHEAD: usize = 2 * GRAIN;

    /// What a chunk of this size takes.
    pub const fn footprint(size: usize) -> usize {
        size.next_multiple_of(GRAIN)
    }

    /// Makes an arena at the start of `memory`, to hand out the rest.
    ///
    /// # Safety
    /// The memory is at least `OVERHEAD` long, and the arena's alone while that is used.
    pub unsafe fn within(memory: NonNull<[u8]>) -> &'static Arena {
        let padding = memory.addr().get().wrapping_neg() % GRAIN;
        let size = (memory.len() - padding) / GRAIN * GRAIN - GRAIN;
        // SAFETY: both places are aligned and inside the memory.
        unsafe {
            let arena = memory.cast::<Arena>().byte_add(padding);
            arena.write(Arena { first: Cell::new(None) });
            if size > 0 {
                arena.as_ref().add_gap(arena.byte_add(GRAIN).cast(), size);
            }
            arena.as_ref()
        }
    }

    /// The bytes that are not taken.
    pub fn spare(&self) -> usize {
        // SAFETY: a listed gap lies in memory that nobody has taken.
        let read = |gap: Option<NonNull<Gap>>| gap.map(|gap| unsafe { gap.as_ref() });
        let gaps = core::iter::successors(read(self.first.get()), |gap| read(gap.next.get()));
        gaps.map(|gap| gap.size.get()).sum()
    }

    /// # Safety
    /// The bytes are whole grains of this arena, in no gap, and not used again.
    unsafe fn add_gap(&self, new: NonNull<Gap>, size: usize) {
        let (mut link, mut before) = (&self.first, None);
        // SAFETY: listed gaps are valid, and the caller gives up the place for the new one.
        unsafe {
            while let Some(gap) = link.get().filter(|&gap| gap < new) {
                (link, before) = (&gap.as_ref().next, Some(gap));
            }
            new.write(Gap { next: Cell::new(link.replace(Some(new))), size: Cell::new(size) });
            for gap in [Some(new), before].into_iter().flatten() {
                let Gap { next, size } = gap.as_ref();
                if let Some(touching) = next.get().filter(|&next| next == gap.byte_add(size.get()))
                {
                    size.set(size.get() + touching.as_ref().size.get());
                    next.set(touching.as_ref().next.get());
                }
            }
        }
    }
}

// SAFETY: a chunk is cut from a gap, and is in none until it is given back.
unsafe impl Source for Arena {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let size = Self::footprint(layout.size().max(1));
        let mut link = &self.first;
        loop {
            let start = link.get().filter(|_| layout.align() <= GRAIN)?;
            // SAFETY: a listed gap is valid.
            let gap = unsafe { start.as_ref() };
            if let Some(left) = gap.size.get().checked_sub(size) {
                link.set(gap.next.get());
                if left > 0 {
                    // SAFETY: this is the rest of the gap, which is no longer listed.
                    unsafe { self.add_gap(start.byte_add(size), left) };
                }
                return Some(start.cast());
            }
            link = &gap.next;
        }
    }

    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout) {
        // SAFETY: `take` cut this much for the layout.
        unsafe { self.add_gap(chunk.cast(), Self::footprint(layout.size().max(1))) };
    }
}
