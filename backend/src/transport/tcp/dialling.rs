//! The patience of a caller: a path may be out while a connection is made, as at any other time.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::handshake::{connect, hear};
use super::health::{Judge, Limits, Verdict};
use crate::os::interfaces;
use crate::service::reactor;
use crate::transport::greeting::Heard;
use crate::transport::patience::race;
use crate::transport::station::Station;

/// The kernel's pauses between SYNs double, so a new socket notices a repair sooner.
const ONE_TRY: Duration = Duration::from_secs(4);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Whether the error may pass when a link, an address or a route comes back.
fn may_be_outage(station: &Station, error: &io::Error) -> bool {
    let is_any_interface_gone = || {
        let Ok(up) = interfaces::list() else { return false };
        station.interfaces.iter().any(|own| up.iter().all(|other| other.ip != own.ip))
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
pub async fn connect_patiently(
    station: &Station,
    from: Option<SocketAddr>,
    to: SocketAddr,
    is_over: impl Fn() -> bool,
) -> io::Result<TcpStream> {
    loop {
        match connect(&station.config, from, to, ONE_TRY).await {
            Err(error) if !is_over() && may_be_outage(station, &error) => {}
            result => return result,
        }
        reactor::sleep(RETRY_AFTER).await;
    }
}

/// Counts the connections of a dial whose hosts answer, though their workers have yet to.
#[derive(Default)]
pub struct Answering(Cell<usize>);

impl Answering {
    pub fn is_any(&self) -> bool {
        self.0.get() > 0
    }

    fn count(&self) -> Counted<'_> {
        self.0.set(self.0.get() + 1);
        Counted(self)
    }
}

struct Counted<'a>(&'a Answering);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.0.set(self.0.0.get() - 1);
    }
}

/// Waits for a handshake for as long as the peer's kernel answers: a stopped peer is alive.
pub async fn await_answer(
    stream: &TcpStream,
    limits: Limits,
    answering: &Answering,
) -> io::Result<Heard> {
    let watch = async {
        let mut judge = Judge::new(stream.as_raw_fd(), limits);
        let mut counted = Some(answering.count());
        loop {
            reactor::sleep(judge.pause()).await;
            match judge.look(Instant::now()) {
                Verdict::Ended | Verdict::Answers | Verdict::Silent => {
                    counted.get_or_insert_with(|| answering.count());
                }
                Verdict::Overdue => counted = None,
                Verdict::Broken => {
                    super::connection::discard_output(stream);
                    return Err(ErrorKind::TimedOut.into());
                }
            }
        }
    };
    race(hear(stream, None), watch).await
}
