//! Byte streams.

use core::ffi::{c_uint, c_void};
use core::ptr::null_mut;

use ferrolane_core::{Buffer, Handle, Result, Started, stream};

use super::api_fn::ApiFn;
use super::completion::{self, pointer, received, status_pointer};
use super::datatype::{BYTES, Data, Direction, contiguous_length, element};
use super::fast_path;
use super::handles::handle_of;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::Features;

#[inline(always)]
unsafe fn sent_at_once(ep: ucp_ep_h, buffer: *const c_void, length: Option<usize>) -> bool {
    // SAFETY: these are the C caller's arguments.
    match unsafe { fast_path::open(ep, Features::STREAM, buffer, length) } {
        Some((endpoint, bytes)) => stream::try_send(&endpoint, bytes),
        None => false,
    }
}

#[inline(never)]
unsafe fn send(api: ApiFn, ep: ucp_ep_h, data: Data, params: &RequestParams) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = api.endpoint_with(ep, Features::STREAM)?;
        with_worker(&worker, || {
            data.start(api, Direction::Out, move |buffer| {
                stream::send(endpoint, buffer, &params.options)
            })
        })
    }
}

#[inline(always)]
unsafe fn receive(
    api: ApiFn,
    ep: ucp_ep_h,
    data: Data,
    length: *mut usize,
    params: &RequestParams,
) -> Result<Started> {
    let element = element(data.datatype).unwrap_or(1);
    let wait_all = params.flags & UCP_STREAM_RECV_FLAG_WAITALL != 0;
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = api.endpoint_with(ep, Features::STREAM)?;
        with_worker(
            &worker,
            #[inline(always)]
            || {
                let started = data.start(api, Direction::In, move |buffer| {
                    stream::receive(endpoint, buffer, element, wait_all, &params.options)
                });
                if let (Some(report), false) = (received(&started), length.is_null()) {
                    length.write(report.length);
                }
                started
            },
        )
    }
}

/// Appends bytes to the endpoint's stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_send_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, fast_path::tiny_length(param, count)) {
            return null_mut();
        }
        send_longer(ep, buffer, count, param)
    }
}

#[inline(never)]
unsafe extern "C" fn send_longer(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_stream_send_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a send.
    unsafe {
        if sent_at_once(ep, buffer, fast_path::length(param, count)) {
            return null_mut();
        }
        let params = RequestParams::read(api, param, completion::send);
        pointer(params.and_then(|params| send(api, ep, params.data(buffer, count), &params)))
    }
}

/// The older form of `ucp_stream_send_nbx`. It has no flags yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_send_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_send_callback_t,
    flags: c_uint,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, contiguous_length(datatype, count)) {
            return null_mut();
        }
        let params = RequestParams::older_send(datatype, flags, cb);
        pointer(send(ApiFn("ucp_stream_send_nb"), ep, params.data(buffer, count), &params))
    }
}

/// Receives at least one whole element, or all under `UCP_STREAM_RECV_FLAG_WAITALL`. If the result
/// is NULL, `length` holds the number of bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_nbx(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    length: *mut usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        match posted_at_once(ep, buffer, count, param) {
            Some(handle) => handle.as_ptr(),
            None => receive_nbx(ep, buffer, count, length, param),
        }
    }
}

/// It refuses nothing: whatever it declines takes the slow path, where the checks are.
#[inline(always)]
unsafe fn posted_at_once(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> Option<Handle> {
    const USUAL: u32 = UCP_OP_ATTR_FIELD_FLAGS | fast_path::CALLBACK;
    // SAFETY: these are the C caller's arguments, with a callback for a stream.
    unsafe {
        let param =
            param.as_ref().filter(|it| it.op_attr_mask & !USUAL == 0 && !buffer.is_null())?;
        let endpoint = fast_path::endpoint(ep, Features::STREAM)?;
        let wait_all = param.op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS != 0
            && param.flags & UCP_STREAM_RECV_FLAG_WAITALL != 0;
        let params = RequestParams::of(BYTES, 0).with_callback_of(param, completion::stream);
        let buffer = Buffer::contiguous(buffer.cast(), count);
        stream::try_post(endpoint, buffer, wait_all, &params.options)
    }
}

#[inline(never)]
unsafe extern "C" fn receive_nbx(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    length: *mut usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_stream_recv_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a stream.
    pointer(unsafe {
        RequestParams::read(api, param, completion::stream)
            .and_then(|params| receive(api, ep, params.data(buffer, count), length, &params))
    })
}

/// The older form of `ucp_stream_recv_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_nb(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_stream_recv_callback_t,
    length: *mut usize,
    flags: c_uint,
) -> ucs_status_ptr_t {
    let (api, target) = (ApiFn("ucp_stream_recv_nb"), cb.map(|f| f as _));
    // SAFETY: the arguments are passed on under the same contract, and the trampoline fits `cb`.
    pointer(unsafe {
        let params = RequestParams::of(datatype, flags).calling(
            completion::older_stream,
            target,
            null_mut(),
        );
        receive(api, ep, params.data(buffer, count), length, &params)
    })
}

/// Returns the oldest stream data where it lies, NULL if there is none, or an error. Give the data
/// back with `ucp_stream_data_release`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_data_nb(
    ep: ucp_ep_h,
    length: *mut usize,
) -> ucs_status_ptr_t {
    let take = |api: ApiFn| {
        // SAFETY: both are null or valid.
        let ((endpoint, worker), length) =
            unsafe { (api.endpoint_with(ep, Features::STREAM)?, api.output(length, "length")?) };
        with_worker(&worker, || {
            let data = stream::take_data(endpoint)?;
            *length = data.map_or(0, |data| data.len());
            Ok(data.map_or(null_mut(), |data| data.as_ptr().cast()))
        })
    };
    take(ApiFn("ucp_stream_recv_data_nb")).unwrap_or_else(status_pointer)
}

/// Gives back what `ucp_stream_recv_data_nb` returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_data_release(ep: ucp_ep_h, data: *mut c_void) {
    ApiFn("ucp_stream_data_release").or_default(|api| {
        // SAFETY: both are null or live.
        let (worker, block) = unsafe { (api.object(ep)?.worker(), api.kept_data(data)?) };
        with_worker(&worker, || {
            // SAFETY: the program gives up the data that a receive handed it.
            unsafe { stream::release(&worker, block) };
            Ok(())
        })
    })
}

/// Lists endpoints that have got stream data since they were last listed. Returns how many, or a
/// negative status. It has no flags yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_worker_poll(
    worker: ucp_worker_h,
    poll_eps: *mut ucp_stream_poll_ep_t,
    max_eps: usize,
    _flags: c_uint,
) -> ssize_t {
    let list = |api: ApiFn| {
        // SAFETY: it is null or live.
        let worker = unsafe { api.worker_with(worker, Features::STREAM) }?;
        if poll_eps.is_null() && max_eps > 0 {
            return Err(api.null("poll_eps"));
        }
        with_worker(&worker, || {
            let mut count = 0;
            for endpoint in core::iter::from_fn(|| stream::poll(&worker)).take(max_eps) {
                let (ep, user_data) = (handle_of(endpoint), endpoint.data.user_data.get());
                let entry = ucp_stream_poll_ep_t { ep, user_data, flags: 0, reserved: [0; 16] };
                // SAFETY: the array has `max_eps` entries.
                unsafe { poll_eps.offset(count).write(entry) };
                count += 1;
            }
            Ok(count)
        })
    };
    list(ApiFn("ucp_stream_worker_poll")).unwrap_or_else(|status| status.0.into())
}
