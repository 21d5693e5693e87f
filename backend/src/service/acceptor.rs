//! The accept loop. A connection is pending until its handshake has authenticated it.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use super::{Job, Service, reactor};
use crate::os::events::READABLE;
use crate::os::{self, socket};

/// With more pending connections than this on one socket, the oldest is dropped.
const MOST_PENDING: usize = 128;
/// How long a pending connection has to send its handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

struct Listening(OwnedFd);

impl Drop for Listening {
    fn drop(&mut self) {
        socket::shut_down(self.0.as_raw_fd(), Shutdown::Both);
    }
}

/// Runs `receive` as a task of its own for each new connection, until the job is cancelled.
pub fn spawn<F: Future<Output = ()> + 'static>(
    service: &Service,
    job: Job,
    listening: OwnedFd,
    receive: impl Fn(OwnedFd) -> F + Send + 'static,
) {
    let listening = Listening(listening);
    service.spawn(job, async move || {
        let listening = listening;
        let fd = listening.0.as_raw_fd();
        let (mut pending, mut has_warned) = (VecDeque::new(), false);
        loop {
            let accepted = reactor::retry(fd, READABLE, None, || socket::accept(fd)).await;
            pending.retain(|&task| reactor::is_running(task));
            match accepted {
                Ok(connection) => {
                    let excess = (pending.len() + 1).saturating_sub(MOST_PENDING);
                    for oldest in pending.drain(..excess) {
                        reactor::cancel(oldest);
                    }
                    pending.push_back(reactor::spawn(job, receive(connection)));
                    has_warned = false;
                    // Lets the new task run before the next connection is accepted.
                    reactor::pause(&[], 0, Some(Instant::now())).await;
                }
                Err(error) => {
                    if os::is_shortage(&error) && !std::mem::replace(&mut has_warned, true) {
                        crate::log!(
                            Warn,
                            "callers must wait: {error}; raise the limit with ulimit -n"
                        );
                    }
                    reactor::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    });
}
