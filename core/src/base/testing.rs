//! What the unit tests share: seeded random numbers, a heap that can run dry, and list items.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;
use std::boxed::Box;

use super::{Hook, Hooked, Ref, Source};

/// Runs `test` with the random numbers of each of a few seeds.
pub fn for_seeds(count: u64, test: impl Fn(&mut dyn FnMut(usize) -> usize)) {
    for seed in 1..=count {
        std::println!("seed {seed}");
        let mut state = seed;
        test(&mut |bound| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound
        });
    }
}

#[derive(Default)]
pub struct Heap {
    pub chunks: Cell<usize>,
    pub is_dry: Cell<bool>,
}

pub fn heap() -> &'static Heap {
    Box::leak(Box::default())
}

// SAFETY: the chunks are the global allocator's.
unsafe impl Source for Heap {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        assert_ne!(layout.size(), 0);
        // SAFETY: the size is not zero.
        let chunk = (!self.is_dry.get()).then(|| unsafe { std::alloc::alloc(layout) })?;
        self.chunks.set(self.chunks.get() + 1);
        NonNull::new(chunk)
    }

    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout) {
        self.chunks.set(self.chunks.get() - 1);
        // SAFETY: `take` allocated the chunk with this layout.
        unsafe { std::alloc::dealloc(chunk.as_ptr(), layout) };
    }
}

pub fn leak<T>(value: T) -> Ref<T> {
    // SAFETY: a leaked value is never freed or moved.
    unsafe { Ref::from_raw(NonNull::from(Box::leak(Box::new(value)))) }
}

/// A value that can be on two lists.
pub struct Item<T>(pub T, [Hook<Self>; 2]);

impl<T> Hooked for Item<T> {
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.1[which]
    }
}

pub fn item<T>(value: T) -> Ref<Item<T>> {
    leak(Item(value, [Hook::new(), Hook::new()]))
}
