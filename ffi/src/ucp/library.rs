//! Facts about the library itself.

use core::ffi::{c_char, c_uint};

use super::api_fn::ApiFn;
use crate::abi::*;
use crate::platform::WIDEST_THREAD_MODE;

/// Gives the UCX release whose API this library implements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_version(
    major_version: *mut c_uint,
    minor_version: *mut c_uint,
    release_number: *mut c_uint,
) {
    let parts =
        [(major_version, UCP_API_MAJOR), (minor_version, UCP_API_MINOR), (release_number, 0)];
    for (place, number) in parts.into_iter().filter(|(place, _)| !place.is_null()) {
        // SAFETY: it is not null, so it is writable.
        unsafe { place.write(number) };
    }
}

/// The numbers of `ucp_get_version` as text, which the library owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_version_string() -> *const c_char {
    const { assert!(UCP_API_MAJOR == 1 && UCP_API_MINOR == 22) };
    c"1.22.0".as_ptr()
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_lib_query(attr: *mut ucp_lib_attr_t) -> ucs_status_t {
    ApiFn("ucp_lib_query").status(|api| {
        // SAFETY: it is null or valid.
        let attr = unsafe { api.output(attr, "attr") }?;
        if attr.field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL != 0 {
            attr.max_thread_level = WIDEST_THREAD_MODE;
        }
        Ok(())
    })
}
