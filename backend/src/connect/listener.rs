//! The server's side of a connection to a listener. That connection only exchanges the two workers'
//! addresses and the server's decision. The endpoint then uses ordinary lanes, so two ends on one
//! host share memory.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use ferrolane_core::Status;
use ferrolane_core::endpoint::ErrorMode;
use ferrolane_core::wire::{Address, Handshake};

use super::Event;
use crate::log;
use crate::os::socket;
use crate::service::acceptor;
use crate::transport::tcp::connect::{receive_message, send_message};
use crate::transport::tcp::paths::listen_at;
use crate::transport::{EventSender, WorkerShared, handshake};

/// Posts an [`Event::Request`] for each client, until the job `id` is cancelled. Returns the address
/// that it listens on.
pub fn listen(
    worker: &WorkerShared,
    id: u64,
    address: SocketAddr,
    events: EventSender<Event>,
) -> io::Result<SocketAddr> {
    let socket = listen_at(&worker.config, address)?;
    let address = socket.local_addr()?;
    let accept = move |client| accept(events.clone(), id, client);
    acceptor::spawn(&worker.service, worker.job(id), socket.into(), accept);
    Ok(address)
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

    /// Whether the client has closed its endpoint or ended. After the accept, its lanes report
    /// that.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| socket::is_hung_up(stream.as_raw_fd()))
    }

    pub(crate) fn answer(&mut self, status: Status, server: Option<&Address>) {
        if let Some(stream) = self.stream.take() {
            // A client that has gone needs no answer.
            _ = send_message(&stream, handshake::answer(status), server);
        }
    }
}

impl Drop for ConnectionRequest {
    fn drop(&mut self) {
        self.answer(Status::REJECTED, None);
    }
}

async fn accept(events: EventSender<Event>, listener: u64, socket: OwnedFd) {
    match read_request(socket.into()).await {
        Ok(request) => events.post(Event::Request { listener, request: request.into() }),
        Err(error) => log!(Debug, "turned away a caller at a listener: {error}"),
    }
}

async fn read_request(stream: TcpStream) -> io::Result<ConnectionRequest> {
    let message =
        receive_message(&stream, Some(Instant::now() + acceptor::HANDSHAKE_TIMEOUT)).await?;
    let (Handshake::Request { channel, client_id, has_client_id, failover }, Some(client)) =
        message
    else {
        return Err(handshake::malformed());
    };
    let sockets = (stream.local_addr()?, stream.peer_addr()?);
    let client_id = has_client_id.then_some(client_id);
    // The program may take long to answer, and the client must know that this is a listener.
    send_message(&stream, Handshake::Wait {}, None)?;
    Ok(ConnectionRequest {
        stream: Some(stream),
        client: client.into(),
        channel,
        sockets,
        client_id,
        failover,
    })
}
