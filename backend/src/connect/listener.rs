//! Listeners. Their connection only swaps the two workers' addresses and the verdict; the endpoint
//! then uses the same lanes as any other, so two ends on one host share memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Instant;

use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::wire::{Address, Handshake};
use ferrolane_core::{Ref, Result, Status};

use crate::internal::{Context, Worker};
use crate::log;
use crate::os::socket;
use crate::service::door;
use crate::transport::greeting;
use crate::transport::station::{Event, Station};
use crate::transport::tcp::handshake::{hear, say};
use crate::transport::tcp::paths::listen_at;

type OnRequest = dyn Fn(Box<ConnectionRequest>);

/// A worker's listeners, by their serial numbers.
#[derive(Default)]
pub(crate) struct Listeners(Rc<Table>);

type Table = RefCell<HashMap<u64, Weak<OnRequest>>>;

impl Listeners {
    pub fn offer(&self, listener: u64, request: Box<ConnectionRequest>) {
        let on_request = self.0.borrow().get(&listener).and_then(Weak::upgrade);
        if let Some(on_request) = on_request {
            on_request(request);
        }
    }
}

/// It stops listening when it is dropped, which may be after its worker has ended.
pub struct Listener {
    worker: Ref<Worker>,
    station: Arc<Station>,
    context: Arc<Context>,
    serial: u64,
    address: SocketAddr,
    table: Rc<Table>,
    _on_request: Rc<OnRequest>,
}

impl Listener {
    /// `on_request` runs from the worker's progress.
    pub fn new(
        worker: &Worker,
        address: SocketAddr,
        on_request: Rc<OnRequest>,
    ) -> Result<Listener> {
        let host = &worker.platform;
        let (station, serial) = (host.station.clone(), host.station.next_serial());
        let bound = listen_at(&station.config, address)
            .and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) =
            bound.map_err(|error| log::failure(&format!("listen on {address}"), &error))?;
        let table = host.listeners.0.clone();
        table.borrow_mut().insert(serial, Rc::downgrade(&on_request));
        let (job, served) = (station.job(serial), station.clone());
        let receive = move |caller| receive(served.clone(), serial, caller);
        station.service.spawn(job, move || door::serve(job, socket.into(), receive));
        Ok(Listener {
            worker: worker.as_ref(),
            station,
            context: host.context.clone(),
            serial,
            address,
            table,
            _on_request: on_request,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn worker(&self) -> Ref<Worker> {
        self.worker
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.table.borrow_mut().remove(&self.serial);
        if !self.context.is_inherited() {
            self.station.service.cancel(self.station.job(self.serial));
            self.station.service.settle();
        }
    }
}

/// A client that waits for an answer. Dropping it is a rejection.
pub struct ConnectionRequest {
    stream: Option<TcpStream>,
    pub(crate) client: Arc<Address>,
    pub(crate) channel: u64,
    pub(crate) sockets: (SocketAddr, SocketAddr),
    client_id: Option<u64>,
    failover: bool,
}

impl ConnectionRequest {
    pub fn client_address(&self) -> SocketAddr {
        self.sockets.1
    }

    pub fn client_id(&self) -> Option<u64> {
        self.client_id
    }

    pub fn mode(&self) -> ErrorMode {
        ErrorMode { handles_errors: true, failover: self.failover }
    }

    pub fn reject(self) {}

    /// Whether the client has closed its endpoint or ended. If it does so later, its lanes say so.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| socket::is_hung_up(stream.as_raw_fd()))
    }

    pub(crate) fn answer(&mut self, status: Status, server: Option<&Address>) {
        self.stream.take().map(|stream| say(&stream, greeting::answer(status), server));
    }
}

impl Drop for ConnectionRequest {
    fn drop(&mut self) {
        self.answer(Status::REJECTED, None);
    }
}

async fn receive(station: Arc<Station>, listener: u64, socket: OwnedFd) {
    match read_request(socket.into()).await {
        Ok(request) => station.post(Event::Request { listener, request: request.into() }),
        Err(error) => log!(Debug, "turned away a caller at a listener: {error}"),
    }
}

async fn read_request(stream: TcpStream) -> io::Result<ConnectionRequest> {
    let heard = hear(&stream, Some(Instant::now() + door::PATIENCE)).await?;
    let (Handshake::Request { channel, client_id, has_client_id, failover }, Some(client)) = heard
    else {
        return Err(greeting::nonsense());
    };
    let sockets = (stream.local_addr()?, stream.peer_addr()?);
    let client_id = has_client_id.then_some(client_id);
    // The program may take long to answer, and the client must know that this is a listener.
    say(&stream, Handshake::Wait {}, None)?;
    Ok(ConnectionRequest {
        stream: Some(stream),
        client: client.into(),
        channel,
        sockets,
        client_id,
        failover,
    })
}
