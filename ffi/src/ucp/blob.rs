//! Packed addresses and keys, which the C API passes without a length.

use core::ffi::c_void;
use core::slice;

use ferrolane_core::wire::{ENVELOPE, Flaw, sealed_length};
use ferrolane_core::{Result, Status};

use crate::platform::heap;

/// A copy in a zeroed block of at least `room` bytes, for `heap::free`.
pub(crate) fn export(bytes: &[u8], room: usize) -> Result<*mut c_void> {
    // SAFETY: the block is new, and long enough for the bytes.
    unsafe {
        let block = heap::zeroed(room.max(bytes.len()));
        if block.is_null() {
            return Err(Status::NO_MEMORY);
        }
        block.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        Ok(block)
    }
}

/// The whole value. The magic is checked before the length is read, and the length before the rest.
///
/// # Safety
/// `start` is the start of an address or a key, ours or another library's, that lasts for `'a`.
pub(super) unsafe fn import<'a>(
    start: *const u8,
    magic: [u8; 3],
    longest: usize,
) -> core::result::Result<&'a [u8], Flaw> {
    // SAFETY: a foreign value may be shorter than an envelope, but not than the magic.
    unsafe {
        if slice::from_raw_parts(start, magic.len()) != magic {
            return Err(Flaw::Foreign);
        }
        let length = sealed_length(magic, slice::from_raw_parts(start, ENVELOPE))?;
        if length > longest { Err(Flaw::Damaged) } else { Ok(slice::from_raw_parts(start, length)) }
    }
}
