//! A structure of settings as one setting of another.

use core::ffi::{c_char, c_int, c_void};

use ferrolane::internal::log;

use super::field::{Setting, settings, table};
use super::options::{
    assign_matching, ucs_config_parser_clone_opts, ucs_config_parser_release_opts,
};
use crate::abi::{UCS_ERR_NO_ELEM, ucs_status_t};
use crate::ucs::c_text;

fn amend(settings: &[Setting], amendments: &str) -> bool {
    amendments.split(';').filter(|amendment| !amendment.trim().is_empty()).all(|amendment| {
        let result = match amendment.split_once('=') {
            Some((name, text)) => assign_matching(settings, name.trim(), text.as_bytes()),
            None => Err(UCS_ERR_NO_ELEM),
        };
        if result == Err(UCS_ERR_NO_ELEM) {
            log!(Error, "\"{amendment}\" is not NAME=value with a name from this table");
        }
        result.is_ok()
    })
}

/// Amends a filled structure, which the table `arg` describes, by `NAME=value;NAME=value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_table(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    if dest.is_null() {
        return 0;
    }
    // SAFETY: `arg` is the table that describes `dest`, which is filled.
    unsafe { amend(&settings(dest, table(arg.cast()), &[]), &c_text::text(buf)).into() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_table(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: `arg` is the table that describes both.
    unsafe { ucs_config_parser_clone_opts(src, dest, arg.cast_mut().cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_table(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: `arg` is the table that describes `ptr`.
    unsafe { ucs_config_parser_release_opts(ptr, arg.cast_mut().cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_table(buf: *mut c_char, max: usize, _arg: *const c_void) {
    // SAFETY: `buf` has room for `max` bytes.
    unsafe { c_text::store(buf, max, "Table") }
}
