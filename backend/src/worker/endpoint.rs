//! Making endpoints.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::coll::Location;
pub use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::endpoint::{self, Remote};
use ferrolane_core::wire::Address;
use ferrolane_core::{Ref, Result, Status, peer};

use super::host::Host;
use super::{Endpoint, Worker};
use crate::connect::client::{self, Accepted};
use crate::connect::listener::ConnectionRequest;
use crate::log;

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
    ErrorMode { failover: mode.failover || worker.platform.shared.config.failover, ..mode }
}

fn check_reach(host: &Host, remote: &Address) -> Result {
    if host.transports.preview(remote).is_some() {
        return Ok(());
    }
    log!(
        Error,
        "no transport leads to worker {:#x} (process {} on {} host): it has UCX_TLS={} and this side has \
         UCX_TLS={}; give both a transport in common, such as tcp, and check UCX_NET_DEVICES",
        remote.worker,
        remote.process,
        if host.shared.shares_host_with(remote) { "this" } else { "another" },
        String::from_utf8_lossy(&remote.transports),
        host.shared.config.transports.text
    );
    Err(Status::UNREACHABLE)
}

/// The address through which a worker is reached, and whether that route allows failover. A serial
/// line is used only if no other transport reaches the worker, and retransmits by itself.
fn route_to(host: &Host, address: &Address) -> Result<(Arc<Address>, bool)> {
    let lines = host.transports.wired();
    let needs_line = lines.address(0).is_some() && host.transports.preview(address).is_none();
    let by_line = if needs_line { lines.find(address.worker) } else { None };
    let route = by_line.unwrap_or_else(|| address.clone());
    check_reach(host, &route)?;
    let allows_failover = lines.device_to(&route).is_none();
    Ok((route.into(), allows_failover))
}

/// The address of whoever is at the other end of one of the worker's serial lines.
pub fn serial_address(worker: &Worker, line: usize) -> Option<Address> {
    worker.platform.transports.wired().address(line)
}

/// It does not wait for the peer. Operations queue until there is a lane.
pub fn connect(worker: &Worker, address: &Address, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    let (route, allows_failover) = route_to(&worker.platform, address)?;
    let failover = allows_failover && configured(worker, mode).failover;
    let remote = Remote { id: route.worker, route: &route };
    endpoint::connect(worker, &remote, ErrorMode { failover, ..mode })
}

/// An endpoint within the worker, which pairs with the next or the previous one made this way.
pub fn connect_loopback(worker: &Worker, mode: ErrorMode) -> Result<Ref<Endpoint>> {
    let route = Arc::new(worker.platform.address(false));
    endpoint::connect_loopback(worker, &route, mode.handles_errors)
}

/// The route to a member of a group, which needs no endpoint.
pub fn locate(worker: &Worker, address: Address) -> Result<Location<Host>> {
    let host = &worker.platform;
    let (route, allows_failover) = route_to(host, &address)?;
    Ok(Location {
        id: route.worker,
        route,
        failover: allows_failover && host.shared.config.failover,
    })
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
    let endpoint = endpoint::request(worker, effective)?;
    let host = &worker.platform;
    let client_id = send_client_id.then_some(host.client_id);
    let (channel, failover) = (endpoint.channel(), effective.failover);
    let (sockets, events) = (host.transports.sockets().clone(), host.connect_events.clone());
    let request = client::Request { server, local, channel, client_id, failover };
    client::start(sockets, events, peer::session_of(&endpoint), request);
    Ok(endpoint)
}

/// Connects or fails the endpoint that `request` made.
pub(super) fn on_reply(worker: &Worker, channel: u64, outcome: Result<Accepted>) {
    let bound = outcome.and_then(|Accepted { server, sockets, failover }| {
        let remote = Remote { id: server.worker, route: &server };
        if let Some(endpoint) = endpoint::accepted(worker, &remote, channel, failover)? {
            endpoint.data.sockets.replace(Some(sockets.into()));
        }
        Ok(())
    });
    if let Err(status) = bound {
        endpoint::refused(worker, channel, status);
    }
}

/// The connection has failover if either side asks for it.
#[expect(clippy::boxed_local, reason = "listeners hand requests out in boxes")]
pub fn accept(
    worker: &Worker,
    mut request: Box<ConnectionRequest>,
    mode: ErrorMode,
) -> Result<Ref<Endpoint>> {
    let host = &worker.platform;
    if request.is_withdrawn() {
        // Servers expect a client's end in their error callback, so they get an endpoint that fails.
        let endpoint = endpoint::request(worker, mode)?;
        endpoint.data.sockets.replace(Some(request.sockets.into()));
        endpoint::refused(worker, endpoint.channel(), Status::CONNECTION_RESET);
        return Ok(endpoint);
    }
    check_reach(host, &request.client).inspect_err(|&status| request.answer(status, None))?;
    let client = Remote { id: request.client.worker, route: &request.client };
    let effective = ErrorMode {
        failover: request.mode().failover || configured(worker, mode).failover,
        ..mode
    };
    let endpoint = endpoint::accept(worker, &client, request.channel, effective)?;
    endpoint.data.sockets.replace(Some(request.sockets.into()));
    request.answer(Status::OK, Some(&host.shared.address));
    Ok(endpoint)
}
