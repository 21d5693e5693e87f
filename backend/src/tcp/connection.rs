//! A connected socket, as its worker and the service thread share it.

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::paths::Path;
use crate::sys::socket::set_option;

/// Caps the pause between retransmissions, from Linux 6.15 on.
const TCP_RTO_MAX_MS: i32 = 44;
const LONGEST_KEEPALIVE: u64 = 32767;

pub struct Connection {
    pub stream: TcpStream,
    pub path: Path,
    pub same_host: bool,
    /// The kernel holds bytes back, waiting for more.
    pub corked: AtomicBool,
    /// The service thread looks at `corked` every few milliseconds.
    pub timer_runs: AtomicBool,
    /// The service thread found the peer's host silent, and shut the socket.
    pub timed_out: AtomicBool,
}

impl Connection {
    pub fn new(stream: TcpStream, same_host: bool) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        let path = Path { local: stream.local_addr()?.ip(), remote: stream.peer_addr()?.ip() };
        let [corked, timer_runs, timed_out] = Default::default();
        Ok(Connection { stream, path, same_host, corked, timer_runs, timed_out })
    }

    #[inline]
    pub fn fd(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    /// Sends what the kernel holds back. Returns whether there was any.
    pub fn uncork(&self) -> bool {
        let corked = self.corked.swap(false, Ordering::SeqCst);
        if corked {
            // Setting the option again pushes. A broken socket shows itself when it is read.
            _ = self.stream.set_nodelay(true);
        }
        corked
    }
}

/// Has the kernel probe an idle peer after `interval`, and give up after as long again.
pub fn keep_alive(stream: &TcpStream, interval: Option<Duration>) -> io::Result<()> {
    let Some(interval) = interval else { return Ok(()) };
    let (fd, seconds) = (stream.as_raw_fd(), interval.as_secs().clamp(1, LONGEST_KEEPALIVE) as i32);
    let pause = (seconds / 5).max(1);
    set_option(fd, libc::SOL_SOCKET, libc::SO_KEEPALIVE, 1i32)?;
    set_option(fd, libc::IPPROTO_TCP, libc::TCP_KEEPIDLE, seconds)?;
    set_option(fd, libc::IPPROTO_TCP, libc::TCP_KEEPINTVL, pause)?;
    set_option(fd, libc::IPPROTO_TCP, libc::TCP_KEEPCNT, (seconds / pause).max(2))?;
    _ = set_option(fd, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, pause.min(120) * 1000);
    Ok(())
}
