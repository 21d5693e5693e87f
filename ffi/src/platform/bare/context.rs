//! What the workers of a context share. A board has no settings by name.

use core::ffi::c_char;
use core::ptr::NonNull;

use ferrolane_core::{Extension, Features, Result, Status};

use super::board::{Setup, setup};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;

pub struct Shared {
    pub(super) setup: &'static Setup,
    pub(super) features: Features,
    pub(super) extension: Extension,
}

/// Before `ferrolane_setup` there is no memory, and no log to say so in.
pub unsafe fn open(
    _: *const ucp_config_t,
    features: Features,
    extension: Extension,
) -> Result<Shared> {
    Ok(Shared { setup: setup().ok_or(Status::NO_MEMORY)?, features, extension })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_config_read(
    _env_prefix: *const c_char,
    _filename: *const c_char,
    config_p: *mut *mut ucp_config_t,
) -> ucs_status_t {
    ApiFn("ucp_config_read").status(|api| {
        // SAFETY: it is null or valid.
        *unsafe { api.output(config_p, "config_p") }? = NonNull::dangling().as_ptr();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_modify(
    _config: *mut ucp_config_t,
    _name: *const c_char,
    _value: *const c_char,
) -> ucs_status_t {
    let why = format_args!("a board has no settings by name; see ferrolane_limits_t");
    ApiFn("ucp_config_modify").refuse(Status::UNSUPPORTED, why)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_release(_config: *mut ucp_config_t) {}
