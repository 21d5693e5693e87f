//! The Unix socket between two local workers. It carries the handshake with its descriptors, and
//! detects the end of the other process.

use std::cell::{Cell, OnceCell};
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Field, Handshake, LONGEST_HANDSHAKE, Memories};

use crate::os::events::{READABLE, wait_readable};
use crate::os::shared::Shared;
use crate::os::{self, process, socket, unix};
use crate::service::reactor;
use crate::transport::handshake::{self, Message};

/// How often a step is retried that failed for lack of descriptors or memory.
pub const RETRY_EVERY: Duration = Duration::from_millis(50);

/// The memory that goes with a handshake: a doorbell, a key table, and rings or a region.
pub type Memory<T> = [T; 3];
pub const NO_MEMORY: Memory<&Shared> = [&Shared::Private; 3];

pub struct Received {
    pub message: Message,
    pub memory: Memory<Shared>,
    pub waker: Option<OwnedFd>,
}

enum ExitWatch {
    Pidfd(OwnedFd),
    Ended,
    Missing,
}

pub struct LocalSocket {
    socket: OwnedFd,
    /// The peer's pid according to `SO_PEERCRED`. Some sandboxes report a wrong one.
    pub reported_pid: i32,
    /// The peer's pid once a second source has confirmed it, and zero before.
    pub pid: Cell<i32>,
    exit_watch: OnceCell<ExitWatch>,
}

impl LocalSocket {
    pub fn new(socket: OwnedFd) -> io::Result<LocalSocket> {
        let reported_pid = unix::same_user_pid(&socket)?;
        Ok(LocalSocket { socket, reported_pid, pid: Cell::new(0), exit_watch: OnceCell::new() })
    }

    pub fn connect(remote: &Address) -> io::Result<LocalSocket> {
        let socket = LocalSocket::new(unix::connect(remote.worker)?)?;
        socket.compare_pid(remote);
        Ok(socket)
    }

    /// The pid in an address may be that of another namespace, so it only confirms the kernel's.
    pub fn compare_pid(&self, remote: &Address) {
        if u64::try_from(self.reported_pid) == Ok(remote.process) {
            self.pid.set(self.reported_pid);
        }
    }

    pub fn send(
        &self,
        handshake: Handshake,
        speaker: Option<&Address>,
        memory: Memory<&Shared>,
        waker: Option<&OwnedFd>,
    ) -> io::Result<()> {
        let [doorbell, keys, data] = memory.map(Shared::name);
        let bytes =
            [&handshake.pack(speaker)[..], &Memories { doorbell, keys, data }.pack()].concat();
        let files = memory.into_iter().filter_map(Shared::file).map(AsFd::as_fd);
        unix::send(&self.socket, &bytes, &files.chain(waker.map(AsFd::as_fd)).collect::<Vec<_>>())
    }

    pub fn try_receive(&self) -> io::Result<Received> {
        let mut bytes = [0; LONGEST_HANDSHAKE + Memories::SIZE];
        let (length, files) = unix::receive(&self.socket, &mut bytes)?;
        let message = handshake::parse(&bytes[..length])?;
        let names = Memories::behind(&bytes[..length]).ok_or_else(handshake::malformed)?;
        let mut files = files.into_iter();
        let mut open = |name| Shared::named(name, || files.next().ok_or_else(handshake::malformed));
        let memory = [open(names.doorbell)?, open(names.keys)?, open(names.data)?];
        Ok(Received { message, memory, waker: files.next() })
    }

    /// Without a deadline it waits for as long as the other process lives, stopped or not.
    pub async fn receive(&self, deadline: Option<Instant>) -> io::Result<Received> {
        let mut has_ended = false;
        loop {
            match self.try_receive() {
                Err(error) if os::must_wait(&error) => {}
                // Unlike a lack of descriptors, this leaves the message in the socket.
                Err(error) if error.raw_os_error() == Some(libc::ENOMEM) => {
                    reactor::sleep(RETRY_EVERY).await;
                }
                result => return result,
            }
            if has_ended {
                return Err(io::Error::new(ErrorKind::ConnectionRefused, "its process has ended"));
            }
            if deadline.is_some_and(|at| Instant::now() >= at) {
                return Err(ErrorKind::TimedOut.into());
            }
            // Most replies come within this time, and then no pidfd has to be opened.
            let soon = Instant::now() + RETRY_EVERY;
            reactor::pause(&[self.socket.as_raw_fd()], READABLE, Some(soon)).await;
            if deadline.is_none() && Instant::now() >= soon {
                self.wait_for_input_or_exit().await;
                has_ended = self.has_process_ended();
            }
        }
    }

    /// Blocks the thread until there is a message, the socket has ended, or the time is up.
    pub fn is_readable_within(&self, time: Duration) -> bool {
        wait_readable(self.socket.as_raw_fd(), Some(time)).unwrap_or(false)
    }

    /// Returns when the socket is readable or the other process has ended. The socket alone would
    /// not do, because a forked child keeps it open.
    pub async fn wait_for_input_or_exit(&self) {
        while !self.is_readable_within(Duration::ZERO) && !self.has_process_ended() {
            let (socket, retry) = (self.socket.as_raw_fd(), Instant::now() + RETRY_EVERY);
            match self.exit_watch.get() {
                Some(ExitWatch::Pidfd(pidfd)) => {
                    reactor::pause(&[socket, pidfd.as_raw_fd()], READABLE, None).await
                }
                exit_watch => {
                    reactor::pause(&[socket], READABLE, exit_watch.is_none().then_some(retry)).await
                }
            }
        }
    }

    fn has_process_ended(&self) -> bool {
        if self.exit_watch.get().is_none() {
            _ = match self.open_pidfd() {
                Ok(pidfd) => self.exit_watch.set(ExitWatch::Pidfd(pidfd)),
                Err(error) if os::is_shortage(&error) || os::must_wait(&error) => Ok(()),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
                    self.exit_watch.set(ExitWatch::Ended)
                }
                Err(_) => self.exit_watch.set(ExitWatch::Missing),
            };
        }
        match self.exit_watch.get() {
            Some(ExitWatch::Pidfd(pidfd)) => {
                wait_readable(pidfd.as_raw_fd(), Some(Duration::ZERO)).unwrap_or(false)
            }
            exit_watch => matches!(exit_watch, Some(ExitWatch::Ended)),
        }
    }

    fn open_pidfd(&self) -> io::Result<OwnedFd> {
        match self.pid.get() {
            0 => unix::peer_pidfd(&self.socket),
            // The socket's own pidfd cannot name a later process with the same number.
            pid if pid == self.reported_pid => {
                unix::peer_pidfd(&self.socket).or_else(|_| process::open_pidfd(pid))
            }
            pid => process::open_pidfd(pid),
        }
    }
}

impl Drop for LocalSocket {
    fn drop(&mut self) {
        socket::shut_down(self.socket.as_raw_fd(), Shutdown::Both);
    }
}
