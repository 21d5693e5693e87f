//! Closing endpoints.

use core::ffi::c_uint;

use ferrolane_core::{Result, Started, endpoint};

use super::api_fn::{ApiFn, invalid};
use super::completion::{self, pointer, status_pointer, wait};
use super::datatype::BYTES;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;

unsafe fn close(api: ApiFn, ep: ucp_ep_h, params: &RequestParams) -> Result<Started> {
    // SAFETY: this is the C caller's handle.
    let endpoint = unsafe { api.object(ep) }?;
    let worker = endpoint.worker();
    with_worker(&worker, || {
        Ok(endpoint::close(endpoint, params.flags & UCP_EP_CLOSE_FLAG_FORCE != 0, &params.options))
    })
}

/// Closes an endpoint, which must not be used again.
///
/// It completes when all that was sent would arrive even if the program exited, or when the peer
/// has gone. With `UCP_EP_CLOSE_FLAG_FORCE`, open operations end with `UCS_ERR_CANCELED` instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_close_nbx(
    ep: ucp_ep_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_ep_close_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a send.
    pointer(unsafe {
        RequestParams::read(api, param, completion::send).and_then(|params| close(api, ep, &params))
    })
}

/// The older form of `ucp_ep_close_nbx`, with a `ucp_ep_close_mode`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_close_nb(ep: ucp_ep_h, mode: c_uint) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_ep_close_nb");
    let flags = match mode {
        UCP_EP_CLOSE_MODE_FORCE => UCP_EP_CLOSE_FLAG_FORCE,
        UCP_EP_CLOSE_MODE_FLUSH => 0,
        _ => {
            return status_pointer(invalid!(
                api,
                "there is no mode {mode}; pass a ucp_ep_close_mode"
            ));
        }
    };
    // SAFETY: the handle is passed on under the same contract.
    pointer(unsafe { close(api, ep, &RequestParams::of(BYTES, flags)) })
}

/// The same as `ucp_ep_close_nb` with `UCP_EP_CLOSE_MODE_FLUSH`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_disconnect_nb(ep: ucp_ep_h) -> ucs_status_ptr_t {
    // SAFETY: the handle is passed on under the same contract.
    pointer(unsafe { close(ApiFn("ucp_disconnect_nb"), ep, &RequestParams::of(BYTES, 0)) })
}

/// Like `ucp_disconnect_nb`, but it makes progress until the endpoint is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_destroy(ep: ucp_ep_h) {
    // SAFETY: the handle is passed on under the same contract.
    ApiFn("ucp_ep_destroy").or_default(|api| unsafe {
        wait(api.object(ep)?.worker(), |params| close(api, ep, params))
    })
}
