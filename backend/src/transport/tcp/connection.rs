//! A connected socket, and the flags that its worker and the service thread share.

use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ferrolane_core::wire::Address;

use super::connect::TcpConnector;
use super::is_transient;
use super::paths::Path;
use crate::os::socket;
use crate::transport::outage::NamedPath;

pub struct Connection {
    stream: TcpStream,
    /// The last send had `MSG_MORE`, so the kernel may be holding bytes back.
    corked: AtomicBool,
    /// Whether the service thread uncorks the socket every few milliseconds.
    timer_runs: AtomicBool,
    /// The peer's host does not answer.
    pub is_silent: AtomicBool,
    /// The host has been silent for so long that the kernel must get no new data. See `timers`.
    pub is_paused: AtomicBool,
    /// An `Overdue` event waits for the worker.
    pub is_overdue: AtomicBool,
    /// The service thread has given up on the peer's host, and shut the socket.
    pub timed_out: AtomicBool,
    same_host: bool,
    pub path: Path,
    /// The local interface, unless the connection arrived on one that the settings leave out.
    pub interface: Option<String>,
    pub name: NamedPath,
    pub peer: Arc<Address>,
}

impl Connection {
    pub fn new(
        stream: TcpStream,
        tcp: &TcpConnector,
        peer: Arc<Address>,
    ) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        let path = Path { local: stream.local_addr()?.ip(), remote: stream.peer_addr()?.ip() };
        let [corked, timer_runs, is_silent, is_paused, is_overdue, timed_out] = Default::default();
        Ok(Connection {
            stream,
            corked,
            timer_runs,
            is_silent,
            is_paused,
            is_overdue,
            timed_out,
            same_host: tcp.worker.shares_host_with(&peer),
            path,
            interface: tcp.interface_with(path.local).map(str::to_owned),
            name: path.named(tcp, &peer),
            peer,
        })
    }

    #[inline]
    pub fn fd(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    /// Records whether the last send was corked. Returns true if the uncork timer must be started.
    #[inline]
    pub fn note_send(&self, is_corked: bool) -> bool {
        if !is_corked {
            self.corked.store(false, Ordering::Relaxed);
            return false;
        }
        self.corked.store(true, Ordering::SeqCst);
        let needs_timer = !self.timer_runs();
        if needs_timer {
            self.timer_runs.store(true, Ordering::SeqCst);
        }
        needs_timer
    }

    #[inline]
    pub fn timer_runs(&self) -> bool {
        self.timer_runs.load(Ordering::SeqCst)
    }

    /// Uncorks once more, for a send that still saw the timer running.
    pub fn stop_timer(&self) {
        self.timer_runs.store(false, Ordering::SeqCst);
        self.uncork();
    }

    /// Sends what the kernel holds back. Returns whether there was any.
    pub fn uncork(&self) -> bool {
        let corked = self.corked.swap(false, Ordering::SeqCst);
        if corked {
            // Setting `TCP_NODELAY` again pushes the output. An error shows when the socket is next
            // read.
            _ = self.stream.set_nodelay(true);
        }
        corked
    }

    /// The bytes that the peer may still lack. Within a host nothing is lost, so only unsent ones
    /// count.
    pub fn undelivered(&self) -> usize {
        socket::queued_bytes(self.fd(), self.same_host)
    }

    pub fn unsent(&self) -> usize {
        socket::queued_bytes(self.fd(), true)
    }

    /// Drops what has arrived. Returns false if the peer has closed, and so reads no more.
    pub fn drop_input(&self) -> bool {
        // A peer that sends without end must not keep the caller here.
        const MOST_CALLS: usize = 1024;
        let mut room = [0; 16 << 10];
        for _ in 0..MOST_CALLS {
            match (&self.stream).read(&mut room) {
                Ok(0) => return false,
                Ok(_) => {}
                Err(error) => return is_transient(&error),
            }
        }
        true
    }

    pub fn discard_output(&self) {
        discard_output(&self.stream);
    }
}

/// Makes the close a reset, so that nothing is retransmitted after it.
pub(super) fn discard_output(stream: &TcpStream) {
    _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}
