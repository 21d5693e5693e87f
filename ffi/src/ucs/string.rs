//! Sizes as text, and bounded copies.

use core::ffi::{c_char, c_void};

use super::c_text;
use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_OK, ucs_status_t};

pub struct ucs_string_buffer;
/// Appears in the types of some callbacks. Ferrolane never makes one.
pub type ucs_string_buffer_t = ucs_string_buffer;

const INFINITE: usize = usize::MAX;
const AUTOMATIC: usize = usize::MAX - 1;
const UNITS: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];

/// Reads the likes of `512`, `8k`, `1MB`, `inf` and `auto`.
pub(super) fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_uppercase();
    match text.as_str() {
        "INF" | "-1" => return Some(INFINITE),
        "AUTO" => return Some(AUTOMATIC),
        _ => {}
    }
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.strip_suffix('B').unwrap_or(unit);
    let power = UNITS.iter().position(|&known| known == unit)?;
    digits.parse::<usize>().ok()?.checked_mul(1usize.checked_shl(10 * power as u32)?)
}

/// Writes a size in the largest unit that loses nothing.
pub(super) fn format_size(size: usize) -> String {
    match size {
        INFINITE => "inf".into(),
        AUTOMATIC => "auto".into(),
        0 => "0".into(),
        _ => {
            let power = size.trailing_zeros() / 10;
            format!("{}{}", size >> (10 * power), UNITS[power as usize])
        }
    }
}

/// Reads a size such as `8k`, `1MB`, `inf` or `auto` into the `size_t` at `dest`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_str_to_memunits(
    buf: *const c_char,
    dest: *mut c_void,
) -> ucs_status_t {
    // SAFETY: `buf` is a C string or null.
    match parse_size(&unsafe { c_text::text(buf) }) {
        Some(size) if !dest.is_null() => {
            // SAFETY: the caller gave a place for a size.
            unsafe { dest.cast::<usize>().write_unaligned(size) };
            UCS_OK
        }
        _ => UCS_ERR_INVALID_PARAM,
    }
}

/// Stores a size in the largest unit that divides it, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_memunits_to_str(
    value: usize,
    buf: *mut c_char,
    max: usize,
) -> *mut c_char {
    // SAFETY: the caller's buffer has room for `max` bytes.
    unsafe { c_text::store(buf, max, format_size(value)) };
    buf
}

/// Stores two sizes as `1K..inf`, or one if they are equal, and returns `buf`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_memunits_range_str(
    range_start: usize,
    range_end: usize,
    buf: *mut c_char,
    max: usize,
) -> *const c_char {
    let mut range = format_size(range_start);
    if range_end != range_start {
        range = format!("{range}..{}", format_size(range_end));
    }
    // SAFETY: the caller's buffer has room for `max` bytes.
    unsafe { c_text::store(buf, max, range) };
    buf
}

/// Copies at most `len - 1` bytes, always terminates them, and returns `dst`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_strncpy_safe(
    dst: *mut c_char,
    src: *const c_char,
    len: usize,
) -> *mut c_char {
    if dst.is_null() || len == 0 {
        return dst;
    }
    // SAFETY: `dst` has room for `len` bytes. `src` may lack a zero, so no more than fits is read.
    unsafe {
        let mut length = 0;
        if !src.is_null() {
            length = libc::strnlen(src, len - 1);
            dst.copy_from(src, length);
        }
        dst.add(length).write(0);
    }
    dst
}
