//! Receiving and probing for tagged messages.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use ferrolane_core::{Buffer, Handle, Result, Started, tag};

use super::api_fn::ApiFn;
use super::completion::{self, pointer, received, tag_info};
use super::datatype::{BYTES, Data, Direction, contiguous_length};
use super::handles::{handle_of, peek};
use super::lock::{needs_lock, with_worker};
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::Features;

#[inline(always)]
unsafe fn receive(
    api: ApiFn,
    worker: ucp_worker_h,
    data: Data,
    tag: ucp_tag_t,
    mask: ucp_tag_t,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let worker = api.worker_with(worker, Features::TAG)?;
        with_worker(
            &worker,
            #[inline(always)]
            || {
                let options = params.options;
                data.start(
                    api,
                    Direction::In,
                    #[inline(always)]
                    move |buffer| tag::receive(&worker, tag, mask, buffer, &options),
                )
            },
        )
    }
}

unsafe fn receive_probed(
    api: ApiFn,
    worker: ucp_worker_h,
    data: Data,
    message: ucp_tag_message_h,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (worker, message) = (api.worker_with(worker, Features::TAG)?, api.object(message)?);
        with_worker(&worker, || {
            let buffer = data.buffer(api, Direction::In)?;
            Ok(tag::receive_probed(&worker, message, buffer, &params.options))
        })
    }
}

/// The result of an `_nbx` receive, which also describes a message that was met at once.
#[inline(always)]
unsafe fn answer(started: Result<Started>, param: *const ucp_request_param_t) -> ucs_status_ptr_t {
    // SAFETY: a receive has started, so `param` was read before, and it says where the info goes.
    unsafe {
        if let Some(report) = received(&started)
            && (*param).op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO != 0
            && let Some(info) = (*param).recv_info.tag_info.as_mut()
        {
            *info = tag_info(report);
        }
    }
    pointer(started)
}

#[inline(always)]
fn older_params(datatype: ucp_datatype_t, cb: ucp_tag_recv_callback_t) -> RequestParams {
    let params = RequestParams::of(datatype, 0).always_with_request();
    // SAFETY: that is the trampoline for this type of callback.
    unsafe { params.calling(completion::older_tag, cb.map(|f| f as _), null_mut()) }
}

/// Receives the oldest message whose tag equals `tag` in the bits of `tag_mask`.
///
/// If the message is there already, the result is its status and `recv_info` describes it. Under
/// `UCP_OP_ATTR_FLAG_NO_IMM_CMPL` the callback runs within the call instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nbx(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        match posted_at_once(worker, buffer, count, tag, tag_mask, param) {
            Some(handle) => handle.as_ptr(),
            None => receive_nbx(worker, buffer, count, tag, tag_mask, param),
        }
    }
}

/// It refuses nothing: whatever it declines takes the slow path, where the checks are.
#[inline(always)]
unsafe fn posted_at_once(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    tag: ucp_tag_t,
    mask: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> Option<Handle> {
    const UNUSUAL: u32 =
        UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    // SAFETY: these are the C caller's arguments, with a callback for a receive.
    unsafe {
        let (worker, param) = (peek(worker)?, param.as_ref()?);
        let has = |bits| param.op_attr_mask & bits != 0;
        if has(UNUSUAL)
            || buffer.is_null()
            || needs_lock(&worker)
            || !worker.platform.features.contains(Features::TAG)
        {
            return None;
        }
        let length = if has(UCP_OP_ATTR_FIELD_DATATYPE) {
            contiguous_length(param.datatype, count)?
        } else {
            count
        };
        let params = RequestParams::of(BYTES, 0).with_callback_of(param, completion::tag);
        tag::try_post(
            &worker,
            tag,
            mask,
            Buffer::contiguous(buffer.cast(), length),
            &params.options,
        )
    }
}

#[inline(never)]
unsafe extern "C" fn receive_nbx(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_tag_recv_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a receive.
    unsafe {
        let params = RequestParams::read(api, param, completion::tag);
        let started = params.and_then(|params| {
            receive(api, worker, params.data(buffer, count), tag, tag_mask, &params)
        });
        answer(started, param)
    }
}

/// The older form of `ucp_tag_recv_nbx`. It returns a request even if its callback has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nb(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    cb: ucp_tag_recv_callback_t,
) -> ucs_status_ptr_t {
    let (api, params) = (ApiFn("ucp_tag_recv_nb"), older_params(datatype, cb));
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe { receive(api, worker, params.data(buffer, count), tag, tag_mask, &params) })
}

/// Receives with the caller's own request. After `UCS_OK`, the outcome is found in that request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_nbr(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    req: *mut c_void,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    ApiFn("ucp_tag_recv_nbr").status(|api| unsafe {
        let params =
            RequestParams::of(datatype, 0).always_with_request().stored_before(api, req)?;
        let started = receive(api, worker, params.data(buffer, count), tag, tag_mask, &params);
        completion::status(started).result()
    })
}

/// Looks for a message that has arrived, without making progress. Returns NULL if there is none.
///
/// With `remove`, no other receive can match it, and it must go to `ucp_tag_msg_recv_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_probe_nb(
    worker: ucp_worker_h,
    tag: ucp_tag_t,
    tag_mask: ucp_tag_t,
    remove: c_int,
    info: *mut ucp_tag_recv_info_t,
) -> ucp_tag_message_h {
    ApiFn("ucp_tag_probe_nb").or_default(|api| {
        // SAFETY: both are null or valid.
        let (worker, info) = unsafe { (api.worker_with(worker, Features::TAG)?, info.as_mut()) };
        with_worker(&worker, || {
            let Some(message) = tag::probe(&worker, tag, tag_mask, remove != 0) else {
                return Ok(null_mut());
            };
            if let Some(info) = info {
                *info = ucp_tag_recv_info_t { sender_tag: message.tag(), length: message.length() };
            }
            Ok(handle_of(message))
        })
    })
}

/// Receives a message that `ucp_tag_probe_nb` has removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_msg_recv_nbx(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    message: ucp_tag_message_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_tag_msg_recv_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for a receive.
    unsafe {
        let params = RequestParams::read(api, param, completion::tag);
        let started = params.and_then(|params| {
            receive_probed(api, worker, params.data(buffer, count), message, &params)
        });
        answer(started, param)
    }
}

/// The older form of `ucp_tag_msg_recv_nbx`. It returns a request even if its callback has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_msg_recv_nb(
    worker: ucp_worker_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    message: ucp_tag_message_h,
    cb: ucp_tag_recv_callback_t,
) -> ucs_status_ptr_t {
    let (api, params) = (ApiFn("ucp_tag_msg_recv_nb"), older_params(datatype, cb));
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe { receive_probed(api, worker, params.data(buffer, count), message, &params) })
}
