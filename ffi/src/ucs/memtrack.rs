//! Allocations that a program reports. They go to the log, at the level TRACE.

use core::ffi::{c_char, c_void};

use ferrolane::internal::log;

use super::c_text;

/// Notes in the log that the caller has allocated `size` bytes for `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_memtrack_allocated(
    ptr: *mut c_void,
    size: usize,
    name: *const c_char,
) {
    // SAFETY: the name is a C string or null.
    log!(Trace, "allocated {size} bytes at {ptr:p} for {}", unsafe { c_text::text(name) });
}

/// Notes in the log that the caller is about to free `ptr`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_memtrack_releasing(ptr: *mut c_void) {
    log!(Trace, "releasing {ptr:p}");
}
