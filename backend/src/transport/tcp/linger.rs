//! Closing a connection that still has bytes to deliver.
//!
//! A socket that is closed with unread input, or gets some later, is reset and loses what it has
//! not delivered. So it stays open, and its input is dropped, until the peer has everything.

use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::is_transient;
use super::timers::TcpInfo;
use crate::os::socket;
use crate::service::reactor;
use crate::transport::describe;
use crate::transport::linger::{CHECK_EVERY, Linger, warn_of_loss};

const POLL_EVERY: Duration = Duration::from_millis(5);
/// With more undelivered bytes than this, there is more than the worker's disconnect frames.
const LONGEST_DISCONNECT: usize = 1024;

/// How long the disconnect frames get, even if a stalled peer has used up the linger time.
const LAST_FRAMES: Duration = Duration::from_millis(100);

pub struct ClosingSocket {
    connection: Arc<Connection>,
    /// The end of a frame that the kernel has not taken.
    rest: Vec<u8>,
    /// The bytes that the peer lacked at the last check.
    undelivered: usize,
    /// The peer lacks only the disconnect frames, whose acknowledgement is not worth waiting for.
    has_only_disconnect: bool,
}

impl ClosingSocket {
    pub fn new(connection: Arc<Connection>, rest: &[u8], was_drained: bool) -> ClosingSocket {
        let has_only_disconnect =
            was_drained && rest.len() + connection.undelivered() <= LONGEST_DISCONNECT;
        ClosingSocket {
            connection,
            rest: rest.to_vec(),
            undelivered: usize::MAX,
            has_only_disconnect,
        }
    }

    /// Gives up if the path has timed out. Returns whether that loses data.
    fn is_lost(&mut self) -> bool {
        if !self.connection.timed_out.load(SeqCst) {
            return false;
        }
        self.connection.discard_output();
        self.undelivered = self.connection.undelivered();
        self.undelivered > 0 && !self.has_only_disconnect
    }

    /// Returns whether there is more to wait for.
    fn step(&mut self, linger: &mut Linger) -> bool {
        let connection = &self.connection;
        let is_open = connection.drop_input();
        if is_open && !self.rest.is_empty() {
            match socket::send(connection.fd(), &self.rest, false) {
                Ok(sent) => drop(self.rest.drain(..sent)),
                Err(error) if is_transient(&error) => {}
                Err(_) => self.rest.clear(),
            }
        }
        let queued =
            if self.has_only_disconnect { connection.unsent() } else { connection.undelivered() };
        let undelivered = if is_open { self.rest.len() + queued } else { 0 };
        let before = std::mem::replace(&mut self.undelivered, undelivered);
        if undelivered < before && before != usize::MAX {
            linger.note_progress();
        }
        undelivered > 0
    }

    /// Ends the connection of a lane that was dropped while its worker lives on.
    pub async fn finish(mut self) {
        let mut linger = Linger::start();
        while self.step(&mut linger) && !linger.is_over() {
            reactor::sleep(POLL_EVERY).await;
        }
        if TcpInfo::of(self.connection.fd()).is_some_and(|info| info.is_unanswered()) {
            self.connection.discard_output();
        }
    }
}

impl Drop for ClosingSocket {
    fn drop(&mut self) {
        socket::shut_down(self.connection.fd(), Shutdown::Write);
    }
}

/// Waits for the connections of a worker that ends.
pub fn drain(mut closing: Vec<ClosingSocket>, linger: &mut Linger) {
    let started = Instant::now();
    let lost: Vec<_> = closing.extract_if(.., ClosingSocket::is_lost).collect();
    loop {
        let is_late = started.elapsed() > LAST_FRAMES;
        closing
            .retain_mut(|socket| socket.step(linger) && !(socket.has_only_disconnect && is_late));
        if closing.is_empty() || (linger.is_over() && is_late) {
            break;
        }
        std::thread::sleep(CHECK_EVERY);
    }
    closing.extend(lost);
    // The kernel goes on trying for a while, but nobody will hear how that ends.
    if let [first, others @ ..] = &closing[..] {
        warn_of_loss(describe(&first.connection.peer), others.len());
    }
}
