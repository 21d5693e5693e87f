//! Text on its way between C and Rust.

use core::ffi::c_char;
use std::borrow::Cow;

pub use crate::c_string::{bytes, store};

/// A C string for comparing or showing. Null reads as empty.
///
/// # Safety
/// As for [`bytes`].
pub unsafe fn text<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: the contract is the same.
    String::from_utf8_lossy(unsafe { bytes(string) })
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
