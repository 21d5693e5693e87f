//! Sleeping until a worker has something to do.
//!
//! The worker sets its sleeping flag and then checks for work one last time. Whoever makes work
//! checks the flag afterwards. So one of the two always sees the other.

use std::os::fd::{AsRawFd, RawFd};

use ferrolane_core::{Result, Status};

use super::Worker;
use crate::log;
use crate::os::{self, events};

/// Readable after `arm` as soon as progress has work.
pub fn descriptor(worker: &Worker) -> RawFd {
    worker.platform.epoll.0.as_raw_fd()
}

/// `BUSY` means that progress has work now, or that the worker was signalled.
pub fn arm(worker: &Worker) -> Result {
    let host = &worker.platform;
    let signalled = host.doorbell.waker().clear();
    host.doorbell.set_sleeping(true);
    let may_sleep = !signalled
        && host.transports.arm(worker)
        && worker.prepare_to_sleep()
        && !host.doorbell.has_rung()
        && !host.events.tasks.is_waiting();
    if may_sleep {
        return Ok(());
    }
    // Another thread may be asleep on an earlier `arm`, and must not miss what was just cleared.
    if host.lock.is_multi() {
        return Err(Status::BUSY);
    }
    host.doorbell.set_sleeping(false);
    Err(Status::BUSY)
}

pub fn block(worker: &Worker) -> Result {
    match events::wait_readable(descriptor(worker), None) {
        Err(error) if !os::must_wait(&error) => Err(log::failure("wait for events", &error)),
        _ => Ok(()),
    }
}

/// Any thread may call this, at any time.
pub fn signal(worker: &Worker) -> Result {
    worker.platform.doorbell.waker().signal();
    Ok(())
}
