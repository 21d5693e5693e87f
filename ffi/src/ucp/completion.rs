//! How the end of an operation reaches C: as a result, through a callback, or by waiting for it.

use core::ffi::c_void;
use core::mem::{MaybeUninit, transmute};
use core::ptr::{self, NonNull};

use ferrolane_core::{Callback, Handle, Ref, Report, Result, Started, Status};

use super::datatype::BYTES;
use super::handles::Request;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::{Worker, yield_now};

/// A blocking call lets other threads run after this many idle progress calls in a row.
const SPIN_LIMIT: u32 = 1024;

#[inline(always)]
pub(super) fn status_pointer(status: Status) -> ucs_status_ptr_t {
    ptr::without_provenance_mut(isize::from(status.0).cast_unsigned())
}

#[inline(always)]
pub(crate) fn pointer(started: Result<Started>) -> ucs_status_ptr_t {
    match started {
        Ok(Started::Pending(handle)) => handle.as_ptr(),
        Ok(Started::Finished(Report { status, .. })) | Err(status) => status_pointer(status),
    }
}

#[inline(always)]
pub(crate) fn status(started: Result<Started>) -> Status {
    match started {
        Ok(Started::Pending(_)) => Status::IN_PROGRESS,
        Ok(Started::Finished(Report { status, .. })) | Err(status) => status,
    }
}

/// The report of a receive that met its message within the call.
#[inline(always)]
pub(super) fn received(started: &Result<Started>) -> Option<&Report> {
    match started {
        Ok(Started::Finished(
            report @ Report { status: UCS_OK | UCS_ERR_MESSAGE_TRUNCATED, .. },
        )) => Some(report),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn tag_info(report: &Report) -> ucp_tag_recv_info_t {
    ucp_tag_recv_info_t { sender_tag: report.tag, length: report.length }
}

/// Starts an operation with the parameters that it is given, and makes progress until it has ended.
pub(super) fn wait(
    worker: Ref<Worker>,
    start: impl FnOnce(&RequestParams) -> Result<Started>,
) -> Result {
    let mut room = MaybeUninit::<Request>::uninit();
    let mut params = RequestParams::of(BYTES, 0);
    // SAFETY: the room lasts until this function returns, which is after the operation has ended.
    unsafe { params.options.set_storage(NonNull::from(&mut room).add(1).cast()) };
    let request = match start(&params)? {
        Started::Finished(report) => return report.status.result(),
        // SAFETY: it is the request in `room`.
        Started::Pending(handle) => unsafe { Request::from_handle(handle) },
    };
    let mut idle = 0_u32;
    loop {
        let ended = with_worker(&worker, || {
            let status = request.status().filter(|&status| status != Status::IN_PROGRESS);
            if status.is_none() {
                idle =
                    if super::worker::progress(&worker) == 0 { idle.saturating_add(1) } else { 0 };
            }
            status
        });
        if let Some(status) = ended {
            return status.result();
        }
        if idle > SPIN_LIMIT {
            yield_now();
        }
    }
}

/// Calls a callback's target, which must be of the C type that the trampoline is made for.
pub(super) type Trampoline = unsafe fn(&Callback, Handle, &Report);

macro_rules! trampolines {
    ($($name:ident: $target:ty = |$callback:pat, $report:ident| ($($argument:expr),*);)*) => {$(
        pub(crate) unsafe fn $name(callback: &Callback, request: Handle, $report: &Report) {
            let $callback = callback;
            // SAFETY: the target has this type, as promised to `RequestParams::calling`.
            unsafe {
                let target = transmute::<*const c_void, $target>(callback.target);
                target.unwrap_unchecked()(request.as_ptr(), $report.status, $($argument),*)
            }
        }
    )*};
}

trampolines! {
    send: ucp_send_nbx_callback_t = |c, report| (c.user_data);
    tag: ucp_tag_recv_nbx_callback_t = |c, report| (&tag_info(report), c.user_data);
    stream: ucp_stream_recv_nbx_callback_t = |c, report| (report.length, c.user_data);
    am_data: ucp_am_recv_data_nbx_callback_t = |c, report| (report.length, c.user_data);
    older_send: ucp_send_callback_t = |_, report| ();
    older_tag: ucp_tag_recv_callback_t = |_, report| (&mut tag_info(report));
    older_stream: ucp_stream_recv_callback_t = |_, report| (report.length);
}
