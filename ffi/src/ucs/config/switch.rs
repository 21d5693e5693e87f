//! Settings that are on or off, some with a third way.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::value;
use crate::abi::{UCS_AUTO, UCS_CONFIG_AUTO, UCS_CONFIG_OFF, UCS_NO, UCS_TRY, UCS_YES};

fn parse_bool(text: &str) -> Option<c_uint> {
    match text {
        "y" | "yes" | "on" | "1" => Some(UCS_YES),
        "n" | "no" | "off" | "0" => Some(UCS_NO),
        _ => None,
    }
}

fn parse_ternary(text: &str) -> Option<c_uint> {
    if matches!(text, "try" | "maybe") { Some(UCS_TRY) } else { parse_bool(text) }
}

fn parse_ternary_auto(text: &str) -> Option<c_uint> {
    if text == "auto" { Some(UCS_AUTO) } else { parse_ternary(text) }
}

fn format_ternary_auto(choice: c_uint) -> &'static str {
    match choice {
        UCS_NO => "n",
        UCS_TRY => "try",
        UCS_AUTO => "auto",
        _ => "y",
    }
}

fn parse_on_off_auto(text: &str) -> Option<c_uint> {
    if matches!(text, "auto" | "try" | "maybe") { Some(UCS_CONFIG_AUTO) } else { parse_bool(text) }
}

fn format_on_off_auto(choice: c_uint) -> &'static str {
    match choice {
        UCS_CONFIG_OFF => "off",
        UCS_CONFIG_AUTO => "auto",
        _ => "on",
    }
}

/// An `int`: `y`, `yes`, `on` or `1`; `n`, `no`, `off` or `0`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bool(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an int.
    unsafe { value::read::<c_uint>(buf, dest, parse_bool) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bool(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an int.
    unsafe { value::write(buf, max, src, |flag: c_int| if flag == 0 { "n" } else { "y" }) }
}

/// A `ucs_ternary_auto_value_t`: a boolean or `try`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ternary(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an enum.
    unsafe { value::read::<c_uint>(buf, dest, parse_ternary) }
}

/// A `ucs_ternary_auto_value_t`: a boolean, `try` or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_ternary_auto(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an enum.
    unsafe { value::read::<c_uint>(buf, dest, parse_ternary_auto) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_ternary_auto(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an enum.
    unsafe { value::write(buf, max, src, format_ternary_auto) }
}

/// A `ucs_on_off_auto_value_t`: a boolean or `auto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_on_off_auto(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `dest` has room for an enum.
    unsafe { value::read::<c_uint>(buf, dest, parse_on_off_auto) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_on_off_auto(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is an enum.
    unsafe { value::write(buf, max, src, format_on_off_auto) }
}
