//! Sending tagged messages.

use core::ffi::c_void;
use core::ptr::null_mut;

use ferrolane_core::{Result, Started, tag};

use super::call::Call;
use super::completion::{self, pointer};
use super::datatype::{Data, Direction, contiguous_length};
use super::lock::with_worker;
use super::shortcut;
use super::terms::Terms;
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
    match unsafe { shortcut::open(ep, Features::TAG, buffer, length) } {
        Some((endpoint, bytes)) => tag::try_send(&endpoint, tag, bytes),
        None => false,
    }
}

#[inline(never)]
unsafe fn send(
    call: Call,
    ep: ucp_ep_h,
    data: Data,
    tag: ucp_tag_t,
    synchronous: bool,
    terms: &Terms,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = call.endpoint_with(ep, Features::TAG)?;
        with_worker(&worker, || {
            data.start(call, Direction::Out, move |buffer| {
                tag::send(endpoint, tag, buffer, synchronous, &terms.options)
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
    let call = Call(if SYNCHRONOUS { "ucp_tag_send_sync_nbx" } else { "ucp_tag_send_nbx" });
    // SAFETY: these are the C caller's arguments, with a callback for a send.
    pointer(unsafe {
        Terms::read(call, param, completion::send)
            .and_then(|terms| send(call, ep, terms.data(buffer, count), tag, SYNCHRONOUS, &terms))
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
        if sent_at_once(ep, buffer, shortcut::tiny_length(param, count), tag) {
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
        if sent_at_once(ep, buffer, shortcut::length(param, count), tag) {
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
        let terms = Terms::older_send(datatype, 0, cb);
        pointer(send(Call("ucp_tag_send_nb"), ep, terms.data(buffer, count), tag, false, &terms))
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
    let call = Call("ucp_tag_send_nbr");
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if sent_at_once(ep, buffer, contiguous_length(datatype, count), tag) {
            return UCS_OK;
        }
        let mut terms = Terms::of(datatype, 0);
        terms.options.is_blocking = true;
        let terms = terms.stored_before(call, req);
        completion::status(
            terms.and_then(|terms| send(call, ep, terms.data(buffer, count), tag, false, &terms)),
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
    let (call, terms) = (Call("ucp_tag_send_sync_nb"), Terms::older_send(datatype, 0, cb));
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe { send(call, ep, terms.data(buffer, count), tag, true, &terms) })
}
