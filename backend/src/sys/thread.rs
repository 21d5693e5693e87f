//! Threads: the name of this one, and what the kernel says of a neighbour's.

use std::cell::Cell;
use std::fs;

/// The id of this thread of the process `pid`, without a system call after the first.
#[inline]
pub fn id(pid: u32) -> u32 {
    // A forked child inherits this, so it says whose it is.
    thread_local!(static KNOWN: Cell<(u32, u32)> = const { Cell::new((0, 0)) });
    if KNOWN.get().0 != pid {
        // SAFETY: the call takes no argument.
        KNOWN.set((pid, unsafe { libc::syscall(libc::SYS_gettid) } as u32));
    }
    KNOWN.get().1
}

/// Whether a thread is known to be stopped, traced, frozen, or asleep other than in a page fault.
pub fn is_at_rest(pid: i32, thread: u32) -> bool {
    // The numbers would name other threads in the /proc of another PID namespace.
    let own = std::process::id().to_string();
    if !fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == own.as_str()) {
        return false;
    }
    let read = |file| fs::read(format!("/proc/{pid}/task/{thread}/{file}")).unwrap_or_default();
    let waits_in = |name| String::from_utf8_lossy(&read("wchan")).contains(name);
    // The state follows the name, which is in parentheses and may hold any byte.
    match read("stat").rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1)) {
        Some(b'T' | b't' | b'Z' | b'X') => true,
        // The freezer of cgroup v2 shows as sleep, and that of v1 as a wait for a disk.
        Some(b'S') => !waits_in("userfault"),
        Some(b'D') => waits_in("refrigerator"),
        _ => false,
    }
}
