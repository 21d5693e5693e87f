//! Contexts and workers, which are UCP's.

use std::ffi::c_uint;

use libc::FILE;

use crate::abi::*;
use crate::platform::info;
use crate::ucp::{context, worker};

/// Like `ucg_init`, for a program that was built with the headers of that version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_init_version(
    api_major_version: c_uint,
    api_minor_version: c_uint,
    params: *const ucp_params_t,
    config: *const ucp_config_t,
    context_p: *mut ucg_context_h,
) -> ucs_status_t {
    let result = context_p.cast();
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        context::ucp_init_version(api_major_version, api_minor_version, params, config, result)
    }
}

/// Like `ucp_init`. Collectives need none of the features, so ask for those that UCP calls need.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_init(
    params: *const ucp_params_t,
    config: *const ucp_config_t,
    context_p: *mut ucg_context_h,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { ucg_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p) }
}

/// Like `ucp_cleanup`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_cleanup(context_p: ucg_context_h) {
    // SAFETY: the handle is passed on under the same contract.
    unsafe { context::ucp_cleanup(context_p.cast()) }
}

/// Like `ucp_context_query`. The request size also holds for `ucg_collective_start_nbr`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_context_query(
    context_p: ucg_context_h,
    attr: *mut ucp_context_attr_t,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { context::ucp_context_query(context_p.cast(), attr) }
}

/// Like `ucp_context_print_info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_context_print_info(context: ucg_context_h, stream: *mut FILE) {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { info::ucp_context_print_info(context.cast(), stream) }
}

/// Like `ucp_worker_create`, whose workers can have groups too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_worker_create(
    context: ucg_context_h,
    params: *const ucp_worker_params_t,
    worker_p: *mut ucp_worker_h,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { worker::ucp_worker_create(context.cast(), params, worker_p) }
}

/// The same as `ucp_worker_progress`: both advance UCP's operations and the collectives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_worker_progress(worker: ucp_worker_h) -> c_uint {
    // SAFETY: the handle is passed on under the same contract.
    unsafe { worker::ucp_worker_progress(worker) }
}
