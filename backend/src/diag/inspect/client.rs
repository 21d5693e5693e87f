//! The client in `ferrolane inspect`. It finds a worker's socket and asks for its report.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use super::CHUNK;
use crate::os::{self, events, unix};

/// The worker that a socket in `/proc/net/unix` serves, if it is one of these.
pub fn worker_of_socket(name: &str) -> Option<u64> {
    let id = u64::from_str_radix(name.strip_prefix("@ferrolane-")?, 16).ok()?;
    (id & 1 == 1).then_some(id & !1)
}

/// A connection to a worker of the same user.
pub struct Client {
    socket: OwnedFd,
    /// The worker's process, or zero if this namespace cannot see it.
    pub pid: i32,
}

impl Client {
    pub fn to(worker: u64) -> io::Result<Client> {
        let socket = unix::connect(worker | 1)?;
        Ok(Client { pid: unix::same_user_pid(&socket)?, socket })
    }

    /// The worker's report, with at most `limit` items of each list.
    pub fn ask(self, limit: u32, timeout: Duration) -> io::Result<Vec<u8>> {
        unix::send(&self.socket, &limit.to_le_bytes(), &[])?;
        let (mut report, mut chunk) = (Vec::new(), vec![0; CHUNK]);
        loop {
            if !events::wait_readable(self.socket.as_raw_fd(), Some(timeout))? {
                return Err(io::ErrorKind::TimedOut.into());
            }
            match unix::receive(&self.socket, &mut chunk) {
                Ok((0, _)) => return Ok(report),
                Ok((length, _)) => report.extend(&chunk[..length]),
                Err(error) if os::must_wait(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
