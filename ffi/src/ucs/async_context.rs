//! The context that `uct_worker_create` takes.

use ferrolane::internal::log;

use crate::abi::{
    UCS_ASYNC_MODE_LAST, UCS_ERR_INVALID_PARAM, UCS_OK, ucs_async_mode_t, ucs_status_t,
};

pub struct ucs_async_context {
    mode: ucs_async_mode_t,
}
/// A scope for background events. Ferrolane offers no call that raises any in it.
pub type ucs_async_context_t = ucs_async_context;

/// Makes a context, which `ucs_async_context_destroy` frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_create(
    mode: ucs_async_mode_t,
    async_p: *mut *mut ucs_async_context_t,
) -> ucs_status_t {
    if mode >= UCS_ASYNC_MODE_LAST || async_p.is_null() {
        log!(Error, "ucs_async_context_create: pass a UCS_ASYNC_MODE_* and a place for the result");
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: the caller gave a place for the handle.
    unsafe { async_p.write(Box::into_raw(Box::new(ucs_async_context { mode }))) };
    UCS_OK
}

/// Frees a context. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_destroy(context: *mut ucs_async_context_t) {
    if !context.is_null() {
        // SAFETY: every context is a box, which the caller gives up.
        let context = unsafe { Box::from_raw(context) };
        log!(Debug, "freed an async context of mode {}", context.mode);
    }
}
