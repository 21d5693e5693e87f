//! Waiting: epoll and eventfd.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use super::{checked, owned};

pub const READABLE: u32 = libc::EPOLLIN as u32;
pub const WRITABLE: u32 = libc::EPOLLOUT as u32;
pub const EDGE: u32 = libc::EPOLLET as u32;

const BATCH: usize = 64;

pub fn control(epoll: RawFd, operation: i32, fd: RawFd, events: u32, token: u64) -> io::Result<()> {
    let mut event = libc::epoll_event { events, u64: token };
    // SAFETY: the event outlives the call.
    checked(unsafe { libc::epoll_ctl(epoll, operation, fd, &mut event) }).map(drop)
}

/// Sleeps until `fd` is readable, a signal arrives or the time is up.
pub fn wait_readable(fd: RawFd, timeout: Option<Duration>) -> io::Result<bool> {
    let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    // SAFETY: the entry outlives the call.
    checked(unsafe { libc::poll(&mut entry, 1, milliseconds(timeout)) }).map(|ready| ready > 0)
}

fn milliseconds(timeout: Option<Duration>) -> i32 {
    timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX))
}

pub struct Epoll(pub OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Epoll> {
        // SAFETY: the call returns a new descriptor.
        unsafe { owned(libc::epoll_create1(libc::EPOLL_CLOEXEC)) }.map(Epoll)
    }

    pub fn add(&self, fd: RawFd, events: u32, token: u64) -> io::Result<()> {
        control(self.0.as_raw_fd(), libc::EPOLL_CTL_ADD, fd, events, token)
    }

    pub fn modify(&self, fd: RawFd, events: u32, token: u64) -> io::Result<()> {
        control(self.0.as_raw_fd(), libc::EPOLL_CTL_MOD, fd, events, token)
    }

    pub fn remove(&self, fd: RawFd) {
        // It fails only for a descriptor that was never added.
        _ = control(self.0.as_raw_fd(), libc::EPOLL_CTL_DEL, fd, 0, 0);
    }

    /// Passes on the token of each ready descriptor. A signal ends the wait early.
    pub fn wait(&self, timeout: Option<Duration>, mut on_ready: impl FnMut(u64)) {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); BATCH];
        let (fd, list) = (self.0.as_raw_fd(), events.as_mut_ptr().cast());
        // SAFETY: the list has room for `BATCH` events.
        let count = unsafe { libc::epoll_wait(fd, list, BATCH as i32, milliseconds(timeout)) };
        for event in &events[..count.max(0) as usize] {
            // SAFETY: the kernel has written that many.
            on_ready(unsafe { event.assume_init() }.u64);
        }
    }
}

pub struct EventFd(pub OwnedFd);

impl EventFd {
    pub fn new() -> io::Result<EventFd> {
        // SAFETY: the call returns a new descriptor.
        unsafe { owned(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) }.map(EventFd)
    }

    /// It fails only if the counter is full, and then it is readable already.
    pub fn signal(&self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::eventfd_write(self.0.as_raw_fd(), 1) };
    }

    /// Returns whether it had been signalled.
    pub fn clear(&self) -> bool {
        // SAFETY: the count outlives the call.
        unsafe { libc::eventfd_read(self.0.as_raw_fd(), &mut 0) == 0 }
    }
}
