//! Where memory comes from: the heap on Linux, an arena on a microcontroller.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::ptr::NonNull;

/// The slow path behind every pool.
///
/// # Safety
/// A chunk fits its layout and belongs to the taker alone until it is given back.
pub unsafe trait Source {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>>;

    /// # Safety
    /// `chunk` came from `take` with this layout, and is not used again.
    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout);
}
