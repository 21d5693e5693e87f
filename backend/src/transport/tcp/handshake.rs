//! How a TCP connection becomes a lane.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Call, ENVELOPE, Handshake, LONGEST_HANDSHAKE, sealed_length};

use super::connection::Connection;
use super::dialling::{Answering, await_answer};
use super::health::{self, Limits};
use super::paths::buffered_socket;
use super::timers::keep_alive;
use crate::config::Config;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::{self, process, socket};
use crate::service::{door, reactor};
use crate::transport::greeting::{self, Heard};
use crate::transport::station::{Carrier, Event, NewLane, Station};
use crate::worker::route;

/// Under failover an idle lane is probed this often, so that it is known to work when needed.
const FAILOVER_KEEPALIVE: Duration = Duration::from_secs(1);
/// How often a step is tried again for which descriptors or memory were short.
pub const RETRY_EVERY: Duration = Duration::from_millis(20);

pub async fn connect(
    config: &Config,
    from: Option<SocketAddr>,
    to: SocketAddr,
    patience: Duration,
) -> io::Result<TcpStream> {
    let fd = buffered_socket(config, to)?;
    if let Some(from) = from {
        // Lets connections to different peers share a port. It is only an economy.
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
    reactor::retry(stream.as_raw_fd(), WRITABLE, Some(Instant::now() + patience), connected)
        .await?;
    keep_alive(stream.as_raw_fd(), config.keepalive_interval)?;
    Ok(stream)
}

/// A new socket has room for a whole handshake, so this waits only while the kernel lacks memory.
pub fn say(stream: &TcpStream, handshake: Handshake, speaker: Option<&Address>) -> io::Result<()> {
    const MOST_TRIES: usize = 100;
    let packed = handshake.pack(speaker);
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
pub async fn hear(stream: &TcpStream, deadline: Option<Instant>) -> io::Result<Heard> {
    let mut bytes = [0; LONGEST_HANDSHAKE];
    fill(stream, &mut bytes[..ENVELOPE], deadline).await?;
    let length = sealed_length(Handshake::MAGIC, &bytes).unwrap_or(ENVELOPE).min(LONGEST_HANDSHAKE);
    fill(stream, &mut bytes[ENVELOPE..length], deadline).await?;
    greeting::parse(&bytes[..length])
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

/// Asks for a lane on a new connection. One that `replaces` a lost lane gives way as quickly.
pub async fn call_on(
    stream: TcpStream,
    station: &Arc<Station>,
    remote: &Arc<Address>,
    call: Call,
    replaces: bool,
    answering: &Answering,
) -> io::Result<()> {
    if replaces {
        keep_alive(stream.as_raw_fd(), Some(FAILOVER_KEEPALIVE))?;
    }
    let token = process::random();
    say(&stream, greeting::hello(remote, call, token), Some(&station.address))?;
    let limits = Limits::new(&station.config, replaces);
    greeting::welcome(await_answer(&stream, limits, answering).await?, remote)?;
    let lane = NewLane {
        serial: station.next_serial(),
        token,
        call,
        dialled: true,
        remote: remote.clone(),
        _pending: None,
    };
    hand_over(station, stream, lane)
}

pub async fn receive(station: Arc<Station>, socket: OwnedFd) {
    if let Err(error) = try_receive(&station, socket.into()).await {
        crate::log!(Debug, "turned away a caller on TCP: {error}");
    }
}

async fn try_receive(station: &Arc<Station>, stream: TcpStream) -> io::Result<()> {
    let heard = hear(&stream, Some(Instant::now() + door::PATIENCE)).await?;
    let (true, (Handshake::Hello { call, token, .. }, Some(remote))) =
        (station.admits(&heard.0), heard)
    else {
        return say(&stream, greeting::answer(Status::REJECTED), None);
    };
    keep_alive(stream.as_raw_fd(), station.config.keepalive_interval)?;
    say(&stream, greeting::answer(Status::OK), Some(&station.address))?;
    let _pending = Some(station.mailbox.pending_lanes.add(remote.worker));
    let lane = NewLane {
        serial: station.next_serial(),
        token,
        call,
        dialled: false,
        remote: remote.into(),
        _pending,
    };
    hand_over(station, stream, lane)
}

/// Offers a lane again for which the worker has no memory yet. The peer may have sent on it.
pub fn postpone(
    station: &Arc<Station>,
    lane: NewLane,
    connection: Arc<Connection>,
    error: &io::Error,
) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, SeqCst) {
        let peer = route::describe(&lane.remote);
        crate::log!(Warn, "the lane to {peer} must wait: {error}; free memory or raise ulimit -v");
    }
    let owner = station.clone();
    station.service.spawn(station.job(lane.serial), async move || {
        reactor::sleep(RETRY_EVERY).await;
        // The watch may have told of a silence while there was no lane.
        connection.is_overdue.store(false, SeqCst);
        owner.post(Event::Linked(lane, Carrier::Tcp(connection)));
    });
}

fn hand_over(station: &Arc<Station>, stream: TcpStream, lane: NewLane) -> io::Result<()> {
    if lane.call.failover {
        keep_alive(stream.as_raw_fd(), Some(FAILOVER_KEEPALIVE))?;
    }
    let connection = Arc::new(Connection::new(stream, station, lane.remote.clone())?);
    station.outages.works(&connection.name);
    let watch = health::watch(station.clone(), connection.clone(), lane.serial, lane.call.failover);
    reactor::spawn(station.job(lane.serial), watch);
    station.post(Event::Linked(lane, Carrier::Tcp(connection)));
    Ok(())
}
