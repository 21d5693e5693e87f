//! Numbers and sizes as settings.

use core::ffi::{c_char, c_int, c_uint, c_ulong, c_void};

use super::value;
use crate::abi::ucs_status_t;
use crate::ucs::string::{format_size, parse_size};

const INFINITE: c_ulong = c_ulong::MAX;
const AUTOMATIC: c_ulong = c_ulong::MAX - 1;

/// Reads a signed number as C writes it: decimal, `0x` hexadecimal or `0` octal.
fn parse_int(text: &str) -> Option<c_int> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    c_int::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

/// Users write -1 for "no limit", which `scanf` allows.
fn parse_ulong(text: &str) -> Option<c_ulong> {
    if text == "-1" { Some(INFINITE) } else { text.parse().ok() }
}

fn parse_uint(text: &str) -> Option<c_uint> {
    if matches!(text, "inf" | "-1") { Some(c_uint::MAX) } else { text.parse().ok() }
}

fn format_uint(number: c_uint) -> String {
    if number == c_uint::MAX { "inf".into() } else { number.to_string() }
}

fn parse_count(text: &str) -> Option<c_ulong> {
    match text {
        "inf" => Some(INFINITE),
        "auto" => Some(AUTOMATIC),
        _ => parse_ulong(text),
    }
}

fn format_count(count: c_ulong) -> String {
    match count {
        INFINITE => "inf".into(),
        AUTOMATIC => "auto".into(),
        _ => count.to_string(),
    }
}

/// An `int`, in decimal, hexadecimal or octal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_int(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an int.
    unsafe { value::read::<c_int>(buf, dest, parse_int) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_int(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an int.
    unsafe { value::write(buf, max, src, |number: c_int| number.to_string()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_int(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: both have room for an int.
    unsafe { value::copy::<c_int>(src, dest) }
}

/// An `unsigned`, or `inf` for the largest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_uint(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an unsigned.
    unsafe { value::read::<c_uint>(buf, dest, parse_uint) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_uint(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an unsigned.
    unsafe { value::write(buf, max, src, format_uint) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_uint(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: both have room for an unsigned.
    unsafe { value::copy::<c_uint>(src, dest) }
}

/// An `unsigned long`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ulong(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an unsigned long.
    unsafe { value::read::<c_ulong>(buf, dest, parse_ulong) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ulong(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an unsigned long.
    unsafe { value::write(buf, max, src, |number: c_ulong| number.to_string()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_ulong(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: both have room for an unsigned long.
    unsafe { value::copy::<c_ulong>(src, dest) }
}

/// An `unsigned long`, `inf` or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ulunits(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an unsigned long.
    unsafe { value::read::<c_ulong>(buf, dest, parse_count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ulunits(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an unsigned long.
    unsafe { value::write(buf, max, src, format_count) }
}

/// A `size_t`, written as for `ucs_str_to_memunits`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_memunits(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for a size.
    unsafe { value::read::<usize>(buf, dest, parse_size) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_memunits(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is a size.
    unsafe { value::write(buf, max, src, format_size) }
}
