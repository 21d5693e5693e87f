//! System calls, each behind a safe function that returns `io::Result`.
#![allow(unsafe_code)]

pub mod attach;
pub mod cache;
#[cfg_attr(not(target_arch = "x86_64"), path = "copy_portable.rs")]
pub mod copy;
pub mod events;
pub mod interfaces;
pub mod local;
pub mod memory;
pub mod process;
pub mod processor;
pub mod readable;
pub mod reserve;
pub mod shared;
pub mod signals;
pub mod socket;
pub mod terminal;
pub mod thread;
pub mod yama;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use ferrolane_core::Status;

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// `result` is that of a call which returns a new descriptor.
unsafe fn owned(result: libc::c_int) -> io::Result<OwnedFd> {
    // SAFETY: promised by the caller.
    checked(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Whether the process or the machine is short of something, perhaps only for a moment.
pub fn is_shortage(error: &io::Error) -> bool {
    let shortages = [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ENOBUFS, libc::ETOOMANYREFS];
    error.raw_os_error().is_some_and(|code| shortages.contains(&code))
}

/// Logs that `what` failed, with the remedy if there is a known one.
pub fn report(what: &str, error: &io::Error) -> Status {
    let (status, remedy) = match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE) => (Status::IO_ERROR, "; raise the limit with ulimit -n"),
        Some(libc::ENOMEM | libc::ENOBUFS) => {
            (Status::NO_MEMORY, "; free memory or raise ulimit -v")
        }
        Some(libc::EAGAIN) => (Status::IO_ERROR, "; raise ulimit -u or ulimit -v"),
        Some(libc::EADDRINUSE) => (Status::BUSY, "; choose another port"),
        Some(libc::EADDRNOTAVAIL) => (Status::INVALID_ADDR, "; use an address of this host"),
        _ => (Status::IO_ERROR, ""),
    };
    crate::log!(Error, "cannot {what}: {error}{remedy}");
    status
}
