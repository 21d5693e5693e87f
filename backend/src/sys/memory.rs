//! Mappings, and sealed memory files that leave nothing behind when their last user ends.

use std::alloc::Layout;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;

use ferrolane_core::Source;

use super::{checked, owned};

pub struct Heap;

// SAFETY: the global allocator makes the same promise.
unsafe impl Source for Heap {
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the size is not zero.
        (layout.size() > 0).then(|| NonNull::new(unsafe { std::alloc::alloc(layout) }))?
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

fn add_seals(file: &OwnedFd, seals: i32) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) }).map(drop)
}

/// A zeroed file whose size nobody can change.
pub fn sealed_file(name: &CStr, length: usize) -> io::Result<OwnedFd> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and the call returns a new descriptor.
    let file = File::from(unsafe { owned(libc::memfd_create(name.as_ptr(), flags)) }?);
    file.set_len(length as u64)?;
    let file = file.into();
    add_seals(&file, libc::F_SEAL_SHRINK | libc::F_SEAL_GROW)?;
    Ok(file)
}

/// Leaves the mappings that exist as the only way to write, where the kernel can (5.1 and later).
pub fn forbid_new_writers(file: &OwnedFd) {
    _ = add_seals(file, libc::F_SEAL_FUTURE_WRITE);
}

/// The length of a peer's file. One that could shrink under a mapping is refused.
pub fn sealed_length(file: &OwnedFd) -> io::Result<usize> {
    // SAFETY: neither call takes a pointer.
    let (seals, length) = unsafe {
        (
            libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS),
            libc::lseek(file.as_raw_fd(), 0, libc::SEEK_END),
        )
    };
    if checked(seals)? & libc::F_SEAL_SHRINK == 0 {
        return Err(io::Error::other("the peer's memory is not sealed"));
    }
    Ok(checked(length)? as usize)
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
        file: Option<&OwnedFd>,
        length: usize,
        writable: bool,
        placement: Placement,
    ) -> io::Result<Mapping> {
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let flags =
            if file.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS }
                | if placement.fixed_at.is_some() { libc::MAP_FIXED } else { 0 }
                | if placement.populate { libc::MAP_POPULATE } else { 0 };
        let (hint, fd) =
            (placement.fixed_at.unwrap_or_default(), file.map_or(-1, AsRawFd::as_raw_fd));
        // SAFETY: a mapping is replaced only as promised to `Placement::fix_at`.
        let start = unsafe { libc::mmap(hint.cast(), length, protection, flags, fd, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Mapping { start: start.ok_or_else(io::Error::last_os_error)?, length })
    }

    /// All of a sealed file, which must be at least `shortest` bytes long.
    pub fn of_file(file: &OwnedFd, shortest: usize, writable: bool) -> io::Result<Mapping> {
        let length = sealed_length(file)?;
        if length < shortest {
            return Err(io::Error::other("the peer's memory is too short"));
        }
        Mapping::new(Some(file), length, writable, Placement::default())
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
