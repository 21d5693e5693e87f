//! Cross-memory attach (CMA): copying to and from another process's memory.

use std::io;

use ferrolane_core::shm::Window;

use super::checked;
use super::memory::page_size;

fn iovec(start: *const u8, length: usize) -> libc::iovec {
    libc::iovec { iov_base: start.cast_mut().cast(), iov_len: length }
}

/// Reads `length` bytes at the address `remote` of the process `pid`.
///
/// # Safety
/// `length` bytes at `local` may be written.
pub unsafe fn read(pid: i32, local: *mut u8, remote: u64, length: usize) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        let [ours, theirs] = [local, std::ptr::without_provenance_mut(remote as usize)]
            .map(|start| iovec(start.wrapping_add(done), length - done));
        // SAFETY: the caller vouches for the local range, and the kernel checks the remote one.
        match checked(unsafe { libc::process_vm_readv(pid, &ours, 1, &theirs, 1, 0) })? {
            0 => return Err(io::Error::from_raw_os_error(libc::EFAULT)),
            copied => done += copied as usize,
        }
    }
    Ok(())
}

/// Writes to the remote range that `window` holds when the kernel reads it. The window lies in shared
/// memory, so that the target can revoke it. Returns how many bytes were written.
pub fn write(pid: i32, local: *const u8, length: usize, window: &Window) -> io::Result<usize> {
    let (ours, theirs) = (iovec(local, length), std::ptr::from_ref(window).cast());
    // SAFETY: a window starts with an `iovec`. The kernel checks both ranges, and only reads ours.
    checked(unsafe { libc::process_vm_writev(pid, &ours, 1, theirs, 1, 0) }).map(|n| n as usize)
}

/// Whether a page of this process's buffer cannot be read, or cannot be written. The kernel accesses
/// the local side of a copy as the application would, so memory that only cannot be pinned passes.
///
/// # Safety
/// With `is_written`, the buffer's contents may be destroyed.
pub unsafe fn is_faulty(start: *mut u8, length: usize, is_written: bool) -> bool {
    const BATCH: usize = 64;
    let call = if is_written { libc::process_vm_readv } else { libc::process_vm_writev };
    let (page, pid, mut scratch) = (page_size(), std::process::id() as i32, [0_u8; BATCH]);
    let pages = (start.addr() % page + length).div_ceil(page);
    let byte_of =
        |index: usize| start.wrapping_add((index * page).saturating_sub(start.addr() % page));
    let mut done = 0;
    while done < pages {
        let count = (pages - done).min(BATCH);
        let bytes: [_; BATCH] = std::array::from_fn(|index| iovec(byte_of(done + index), 1));
        let other = iovec(scratch.as_mut_ptr(), count);
        // SAFETY: the first `count` bytes lie in the buffer, and the scratch has room for as many.
        match checked(unsafe { call(pid, bytes.as_ptr(), count as _, &other, 1, 0) }) {
            Ok(0) => return false,
            Ok(passed) => done += passed as usize,
            Err(error) => return error.raw_os_error() == Some(libc::EFAULT),
        }
    }
    false
}
