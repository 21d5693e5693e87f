//! What dials and the end of a worker wait for, and for how long.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::log;

/// How long an endpoint that handles errors waits for the first answer of its peer's host.
pub const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// How long Linux repeats a SYN by default.
pub const LONGEST_DIAL: Duration = Duration::from_secs(127);
/// How often the core is reminded of a silence.
pub const REMIND_EVERY: Duration = Duration::from_secs(1);
/// How long a worker that ends waits while no peer takes any of its last bytes.
const LINGER: Duration = Duration::from_secs(3);

pub fn dial_limit(config: &Config) -> Duration {
    config.silence_limit.clamp(CONNECT_PATIENCE, LONGEST_DIAL)
}

/// One deadline for all that a worker has left to deliver. It moves while anything gets through.
pub struct Linger(Instant);

impl Linger {
    pub fn start() -> Linger {
        Linger(Instant::now() + LINGER)
    }

    pub fn note_progress(&mut self) {
        *self = Linger::start();
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.0
    }
}

/// Says that a worker has given up on its last bytes for a peer, and on this many more connections.
pub fn warn_of_loss(peer: impl Display, others: usize) {
    let others = if others == 0 { String::new() } else { format!(" and {others} more") };
    log!(
        Warn,
        "the worker ends with data not taken by {peer}{others}, so completed sends may be lost; \
         close its endpoints first"
    );
}

/// Runs both within the current task of the service thread, and drops the one that is not first.
pub async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await
}
