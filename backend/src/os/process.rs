//! The identity and limits of this process, and watching another.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource};
use rustix::rand::{GetRandomFlags, getrandom};

use super::is_shortage;

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    if getrandom(&mut bytes, GetRandomFlags::empty()) == Ok(8) {
        return u64::from_ne_bytes(bytes);
    }
    // A sandbox may forbid the call. The hasher's keys then come from /dev/urandom.
    RandomState::new().hash_one((std::process::id(), std::time::Instant::now()))
}

/// FNV-1a. Unlike the standard hashers, it is the same in every build.
pub fn fingerprint(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// Equal for threads that share a kernel and a network namespace, and so their abstract sockets.
pub fn host_id() -> io::Result<u64> {
    // A sandbox may hide these files from all its processes. But a temporary failure to read them
    // must be an error, or this process would take its local peers for remote ones.
    fn unless_hidden<T: Default>(read: io::Result<T>) -> io::Result<T> {
        read.or_else(|error| if is_shortage(&error) { Err(error) } else { Ok(T::default()) })
    }
    let boot = unless_hidden(std::fs::read("/proc/sys/kernel/random/boot_id"))?;
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map(|file| file.ino());
    Ok(fingerprint(boot.into_iter().chain(unless_hidden(namespace)?.to_le_bytes())))
}

/// Ends the process with status 1. Its exit handlers do not run, as they may call the library.
pub fn exit_immediately() -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(1) }
}

/// The effective user id.
pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn descriptor_limit() -> usize {
    let limit = rustix::process::getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// A descriptor that becomes readable when the process ends.
pub fn open_pidfd(pid: i32) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid.max(0)).ok_or(Errno::INVAL)?;
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}
