//! Memory for the objects that the caller holds, from the arena.

use core::alloc::Layout;
use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};

use ferrolane_core::bare::Arena;
use ferrolane_core::{Result, Source, Status};

use super::board::setup;

/// Before a block stands its size, since `free` is not told.
const PREFIX: usize = 8;

/// As much of `alloc`'s box as the calls use.
pub struct Box<T>(NonNull<T>);

pub fn boxed<T>(value: T) -> Result<Box<T>> {
    let chunk = setup().and_then(|setup| setup.arena.take(Layout::new::<T>()));
    let place = chunk.ok_or(Status::NO_MEMORY)?.cast::<T>();
    // SAFETY: the chunk fits a `T`.
    unsafe { place.write(value) };
    Ok(Box(place))
}

impl<T> Box<T> {
    pub fn into_raw(this: Self) -> *mut T {
        core::mem::ManuallyDrop::new(this).0.as_ptr()
    }

    /// # Safety
    /// It came from `into_raw`, and is taken back once.
    pub unsafe fn from_raw(value: *mut T) -> Self {
        // SAFETY: `into_raw` gives no null.
        Box(unsafe { NonNull::new_unchecked(value) })
    }
}

impl<T> Drop for Box<T> {
    fn drop(&mut self) {
        // SAFETY: `boxed` took the chunk with this layout, and wrote the value.
        unsafe {
            self.0.drop_in_place();
            setup().inspect(|setup| setup.arena.give(self.0.cast(), Layout::new::<T>()));
        }
    }
}

/// What a block of this length takes of the arena.
pub const fn footprint(length: usize) -> usize {
    Arena::footprint(PREFIX + length)
}

fn zeroed_in(arena: &Arena, length: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(length.checked_add(PREFIX)?, PREFIX).ok()?;
    let chunk = arena.take(layout)?;
    // SAFETY: the chunk has room for the prefix and the block.
    unsafe {
        chunk.cast::<usize>().write(layout.size());
        chunk.add(PREFIX).write_bytes(0, length);
        Some(chunk.add(PREFIX))
    }
}

/// Zeroed room for `count` items, which is never freed.
pub(super) fn table<T>(arena: &Arena, count: usize) -> Result<NonNull<[T]>> {
    let start = zeroed_in(arena, count * size_of::<T>()).ok_or(Status::NO_MEMORY)?;
    Ok(NonNull::slice_from_raw_parts(start.cast(), count))
}

/// A block for `free`, or null.
pub fn zeroed(length: usize) -> *mut c_void {
    let block = setup().and_then(|setup| zeroed_in(setup.arena, length));
    block.map_or(null_mut(), |block| block.as_ptr().cast())
}

/// # Safety
/// The block is null or came from `zeroed`, and is not used again.
pub unsafe fn free(block: *mut c_void) {
    let Some((block, setup)) = NonNull::new(block.cast::<u8>()).zip(setup()) else { return };
    // SAFETY: `zeroed_in` made this layout, and stored its size.
    unsafe {
        let chunk = block.sub(PREFIX);
        setup.arena.give(chunk, Layout::from_size_align_unchecked(chunk.cast().read(), PREFIX));
    }
}
