//! Requests. A handle is the address just behind the library's part.

use core::ffi::{c_int, c_void};
use core::fmt::Write;

use ferrolane_core::{Ref, Report, Status, cancel};

use super::api_fn::{ApiFn, field};
use super::completion::tag_info;
use super::handles::{Request, peek_request};
use super::lock::{needs_lock, with_worker};
use crate::abi::*;
use crate::c_string;

/// What a caller's own request needs before its handle. The rounding keeps the handle aligned.
pub(super) const REQUEST_SIZE: usize = size_of::<Request>().next_multiple_of(16);
/// Enough for every text of `ucp_request_query`.
pub(super) const LONGEST_DESCRIPTION: usize = 128;

#[inline(always)]
pub(crate) fn status_of(request: Ref<Request>) -> Status {
    request.status().unwrap_or_else(|| status_in_callback(request))
}

/// The callback itself gets the outcome, and any other thread waits here until it has returned.
#[cold]
#[inline(never)]
fn status_in_callback(request: Ref<Request>) -> Status {
    let worker = request.worker();
    with_worker(&worker, || request.report().status)
}

/// Returns the status, and once the request has ended, stores a part of its report.
#[inline(always)]
unsafe fn test<T>(
    api: ApiFn,
    request: *mut c_void,
    place: *mut T,
    part: impl FnOnce(&Report) -> T,
) -> Status {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let request = match api.request(request) {
            Ok(request) => request,
            Err(status) => return status,
        };
        let status = status_of(request);
        if status != Status::IN_PROGRESS && !place.is_null() {
            place.write(part(&request.report()));
        }
        status
    }
}

#[inline(always)]
unsafe fn give_back<const KEEP_CALLBACK: bool>(request: *mut c_void) {
    // SAFETY: this is the C caller's handle.
    match unsafe { peek_request(request) } {
        // SAFETY: the program gives up its handle to the request with this call.
        Some(request) if !needs_lock(&request.worker()) => unsafe {
            Request::release(request, KEEP_CALLBACK)
        },
        // SAFETY: as above.
        _ => unsafe { give_back_locked(request, KEEP_CALLBACK) },
    }
}

#[inline(never)]
unsafe fn give_back_locked(request: *mut c_void, keep_callback: bool) {
    let api = ApiFn(if keep_callback { "ucp_request_release" } else { "ucp_request_free" });
    // SAFETY: this is the C caller's handle.
    if let Ok(request) = unsafe { api.request(request) } {
        let worker = request.worker();
        with_worker(&worker, || {
            // SAFETY: the program gives up its handle to the request with this call.
            unsafe { Request::release(request, keep_callback) };
        })
    }
}

/// Returns `UCS_INPROGRESS`, or how the request has ended. It makes no progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_check_status(request: *mut c_void) -> ucs_status_t {
    // SAFETY: it is null, a status or live.
    match unsafe { ApiFn("ucp_request_check_status").request(request) } {
        Ok(request) => status_of(request),
        Err(status) => status,
    }
}

/// Returns whether the request has ended, with or without an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_is_completed(request: *mut c_void) -> c_int {
    // SAFETY: it is null, a status or live.
    let status = unsafe { ApiFn("ucp_request_is_completed").request(request) }.map(status_of);
    (status != Ok(Status::IN_PROGRESS)).into()
}

/// Like `ucp_request_check_status`, and describes the message of a tag receive that has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_request_test(
    request: *mut c_void,
    info: *mut ucp_tag_recv_info_t,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { test(ApiFn("ucp_tag_recv_request_test"), request, info, tag_info) }
}

/// The older form of `ucp_tag_recv_request_test`. It takes any request, and `info` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_test(
    request: *mut c_void,
    info: *mut ucp_tag_recv_info_t,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { test(ApiFn("ucp_request_test"), request, info, tag_info) }
}

/// Like `ucp_request_check_status`, and gives the length of a stream receive that has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_request_test(
    request: *mut c_void,
    length_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        test(ApiFn("ucp_stream_recv_request_test"), request, length_p, |report| report.length)
    }
}

/// Gives a request back. An operation in flight goes on, but its callback will not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_free(request: *mut c_void) {
    // SAFETY: the handle is passed on under the same contract.
    unsafe { give_back::<false>(request) }
}

/// Like `ucp_request_free`, except that the callback still runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_release(request: *mut c_void) {
    // SAFETY: the handle is passed on under the same contract.
    unsafe { give_back::<true>(request) }
}

/// Asks a send or a receive to end with `UCS_ERR_CANCELED`. If it is too late for that, the
/// operation completes as usual. The callback may run within this call. The request must still be
/// freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_cancel(worker: ucp_worker_h, request: *mut c_void) {
    ApiFn("ucp_request_cancel").or_default(|api| {
        // SAFETY: both are null or live.
        let (_, request) = unsafe { (api.object(worker)?, api.request(request)?) };
        let owner = request.worker();
        with_worker(&owner, || {
            cancel::request(request);
            Ok(())
        })
    })
}

/// Always returns NULL. For a request of your own, see `ucp_context_attr_t.request_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_alloc(_worker: ucp_worker_h) -> *mut c_void {
    core::ptr::null_mut()
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_query(
    request: *mut c_void,
    attr: *mut ucp_request_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_request_query").status(|api| {
        // SAFETY: both are null or valid.
        let (request, attr) = unsafe { (api.request(request)?, api.output(attr, "attr")?) };
        let worker = request.worker();
        with_worker(&worker, || {
            let status = status_of(request);
            if let Some(place) = field!(attr.debug_string, UCP_REQUEST_ATTR_FIELD_INFO_STRING) {
                let room = field!(attr.debug_string_size, UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)
                    .ok_or_else(|| api.missing("UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE"))?;
                let mut text = heapless::String::<LONGEST_DESCRIPTION>::new();
                _ = write!(text, "{}: {status}", request.describe());
                // SAFETY: the caller's buffer has that much room.
                unsafe { c_string::store(place, room, text) };
            }
            if attr.field_mask & UCP_REQUEST_ATTR_FIELD_STATUS != 0 {
                attr.status = status;
            }
            if attr.field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE != 0 {
                attr.mem_type = UCS_MEMORY_TYPE_HOST;
            }
            Ok(())
        })
    })
}
