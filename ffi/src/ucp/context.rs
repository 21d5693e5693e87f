//! Contexts.

use core::ffi::{c_char, c_uint};

use ferrolane_core::{Extension, Result, Status};

use super::api_fn::{ApiFn, field};
use super::handles::into_handle;
use super::request::REQUEST_SIZE;
use crate::abi::*;
use crate::c_string;
use crate::platform::{Features, Name, children, context, heap, log, name};

pub(crate) struct Context {
    pub shared: context::Shared,
    pub name: Name,
    thread_mode: ucs_thread_mode_t,
}

/// The name that a caller gave an object, if any.
///
/// # Safety
/// `name` is null or a string.
pub(super) unsafe fn given_name(given: Option<*const c_char>) -> Option<Name> {
    // SAFETY: a name that is given is null or a C string.
    let bytes = unsafe { c_string::bytes(given?) };
    (!bytes.is_empty()).then(|| name::given(bytes))
}

pub(super) fn store_name(place: &mut [c_char; UCP_ENTITY_NAME_MAX], name: &Name) {
    // SAFETY: that is the length of the array.
    unsafe { c_string::store(place.as_mut_ptr(), place.len(), name) };
}

fn features(api: ApiFn, params: &ucp_params_t) -> Result<Features> {
    let bits = field!(params.features, UCP_PARAM_FIELD_FEATURES)
        .ok_or_else(|| api.missing("UCP_PARAM_FIELD_FEATURES"))?;
    if bits & UCP_FEATURE_DEVICE != 0 {
        return Err(api.refuse(
            Status::UNSUPPORTED,
            format_args!("Ferrolane has no GPU device API; leave out UCP_FEATURE_DEVICE"),
        ));
    }
    Ok(Features::from_bits_truncate(bits))
}

/// What `ucp_init` calls, with the version of the headers that the program was built with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_init_version(
    api_major_version: c_uint,
    api_minor_version: c_uint,
    params: *const ucp_params_t,
    config: *const ucp_config_t,
    context_p: *mut ucp_context_h,
) -> ucs_status_t {
    ApiFn("ucp_init").status(|api| {
        // SAFETY: each is null or valid.
        let (params, result) =
            unsafe { (api.input(params, "params")?, api.output(context_p, "context_p")?) };
        if api_major_version != UCP_API_MAJOR || api_minor_version > UCP_API_MINOR {
            log!(
                Warn,
                "the program was built for UCP {api_major_version}.{api_minor_version} and this \
                 library implements {UCP_API_MAJOR}.{UCP_API_MINOR}, so newer fields are ignored; \
                 rebuild it with this library's headers"
            );
        }
        let features = features(api, params)?;
        // SAFETY: both functions are declared to take the caller's part of a request.
        let extension = unsafe {
            Extension::new(
                field!(params.request_size, UCP_PARAM_FIELD_REQUEST_SIZE).unwrap_or(0),
                field!(params.request_init, UCP_PARAM_FIELD_REQUEST_INIT).flatten(),
                field!(params.request_cleanup, UCP_PARAM_FIELD_REQUEST_CLEANUP).flatten(),
            )
        };
        // SAFETY: the settings are null or valid.
        let shared = unsafe { context::open(config, features, extension) }?;
        // SAFETY: it is null or a string.
        let name = unsafe { given_name(field!(params.name, UCP_PARAM_FIELD_NAME)) }
            .unwrap_or_else(|| name::of_context(&shared));
        let thread_mode = match field!(params.mt_workers_shared, UCP_PARAM_FIELD_MT_WORKERS_SHARED)
        {
            None | Some(0) => UCS_THREAD_MODE_SINGLE,
            Some(_) => UCS_THREAD_MODE_MULTI,
        };
        *result = into_handle(heap::boxed(Context { shared, name, thread_mode })?);
        Ok(())
    })
}

/// Ends a context. Its remaining workers end too, and its mapped memory is closed to peers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_cleanup(context_p: ucp_context_h) {
    // SAFETY: it is null or live, and the caller gives it up.
    unsafe {
        children::end(context_p);
        drop(ApiFn("ucp_cleanup").take_boxed(context_p));
    }
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_context_query(
    context_p: ucp_context_h,
    attr: *mut ucp_context_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_context_query").status(|api| {
        // SAFETY: both are null or valid.
        let (context, attr) = unsafe { (api.object(context_p)?, api.output(attr, "attr")?) };
        let mask = attr.field_mask;
        if mask & UCP_ATTR_FIELD_REQUEST_SIZE != 0 {
            attr.request_size = REQUEST_SIZE;
        }
        if mask & UCP_ATTR_FIELD_THREAD_MODE != 0 {
            attr.thread_mode = context.thread_mode;
        }
        if mask & UCP_ATTR_FIELD_MEMORY_TYPES != 0 {
            attr.memory_types = 1 << UCS_MEMORY_TYPE_HOST;
        }
        if mask & UCP_ATTR_FIELD_NAME != 0 {
            store_name(&mut attr.name, &context.name);
        }
        if mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE != 0 {
            attr.device_counter_size = size_of::<u64>();
        }
        Ok(())
    })
}
