//! This process and its neighbours.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::thread::JoinHandle;

use super::owned;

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
pub fn host_id() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
    fingerprint(boot.into_iter().chain(namespace.to_le_bytes()))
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

/// The size of the thread-local data of the program and its libraries.
fn thread_local_size() -> usize {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        sum: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the loader passes an object with that many headers, and the sum from below.
        unsafe {
            let headers =
                (0..(*object).dlpi_phnum.into()).map(|index| *(*object).dlpi_phdr.add(index));
            let sizes =
                headers.filter(|it| it.p_type == libc::PT_TLS).map(|it| it.p_memsz as usize);
            *sum.cast::<usize>() += sizes.sum::<usize>();
        }
        0
    }
    let mut sum = 0_usize;
    // SAFETY: the sum outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
    sum
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn_quiet(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // The C library takes the thread's copy of that data out of its stack.
    let stack = (256 << 10) + thread_local_size();
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = std::thread::Builder::new().name(name.into()).stack_size(stack).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread
    }
}
