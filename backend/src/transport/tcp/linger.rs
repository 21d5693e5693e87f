//! The last bytes of a connection whose frames nobody reads any more.
//!
//! A socket that is closed with unread input, or gets some later, is reset and loses what it has
//! not delivered. So it stays open, and its input is dropped, until the peer has everything.

use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::is_transient;
use super::timers::Vitals;
use crate::os::socket;
use crate::service::reactor;
use crate::transport::describe;
use crate::transport::linger::{CHECK_EVERY, Linger, warn_of_loss};

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// More than this is not just a worker's farewell.
const LONGEST_FAREWELL: usize = 1024;

/// How long the disconnect frames get, even if a stalled peer has used up the linger time.
const LAST_FRAMES: Duration = Duration::from_millis(100);

pub struct Leftover {
    connection: Arc<Connection>,
    /// The end of a frame that the kernel has not taken.
    rest: Vec<u8>,
    /// What the peer lacked at the last look.
    undelivered: usize,
    /// The peer has all but the worker's last frames, whose acknowledgement is not worth a wait.
    is_farewell: bool,
}

impl Leftover {
    pub fn new(connection: Arc<Connection>, rest: &[u8], was_drained: bool) -> Leftover {
        let is_farewell = was_drained && rest.len() + connection.undelivered() <= LONGEST_FAREWELL;
        Leftover { connection, rest: rest.to_vec(), undelivered: usize::MAX, is_farewell }
    }

    /// Gives up if the path was lost, which the worker had yet to hear of. Returns whether bytes
    /// go down with it.
    fn is_lost(&mut self) -> bool {
        if !self.connection.timed_out.load(SeqCst) {
            return false;
        }
        self.connection.discard_output();
        self.undelivered = self.connection.undelivered();
        self.undelivered > 0 && !self.is_farewell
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
        let queued = if self.is_farewell { connection.unsent() } else { connection.undelivered() };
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
            reactor::sleep(LOOK_EVERY).await;
        }
        if Vitals::of(self.connection.fd()).is_some_and(|vitals| vitals.is_unanswered()) {
            self.connection.discard_output();
        }
    }
}

impl Drop for Leftover {
    fn drop(&mut self) {
        socket::shut_down(self.connection.fd(), Shutdown::Write);
    }
}

/// Waits for the connections of a worker that ends.
pub fn drain(mut leftovers: Vec<Leftover>, linger: &mut Linger) {
    let started = Instant::now();
    let lost: Vec<_> = leftovers.extract_if(.., Leftover::is_lost).collect();
    loop {
        let is_late = started.elapsed() > LAST_FRAMES;
        leftovers
            .retain_mut(|leftover| leftover.step(linger) && !(leftover.is_farewell && is_late));
        if leftovers.is_empty() || (linger.is_over() && is_late) {
            break;
        }
        std::thread::sleep(CHECK_EVERY);
    }
    leftovers.extend(lost);
    // The kernel goes on trying for a while, but nobody will hear how that ends.
    if let [first, others @ ..] = &leftovers[..] {
        warn_of_loss(describe(&first.connection.peer), others.len());
    }
}
