//! Endpoints, and what sockets have to do with them.

use std::rc::Rc;

pub use ferrolane::internal::endpoint::{connect, connect_loopback, estimate, transports};
use ferrolane::internal::{Endpoint, ErrorMode, Worker, endpoint};
use ferrolane_core::{Ref, Result, Status};

use super::socket_address;
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, field};
use crate::ucp::handles::handle_of;

/// # Safety
/// The fields of `params` are as the header says.
pub unsafe fn request(
    api: ApiFn,
    worker: &Worker,
    params: &ucp_ep_params_t,
    flags: u32,
    mode: ErrorMode,
) -> Result<Ref<Endpoint>> {
    // SAFETY: each socket address that the mask names is readable, as the header requires.
    unsafe {
        let server = field!(params.sockaddr, UCP_EP_PARAM_FIELD_SOCK_ADDR)
            .ok_or_else(|| api.missing("UCP_EP_PARAM_FIELD_SOCK_ADDR"))?;
        let server = socket_address::import(api, server)?;
        let local = field!(params.local_sockaddr, UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR)
            .map(|local| socket_address::import(api, local))
            .transpose()?;
        let send_client_id = flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID != 0;
        endpoint::request(worker, server, local, send_client_id, mode)
    }
}

/// Without a `mode`, the client's holds.
///
/// # Safety
/// The request is null or live, and the caller gives it up.
pub unsafe fn accept(
    api: ApiFn,
    worker: &Worker,
    request: ucp_conn_request_h,
    mode: Option<ErrorMode>,
) -> Result<Ref<Endpoint>> {
    // SAFETY: the handle is a live connection request, which the program gives up here.
    let request = unsafe { api.take_boxed(request) }?;
    let mode = mode.unwrap_or(request.mode());
    endpoint::accept(worker, request, mode)
}

pub fn set_failure_handler(endpoint: &Endpoint, handler: ucp_err_handler_cb_t) {
    endpoint.data.on_failure.replace(handler.map(|cb| -> Rc<dyn Fn(Ref<Endpoint>, Status)> {
        // SAFETY: the callback gets what its declaration asks for.
        Rc::new(move |failed, status| unsafe {
            cb(failed.data.user_data.get(), handle_of(failed), status)
        })
    }));
}

/// The local and the remote end of the connection to the listener.
pub fn sockets(endpoint: &Endpoint) -> Result<(sockaddr_storage, sockaddr_storage)> {
    let sockets = endpoint.data.sockets.borrow().as_deref().copied();
    let (local, remote) = sockets.ok_or(Status::NOT_CONNECTED)?;
    Ok((socket_address::export(local), socket_address::export(remote)))
}
