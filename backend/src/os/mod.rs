//! System calls. This module returns errors, logs nothing, and uses no other module of the crate.
//!
//! Calls go through `rustix` where it has them, and otherwise through `libc`. Both end in the C
//! library, so that `LD_PRELOAD` tools and the fault injection see them.
#![allow(unsafe_code)]

pub mod cache;
pub mod cma;
#[cfg_attr(not(target_arch = "x86_64"), path = "copy_portable.rs")]
pub mod copy;
pub mod events;
pub mod interfaces;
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
pub mod unix;
pub mod yama;

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

/// For the result of a `libc` call that is negative on failure and sets `errno`.
fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Makes a system call on a descriptor of which the caller has only the number.
#[inline]
fn with_fd<T>(
    fd: RawFd,
    call: impl FnOnce(BorrowedFd<'_>) -> rustix::io::Result<T>,
) -> io::Result<T> {
    if fd < 0 {
        return Err(Errno::BADF.into());
    }
    // SAFETY: the number is not -1, and the borrow ends with the call. No call in this module closes
    // or maps through it, and the kernel refuses a number that is not open.
    Ok(call(unsafe { BorrowedFd::borrow_raw(fd) })?)
}

/// Whether a non-blocking call should simply be retried later.
pub fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Whether the process or the host has run out of descriptors or memory, perhaps only briefly.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS | Errno::TOOMANYREFS)
    )
}

pub fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    with_fd(fd, |fd| rustix::io::ioctl_fionbio(fd, true))
}

/// Locks a mutex even if a thread has panicked while holding it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
