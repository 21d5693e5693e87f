//! This process and its neighbours.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use super::{is_shortage, owned};

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has that length.
    if unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) } == 8 {
        return u64::from_ne_bytes(bytes);
    }
    // A sandbox may forbid the call. The hasher's keys have another source then.
    RandomState::new().hash_one((std::process::id(), std::time::Instant::now()))
}

/// FNV-1a. Unlike the standard hashers, it is the same in every build.
pub fn fingerprint(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// Equal for threads that share a kernel and a network namespace, and so their abstract sockets.
pub fn host_id() -> io::Result<u64> {
    // A sandbox may hide these files for good. A shortage must not make this another host.
    fn unless_hidden<T: Default>(read: io::Result<T>) -> io::Result<T> {
        read.or_else(|error| if is_shortage(&error) { Err(error) } else { Ok(T::default()) })
    }
    let boot = unless_hidden(std::fs::read("/proc/sys/kernel/random/boot_id"))?;
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map(|file| file.ino());
    Ok(fingerprint(boot.into_iter().chain(unless_hidden(namespace)?.to_le_bytes())))
}

/// Ends the process with status 1. Its exit handlers do not run, as they may call the library.
pub fn exit_at_once() -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(1) }
}

pub fn user() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::geteuid() }
}

pub fn descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the structure outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}

/// A descriptor that is readable once the process has ended.
pub fn open_pidfd(pid: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor.
    unsafe { owned(libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32) }
}
