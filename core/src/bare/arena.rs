//! A fixed piece of memory as a source of chunks.
//!
//! A first-fit allocator. Its free list is sorted by address and lies in the gaps themselves.
//! Adjacent gaps are merged, so an arena that has got everything back is one gap again.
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
        if layout.align() > GRAIN {
            return None;
        }
        let mut link = &self.first;
        loop {
            let start = link.get()?;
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

#[cfg(test)]
mod tests {
    use core::alloc::Layout;
    use core::ptr::NonNull;
    use std::vec::Vec;

    use super::Arena;
    use crate::Source;
    use crate::base::testing::for_seeds;

    #[test]
    fn an_arena_hands_out_each_byte_once_and_ends_whole() {
        for_seeds(20, |below| {
            let (offset, length) = (below(16), Arena::OVERHEAD + below(4000));
            let memory = NonNull::from(&mut std::vec![0_u8; offset + length].leak()[offset..]);
            let bounds = memory.addr().get()..=memory.addr().get() + length;
            // SAFETY: the memory is leaked, and long enough.
            let arena = unsafe { Arena::within(memory) };
            let whole = arena.spare();
            assert!(whole + Arena::OVERHEAD >= length - length % 16);
            let give = |(chunk, layout, fill): (NonNull<[u8]>, Layout, u8)| {
                // SAFETY: the chunk was taken with this layout, and filled.
                unsafe {
                    assert!(chunk.as_ref().iter().all(|&byte| byte == fill));
                    arena.give(chunk.cast(), layout);
                }
            };
            let mut held = Vec::new();
            for round in 0..2000 {
                let layout = Layout::from_size_align(below(300), 1 << below(5)).unwrap();
                if !held.is_empty() && below(2) == 0 {
                    give(held.swap_remove(below(held.len())));
                } else if let Some(start) = arena.take(layout) {
                    let at = start.addr().get();
                    assert!(bounds.contains(&at) && bounds.contains(&(at + layout.size())));
                    assert_eq!(at % layout.align(), 0);
                    // SAFETY: the chunk is that long.
                    unsafe { start.write_bytes(round as u8, layout.size()) };
                    held.push((
                        NonNull::slice_from_raw_parts(start, layout.size()),
                        layout,
                        round as u8,
                    ));
                }
                let taken = held.iter().map(|(chunk, ..)| Arena::footprint(chunk.len().max(1)));
                assert_eq!(arena.spare() + taken.sum::<usize>(), whole);
            }
            held.into_iter().for_each(give);
            assert!(arena.take(Layout::from_size_align(16, 32).unwrap()).is_none());
            assert!(arena.take(Layout::array::<u8>(whole + 1).unwrap()).is_none());
            assert_eq!(arena.take(Layout::array::<u8>(whole).unwrap()).is_some(), whole > 0);
        });
    }
}
