//! The end that reads frames. It checks every slot header against the ring's bounds.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use super::{
    JUMP, LENGTH_MASK, LINE, Pin, SHIFT_AT, SKIP, SLOT_HEADER, Storage, WORD, lines_for, phase_byte,
};

/// The reader publishes its position at least once in this many lines.
const REPORT_EVERY: u32 = 512;

/// The writer stored a slot header that no frame can have.
#[derive(Debug, PartialEq)]
pub struct Damaged;

pub struct Reader<S> {
    storage: S,
    position: Cell<u32>,
    reported: Cell<u32>,
}

impl<S: Storage> Reader<S> {
    pub fn new(storage: S) -> Self {
        Reader { storage, position: Cell::new(0), reported: Cell::new(0) }
    }

    pub fn storage(&self) -> &S {
        &self.storage
    }

    /// The length in the next slot header, or more than any length if there is no frame.
    #[inline(always)]
    fn next_length(&self) -> u32 {
        let position = self.position.get();
        self.storage.load_header(position, Ordering::Acquire)
            ^ phase_byte(position, self.storage.lines())
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.next_length() > LENGTH_MASK
    }

    /// The next frame, which stays valid until `release`.
    #[inline(always)]
    pub fn read(&self) -> Result<Option<NonNull<[u8]>>, Damaged> {
        let lines = self.storage.lines();
        let mut length = self.next_length();
        if length == SKIP {
            self.position.set((self.position.get() | (lines - 1)).wrapping_add(1));
            length = self.next_length();
        }
        if length > LENGTH_MASK {
            return Ok(None);
        }
        // Deciding by a branch lets the processor go on to the next frame before this one has come.
        if length <= (LINE - SLOT_HEADER) as u32 {
            let position = self.position.replace(self.position.get().wrapping_add(1));
            return Ok(Some(NonNull::slice_from_raw_parts(
                self.storage.body(position),
                length as usize,
            )));
        }
        if S::CAN_PIN && length & JUMP != 0 {
            return self.read_behind_jump(length % JUMP);
        }
        self.take_long(length)
    }

    #[inline(always)]
    fn take_long(&self, length: u32) -> Result<Option<NonNull<[u8]>>, Damaged> {
        let lines = self.storage.lines();
        let (shift, length) =
            ((length >> SHIFT_AT) as usize * WORD, length as usize % (1 << SHIFT_AT));
        let (position, taken) = (self.position.get(), lines_for(shift + length));
        if taken > lines - (position & (lines - 1)) {
            return Err(Damaged);
        }
        self.position.set(position.wrapping_add(taken));
        // SAFETY: the shift is less than a line's body.
        let start = unsafe { self.storage.body(position).add(shift) };
        Ok(Some(NonNull::slice_from_raw_parts(start, length)))
    }

    /// The writer steps over a pin and over the ring's end, so at most two jumps precede a frame.
    #[cold]
    #[inline(never)]
    fn read_behind_jump(&self, mut distance: u32) -> Result<Option<NonNull<[u8]>>, Damaged> {
        for _ in 0..2 {
            self.position.set(self.position.get().wrapping_add(distance));
            match self.next_length() {
                length if length > LENGTH_MASK => return Ok(None),
                length if length & JUMP == 0 => return self.take_long(length),
                length => distance = length % JUMP,
            }
        }
        Err(Damaged)
    }

    /// Releases every frame read so far. Returns whether the writer was told.
    #[inline(always)]
    pub fn release(&self) -> bool {
        self.release_except(None)
    }

    /// Like `release`, but the writer leaves the pinned lines alone until a report without them.
    #[inline(always)]
    pub fn release_except(&self, pin: Option<Pin>) -> bool {
        let position = self.position.get();
        let due = position.wrapping_sub(self.reported.get())
            >= REPORT_EVERY.min(self.storage.lines() / 4);
        if due {
            self.reported.set(position);
            self.storage.store_pin(pin.map_or(0, Pin::word), Ordering::Release);
            self.storage.store_consumed(position, Ordering::Release);
        }
        due
    }
}
