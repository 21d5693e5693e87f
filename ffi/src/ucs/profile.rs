//! UCX's profiler, which UCC starts even when it has nothing to record.

use core::ffi::{c_char, c_uint};
use core::ptr::NonNull;

use ferrolane::internal::log;

use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_ERR_UNSUPPORTED, UCS_OK, c_enum, ucs_status_t};

c_enum! {
    /// The bit numbers in a profiling mode.
    pub enum ucs_profile_mode: c_uint {
        UCS_PROFILE_MODE_ACCUM = 0,
        UCS_PROFILE_MODE_LOG = 1,
        UCS_PROFILE_MODE_LAST = 2,
    }
}

pub struct ucs_profile_context;
/// A profiler that is switched off.
pub type ucs_profile_context_t = ucs_profile_context;

/// Gives a context for the mode 0, "off". Any other mode gets `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_profile_init(
    profile_mode: c_uint,
    _file_name: *const c_char,
    _max_file_size: usize,
    ctx_p: *mut *mut ucs_profile_context_t,
) -> ucs_status_t {
    if ctx_p.is_null() {
        log!(Error, "ucs_profile_init: pass a place for the context");
        return UCS_ERR_INVALID_PARAM;
    }
    if profile_mode != 0 {
        log!(Warn, "Ferrolane records no UCX profiles: unset *_PROFILE_MODE and use perf instead");
        return UCS_ERR_UNSUPPORTED;
    }
    // SAFETY: the caller gave a place for the handle, which is never followed.
    unsafe { ctx_p.write(NonNull::dangling().as_ptr()) };
    UCS_OK
}

/// Ends a context. One that is switched off holds nothing and writes no file.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_profile_cleanup(_ctx: *mut ucs_profile_context_t) {}
