//! Listeners and their connection requests.

use std::rc::Rc;

use ferrolane::internal::{ConnectionRequest, Listener, Worker, endpoint};
use ferrolane_core::{Ref, Result};

use super::socket_address;
use super::worker::extras;
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, field, invalid};
use crate::ucp::handles::{handle_of, into_handle, opaque};
use crate::ucp::lock::with_worker;

opaque! {
    ucp_listener => Listener, "listener", "ucp_listener_create";
    ucp_conn_request => ConnectionRequest, "connection request", "the listener's callback";
}

type OnRequest = Rc<dyn Fn(Box<ConnectionRequest>)>;

fn handler(api: ApiFn, worker: Ref<Worker>, params: &ucp_listener_params_t) -> Result<OnRequest> {
    let asks = field!(params.conn_handler, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    let accepts = field!(params.accept_handler, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER);
    match (asks, accepts) {
        (Some(ucp_listener_conn_handler_t { cb: Some(cb), arg }), None) => {
            // SAFETY: the callback gets what its declaration asks for.
            Ok(Rc::new(move |request| unsafe { cb(into_handle(request), arg) }))
        }
        (None, Some(ucp_listener_accept_handler_t { cb: Some(cb), arg })) => {
            Ok(Rc::new(move |request| {
                let mode = request.mode();
                // A failure is logged where it arises, and there is nobody else to tell.
                if let Ok(endpoint) = endpoint::accept(&worker, request, mode) {
                    // SAFETY: the callback gets what its declaration asks for.
                    unsafe { cb(handle_of(endpoint), arg) };
                }
            }))
        }
        _ => Err(invalid!(
            api,
            "a listener needs exactly one handler; set either conn_handler or accept_handler, \
             with a callback that is not NULL"
        )),
    }
}

/// # Safety
/// `address` is from a worker's extras, and that listener is not used again.
pub(super) unsafe fn free(address: usize) {
    // SAFETY: `ucp_listener_create` exposed this box.
    drop(unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Listener>(address)) });
}

/// Listens on a socket address. The handler runs inside `ucp_worker_progress`. A port that is taken
/// gives `UCS_ERR_BUSY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_create(
    worker: ucp_worker_h,
    params: *const ucp_listener_params_t,
    listener_p: *mut ucp_listener_h,
) -> ucs_status_t {
    ApiFn("ucp_listener_create").status(|api| {
        // SAFETY: each is null or valid, and so is the socket address.
        let (worker, params, address, result) = unsafe {
            let (worker, params) = (api.object(worker)?, api.input(params, "params")?);
            let address = field!(params.sockaddr, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR)
                .ok_or_else(|| api.missing("UCP_LISTENER_PARAM_FIELD_SOCK_ADDR"))?;
            let address = socket_address::import(api, address)?;
            (worker, params, address, api.output(listener_p, "listener_p")?)
        };
        with_worker(&worker, || {
            let listener = Listener::new(&worker, address, handler(api, worker, params)?)?;
            *result = into_handle(Box::new(listener));
            extras(&worker, |extras| extras.listeners.push(result.expose_provenance()));
            Ok(())
        })
    })
}

/// Stops listening. Endpoints that were accepted go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_destroy(listener: ucp_listener_h) {
    ApiFn("ucp_listener_destroy").or_default(|api| {
        // SAFETY: it is null or live, and the caller gives it up.
        let object = unsafe { api.take_boxed(listener) }?;
        let worker = object.worker();
        with_worker(&worker, || {
            extras(&worker, |extras| extras.listeners.retain(|&other| other != listener.addr()));
            drop(object);
            Ok(())
        })
    })
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_query(
    listener: ucp_listener_h,
    attr: *mut ucp_listener_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_listener_query").status(|api| {
        // SAFETY: both are null or valid.
        let (listener, attr) = unsafe { (api.object(listener)?, api.output(attr, "attr")?) };
        if attr.field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR != 0 {
            attr.sockaddr = socket_address::export(listener.address());
        }
        Ok(())
    })
}

/// Turns a client away and frees its request. The client's endpoint fails with `UCS_ERR_REJECTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_listener_reject(
    listener: ucp_listener_h,
    conn_request: ucp_conn_request_h,
) -> ucs_status_t {
    ApiFn("ucp_listener_reject").status(|api| {
        // SAFETY: both are null or live, and the caller gives up the request.
        let (worker, request) =
            unsafe { (api.object(listener)?.worker(), api.take_boxed(conn_request)?) };
        with_worker(&worker, || {
            request.reject();
            Ok(())
        })
    })
}

/// Fills in the fields that `attr->field_mask` names. A client that sent no id has the id 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_conn_request_query(
    conn_request: ucp_conn_request_h,
    attr: *mut ucp_conn_request_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_conn_request_query").status(|api| {
        // SAFETY: both are null or valid.
        let (request, attr) = unsafe { (api.object(conn_request)?, api.output(attr, "attr")?) };
        if attr.field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR != 0 {
            attr.client_address = socket_address::export(request.client_address());
        }
        if attr.field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID != 0 {
            attr.client_id = request.client_id().unwrap_or(0);
        }
        Ok(())
    })
}
