//! Endpoints. A board makes them by address only.

use core::cell::Cell;
use core::ffi::{CStr, c_void};

use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::{Ref, Result, Status};

use super::name::Name;
use super::{Address, Endpoint, Host, Worker, log};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;
use crate::ucp::handles::handle_of;

#[derive(Default)]
pub struct Data {
    pub user_data: Cell<*mut c_void>,
    pub(super) name: Cell<Name>,
    on_failure: Cell<ucp_err_handler_cb_t>,
}

pub fn connect(worker: &Worker, peer: &Address, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    Host::connect(worker, peer.worker, mode.handles_errors)
}

pub fn connect_loopback(worker: &Worker, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    Host::connect(worker, worker.settings.id, mode.handles_errors)
}

fn no_sockets(api: ApiFn) -> Result<Ref<Endpoint>> {
    let why = format_args!("a board has no sockets; name the peer by the address of a link");
    Err(api.refuse(Status::UNSUPPORTED, why))
}

pub unsafe fn request(
    api: ApiFn,
    _: &Worker,
    _: &ucp_ep_params_t,
    _flags: u32,
    _: ErrorMode,
) -> Result<Ref<Endpoint>> {
    no_sockets(api)
}

pub unsafe fn accept(
    api: ApiFn,
    _: &Worker,
    _: ucp_conn_request_h,
    _: Option<ErrorMode>,
) -> Result<Ref<Endpoint>> {
    no_sockets(api)
}

pub fn sockets(_: &Endpoint) -> Result<(sockaddr_storage, sockaddr_storage)> {
    Err(Status::NOT_CONNECTED)
}

pub fn set_failure_handler(endpoint: &Endpoint, handler: ucp_err_handler_cb_t) {
    endpoint.data.on_failure.set(handler);
}

pub(super) fn failed(endpoint: Ref<Endpoint>, status: Status) {
    match endpoint.data.on_failure.get() {
        // SAFETY: the callback gets what its declaration asks for.
        Some(cb) => unsafe { cb(endpoint.data.user_data.get(), handle_of(endpoint), status) },
        None => log!(Diag, "an endpoint lost its peer: {status}"),
    }
}

pub fn transports(_: &Endpoint) -> &'static [(&'static CStr, &'static CStr)] {
    &[(c"wired", c"link")]
}

/// The seconds that a message takes, by a model of a small core. It is good for comparing.
pub fn estimate(_: &Endpoint, bytes: usize) -> f64 {
    20e-6 + bytes as f64 / 10e6
}
