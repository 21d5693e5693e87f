//! Somebody else's static library, with an allocator of its own and panics that unwind.

use std::alloc::{GlobalAlloc, Layout, System};
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn other_allocations() -> usize {
    ALLOCATOR.0.load(Relaxed)
}

#[unsafe(no_mangle)]
pub extern "C" fn other_throw_and_catch(value: i32) -> i32 {
    let thrown = catch_unwind(|| resume_unwind(Box::new(value))).unwrap_err();
    thrown.downcast().map_or(0, |value| *value)
}
