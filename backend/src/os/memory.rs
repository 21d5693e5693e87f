//! The heap, and mappings.

use std::alloc::Layout;
use std::io;
use std::os::fd::RawFd;
use std::ptr::NonNull;

use ferrolane_core::Source;

use super::{checked, reserve};

pub struct Heap;

// SAFETY: the global allocator makes the same promise.
unsafe impl Source for Heap {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the size is not zero.
        let chunk =
            (layout.size() > 0).then(|| NonNull::new(unsafe { std::alloc::alloc(layout) }))??;
        if reserve::contains(chunk.as_ptr()) {
            // SAFETY: it was just allocated with this layout.
            unsafe { self.give(chunk, layout) };
            return None;
        }
        Some(chunk)
    }

    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout) {
        // SAFETY: promised by the caller.
        unsafe { std::alloc::dealloc(chunk.as_ptr(), layout) };
    }
}

pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub(crate) fixed_at: Option<*mut u8>,
    /// Whether to fault the pages in at once.
    pub populate: bool,
}

impl Placement {
    /// # Safety
    /// Whatever is mapped at `address` may be replaced. OpenSHMEM reserves its heap's range first.
    pub unsafe fn fix_at(&mut self, address: *mut u8) {
        self.fixed_at = Some(address);
    }
}

/// After `mlockall`, a mapping beyond `ulimit -l` gives `EAGAIN`, though no wait would help.
pub(super) fn mapping_error() -> io::Error {
    let error = io::Error::last_os_error();
    let is_over_limit = error.raw_os_error() == Some(libc::EAGAIN);
    if is_over_limit { io::Error::from_raw_os_error(libc::ENOMEM) } else { error }
}

pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping is an address range, and hands out no reference to it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Without a file the memory is private and zeroed.
    pub fn new(
        file: Option<RawFd>,
        length: usize,
        writable: bool,
        placement: Placement,
    ) -> io::Result<Mapping> {
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let flags =
            if file.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS }
                | if placement.fixed_at.is_some() { libc::MAP_FIXED } else { 0 }
                | if placement.populate { libc::MAP_POPULATE } else { 0 };
        let (hint, fd) = (placement.fixed_at.unwrap_or_default(), file.unwrap_or(-1));
        // SAFETY: a mapping is replaced only as promised to `Placement::fix_at`.
        let start = unsafe { libc::mmap(hint.cast(), length, protection, flags, fd, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Mapping { start: start.ok_or_else(mapping_error)?, length })
    }

    /// # Safety
    /// The range is mapped, and nothing else unmaps it.
    pub(super) unsafe fn adopt(start: NonNull<u8>, length: usize) -> Mapping {
        Mapping { start, length }
    }

    pub fn private(length: usize) -> io::Result<Mapping> {
        Mapping::new(None, length, true, Placement::default())
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub fn length(&self) -> usize {
        self.length
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.length) };
    }
}

pub fn lock_pages(start: *mut u8, length: usize) -> io::Result<()> {
    // SAFETY: the kernel checks the range, and does not change its contents.
    checked(unsafe { libc::mlock(start.cast(), length) }).map(drop)
}

/// Only a hint, so its failure does not matter.
pub fn will_need(start: *mut u8, length: usize) {
    let before = start.addr() % page_size();
    // SAFETY: the kernel checks the range, and does not change its contents.
    unsafe {
        libc::madvise(start.wrapping_sub(before).cast(), length + before, libc::MADV_WILLNEED)
    };
}
