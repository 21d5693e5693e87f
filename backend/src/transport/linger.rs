//! How long a worker that ends waits for peers to take the data of its completed sends.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::log;

/// The wait ends when no peer has taken any data for this long.
const TIMEOUT: Duration = Duration::from_secs(3);
/// The pause between two checks of the connections.
pub const CHECK_EVERY: Duration = Duration::from_micros(500);

/// One deadline for all that a worker has left to deliver. It moves while any data gets through.
pub struct Linger(Instant);

impl Linger {
    pub fn start() -> Linger {
        Linger(Instant::now() + TIMEOUT)
    }

    pub fn note_progress(&mut self) {
        *self = Linger::start();
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.0
    }
}

/// Warns that a worker has given up on its last data for `peer`, and on this many more connections.
pub fn warn_of_loss(peer: impl Display, others: usize) {
    let others = if others == 0 { String::new() } else { format!(" and {others} more") };
    log!(
        Warn,
        "the worker ends with data not taken by {peer}{others}, so completed sends may be lost; \
         close its endpoints first"
    );
}
