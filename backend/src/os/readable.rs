//! Asking the kernel whether memory can be read, where reading it would raise a signal.

use std::io;
use std::sync::atomic::AtomicU32;

use rustix::mm::{self, Advice};

use super::memory::page_size;

pub fn is_readable(bytes: &[u8]) -> bool {
    if bytes.is_empty() {
        return true;
    }
    let (range, page) = (bytes.as_ptr_range(), page_size());
    let pages = range.start.addr() / page * page..range.end.addr();
    // SAFETY: this advice only does what a read of each page would do.
    let populated =
        unsafe { mm::madvise(pages.start as *mut _, pages.len(), Advice::LinuxPopulateRead) };
    // The advice also fails for a device's memory, and before Linux 5.14.
    populated.is_ok() || pages.step_by(page).all(is_word_readable)
}

/// rustix takes a futex by reference, which must not point to unreadable memory.
fn is_word_readable(address: usize) -> bool {
    let (operation, other) =
        (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, AtomicU32::new(0));
    // SAFETY: with both counts zero, the kernel reads the word and wakes or moves no waiter.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, address, operation, 0, 0usize, other.as_ptr(), 0) };
    result >= 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}
