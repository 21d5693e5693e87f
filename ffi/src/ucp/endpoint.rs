//! Making endpoints and asking about them.

use core::ffi::c_uint;
use core::mem::offset_of;

use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::{Ref, Result};

use super::address;
use super::api_fn::{ApiFn, field, invalid};
use super::completion::status_pointer;
use super::context::{given_name, store_name};
use super::handles::handle_of;
use super::lock::with_worker;
use crate::abi::*;
use crate::platform::{Endpoint, Worker, endpoint, name};

fn error_mode(api: ApiFn, mode: ucp_err_handling_mode_t) -> Result<ErrorMode> {
    if mode > UCP_ERR_HANDLING_MODE_FAILOVER {
        return Err(invalid!(api, "there is no err_mode {mode}; pass a ucp_err_handling_mode_t"));
    }
    Ok(ErrorMode {
        handles_errors: mode != UCP_ERR_HANDLING_MODE_NONE,
        failover: mode == UCP_ERR_HANDLING_MODE_FAILOVER,
    })
}

unsafe fn open(api: ApiFn, worker: &Worker, params: &ucp_ep_params_t) -> Result<Ref<Endpoint>> {
    let flags = field!(params.flags, UCP_EP_PARAM_FIELD_FLAGS).unwrap_or(0);
    let asked = field!(params.err_mode, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE);
    let mode = error_mode(api, asked.unwrap_or(UCP_ERR_HANDLING_MODE_NONE))?;
    // SAFETY: each field that the mask names is as the header says.
    unsafe {
        if flags & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER != 0 {
            endpoint::request(api, worker, params, flags, mode)
        } else if let Some(request) = field!(params.conn_request, UCP_EP_PARAM_FIELD_CONN_REQUEST) {
            endpoint::accept(api, worker, request, asked.map(|_| mode))
        } else if let Some(peer) = field!(params.address, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS) {
            let peer = address::import(api, peer)?;
            if flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK != 0 && peer.worker == worker.settings.id {
                return endpoint::connect_loopback(worker, mode);
            }
            endpoint::connect(worker, &peer, mode)
        } else {
            Err(invalid!(
                api,
                "no peer is named; set address, conn_request, or sockaddr with \
                 UCP_EP_PARAMS_FLAGS_CLIENT_SERVER"
            ))
        }
    }
}

/// Applies what may change in an endpoint's life. The error handler's argument and `user_data` are
/// one value, and `user_data` wins.
unsafe fn adjust(endpoint: &Endpoint, params: &ucp_ep_params_t) {
    let data = &endpoint.data;
    if let Some(handler) = field!(params.err_handler, UCP_EP_PARAM_FIELD_ERR_HANDLER) {
        data.user_data.set(handler.arg);
        endpoint::set_failure_handler(endpoint, handler.cb);
    }
    if let Some(user_data) = field!(params.user_data, UCP_EP_PARAM_FIELD_USER_DATA) {
        data.user_data.set(user_data);
    }
    // SAFETY: it is null or a string.
    if let Some(given) = unsafe { given_name(field!(params.name, UCP_EP_PARAM_FIELD_NAME)) } {
        name::give_endpoint(endpoint, given);
    }
}

/// The caller's entries may be shorter or longer than ours.
unsafe fn list_transports(api: ApiFn, endpoint: &Endpoint, list: &mut ucp_transports_t) -> Result {
    if list.entries.is_null() && list.num_entries > 0 {
        return Err(api.null("transports.entries"));
    }
    let transports = endpoint::transports(endpoint);
    list.num_entries = list.num_entries.min(transports.len() as c_uint);
    for (index, (transport, device)) in transports.iter().take(list.num_entries as _).enumerate() {
        let fields = [
            (offset_of!(ucp_transport_entry_t, transport_name), transport.as_ptr()),
            (offset_of!(ucp_transport_entry_t, device_name), device.as_ptr()),
        ];
        for (offset, text) in fields {
            if offset + size_of_val(&text) <= list.entry_size {
                // SAFETY: the field is inside an entry of the caller's array.
                unsafe {
                    let place = list.entries.byte_add(index * list.entry_size + offset);
                    place.cast::<*const core::ffi::c_char>().write_unaligned(text);
                }
            }
        }
    }
    Ok(())
}

/// Makes an endpoint without waiting for the peer. It takes operations at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_create(
    worker: ucp_worker_h,
    params: *const ucp_ep_params_t,
    ep_p: *mut ucp_ep_h,
) -> ucs_status_t {
    // SAFETY: each is null or valid, and the fields of `params` are as the header says.
    ApiFn("ucp_ep_create").status(|api| unsafe {
        let (worker, params) = (api.object(worker)?, api.input(params, "params")?);
        let result = api.output(ep_p, "ep_p")?;
        with_worker(&worker, || {
            let endpoint = open(api, &worker, params)?;
            adjust(&endpoint, params);
            *result = handle_of(endpoint);
            Ok(())
        })
    })
}

/// Changes an endpoint's error handler, user data or name. It never returns a request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_modify_nb(
    ep: ucp_ep_h,
    params: *const ucp_ep_params_t,
) -> ucs_status_ptr_t {
    const FIXED: u64 = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
        | UCP_EP_PARAM_FIELD_SOCK_ADDR
        | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    // SAFETY: both are null or valid, and the fields of `params` are as the header says.
    status_pointer(ApiFn("ucp_ep_modify_nb").status(|api| unsafe {
        let (endpoint, params) = (api.object(ep)?, api.input(params, "params")?);
        if params.field_mask & FIXED != 0 {
            return Err(invalid!(api, "peer and err_mode cannot change; make a new endpoint"));
        }
        let worker = endpoint.worker();
        with_worker(&worker, || {
            adjust(&endpoint, params);
            Ok(())
        })
    }))
}

/// Fills in the fields that `attr->field_mask` names. Asking for socket addresses that the endpoint
/// does not have gives `UCS_ERR_NOT_CONNECTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_query(ep: ucp_ep_h, attr: *mut ucp_ep_attr_t) -> ucs_status_t {
    ApiFn("ucp_ep_query").status(|api| {
        // SAFETY: both are null or valid.
        let (endpoint, attr) = unsafe { (api.object(ep)?, api.output(attr, "attr")?) };
        let (worker, mask) = (endpoint.worker(), attr.field_mask);
        with_worker(&worker, || {
            if mask & UCP_EP_ATTR_FIELD_NAME != 0 {
                store_name(&mut attr.name, &name::of_endpoint(&endpoint));
            }
            if mask & UCP_EP_ATTR_FIELD_USER_DATA != 0 {
                attr.user_data = endpoint.data.user_data.get();
            }
            if mask & UCP_EP_ATTR_FIELD_TRANSPORTS != 0 {
                // SAFETY: the list describes the caller's array.
                unsafe { list_transports(api, &endpoint, &mut attr.transports) }?;
            }
            if mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR != 0 {
                attr.local_sockaddr = endpoint::sockets(&endpoint)?.0;
            }
            if mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR != 0 {
                attr.remote_sockaddr = endpoint::sockets(&endpoint)?.1;
            }
            Ok(())
        })
    })
}

/// Estimates how long a message takes, from typical figures for the endpoint's transport.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_evaluate_perf(
    ep: ucp_ep_h,
    param: *const ucp_ep_evaluate_perf_param_t,
    attr: *mut ucp_ep_evaluate_perf_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_ep_evaluate_perf").status(|api| {
        // SAFETY: each is null or valid.
        let (endpoint, param, attr) =
            unsafe { (api.object(ep)?, api.input(param, "param")?, api.output(attr, "attr")?) };
        if attr.field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME != 0 {
            let bytes = field!(param.message_size, UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE)
                .ok_or_else(|| api.missing("UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE"))?;
            let worker = endpoint.worker();
            with_worker(&worker, || {
                attr.estimated_time = endpoint::estimate(&endpoint, bytes);
            })
        }
        Ok(())
    })
}
