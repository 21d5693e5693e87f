//! Text on its way between C and Rust.

use core::ffi::{CStr, c_char};
use std::borrow::Cow;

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

/// A C string for comparing or showing. Null reads as empty.
///
/// # Safety
/// As for [`bytes`].
pub unsafe fn text<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: the contract is the same.
    String::from_utf8_lossy(unsafe { bytes(string) })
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

/// Collects what `fill` stores in a buffer of a given capacity, however long that is.
pub fn collect(mut fill: impl FnMut(*mut c_char, usize)) -> Vec<u8> {
    let mut capacity = 1024;
    loop {
        let mut buffer = vec![0u8; capacity];
        fill(buffer.as_mut_ptr().cast(), capacity);
        let length = buffer.iter().position(|&byte| byte == 0).unwrap_or(capacity);
        if length + 1 < capacity {
            buffer.truncate(length);
            return buffer;
        }
        capacity *= 4;
    }
}

/// `content` with a zero after it.
pub fn terminated(content: &[u8]) -> Vec<c_char> {
    content.iter().map(|&byte| byte as c_char).chain([0]).collect()
}
