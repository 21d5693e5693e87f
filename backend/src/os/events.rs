//! Waiting for descriptors: poll, epoll and eventfd.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use super::with_fd;

pub const READABLE: u32 = EventFlags::IN.bits();
pub const WRITABLE: u32 = EventFlags::OUT.bits();
pub const EDGE: u32 = EventFlags::ET.bits();

const MAX_EVENTS: usize = 64;

/// Sleeps until `fd` is readable, a signal arrives or the timeout expires.
pub fn wait_readable(fd: RawFd, timeout: Option<Duration>) -> io::Result<bool> {
    poll(fd, PollFlags::IN, timeout)
}

pub(super) fn poll(fd: RawFd, events: PollFlags, timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.map(timespec);
    let ready = with_fd(fd, |fd| {
        rustix::event::poll(&mut [PollFd::from_borrowed_fd(fd, events)], timeout.as_ref())
    })?;
    Ok(ready > 0)
}

/// Caps the time at what `epoll_wait` takes, about 24 days.
#[inline]
fn timespec(time: Duration) -> Timespec {
    let time = time.min(Duration::from_millis(i32::MAX as u64));
    Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ }
}

pub struct Epoll(pub OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Epoll> {
        Ok(Epoll(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: RawFd, events: u32, token: u64) -> io::Result<()> {
        let events = EventFlags::from_bits_retain(events);
        with_fd(fd, |fd| epoll::add(&self.0, fd, EventData::new_u64(token), events))
    }

    pub fn modify(&self, fd: RawFd, events: u32, token: u64) -> io::Result<()> {
        let events = EventFlags::from_bits_retain(events);
        with_fd(fd, |fd| epoll::modify(&self.0, fd, EventData::new_u64(token), events))
    }

    pub fn remove(&self, fd: RawFd) {
        // This fails only for a descriptor that was never added.
        _ = with_fd(fd, |fd| epoll::delete(&self.0, fd));
    }

    /// Adds this set to the application's own epoll set, `outer`.
    pub fn add_to(&self, outer: RawFd, events: u32, token: u64) -> io::Result<()> {
        let events = EventFlags::from_bits_retain(events);
        with_fd(outer, |outer| epoll::add(outer, &self.0, EventData::new_u64(token), events))
    }

    pub fn remove_from(&self, outer: RawFd) {
        // The application may have closed its set already.
        _ = with_fd(outer, |outer| epoll::delete(outer, &self.0));
    }

    /// Calls `on_ready` with the token of each ready descriptor. A signal ends the wait early.
    pub fn wait(&self, timeout: Option<Duration>, mut on_ready: impl FnMut(u64)) {
        let mut events = [MaybeUninit::uninit(); MAX_EVENTS];
        if let Ok((ready, _)) = epoll::wait(&self.0, &mut events, timeout.map(timespec).as_ref()) {
            for event in ready {
                on_ready(event.data.u64());
            }
        }
    }
}

pub struct EventFd(pub OwnedFd);

impl EventFd {
    pub fn new() -> io::Result<EventFd> {
        Ok(EventFd(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn signal(&self) {
        // This fails only if the counter is full, and then the descriptor is readable already.
        _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Returns whether the descriptor had been signalled.
    pub fn clear(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]) == Ok(8)
    }
}
