//! Sending tagged messages.

use core::ffi::c_void;
use core::ptr::null_mut;

use ferrolane_core::{Result, Started, tag};

use super::api_fn::ApiFn;
use super::completion::{self, pointer};
use super::datatype::{Data, Direction, contiguous_length};
use super::fast_path;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::Features;

#[inline(always)]
unsafe fn sent_at_once(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: Option<usize>,
    tag: ucp_tag_t,
) -> bool {
    // SAFETY: these are the C caller's arguments.
    match unsafe { fast_path::open(ep, Features::TAG, buffer, length) } {
        Some((endpoint, bytes)) => tag::try_send(&endpoint, tag, bytes),
        None => false,
    }
}

#[inline(never)]
unsafe fn send(
    api: ApiFn,
    ep: ucp_ep_h,
    data: Data,
    tag: ucp_tag_t,
    synchronous: bool,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = api.endpoint_with(ep, Features::TAG)?;
        with_worker(&worker, || {
            data.start(api, Direction::Out, move |buffer| {
                tag::send(endpoint, tag, buffer, synchronous, &params.options)
            })
        })
    }
}

#[inline(never)]
unsafe extern "C" fn send_nbx<const SYNCHRONOUS: bool>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn(if SYNCHRONOUS { "ucp_tag_send_sync_nbx" } else { "ucp_tag_send_nbx" });
    // SAFETY: these are the C caller's arguments, with a callback for a send.
    pointer(unsafe {
        RequestParams::read(api, param, completion::send)
            .and_then(|params| send(api, ep, params.data(buffer, count), tag, SYNCHRONOUS, &params))
    })
}

/// Sends a tagged message. Returns NULL if the buffer is free again, an error, or a request whose
/// callback has not run yet. The other `_nbx` calls answer in the same way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, fast_path::tiny_length(param, count), tag) {
            return null_mut();
        }
        send_longer(ep, buffer, count, tag, param)
    }
}

#[inline(never)]
unsafe extern "C" fn send_longer(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        if sent_at_once(ep, buffer, fast_path::length(param, count), tag) {
            return null_mut();
        }
        send_nbx::<false>(ep, buffer, count, tag, param)
    }
}

/// Like `ucp_tag_send_nbx`, but it completes only after a receive has matched the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_sync_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    tag: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { send_nbx::<true>(ep, buffer, count, tag, param) }
}

/// The older form of `ucp_tag_send_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, contiguous_length(datatype, count), tag) {
            return null_mut();
        }
        let params = RequestParams::older_send(datatype, 0, cb);
        pointer(send(ApiFn("ucp_tag_send_nb"), ep, params.data(buffer, count), tag, false, &params))
    }
}

/// Sends with the caller's own request, which is in use only if the result is `UCS_INPROGRESS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_nbr(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    req: *mut c_void,
) -> ucs_status_t {
    let api = ApiFn("ucp_tag_send_nbr");
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, contiguous_length(datatype, count), tag) {
            return UCS_OK;
        }
        let mut params = RequestParams::of(datatype, 0);
        params.options.is_blocking = true;
        let params = params.stored_before(api, req);
        completion::status(
            params
                .and_then(|params| send(api, ep, params.data(buffer, count), tag, false, &params)),
        )
    }
}

/// The older form of `ucp_tag_send_sync_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_send_sync_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let (api, params) = (ApiFn("ucp_tag_send_sync_nb"), RequestParams::older_send(datatype, 0, cb));
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe { send(api, ep, params.data(buffer, count), tag, true, &params) })
}
