//! libuct: a transport layer without components, so that programs which link it still start.
#![allow(non_camel_case_types, unsafe_code)]

mod handle;
mod refused;

use core::ffi::c_uint;
use core::ptr::NonNull;

use ferrolane::internal::log;

use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_OK, ucs_status_t};
use handle::uct_component_h;

/// Succeeds with an empty list. Every other call here that returns a status gives
/// `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_query_components(
    components_p: *mut *mut uct_component_h,
    num_components_p: *mut c_uint,
) -> ucs_status_t {
    if components_p.is_null() || num_components_p.is_null() {
        log!(Error, "uct_query_components: pass places for the list and its length, not null");
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: the caller gave places for both results.
    unsafe {
        components_p.write(NonNull::dangling().as_ptr());
        num_components_p.write(0);
    }
    UCS_OK
}

/// Ends the use of a list. An empty one holds no memory.
#[unsafe(no_mangle)]
pub extern "C" fn uct_release_component_list(_components: *mut uct_component_h) {}
