//! The requests of collectives, which are UCP's in all but their cancelling.

use std::ffi::c_void;

use ferrolane_core::coll;

use crate::abi::*;
use crate::ucp::api_fn::ApiFn;
use crate::ucp::lock::with_worker;
use crate::ucp::request;

/// Returns `UCS_INPROGRESS`, or how the collective has ended. It makes no progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_request_check_status(request: *mut c_void) -> ucs_status_t {
    // SAFETY: it is null, a status or live.
    match unsafe { ApiFn("ucg_request_check_status").request(request) } {
        Ok(request) => request::status_of(request),
        Err(status) => status,
    }
}

/// Ends a collective with `UCS_ERR_CANCELED`, here and on the members that still need this one,
/// unless it has ended already. Wait for the request as usual. The group stays usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_request_cancel(worker: ucp_worker_h, request: *mut c_void) {
    ApiFn("ucg_request_cancel").or_default(|api| {
        // SAFETY: both are null or live.
        let (_, request) = unsafe { (api.object(worker)?, api.request(request)?) };
        let owner = request.worker();
        with_worker(&owner, || {
            coll::cancel(owner.groups(), request);
            Ok(())
        })
    })
}

/// Gives a request back. A collective that runs goes on, but its callback will not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_request_free(request: *mut c_void) {
    // SAFETY: the handle is passed on under the same contract.
    unsafe { request::ucp_request_free(request) }
}
