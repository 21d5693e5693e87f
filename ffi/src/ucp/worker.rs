//! Workers.

use core::ffi::c_uint;

use ferrolane_core::Result;

use super::address;
use super::api_fn::{ApiFn, field, invalid};
use super::context::{given_name, store_name};
use super::handles::handle_of;
use super::lock::{needs_lock, with_worker};
use super::request::LONGEST_DESCRIPTION;
use crate::abi::*;
use crate::platform::children::{self, Kind};
use crate::platform::{MAX_AM_HEADER, Name, Worker, name, worker};

/// What every platform reads from a `ucp_worker_params_t`.
pub(crate) struct CommonParams {
    pub thread_mode: ucs_thread_mode_t,
    pub name: Name,
    /// A power of two.
    pub am_alignment: usize,
}

/// For the calls that do not need a copy of their own. The lock is held.
#[inline(never)]
pub(crate) fn progress(worker: &Worker) -> c_uint {
    worker.progress()
}

#[inline(never)]
fn progress_locked(worker: &Worker) -> c_uint {
    let events = with_worker(worker, || progress(worker));
    if events == 0 {
        worker.platform.lock.back_off();
    }
    events
}

unsafe fn convert(api: ApiFn, params: &ucp_worker_params_t) -> Result<CommonParams> {
    let thread_mode = field!(params.thread_mode, UCP_WORKER_PARAM_FIELD_THREAD_MODE)
        .unwrap_or(UCS_THREAD_MODE_SINGLE);
    if thread_mode >= UCS_THREAD_MODE_LAST {
        return Err(invalid!(
            api,
            "there is no thread mode {thread_mode}; pass a ucs_thread_mode_t"
        ));
    }
    let am_alignment =
        field!(params.am_alignment, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT).unwrap_or(1).max(1);
    if !am_alignment.is_power_of_two() {
        return Err(invalid!(api, "am_alignment is {am_alignment}; pass a power of two"));
    }
    // SAFETY: it is null or a string.
    let given = unsafe { given_name(field!(params.name, UCP_WORKER_PARAM_FIELD_NAME)) };
    Ok(CommonParams { thread_mode, name: given.unwrap_or_else(name::of_worker), am_alignment })
}

/// Makes a worker, in exactly the thread mode that is asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_create(
    context: ucp_context_h,
    params: *const ucp_worker_params_t,
    worker_p: *mut ucp_worker_h,
) -> ucs_status_t {
    ApiFn("ucp_worker_create").status(|api| {
        // SAFETY: each is null or valid.
        let (owner, params, result) = unsafe {
            (api.object(context)?, api.input(params, "params")?, api.output(worker_p, "worker_p")?)
        };
        // SAFETY: its fields are as the header says.
        let common = unsafe { convert(api, params) }?;
        *result = handle_of(worker::create(&owner.shared, common, params)?);
        children::add(context, *result, Kind::Worker);
        Ok(())
    })
}

/// Ends a worker with its endpoints, listeners and requests. No completion callback runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_destroy(worker: ucp_worker_h) {
    // SAFETY: it is null or live.
    let Ok(object) = (unsafe { ApiFn("ucp_worker_destroy").object(worker) }) else { return };
    children::remove(worker);
    // SAFETY: the caller gives up the worker and all that belongs to it.
    unsafe { worker::destroy(object) };
}

/// Handles what has arrived, sends what was waiting and runs callbacks, without blocking. Returns
/// zero if there was nothing to do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_progress(worker: ucp_worker_h) -> c_uint {
    // SAFETY: it is null or live.
    match unsafe { ApiFn("ucp_worker_progress").object(worker) } {
        Ok(worker) if needs_lock(&worker) => progress_locked(&worker),
        Ok(worker) => worker.progress(),
        Err(_) => 0,
    }
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_query(
    worker: ucp_worker_h,
    attr: *mut ucp_worker_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_worker_query").status(|api| {
        // SAFETY: both are null or valid.
        let (worker, attr) = unsafe { (api.object(worker)?, api.output(attr, "attr")?) };
        let mask = attr.field_mask;
        if mask & UCP_WORKER_ATTR_FIELD_THREAD_MODE != 0 {
            attr.thread_mode = worker::thread_mode(&worker);
        }
        if mask & UCP_WORKER_ATTR_FIELD_ADDRESS != 0 {
            let flags =
                field!(attr.address_flags, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS).unwrap_or(0);
            let net_only = flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY != 0;
            (attr.address, attr.address_length) = address::export(&worker, net_only)?;
        }
        if mask & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER != 0 {
            attr.max_am_header = MAX_AM_HEADER;
        }
        if mask & UCP_WORKER_ATTR_FIELD_NAME != 0 {
            store_name(&mut attr.name, &worker.platform.name);
        }
        if mask & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING != 0 {
            attr.max_debug_string = LONGEST_DESCRIPTION;
        }
        Ok(())
    })
}
