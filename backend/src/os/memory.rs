//! The heap as a source of chunks for the core, and memory mappings.

use std::alloc::Layout;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use ferrolane_core::Source;
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
pub use rustix::param::page_size;

use super::reserve;

/// Reports a lack of memory where the global allocator would fall back on its `reserve`.
pub struct Heap;

// SAFETY: chunks come from the global allocator, so they fit their layout and do not overlap.
unsafe impl Source for Heap {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        if layout.size() == 0 {
            return None;
        }
        // SAFETY: the size is not zero.
        let chunk = NonNull::new(unsafe { std::alloc::alloc(layout) })?;
        if reserve::contains(chunk.as_ptr()) {
            // SAFETY: the chunk was just allocated with this layout.
            unsafe { self.give(chunk, layout) };
            return None;
        }
        Some(chunk)
    }

    unsafe fn give(&self, chunk: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller got the chunk from `take`, which allocated it with this layout.
        unsafe { std::alloc::dealloc(chunk.as_ptr(), layout) };
    }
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

/// After `mlockall`, a mapping beyond `ulimit -l` fails with `EAGAIN`, though no retry would help.
pub(super) fn mapping_error(error: io::Error) -> io::Error {
    if Errno::from_io_error(&error) == Some(Errno::AGAIN) { Errno::NOMEM.into() } else { error }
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
    /// Maps a file as shared. Without a file, the memory is private and zeroed.
    pub fn new(
        file: Option<BorrowedFd<'_>>,
        length: usize,
        writable: bool,
        placement: Placement,
    ) -> io::Result<Mapping> {
        let (mut protection, mut flags) = (ProtFlags::READ, MapFlags::empty());
        protection.set(ProtFlags::WRITE, writable);
        flags.set(MapFlags::FIXED, placement.fixed_at.is_some());
        flags.set(MapFlags::POPULATE, placement.populate);
        let address = placement.fixed_at.unwrap_or_default().cast();
        // SAFETY: an existing mapping is replaced only where the caller of `fix_at` allowed it.
        let start = unsafe {
            match file {
                Some(fd) => mm::mmap(address, length, protection, flags | MapFlags::SHARED, fd, 0),
                None => mm::mmap_anonymous(address, length, protection, flags | MapFlags::PRIVATE),
            }
        };
        let start = start.map_err(|error| mapping_error(error.into()))?;
        Ok(Mapping { start: NonNull::new(start.cast()).ok_or(Errno::INVAL)?, length })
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
        // SAFETY: this value owns the range, and is the only one to unmap it.
        _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.length) };
    }
}

pub fn lock_pages(start: *mut u8, length: usize) -> io::Result<()> {
    // SAFETY: the kernel checks the range, and does not change its contents.
    Ok(unsafe { mm::mlock(start.cast(), length) }?)
}

/// Hints that the pages will be used soon.
pub fn will_need(start: *mut u8, length: usize) {
    let before = start.addr() % page_size();
    // SAFETY: the kernel checks the range, and does not change its contents.
    _ = unsafe {
        mm::madvise(start.wrapping_sub(before).cast(), length + before, Advice::WillNeed)
    };
}
