//! A ring of frames with one writer and one reader, in memory that the two share.
//!
//! A frame starts on a cache line with a 32-bit slot header, which holds its length and a phase
//! that changes each time the ring wraps. The reader polls only that word, so a small message costs
//! one cache line. Neither side trusts what the other stored: a wrong value is an error or a stall,
//! never an access out of bounds.
//!
//! In a [`Pinnable`] ring the reader may keep one frame while it releases later ones, and the
//! writer then steps over that frame's lines.
#![allow(unsafe_code)]

mod pin;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

pub use pin::{Counters, Pin, Pinnable};
pub use reader::{Damaged, Reader};
pub use writer::Writer;

pub const LINE: usize = 64;
const SLOT_HEADER: usize = size_of::<u32>();

const LENGTH_BITS: u32 = 24;
const LENGTH_MASK: u32 = (1 << LENGTH_BITS) - 1;
/// The top of the length field counts the padding words between the slot header and the frame.
const SHIFT_AT: u32 = 21;
const WORD: usize = 8;
/// The length that makes the reader wrap to the start of the ring.
const SKIP: u32 = LENGTH_MASK;
/// With this bit, which no frame's length has, a slot header holds a number of lines to skip.
const JUMP: u32 = 1 << 20;

/// The memory of a ring. The model checker supplies its own.
pub trait Storage {
    /// Whether it has a word for a [`Pin`].
    const CAN_PIN: bool = false;

    /// A power of two, at least 8.
    fn lines(&self) -> u32;
    fn load_header(&self, line: u32, order: Ordering) -> u32;
    fn store_header(&self, line: u32, header: u32, order: Ordering);
    fn load_consumed(&self, order: Ordering) -> u32;
    fn store_consumed(&self, position: u32, order: Ordering);
    /// The bytes behind a line's slot header.
    fn body(&self, line: u32) -> NonNull<u8>;

    fn load_pin(&self, _order: Ordering) -> u32 {
        0
    }

    fn store_pin(&self, _pin: u32, _order: Ordering) {}
}

/// Zeroed lines, and a counter on a line of its own.
#[derive(Clone, Copy)]
pub struct Shared {
    start: NonNull<u8>,
    lines: u32,
    consumed: NonNull<AtomicU32>,
}

impl Shared {
    /// # Safety
    /// `bytes` is a power of two of at least 512. That many bytes at `start`, which is aligned to
    /// a line, and the counter stay mapped while the ring is used.
    pub unsafe fn new(start: NonNull<u8>, bytes: usize, consumed: NonNull<AtomicU32>) -> Self {
        Shared { start, lines: (bytes / LINE) as u32, consumed }
    }

    #[inline]
    fn line(&self, line: u32) -> NonNull<u8> {
        // SAFETY: the index is reduced to the ring's size.
        unsafe { self.start.add((line & (self.lines - 1)) as usize * LINE) }
    }

    #[inline]
    pub(crate) fn header(&self, line: u32) -> &AtomicU32 {
        // SAFETY: `new` requires aligned lines that stay mapped.
        unsafe { self.line(line).cast().as_ref() }
    }

    #[inline]
    pub(crate) fn consumed(&self) -> &AtomicU32 {
        // SAFETY: `new` requires that the counter stays mapped.
        unsafe { self.consumed.as_ref() }
    }
}

impl Storage for Shared {
    #[inline]
    fn lines(&self) -> u32 {
        self.lines
    }

    #[inline]
    fn load_header(&self, line: u32, order: Ordering) -> u32 {
        self.header(line).load(order)
    }

    #[inline]
    fn store_header(&self, line: u32, header: u32, order: Ordering) {
        self.header(line).store(header, order);
    }

    #[inline]
    fn load_consumed(&self, order: Ordering) -> u32 {
        self.consumed().load(order)
    }

    #[inline]
    fn store_consumed(&self, position: u32, order: Ordering) {
        self.consumed().store(position, order);
    }

    #[inline]
    fn body(&self, line: u32) -> NonNull<u8> {
        // SAFETY: a line is longer than its slot header.
        unsafe { self.line(line).add(SLOT_HEADER) }
    }
}

/// The longest frame of a ring of `bytes` bytes. A quarter of the ring may be read but not yet
/// reported, and as much again may be skipped at its end.
pub const fn longest_frame(bytes: usize) -> usize {
    let lines = if bytes / 4 < 1 << 20 { bytes / 4 / LINE } else { (1 << 20) / LINE };
    lines * LINE - SLOT_HEADER
}

#[inline]
pub fn lines_for(length: usize) -> u32 {
    (length.wrapping_add(SLOT_HEADER + LINE - 1) / LINE) as u32
}

/// The top byte of a slot header. Positions count lines from the start and wrap at 2^32. Both
/// values are rare in payloads.
#[inline]
fn phase_byte(position: u32, lines: u32) -> u32 {
    if position & lines == 0 { 0xa5 << LENGTH_BITS } else { 0xd9 << LENGTH_BITS }
}
