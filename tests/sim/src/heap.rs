//! A source of memory that counts its chunks, spoils the returned ones, and can run dry.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::Cell;
use std::ptr::NonNull;

use ferrolane_core::Source;

/// A peer may announce any length, and this heap is smaller than that.
const LARGEST: usize = 4 << 20;
const SPOILT: usize = 4096;

#[derive(Default)]
pub struct Heap {
    chunks: Cell<usize>,
    pub is_dry: Cell<bool>,
}

impl Heap {
    /// The thread's own heap of that number.
    pub fn numbered(number: usize) -> &'static Heap {
        thread_local!(static HEAPS: &'static [Heap] = Vec::from_iter((0..1024).map(|_| Heap::default())).leak());
        &HEAPS.with(|heaps| *heaps)[number]
    }

    /// How many chunks are out.
    pub fn chunks(&self) -> usize {
        self.chunks.get()
    }
}

// SAFETY: the chunks are the global allocator's.
unsafe impl Source for Heap {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        assert_ne!(layout.size(), 0);
        if self.is_dry.get() || layout.size() > LARGEST {
            return None;
        }
        self.chunks.set(self.chunks.get() + 1);
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { alloc(layout) })
    }

    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout) {
        self.chunks.set(self.chunks.get() - 1);
        // SAFETY: `take` allocated the chunk with this layout.
        unsafe {
            std::hint::black_box(chunk).write_bytes(0xdd, layout.size().min(SPOILT));
            dealloc(std::hint::black_box(chunk).as_ptr(), layout);
        }
    }
}
