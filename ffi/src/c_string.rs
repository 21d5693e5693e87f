//! C strings, as far as they need no heap.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

/// The bytes of a C string. Null reads as empty.
///
/// # Safety
/// `string` is null, or terminated and unchanged for `'a`.
pub unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for a string that is not null.
    unsafe { CStr::from_ptr(string) }.to_bytes()
}

/// Stores as much of `content` as fits before a terminating zero.
///
/// # Safety
/// `buffer` is null or has room for `capacity` bytes.
pub unsafe fn store(buffer: *mut c_char, capacity: usize, content: impl AsRef<[u8]>) {
    if buffer.is_null() || capacity == 0 {
        return;
    }
    let content = content.as_ref();
    let length = content.len().min(capacity - 1);
    // SAFETY: `length + 1` bytes fit, and `copy_from` allows an overlap.
    unsafe {
        buffer.copy_from(content.as_ptr().cast(), length);
        buffer.add(length).write(0);
    }
}
