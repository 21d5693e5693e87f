//! Accepting callers, who are strangers until they have presented themselves.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use super::{Job, reactor};
use crate::os::events::READABLE;
use crate::os::{self, socket};

/// Past this many strangers at one socket, the oldest is dropped.
const MOST_STRANGERS: usize = 128;
/// How long a stranger has to present itself.
pub const PATIENCE: Duration = Duration::from_secs(10);

struct Listening(OwnedFd);

impl Drop for Listening {
    fn drop(&mut self) {
        socket::shut_down(self.0.as_raw_fd(), Shutdown::Both);
    }
}

/// Gives each caller a task of its own, until the job is cancelled.
pub fn serve<F: Future<Output = ()> + 'static>(
    job: Job,
    listening: OwnedFd,
    receive: impl Fn(OwnedFd) -> F,
) -> impl Future<Output = ()> {
    let listening = Listening(listening);
    async move {
        let fd = listening.0.as_raw_fd();
        let (mut strangers, mut complained) = (VecDeque::new(), false);
        loop {
            let accepted = reactor::retry(fd, READABLE, None, || socket::accept(fd)).await;
            strangers.retain(|&task| reactor::is_running(task));
            match accepted {
                Ok(caller) => {
                    let excess = (strangers.len() + 1).saturating_sub(MOST_STRANGERS);
                    strangers.drain(..excess).for_each(reactor::cancel);
                    strangers.push_back(reactor::spawn(job, receive(caller)));
                    complained = false;
                    // The caller's task runs before the next is let in.
                    reactor::pause(&[], 0, Some(Instant::now())).await;
                }
                Err(error) => {
                    if os::is_shortage(&error) && !std::mem::replace(&mut complained, true) {
                        crate::log!(
                            Warn,
                            "callers must wait: {error}; raise the limit with ulimit -n"
                        );
                    }
                    reactor::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }
}
