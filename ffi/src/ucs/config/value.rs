//! What the kinds of plain value share: the step between C's untyped pointers and a Rust value.

use core::ffi::{c_char, c_int, c_void};

use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_OK, ucs_status_t};
use crate::ucs::c_text;

/// Stores what `parse` makes of the trimmed, lower-case text. Returns 1, or 0 if that is nothing.
///
/// # Safety
/// `text` is null or a string, and `value` is null or has room for a `T`.
pub(super) unsafe fn read<T>(
    text: *const c_char,
    value: *mut c_void,
    parse: impl FnOnce(&str) -> Option<T>,
) -> c_int {
    if text.is_null() || value.is_null() {
        return 0;
    }
    // SAFETY: neither is null.
    unsafe {
        let Some(parsed) = parse(&c_text::text(text).trim().to_ascii_lowercase()) else { return 0 };
        value.cast::<T>().write_unaligned(parsed);
    }
    1
}

/// Stores the text that `show` gives for the value. Returns 1, or 0 without a value.
///
/// # Safety
/// `buffer` is null or has room for `capacity` bytes, and `value` is null or a `T`.
pub(super) unsafe fn write<T: Copy, Text: AsRef<[u8]>>(
    buffer: *mut c_char,
    capacity: usize,
    value: *const c_void,
    show: impl FnOnce(T) -> Text,
) -> c_int {
    if value.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for both.
    unsafe { c_text::store(buffer, capacity, show(value.cast::<T>().read_unaligned())) };
    1
}

/// # Safety
/// Each pointer is null or has room for a `T`.
pub(super) unsafe fn copy<T: Copy>(source: *const c_void, target: *mut c_void) -> ucs_status_t {
    if source.is_null() || target.is_null() {
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: neither is null.
    unsafe { target.cast::<T>().write_unaligned(source.cast::<T>().read_unaligned()) };
    UCS_OK
}
