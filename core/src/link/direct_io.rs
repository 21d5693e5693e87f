//! A link on which the kernel copies a payload straight from or into the program's buffer.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::Never;
use crate::Result;

pub trait DirectIo {
    /// Whether `send` has refused a payload as unreadable since the last call. The link then
    /// refuses it again at once, with or without room.
    fn take_read_fault(&self) -> bool;

    /// Receives up to `length` missing bytes of a frame, or drops them if there is no `into`. The
    /// link outlives two errors: `INVALID_ADDR` if `into` cannot be written, which takes no byte,
    /// and `CANCELED` in place of the last bytes of a frame that its sender could not finish.
    ///
    /// # Safety
    /// `into` has room for `length` bytes.
    unsafe fn receive_rest(&self, into: Option<NonNull<u8>>, length: usize) -> Result<usize>;
}

impl DirectIo for Never {
    fn take_read_fault(&self) -> bool {
        match *self {}
    }

    unsafe fn receive_rest(&self, _: Option<NonNull<u8>>, _: usize) -> Result<usize> {
        match *self {}
    }
}
