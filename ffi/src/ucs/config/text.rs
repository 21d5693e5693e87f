//! Strings as settings, and the functions that suit any kind.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use super::value;
use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_ERR_NO_MEMORY, UCS_OK, ucs_status_t};
use crate::ucs::c_text;
use crate::ucs::string::ucs_string_buffer_t;

/// A `char *` from `malloc`, with the text exactly as given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_string(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    if buf.is_null() {
        return 0;
    }
    // SAFETY: `buf` is a string, and `dest` has room for a pointer.
    unsafe { c_int::from(ucs_config_clone_string((&raw const buf).cast(), dest, arg) == UCS_OK) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_string(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `src` is a pointer to a string.
    unsafe { value::write(buf, max, src, |string| c_text::bytes(string)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_string(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    if src.is_null() || dest.is_null() {
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: `src` is a pointer to a string or null, and `dest` has room for a pointer.
    unsafe {
        let original = src.cast::<*const c_char>().read();
        let copy = if original.is_null() { null_mut() } else { libc::strdup(original) };
        dest.cast::<*mut c_char>().write(copy);
        if copy.is_null() && !original.is_null() { UCS_ERR_NO_MEMORY } else { UCS_OK }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_string(ptr: *mut c_void, _arg: *const c_void) {
    if ptr.is_null() {
        return;
    }
    // SAFETY: `ptr` is a pointer that came from `malloc`.
    unsafe { libc::free(ptr.cast::<*mut c_void>().replace(null_mut())) }
}

/// The `help` of a kind whose `arg` is the description of its syntax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_generic(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: `arg` is a string, and `buf` has room for `max` bytes.
    unsafe { c_text::store(buf, max, c_text::bytes(arg.cast())) }
}

/// The `release` of a kind that owns no memory.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_config_release_nop(_ptr: *mut c_void, _arg: *const c_void) {}

/// The `doc` of a kind that adds nothing to its field's text.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_config_doc_nop(_strb: *mut ucs_string_buffer_t, _arg: *const c_void) {}
