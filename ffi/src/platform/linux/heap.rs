//! Memory for the objects that the caller holds.

pub use std::boxed::Box;
use std::ffi::c_void;

use ferrolane_core::Result;
pub use libc::free;

pub fn boxed<T>(value: T) -> Result<Box<T>> {
    Ok(Box::new(value))
}

/// A block for `free`, or null.
pub fn zeroed(length: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    unsafe { libc::calloc(1, length) }
}
