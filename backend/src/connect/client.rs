//! A client's call to a listener.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::endpoint::{self, Remote};
use ferrolane_core::wire::{Address, Handshake};
use ferrolane_core::{Result, Status, peer};

use crate::internal::{Endpoint, Worker};
use crate::os::socket::{self, is_hang_up};
use crate::service::{Job, Service, door, reactor};
use crate::transport::greeting;
use crate::transport::patience::{CONNECT_PATIENCE, REMIND_EVERY, dial_limit, race};
use crate::transport::station::{Event, Station};
use crate::transport::tcp::dialling::{Answering, await_answer, connect_patiently};
use crate::transport::tcp::handshake::{RETRY_EVERY, say};
use crate::transport::tcp::health::Limits;
use crate::{log, os};

/// How long a call that is withdrawn waits for an answer that may be on its way. The worker must
/// get that, to reset the endpoint that the server has made.
const LAST_ANSWER: Duration = Duration::from_secs(1);

pub struct Answered {
    server: Arc<Address>,
    sockets: (SocketAddr, SocketAddr),
    failover: bool,
}

struct Call {
    station: Arc<Station>,
    server: SocketAddr,
    local: Option<SocketAddr>,
    request: Handshake,
    channel: u64,
    failover: bool,
    is_withdrawn: Arc<AtomicBool>,
}

/// Withdraws a call when it is dropped, which is when the core hangs up.
struct Interest(Arc<AtomicBool>, Service, Job);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
        self.1.nudge(self.2);
    }
}

/// The outcome comes to `on_answer`.
pub(crate) fn call(
    endpoint: &Endpoint,
    server: SocketAddr,
    local: Option<SocketAddr>,
    client_id: Option<u64>,
    failover: bool,
) {
    let (station, channel) = (endpoint.worker().platform.station.clone(), endpoint.channel());
    let (has_client_id, client_id) = (client_id.is_some(), client_id.unwrap_or_default());
    let request = Handshake::Request { channel, client_id, has_client_id, failover };
    let (service, job) = (station.service.clone(), station.job(station.next_serial()));
    let is_withdrawn = Arc::<AtomicBool>::default();
    let interest = Interest(is_withdrawn.clone(), service.clone(), job);
    service.spawn(station.job(peer::session_of(endpoint)), async move || {
        let _interest = interest;
        std::future::pending().await
    });
    let call = Call { station, server, local, request, channel, failover, is_withdrawn };
    service.spawn(job, move || call.run());
}

impl Call {
    async fn run(self) {
        let answering = Answering::default();
        let outcome = race(self.ask(&answering), self.report_silence(&answering)).await;
        let outcome = match outcome {
            Err(_) if self.is_withdrawn.load(SeqCst) => return,
            Err(error) => Err(status_of(self.server, &error)),
            Ok(outcome) => outcome,
        };
        self.station.post(Event::Answer { channel: self.channel, outcome });
    }

    async fn ask(&self, answering: &Answering) -> io::Result<Result<Answered>> {
        let deadline = Instant::now() + dial_limit(&self.station.config);
        loop {
            let is_over = || Instant::now() >= deadline;
            let stream = race(self.withdrawal(None), self.connect(is_over)).await?;
            let (connected, is_heard) = (Instant::now(), Cell::new(false));
            let exchange = self.exchange(&stream, answering, &is_heard);
            let limits = race(self.withdrawal(Some(&stream)), self.doubt(&is_heard));
            match race(exchange, limits).await {
                // An outage has kept the request from the listener, which has dropped the caller.
                Err(error)
                    if is_hang_up(&error)
                        && !is_heard.get()
                        && connected.elapsed() >= door::PATIENCE
                        && !is_over() => {}
                outcome => return outcome,
            }
        }
    }

    /// A shortage of descriptors or memory may pass, as it may for a dial.
    async fn connect(&self, is_over: impl Fn() -> bool) -> io::Result<TcpStream> {
        let deadline = Instant::now() + CONNECT_PATIENCE;
        loop {
            match connect_patiently(&self.station, self.local, self.server, &is_over).await {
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
        is_heard: &Cell<bool>,
    ) -> io::Result<Result<Answered>> {
        say(stream, self.request, Some(&self.station.address))?;
        let sockets = (stream.local_addr()?, stream.peer_addr()?);
        let limits = Limits::new(&self.station.config, false);
        loop {
            match await_answer(stream, limits, answering).await? {
                (Handshake::Wait {}, _) if !is_heard.replace(true) => {}
                (Handshake::Answer { status }, _) if status.is_error() => return Ok(Err(status)),
                (Handshake::Answer { .. }, Some(server)) => {
                    let (server, failover) = (server.into(), self.failover);
                    return Ok(Ok(Answered { server, sockets, failover }));
                }
                _ => return Err(greeting::nonsense()),
            }
        }
    }

    /// Ends some time after the endpoint has been closed. The server sees the end of the stream.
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

    /// A listener confirms a request at once. Nothing tells a stopped one from another service.
    async fn doubt<T>(&self, is_heard: &Cell<bool>) -> io::Result<T> {
        let (server, limit) = (self.server, self.station.config.silence_limit);
        reactor::sleep(CONNECT_PATIENCE).await;
        if !is_heard.get() {
            log!(
                Warn,
                "{server} does not answer; check that it is a UCP listener, and not stopped"
            );
            reactor::sleep(limit.saturating_sub(CONNECT_PATIENCE)).await;
        }
        if is_heard.get() {
            std::future::pending::<()>().await;
        }
        Err(ErrorKind::TimedOut.into())
    }

    /// Tells the core for as long as the server's host does not answer. It never ends.
    async fn report_silence<T>(&self, answering: &Answering) -> T {
        reactor::sleep(CONNECT_PATIENCE).await;
        let mut has_warned = false;
        loop {
            if !answering.is_any() {
                if !std::mem::replace(&mut has_warned, true) {
                    let server = self.server;
                    log!(
                        Warn,
                        "cannot reach the listener at {server} so far; check routes and firewalls"
                    );
                }
                self.station.remind(Event::CallOverdue(self.channel));
            }
            reactor::sleep(REMIND_EVERY).await;
        }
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

pub(crate) fn on_answer(worker: &Worker, channel: u64, outcome: Result<Answered>) {
    let bound = outcome.and_then(|Answered { server, sockets, failover }| {
        let remote = Remote { id: server.worker, route: &server };
        let endpoint = endpoint::accepted(worker.as_ref(), &remote, channel, failover)?;
        endpoint.map(|endpoint| endpoint.data.sockets.replace(Some(sockets.into())));
        Ok(())
    });
    if let Err(status) = bound {
        endpoint::refused(worker, channel, status);
    }
}
