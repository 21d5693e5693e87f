//! Memory for the objects that the caller holds.

pub use std::boxed::Box;
use std::ffi::c_void;

use ferrolane::internal::reserve::{self, WithReserve};
use ferrolane_core::{Result, Status};
pub use libc::free;

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

pub fn boxed<T>(value: T) -> Result<Box<T>> {
    let boxed = Box::new(value);
    if reserve::contains((&raw const *boxed).cast()) { Err(Status::NO_MEMORY) } else { Ok(boxed) }
}

/// A block for `free`, or null.
pub fn zeroed(length: usize) -> *mut c_void {
    // SAFETY: it has no precondition.
    unsafe { libc::calloc(1, length) }
}
