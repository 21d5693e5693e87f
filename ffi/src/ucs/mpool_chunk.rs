//! Ready-made sources of chunks for a pool.

use core::ffi::c_void;

use rustix::mm::{Advice, madvise};

use super::mpool::ucs_mpool_t;
use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_ERR_NO_MEMORY, UCS_OK, ucs_status_t};

const HUGE_PAGE: usize = 2 << 20;

/// A `chunk_alloc` that uses the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_malloc(
    _mp: *mut ucs_mpool_t,
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
) -> ucs_status_t {
    // SAFETY: both pointers are null or valid.
    let (Some(&size), Some(chunk)) = (unsafe { (size_p.as_ref(), chunk_p.as_mut()) }) else {
        return UCS_ERR_INVALID_PARAM;
    };
    // SAFETY: `malloc` has no preconditions.
    *chunk = unsafe { libc::malloc(size) };
    if chunk.is_null() { UCS_ERR_NO_MEMORY } else { UCS_OK }
}

/// The `chunk_release` for `ucs_mpool_chunk_malloc`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_free(_mp: *mut ucs_mpool_t, chunk: *mut c_void) {
    // SAFETY: the chunk came from the C heap.
    unsafe { libc::free(chunk) }
}

/// A `chunk_alloc` that asks for transparent huge pages when a chunk fills at least one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_hugetlb_malloc(
    mp: *mut ucs_mpool_t,
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
) -> ucs_status_t {
    // SAFETY: both pointers are null or valid, and the advice covers only the new block.
    unsafe {
        if let Some(&size @ HUGE_PAGE..) = size_p.as_ref()
            && !chunk_p.is_null()
            && libc::posix_memalign(chunk_p, HUGE_PAGE, size) == 0
        {
            // A refusal only leaves the pages small.
            _ = madvise(*chunk_p, size / HUGE_PAGE * HUGE_PAGE, Advice::LinuxHugepage);
            return UCS_OK;
        }
        ucs_mpool_chunk_malloc(mp, size_p, chunk_p)
    }
}

/// The `chunk_release` for `ucs_mpool_hugetlb_malloc`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_hugetlb_free(mp: *mut ucs_mpool_t, chunk: *mut c_void) {
    // SAFETY: both of its paths allocate from the C heap.
    unsafe { ucs_mpool_chunk_free(mp, chunk) }
}
