//! Making endpoints.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::collective::Location;
pub use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::endpoint::{self, Remote};
use ferrolane_core::wire::Address;
use ferrolane_core::{Ref, Result, Status};

use crate::connect::listener::ConnectionRequest;
use crate::connect::{client, dial};
use crate::internal::{Endpoint, Host, Worker};
use crate::log;
use crate::transport::station::Station;

pub type FailureHandler = Rc<dyn Fn(Ref<Endpoint>, Status)>;

#[derive(Default)]
pub struct EndpointData {
    pub user_data: Cell<*mut c_void>,
    pub name: RefCell<Option<Box<str>>>,
    pub on_failure: RefCell<Option<FailureHandler>>,
    /// The local and the remote end of the connection to the listener.
    pub sockets: RefCell<Option<Box<(SocketAddr, SocketAddr)>>>,
}

fn configured(worker: &Worker, mode: ErrorMode) -> ErrorMode {
    ErrorMode { failover: mode.failover || worker.platform.station.config.failover, ..mode }
}

fn check_reach(station: &Station, remote: &Address) -> Result {
    if dial::is_reachable(station, remote) {
        return Ok(());
    }
    log!(
        Error,
        "no transport leads to worker {:#x} (process {} on {} host): it has UCX_TLS={} and this side has \
         UCX_TLS={}; give both a transport in common, such as tcp, and check UCX_NET_DEVICES",
        remote.worker,
        remote.process,
        if station.shares_host_with(remote) { "this" } else { "another" },
        String::from_utf8_lossy(&remote.transports),
        station.config.transports.text
    );
    Err(Status::UNREACHABLE)
}

/// The address by which a worker is reached, and whether that way allows failover. A serial line
/// repeats by itself what it has lost, and is the way only if there is no other.
fn route_to(station: &Station, address: &Address) -> Result<(Arc<Address>, bool)> {
    let has_lines = station.lines.address(0).is_some();
    let is_stranded = has_lines && !dial::is_reachable(station, address);
    let by_line = is_stranded.then(|| station.lines.find(address.worker)).flatten();
    let route = by_line.unwrap_or_else(|| address.clone());
    check_reach(station, &route)?;
    let allows_failover = station.lines.device_to(&route).is_none();
    Ok((route.into(), allows_failover))
}

/// The address of whoever is at the other end of one of the worker's serial lines.
pub fn serial_address(worker: &Worker, line: usize) -> Option<Address> {
    worker.platform.station.lines.address(line)
}

/// It does not wait for the peer. Operations queue until there is a lane.
pub fn connect(worker: &Worker, address: &Address, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    let (route, allows_failover) = route_to(&worker.platform.station, address)?;
    let failover = allows_failover && configured(worker, mode).failover;
    let remote = Remote { id: route.worker, route: &route };
    endpoint::connect(worker.as_ref(), &remote, ErrorMode { failover, ..mode })
}

/// An endpoint within the worker, which pairs with the next or the previous one made this way.
pub fn connect_twin(worker: &Worker, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    let route = Arc::new(worker.platform.address(false));
    endpoint::connect_twin(worker.as_ref(), &route, mode.handles_errors)
}

/// The way to a member of a group, which needs no endpoint.
pub fn locate(worker: &Worker, address: Address) -> Result<Location<Host>> {
    let station = &worker.platform.station;
    let (route, allows_failover) = route_to(station, &address)?;
    Ok(Location { id: route.worker, route, failover: allows_failover && station.config.failover })
}

/// Asks the listener at `server` for an endpoint.
pub fn request(
    worker: &Worker,
    server: SocketAddr,
    local: Option<SocketAddr>,
    send_client_id: bool,
    mode: ErrorMode,
) -> Result<Ref<Endpoint>> {
    let effective = configured(worker, mode);
    let endpoint = endpoint::request(worker.as_ref(), effective)?;
    let client_id = send_client_id.then_some(worker.platform.client_id);
    client::call(&endpoint, server, local, client_id, effective.failover);
    Ok(endpoint)
}

/// The connection has failover if either side asks for it.
#[expect(clippy::boxed_local, reason = "listeners hand requests out in boxes")]
pub fn accept(
    worker: &Worker,
    mut request: Box<ConnectionRequest>,
    mode: ErrorMode,
) -> Result<Ref<Endpoint>> {
    let station = &worker.platform.station;
    if request.is_withdrawn() {
        // Servers expect a client's end in their error callback, so they get an endpoint that fails.
        let endpoint = endpoint::request(worker.as_ref(), mode)?;
        endpoint.data.sockets.replace(Some(request.sockets.into()));
        endpoint::refused(worker, endpoint.channel(), Status::CONNECTION_RESET);
        return Ok(endpoint);
    }
    check_reach(station, &request.client).inspect_err(|&status| request.answer(status, None))?;
    let client = Remote { id: request.client.worker, route: &request.client };
    let effective = ErrorMode {
        failover: request.mode().failover || configured(worker, mode).failover,
        ..mode
    };
    let endpoint = endpoint::accept(worker.as_ref(), &client, request.channel, effective)?;
    endpoint.data.sockets.replace(Some(request.sockets.into()));
    request.answer(Status::OK, Some(&station.address));
    Ok(endpoint)
}
