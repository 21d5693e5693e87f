//! Collectives.

use std::ffi::c_void;
use std::ptr::NonNull;

use ferrolane_core::coll;
use ferrolane_core::{Callback, Options, Ref, Result, Started, Status};
use libc::FILE;

use super::description::{complete, describe, signature};
use super::{Collective, Group};
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};
use crate::ucp::completion;
use crate::ucp::lock::with_worker;

#[inline(always)]
unsafe fn object(api: ApiFn, coll: ucg_coll_h) -> Result<Ref<Collective>> {
    let object = NonNull::new(coll).ok_or_else(|| {
        invalid!(api, "the collective is NULL; pass one from ucg_collective_create")
    })?;
    // SAFETY: it is not null, so it is live.
    Ok(unsafe { Ref::from_raw(object.cast()) })
}

#[inline(never)]
unsafe fn create(
    api: ApiFn,
    group: Ref<Group>,
    params: &ucg_collective_params_t,
) -> Result<Ref<Collective>> {
    let mut description = describe(api, &group, params)?;
    // SAFETY: the arrays are the C caller's, and these two functions check what the core needs.
    unsafe {
        if !description.shape.kind.is_variable() {
            return Collective::create(group, &description, None);
        }
        let table = complete(api, &group, params, &mut description.shape)?;
        Collective::create(group, &description, Some(&table))
    }
}

#[cold]
fn note_refusal(group: &Group, params: &ucg_collective_params_t) {
    if params.type_.split().0 & UCG_GROUP_COLLECTIVE_MODIFIER_MOCK_EPS == 0 {
        group.note_refusal();
    }
}

/// Makes a collective and connects the members that it needs, or finds an equal one in the cache.
/// The arrays are read now, and the buffers only once it is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_collective_create(
    group: ucg_group_h,
    params: *const ucg_collective_params_t,
    coll: *mut ucg_coll_h,
) -> ucs_status_t {
    // SAFETY: each is null or valid.
    ApiFn("ucg_collective_create").status(|api| unsafe {
        let group = api.object(group)?;
        let worker = group.worker();
        with_worker(&worker, || {
            let params = api.input(params, "params").inspect_err(|_| group.note_refusal())?;
            let refused = |_: &Status| note_refusal(&group, params);
            let result = api.output(coll, "coll").inspect_err(refused)?;
            let cached = Collective::reuse(&group, &signature(params));
            let made =
                cached.map_or_else(|| create(api, group, params).inspect_err(refused), Ok)?;
            *result = made.as_raw().as_ptr().cast();
            Ok(())
        })
    })
}

#[inline(always)]
unsafe fn start(api: ApiFn, coll: ucg_coll_h, mut options: Options) -> Result<Started> {
    // SAFETY: it is null or live.
    let collective = unsafe { object(api, coll) }?;
    let worker = collective.group().worker();
    with_worker(
        &worker,
        #[inline(always)]
        || {
            let (target, user_data) = (collective.description().callback, std::ptr::null_mut());
            if !target.is_null() {
                // SAFETY: a collective's callback has the type that this trampoline calls.
                unsafe {
                    options.set_callback(Callback {
                        run: completion::older_send,
                        target,
                        user_data,
                    })
                };
            }
            Ok(coll::start(collective, &options))
        },
    )
}

/// Starts a collective. All members start those of a group in the same order. Returns NULL if it
/// has succeeded already, an error, or a request for `ucg_request_free`. Unless it is persistent,
/// its handle is gone once it has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_collective_start_nb(coll: ucg_coll_h) -> ucs_status_ptr_t {
    // SAFETY: the handle is passed on under the same contract.
    completion::pointer(unsafe {
        start(ApiFn("ucg_collective_start_nb"), coll, Options::default())
    })
}

/// Like `ucg_collective_start_nb` with a request of the caller's, and `UCS_INPROGRESS` while that
/// is in use. Before `req` lie as many bytes as `ucg_context_query` gives for `request_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_collective_start_nbr(
    coll: ucg_coll_h,
    req: *mut c_void,
) -> ucs_status_t {
    let api = ApiFn("ucg_collective_start_nbr");
    let Some(handle) = NonNull::new(req).filter(|req| req.cast::<u64>().is_aligned()) else {
        // SAFETY: it is null or live.
        if let Ok(collective) = unsafe { object(api, coll) } {
            let (group, worker) = (collective.group(), collective.group().worker());
            with_worker(&worker, || {
                group.note_refusal();
            })
        }
        return invalid!(api, "req is {req:p}; pass the 8-byte aligned end of a request's room");
    };
    let mut options = Options::default();
    // SAFETY: the caller's room lasts until the collective has ended.
    unsafe {
        options.set_storage(handle);
        completion::status(start(api, coll, options))
    }
}

/// Ends a handle that is persistent or was never started. One that runs goes on to its end first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_collective_destroy(coll: ucg_coll_h) {
    // SAFETY: it is null or live.
    let Ok(collective) = (unsafe { object(ApiFn("ucg_collective_destroy"), coll) }) else { return };
    let worker = collective.group().worker();
    with_worker(&worker, || {
        Collective::destroy(collective);
    })
}

/// Prints this member's plan, one step to a line.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_ucg_collective_print(coll: ucg_coll_h, stream: *mut FILE) {
    // SAFETY: both are null or valid.
    ApiFn("ferrolane_ucg_collective_print").or_default(|api| unsafe {
        let collective = object(api, coll)?;
        let stream = NonNull::new(stream).ok_or_else(|| api.null("stream"))?;
        let (group, worker) = (collective.group(), collective.group().worker());
        with_worker(&worker, || {
            let plan = collective.with_plan(ToString::to_string);
            let plan = plan.as_deref().unwrap_or("no plan before the hosts are known\n");
            let name = collective.description().shape.kind.name();
            let text = format!("{name}, member {} of {}: {plan}", group.index(), group.size());
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream.as_ptr());
            Ok(())
        })
    })
}
