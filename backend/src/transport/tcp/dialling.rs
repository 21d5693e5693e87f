//! Connecting across an outage: a path may be down while a connection is made, as at any other
//! time.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::connect::{TcpConnector, connect, receive_message};
use super::health::{Limits, Monitor, PathState};
use crate::os::interfaces;
use crate::service::reactor::{self, race};
use crate::transport::dial::Answering;
use crate::transport::handshake::Message;

/// The kernel doubles its pause after each SYN, so a new socket notices a repaired path sooner.
const ONE_TRY: Duration = Duration::from_secs(4);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Whether the error may pass when a link, an address or a route comes back.
fn may_be_outage(tcp: &TcpConnector, error: &io::Error) -> bool {
    let is_any_interface_gone = || {
        let Ok(up) = interfaces::list() else { return false };
        tcp.interfaces.iter().any(|own| up.iter().all(|other| other.ip != own.ip))
    };
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::HostUnreachable => true,
        ErrorKind::NetworkUnreachable | ErrorKind::NetworkDown | ErrorKind::AddrNotAvailable => {
            is_any_interface_gone()
        }
        _ => false,
    }
}

/// Tries to connect for as long as nothing answers.
pub async fn connect_with_retries(
    tcp: &TcpConnector,
    from: Option<SocketAddr>,
    to: SocketAddr,
    is_over: impl Fn() -> bool,
) -> io::Result<TcpStream> {
    loop {
        match connect(&tcp.worker.config, from, to, ONE_TRY).await {
            Err(error) if !is_over() && may_be_outage(tcp, &error) => {}
            result => return result,
        }
        reactor::sleep(RETRY_AFTER).await;
    }
}

/// Waits for a handshake for as long as the peer's kernel answers: a stopped peer is alive.
pub async fn await_answer(
    stream: &TcpStream,
    limits: Limits,
    answering: &Answering,
) -> io::Result<Message> {
    let watch = async {
        let mut monitor = Monitor::new(stream.as_raw_fd(), limits);
        let mut counted = Some(answering.count());
        loop {
            reactor::sleep(monitor.pause()).await;
            match monitor.check(Instant::now()) {
                PathState::Ended | PathState::Answers | PathState::Silent => {
                    counted.get_or_insert_with(|| answering.count());
                }
                PathState::Overdue => counted = None,
                PathState::Broken => {
                    super::connection::discard_output(stream);
                    return Err(ErrorKind::TimedOut.into());
                }
            }
        }
    };
    race(receive_message(stream, None), watch).await
}
