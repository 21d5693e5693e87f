//! The client's side of a connection to a listener.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Handshake};
use ferrolane_core::{Result, Status};

use super::{Event, report_silence};
use crate::os::socket::{self, is_hang_up};
use crate::service::reactor::{self, race};
use crate::service::{Job, Service, acceptor};
use crate::transport::dial::{Answering, CONNECT_TIMEOUT, RETRY_EVERY, dial_limit};
use crate::transport::tcp::TcpConnector;
use crate::transport::tcp::connect::send_message;
use crate::transport::tcp::dialling::{await_answer, connect_with_retries};
use crate::transport::tcp::health::Limits;
use crate::transport::{EventSender, handshake};
use crate::{log, os};

/// How long a withdrawn request waits for a reply that may be under way. The worker needs that
/// reply to reset the endpoint that the server has made.
const LAST_ANSWER: Duration = Duration::from_secs(1);

/// The server's reply to a request that it has accepted.
pub struct Accepted {
    pub server: Arc<Address>,
    /// The local and the remote end of the connection to the listener.
    pub sockets: (SocketAddr, SocketAddr),
    pub failover: bool,
}

/// A client's request for an endpoint. Its outcome is an [`Event::Reply`].
#[derive(Clone, Copy)]
pub struct Request {
    pub server: SocketAddr,
    pub local: Option<SocketAddr>,
    pub channel: u64,
    pub client_id: Option<u64>,
    pub failover: bool,
}

/// Withdraws a request when it is dropped.
struct WithdrawOnDrop(Arc<AtomicBool>, Service, Job);

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
        self.1.wake(self.2);
    }
}

/// Sends the request. Cancelling the session's job withdraws it.
pub fn start(tcp: Arc<TcpConnector>, events: EventSender<Event>, session: u64, request: Request) {
    let (worker, is_withdrawn) = (tcp.worker.clone(), Arc::<AtomicBool>::default());
    let job = worker.job(worker.next_id());
    let withdraw = WithdrawOnDrop(is_withdrawn.clone(), worker.service.clone(), job);
    worker.spawn(session, async move || {
        let _withdraw = withdraw;
        std::future::pending().await
    });
    worker.service.spawn(job, move || Client { tcp, events, request, is_withdrawn }.run());
}

struct Client {
    tcp: Arc<TcpConnector>,
    events: EventSender<Event>,
    request: Request,
    is_withdrawn: Arc<AtomicBool>,
}

impl Client {
    async fn run(self) {
        let (Request { server, channel, .. }, answering) = (self.request, Answering::default());
        let silence = report_silence(
            || !answering.is_any(),
            || {
                log!(
                    Warn,
                    "cannot reach the listener at {server} so far; check routes and firewalls"
                )
            },
            || self.events.remind(Event::RequestOverdue(channel)),
        );
        let outcome = match race(self.ask(&answering), silence).await {
            Err(_) if self.is_withdrawn.load(SeqCst) => return,
            Err(error) => Err(status_of(server, &error)),
            Ok(outcome) => outcome,
        };
        self.events.post(Event::Reply { channel, outcome });
    }

    async fn ask(&self, answering: &Answering) -> io::Result<Result<Accepted>> {
        let deadline = Instant::now() + dial_limit(&self.tcp.worker.config);
        loop {
            let is_over = || Instant::now() >= deadline;
            let stream = race(self.withdrawal(None), self.connect(is_over)).await?;
            let (connected, is_confirmed) = (Instant::now(), Cell::new(false));
            let exchange = self.exchange(&stream, answering, &is_confirmed);
            let limits =
                race(self.withdrawal(Some(&stream)), self.await_confirmation(&is_confirmed));
            match race(exchange, limits).await {
                // An outage delayed the request until the listener timed out, so try again.
                Err(error)
                    if is_hang_up(&error)
                        && !is_confirmed.get()
                        && connected.elapsed() >= acceptor::HANDSHAKE_TIMEOUT
                        && !is_over() => {}
                outcome => return outcome,
            }
        }
    }

    /// Connects, and retries while descriptors or memory are short.
    async fn connect(&self, is_over: impl Fn() -> bool) -> io::Result<TcpStream> {
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        loop {
            match connect_with_retries(&self.tcp, self.request.local, self.request.server, &is_over)
                .await
            {
                Err(error) if os::is_shortage(&error) && Instant::now() < deadline => {}
                result => return result,
            }
            reactor::sleep(RETRY_EVERY).await;
        }
    }

    async fn exchange(
        &self,
        stream: &TcpStream,
        answering: &Answering,
        is_confirmed: &Cell<bool>,
    ) -> io::Result<Result<Accepted>> {
        let Request { channel, client_id, failover, .. } = self.request;
        let (has_client_id, client_id) = (client_id.is_some(), client_id.unwrap_or_default());
        let request = Handshake::Request { channel, client_id, has_client_id, failover };
        send_message(stream, request, Some(&self.tcp.worker.address))?;
        let sockets = (stream.local_addr()?, stream.peer_addr()?);
        let limits = Limits::new(&self.tcp.worker.config, false);
        loop {
            match await_answer(stream, limits, answering).await? {
                (Handshake::Wait {}, _) if !is_confirmed.replace(true) => {}
                (Handshake::Answer { status }, _) if status.is_error() => return Ok(Err(status)),
                (Handshake::Answer { .. }, Some(server)) => {
                    let server = server.into();
                    return Ok(Ok(Accepted { server, sockets, failover }));
                }
                _ => return Err(handshake::malformed()),
            }
        }
    }

    /// Fails once the endpoint has been closed, after shutting the stream so that the server sees
    /// it.
    async fn withdrawal<T>(&self, stream: Option<&TcpStream>) -> io::Result<T> {
        while !self.is_withdrawn.load(SeqCst) {
            reactor::pause(&[], 0, None).await;
        }
        if let Some(stream) = stream {
            socket::shut_down(stream.as_raw_fd(), Shutdown::Write);
            reactor::sleep(LAST_ANSWER).await;
        }
        Err(ErrorKind::ConnectionAborted.into())
    }

    /// Times out unless the request is confirmed, which a listener does at once. A stopped listener
    /// cannot be told from another service on that port.
    async fn await_confirmation<T>(&self, is_confirmed: &Cell<bool>) -> io::Result<T> {
        let (server, limit) = (self.request.server, self.tcp.worker.config.silence_limit);
        reactor::sleep(CONNECT_TIMEOUT).await;
        if !is_confirmed.get() {
            log!(
                Warn,
                "{server} does not answer; check that it is a UCP listener, and not stopped"
            );
            reactor::sleep(limit.saturating_sub(CONNECT_TIMEOUT)).await;
        }
        if is_confirmed.get() {
            std::future::pending::<()>().await;
        }
        Err(ErrorKind::TimedOut.into())
    }
}

fn status_of(server: SocketAddr, error: &io::Error) -> Status {
    let status = match error.kind() {
        ErrorKind::ConnectionRefused => Status::NOT_CONNECTED,
        _ if is_hang_up(error) => Status::CONNECTION_RESET,
        ErrorKind::TimedOut => Status::ENDPOINT_TIMEOUT,
        ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable => Status::UNREACHABLE,
        _ => return log::failure(&format!("connect to the listener at {server}"), error),
    };
    log!(Diag, "cannot connect to the listener at {server}: {error}");
    status
}
