//! Flush and fence.

use core::ffi::c_uint;
use core::ptr::null_mut;

use ferrolane_core::{Result, Started, flush, rma};

use super::api_fn::ApiFn;
use super::completion::{self, pointer, wait};
use super::datatype::BYTES;
use super::fast_path;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::Features;

#[inline(always)]
unsafe fn flush_endpoint(api: ApiFn, ep: ucp_ep_h, params: &RequestParams) -> Result<Started> {
    // SAFETY: this is the C caller's handle.
    let endpoint = unsafe { api.object(ep) }?;
    let worker = endpoint.worker();
    with_worker(
        &worker,
        #[inline(always)]
        || Ok(flush::endpoint(endpoint, &params.options)),
    )
}

#[inline(always)]
unsafe fn flush_worker(
    api: ApiFn,
    worker: ucp_worker_h,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: this is the C caller's handle.
    let worker = unsafe { api.object(worker) }?;
    with_worker(
        &worker,
        #[inline(always)]
        || Ok(flush::worker(&worker, &params.options)),
    )
}

/// Completes when the endpoint's earlier puts, gets and atomics have taken effect on both sides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush_nbx(
    ep: ucp_ep_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        let is_plain = param.as_ref().is_some_and(|it| it.op_attr_mask & !fast_path::CALLBACK == 0);
        match fast_path::endpoint(ep, Features::all()) {
            Some(endpoint) if is_plain && flush::try_endpoint(&endpoint) => null_mut(),
            _ => flush_endpoint_nbx(ep, param),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn flush_endpoint_nbx(
    ep: ucp_ep_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_ep_flush_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a send.
    pointer(unsafe {
        RequestParams::read(api, param, completion::send)
            .and_then(|params| flush_endpoint(api, ep, &params))
    })
}

/// The older form of `ucp_ep_flush_nbx`. It has no flags yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush_nb(
    ep: ucp_ep_h,
    flags: c_uint,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let params = RequestParams::older_send(BYTES, flags, cb);
    // SAFETY: the handle is passed on under the same contract.
    pointer(unsafe { flush_endpoint(ApiFn("ucp_ep_flush_nb"), ep, &params) })
}

/// Flushes an endpoint, and makes progress until that has completed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush(ep: ucp_ep_h) -> ucs_status_t {
    // SAFETY: the handle is passed on under the same contract.
    ApiFn("ucp_ep_flush").status(|api| unsafe {
        wait(api.object(ep)?.worker(), |params| flush_endpoint(api, ep, params))
    })
}

/// Flushes all endpoints of a worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush_nbx(
    worker: ucp_worker_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_worker_flush_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a send.
    pointer(unsafe {
        RequestParams::read(api, param, completion::send)
            .and_then(|params| flush_worker(api, worker, &params))
    })
}

/// The older form of `ucp_worker_flush_nbx`. It has no flags yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush_nb(
    worker: ucp_worker_h,
    flags: c_uint,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let params = RequestParams::older_send(BYTES, flags, cb);
    // SAFETY: the handle is passed on under the same contract.
    pointer(unsafe { flush_worker(ApiFn("ucp_worker_flush_nb"), worker, &params) })
}

/// Flushes a worker, and makes progress until that has completed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush(worker: ucp_worker_h) -> ucs_status_t {
    // SAFETY: the handle is passed on under the same contract.
    ApiFn("ucp_worker_flush").status(|api| unsafe {
        wait(api.object(worker)?, |params| flush_worker(api, worker, params))
    })
}

/// On each endpoint, later puts, gets and atomics take effect after earlier ones. It does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_fence(worker: ucp_worker_h) -> ucs_status_t {
    ApiFn("ucp_worker_fence").status(|api| {
        // SAFETY: it is null or live.
        let worker = unsafe { api.object(worker) }?;
        with_worker(&worker, || {
            rma::fence_worker(&worker);
            Ok(())
        })
    })
}
