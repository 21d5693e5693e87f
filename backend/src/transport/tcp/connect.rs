//! TCP on the service thread: connecting, accepting and the handshake.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{
    Address, ENVELOPE, Handshake, LONGEST_HANDSHAKE, SessionIds, sealed_length,
};
use ferrolane_core::{LaneEvent, Status};

use super::connection::Connection;
use super::dialling::{await_answer, connect_with_retries};
use super::health::{self, Limits};
use super::paths::{self, Attempt, Path, buffered_socket};
use super::timers::keep_alive;
use crate::config::Config;
use crate::log;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::interfaces::Interface;
use crate::os::{self, process, socket};
use crate::service::{acceptor, reactor};
use crate::transport::dial::{Answering, DialState, RETRY_EVERY, WARN_AFTER, retry_shortages};
use crate::transport::handshake::{self, Message};
use crate::transport::{Connector, EventSender, LaneInfo, NewLane, Origin, WorkerShared, describe};

/// Under failover an idle lane is probed this often, so that it is known to work when needed.
const FAILOVER_KEEPALIVE: Duration = Duration::from_secs(1);
/// The head start of one round of addresses over the next.
const ROUND: Duration = Duration::from_millis(300);
const REDIAL_EVERY: Duration = Duration::from_millis(250);

pub async fn connect(
    config: &Config,
    from: Option<SocketAddr>,
    to: SocketAddr,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let fd = buffered_socket(config, to)?;
    if let Some(from) = from {
        // Lets connections to different peers share a local port. It is harmless if this fails.
        _ = socket::set_option(
            fd.as_raw_fd(),
            libc::IPPROTO_IP,
            libc::IP_BIND_ADDRESS_NO_PORT,
            1i32,
        );
        socket::bind(&fd, from)?;
    }
    let stream = socket::start_connect(fd, to)?;
    let connected = || match (stream.take_error()?, stream.peer_addr()) {
        (Some(error), _) => Err(error),
        (None, peer) => peer.map_err(|_| io::ErrorKind::WouldBlock.into()),
    };
    reactor::retry(stream.as_raw_fd(), WRITABLE, Some(Instant::now() + timeout), connected).await?;
    keep_alive(stream.as_raw_fd(), config.keepalive_interval)?;
    Ok(stream)
}

/// A new socket has room for a whole handshake, so this waits only while the kernel lacks memory.
pub fn send_message(
    stream: &TcpStream,
    handshake: Handshake,
    sender: Option<&Address>,
) -> io::Result<()> {
    const MOST_TRIES: usize = 100;
    let packed = handshake.pack(sender);
    let mut rest = &packed[..];
    for _ in 0..MOST_TRIES {
        match socket::send(stream.as_raw_fd(), rest, false) {
            Ok(sent) if sent == rest.len() => return Ok(()),
            Ok(sent) => rest = &rest[sent..],
            Err(error) if super::is_transient(&error) => {
                std::thread::sleep(Duration::from_millis(1))
            }
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ENOBUFS))
}

/// Reads one handshake, and no byte of the frames behind it.
pub async fn receive_message(stream: &TcpStream, deadline: Option<Instant>) -> io::Result<Message> {
    let mut bytes = [0; LONGEST_HANDSHAKE];
    fill(stream, &mut bytes[..ENVELOPE], deadline).await?;
    let length = sealed_length(Handshake::MAGIC, &bytes).unwrap_or(ENVELOPE).min(LONGEST_HANDSHAKE);
    fill(stream, &mut bytes[ENVELOPE..length], deadline).await?;
    handshake::parse(&bytes[..length])
}

async fn fill(
    mut stream: &TcpStream,
    mut room: &mut [u8],
    deadline: Option<Instant>,
) -> io::Result<()> {
    while !room.is_empty() {
        match reactor::retry(stream.as_raw_fd(), READABLE, deadline, || stream.read(room)).await {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => room = &mut room[length..],
            Err(error) if os::is_shortage(&error) => reactor::sleep(RETRY_EVERY).await,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub enum Event {
    Connected(NewLane, Arc<Connection>),
    Health(u64, LaneEvent),
    /// The link has been silent for as long as an endpoint that handles errors waits.
    Overdue(u64),
}

pub struct TcpConnector {
    pub worker: Arc<WorkerShared>,
    pub(super) events: EventSender<Event>,
    pub(super) interfaces: Arc<[Interface]>,
}

impl Connector for TcpConnector {
    fn preview(&self, remote: &Address) -> Vec<LaneInfo> {
        let info = |attempt: &Attempt| {
            paths::lane_info(attempt.from.and_then(|ip| self.interface_with(ip)))
        };
        paths::attempts(self, remote).first().map(info).into_iter().collect()
    }

    async fn dial(self: &Arc<Self>, remote: &Arc<Address>, ids: SessionIds, state: &DialState) {
        let attempts = paths::attempts(self, remote);
        let (unfinished, is_linked) = (RefCell::new(attempts.clone()), Cell::new(false));
        let first_round = attempts.first().map_or(0, |attempt| attempt.round);
        let make = async |attempt: &Attempt| {
            let turn = Instant::now() + ROUND * (attempt.round - first_round) as u32;
            let is_next = || unfinished.borrow().iter().all(|other| other.round >= attempt.round);
            reactor::wait_until(turn, is_next).await;
            if attempt.round == first_round || !is_linked.get() {
                let from = attempt.from.map(|ip| (ip, 0).into());
                let once = async || {
                    let stream =
                        connect_with_retries(self, from, attempt.to, || state.is_over()).await?;
                    self.exchange(stream, remote, ids, false, &state.answering).await
                };
                if state.record(attempt.to, retry_shortages(once).await) {
                    is_linked.set(true);
                }
            }
            unfinished.borrow_mut().retain(|other| other.to != attempt.to);
        };
        reactor::join_all(attempts.iter().map(make)).await;
    }
}

impl TcpConnector {
    pub(super) fn interface_with(&self, ip: IpAddr) -> Option<&str> {
        self.interfaces.iter().find(|own| own.ip == ip).map(|own| own.name.as_str())
    }

    /// Dials a lost path until it is back.
    pub(super) async fn redial(
        self: Arc<Self>,
        remote: Arc<Address>,
        ids: SessionIds,
        path: Path,
        attempt: Attempt,
    ) {
        let (name, mut silent_since) = (path.named(&self, &remote), Instant::now());
        let from = attempt.from.map(|ip| (ip, 0).into());
        for tries in 0u64.. {
            // Most tries are short, to catch the moment of repair. Some allow for a long round trip.
            let timeout = if tries % 4 == 3 { 4 * REDIAL_EVERY } else { REDIAL_EVERY };
            let next = Instant::now() + REDIAL_EVERY;
            let once = async {
                let stream = connect(&self.worker.config, from, attempt.to, timeout).await?;
                self.exchange(stream, &remote, ids, true, &Answering::default()).await
            };
            let Err(error) = once.await else { return };
            if error.kind() == ErrorKind::ConnectionRefused {
                self.worker.remind_gone(&remote, ids, format!("{}: {error}", attempt.to));
                silent_since = Instant::now();
            } else if os::is_shortage(&error) || socket::is_hang_up(&error) {
                silent_since = Instant::now();
            } else if silent_since.elapsed() >= WARN_AFTER {
                self.worker.outages.lost(&name, silent_since);
            }
            reactor::wait_until(next, || false).await;
        }
    }

    /// The dialling side of the handshake. A redial gives up as quickly as a lane under failover.
    async fn exchange(
        self: &Arc<Self>,
        stream: TcpStream,
        remote: &Arc<Address>,
        ids: SessionIds,
        is_redial: bool,
        answering: &Answering,
    ) -> io::Result<()> {
        if is_redial {
            keep_alive(stream.as_raw_fd(), Some(FAILOVER_KEEPALIVE))?;
        }
        let (worker, token) = (&self.worker, process::random());
        send_message(&stream, handshake::hello(remote, ids, token), Some(&worker.address))?;
        let limits = Limits::new(&worker.config, is_redial);
        handshake::check_reply(await_answer(&stream, limits, answering).await?, remote)?;
        self.hand_over(stream, NewLane::new(worker, Origin::Dialled, remote.clone(), ids, token))
    }

    pub(super) async fn accept(self: Arc<Self>, socket: OwnedFd) {
        if let Err(error) = self.try_accept(socket.into()).await {
            log!(Debug, "turned away a caller on TCP: {error}");
        }
    }

    async fn try_accept(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let deadline = Instant::now() + acceptor::HANDSHAKE_TIMEOUT;
        let hello = receive_message(&stream, Some(deadline)).await?;
        let Some(lane) = handshake::accept(&self.worker, hello) else {
            return send_message(&stream, handshake::answer(Status::REJECTED), None);
        };
        keep_alive(stream.as_raw_fd(), self.worker.config.keepalive_interval)?;
        send_message(&stream, handshake::answer(Status::OK), Some(&self.worker.address))?;
        self.hand_over(stream, lane)
    }

    /// Posts a connection again later, because the worker has no memory for its lane yet.
    pub(super) fn postpone(&self, lane: NewLane, connection: Arc<Connection>, error: &io::Error) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        if !HAS_WARNED.swap(true, SeqCst) {
            let peer = describe(&lane.remote);
            log!(Warn, "the lane to {peer} must wait: {error}; free memory or raise ulimit -v");
        }
        let events = self.events.clone();
        self.worker.spawn(lane.id, async move || {
            reactor::sleep(RETRY_EVERY).await;
            // An earlier `Overdue` may have found no lane.
            connection.is_overdue.store(false, SeqCst);
            events.post(Event::Connected(lane, connection));
        });
    }

    fn hand_over(self: &Arc<Self>, stream: TcpStream, lane: NewLane) -> io::Result<()> {
        if lane.ids.failover {
            keep_alive(stream.as_raw_fd(), Some(FAILOVER_KEEPALIVE))?;
        }
        let connection = Arc::new(Connection::new(stream, self, lane.remote.clone())?);
        self.worker.outages.works(&connection.name);
        let watch = health::watch(self.clone(), connection.clone(), lane.id, lane.ids.failover);
        reactor::spawn(self.worker.job(lane.id), watch);
        self.events.post(Event::Connected(lane, connection));
        Ok(())
    }
}
