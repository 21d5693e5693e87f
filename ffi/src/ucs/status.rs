//! The text of a status.

use core::ffi::c_char;
use std::ffi::CString;
use std::sync::OnceLock;

use crate::abi::ucs_status_t;

/// Describes a status in a few words. The text stays valid for good.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_status_string(status: ucs_status_t) -> *const c_char {
    static UNNAMED: [OnceLock<CString>; 256] = [const { OnceLock::new() }; 256];
    let unnamed = || {
        UNNAMED[usize::from(status.0 as u8)]
            .get_or_init(|| CString::new(status.to_string()).unwrap_or_default())
            .as_c_str()
    };
    status.text().unwrap_or_else(unnamed).as_ptr()
}
