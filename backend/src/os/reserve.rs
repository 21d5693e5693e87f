//! The C library's heap, with a reserve for when it has run out.
//!
//! Rust ends the process if a small allocation fails, such as that of a log line or of a handshake's
//! task. The reserve serves those. An allocation that can report a lack of memory instead returns
//! a block of the reserve at once, and fails.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use ferrolane_core::Source;
use ferrolane_core::bare::Arena;

/// The reserve lies in `.bss`, so it takes no memory until it is used.
const SIZE: usize = 512 << 10;

struct Reserve {
    memory: UnsafeCell<[u8; SIZE]>,
    arena: Mutex<Option<&'static Arena>>,
}

// SAFETY: the arena is used only under the lock, and each chunk of the memory has one owner.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve { memory: UnsafeCell::new([0; SIZE]), arena: Mutex::new(None) };

#[cold]
fn with_arena<R>(act: impl FnOnce(&Arena) -> R) -> R {
    let mut arena = RESERVE.arena.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the memory is static, and this is the only arena that is made in it.
    act(arena.get_or_insert_with(|| unsafe {
        Arena::within(NonNull::new_unchecked(RESERVE.memory.get()))
    }))
}

/// Whether this block came from the reserve, because the heap was exhausted.
#[inline]
pub fn contains(block: *const u8) -> bool {
    block.addr().wrapping_sub(RESERVE.memory.get().addr()) < SIZE
}

/// The allocator of the C libraries. A Rust program keeps its own.
pub struct WithReserve;

// SAFETY: each block comes from the system or from the arena, and goes back to the same.
unsafe impl GlobalAlloc for WithReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` has our caller pass a layout whose size is not zero.
        let block = unsafe { System.alloc(layout) };
        if !block.is_null() {
            return block;
        }
        with_arena(|arena| arena.take(layout)).map_or(block, NonNull::as_ptr)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` has our caller pass a layout whose size is not zero.
        let block = unsafe { System.alloc_zeroed(layout) };
        if !block.is_null() {
            return block;
        }
        let Some(spare) = with_arena(|arena| arena.take(layout)) else { return block };
        // SAFETY: the arena has just given that many bytes.
        unsafe { spare.write_bytes(0, layout.size()) };
        spare.as_ptr()
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !contains(block) {
            // SAFETY: the block is outside the reserve, so `System` allocated it with this layout.
            let resized = unsafe { System.realloc(block, layout, size) };
            if !resized.is_null() {
                return resized;
            }
        }
        // SAFETY: the caller promises a valid size. The old block is still live, and apart from the new.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is live, so not null, and its address says where it came from.
        unsafe {
            if contains(block) {
                with_arena(|arena| arena.give(NonNull::new_unchecked(block), layout));
            } else {
                System.dealloc(block, layout);
            }
        }
    }
}
