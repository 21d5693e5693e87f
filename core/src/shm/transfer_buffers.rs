//! Transfer buffers: room for medium frames, beside the two rings of a pair of local peers.
//!
//! A buffer belongs to the side that read it last. Its lines are in that side's cache, so a reply
//! is written there without a cache miss. The ring then carries only a descriptor. A side that owns
//! no buffer uses its ring, so one-way traffic needs no buffers returned. A peer that sends wrong
//! descriptors spoils only its own traffic.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::shm::ring::LINE;

const COUNT: usize = u16::BITS as usize;
/// The longest frame.
const LONGEST: usize = 65 << 8;
/// The rest is for the frame's offset in its first line, and a gap that stops the prefetcher.
const STRIDE: usize = LONGEST + 17 * LINE;

pub const BYTES: usize = COUNT * STRIDE;

/// A buffer's index and the length of its frame. Every frame header is longer than this.
pub type Descriptor = [u8; 3];

/// The buffers that a side starts with.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Share {
    Nothing = 0,
    Even = 0x5555,
    Odd = 0xaaaa,
}

pub struct TransferBuffers {
    start: NonNull<u8>,
    owned: Cell<u16>,
    /// The buffers whose frames are received and not yet released.
    borrowed: Cell<u16>,
}

impl TransferBuffers {
    /// # Safety
    /// `BYTES` bytes at `start`, which is aligned to a line, stay mapped.
    pub unsafe fn new(start: NonNull<u8>, share: Share) -> TransferBuffers {
        TransferBuffers { start, owned: Cell::new(share as u16), borrowed: Cell::new(0) }
    }

    #[inline]
    fn place(&self, index: u8) -> NonNull<u8> {
        // SAFETY: the index is reduced to the number of buffers.
        unsafe { self.start.add(usize::from(index) % COUNT * STRIDE) }
    }

    #[inline(always)]
    pub fn can_take(&self, length: usize) -> bool {
        self.owned.get() != 0 && length <= LONGEST
    }

    /// Gives up a buffer, after `can_take`. Returns its first line and the descriptor to send. Both
    /// sides take their lowest buffer, so the same few stay in the cache.
    #[inline]
    pub fn take(&self, length: usize) -> (NonNull<u8>, Descriptor) {
        let owned = self.owned.get();
        self.owned.set(owned & owned.wrapping_sub(1));
        let (index, [low, high]) = (owned.trailing_zeros() as u8, (length as u16).to_le_bytes());
        (self.place(index), [index, low, high])
    }

    /// The frame of a descriptor, valid until `release`. It starts at `offset` in its first line.
    #[inline]
    pub fn open(&self, [index, low, high]: Descriptor, offset: usize) -> Option<NonNull<[u8]>> {
        let length = usize::from(u16::from_le_bytes([low, high]));
        self.borrowed.set(self.borrowed.get() | 1 << (usize::from(index) % COUNT));
        // SAFETY: a buffer is more than a line long.
        let start = unsafe { self.place(index).add(offset % LINE) };
        (length <= LONGEST).then(|| NonNull::slice_from_raw_parts(start, length))
    }

    #[inline(always)]
    pub fn release(&self) {
        self.owned.set(self.owned.get() | self.borrowed.take());
    }

    /// Like `release`, but the buffer that holds `pinned`, if any does, stays borrowed.
    pub fn release_except(&self, pinned: NonNull<u8>) {
        let index = pinned.addr().get().wrapping_sub(self.start.addr().get()) / STRIDE;
        let kept = if index < COUNT { 1 << index } else { 0 };
        self.owned.set(self.owned.get() | self.borrowed.replace(kept) & !kept);
    }
}

#[cfg(test)]
mod tests {
    use core::ptr::NonNull;
    use std::collections::VecDeque;
    use std::vec;
    use std::vec::Vec;

    use super::{BYTES, Share, TransferBuffers};
    use crate::base::testing::for_seeds;
    use crate::shm::ring::LINE;

    fn pair() -> (NonNull<u8>, [TransferBuffers; 2]) {
        let memory = vec![0_u8; BYTES + LINE].leak();
        let start = NonNull::from(&mut memory[..]).cast::<u8>();
        // SAFETY: the memory is leaked, and has a line to spare.
        unsafe {
            let start = start.add(start.align_offset(LINE));
            (start, [Share::Even, Share::Odd].map(|share| TransferBuffers::new(start, share)))
        }
    }

    #[test]
    fn no_buffer_is_written_while_it_is_in_flight_or_borrowed() {
        for_seeds(10, |below| {
            let (_, sides) = pair();
            let mut descriptors = [VecDeque::new(), VecDeque::new()];
            let mut borrowed: [Vec<(NonNull<[u8]>, u8)>; 2] = Default::default();
            for round in 0..3000 {
                let (side, length) = (below(2), 1 + below(18_000));
                match below(4) {
                    0 | 1 if sides[side].can_take(length) => {
                        let ((line, descriptor), offset) = (sides[side].take(length), below(LINE));
                        // SAFETY: a buffer has room for its frame at any place in its first line.
                        unsafe { line.add(offset).write_bytes(round as u8, length) };
                        descriptors[1 - side].push_back((descriptor, offset, round as u8));
                    }
                    2 => borrowed[side].extend(descriptors[side].pop_front().map(
                        |(descriptor, offset, byte)| {
                            (sides[side].open(descriptor, offset).unwrap(), byte)
                        },
                    )),
                    _ => {
                        for (frame, byte) in borrowed[side].drain(..) {
                            // SAFETY: the frame has not been released.
                            assert!(unsafe { frame.as_ref() }.iter().all(|&found| found == byte));
                        }
                        sides[side].release();
                    }
                }
            }
        });
    }

    #[test]
    fn a_reply_goes_in_the_buffer_of_its_request() {
        let (_, [asker, answerer]) = pair();
        let (place, descriptor) = asker.take(2000);
        answerer.open(descriptor, 0);
        answerer.release();
        assert_eq!(answerer.take(2000).0, place);
    }

    #[test]
    fn any_descriptor_leads_into_the_buffers_or_is_refused() {
        let (start, [side, _]) = pair();
        for (index, high) in
            (0..=u8::MAX).flat_map(|index| [0, 65, 66, 255].map(|high| (index, high)))
        {
            let end = side.open([index, 0, high], usize::MAX).map(|it| it.addr().get() + it.len());
            assert_eq!(end.is_some(), high <= 65);
            assert!(end.is_none_or(|end| end <= start.addr().get() + BYTES));
        }
    }
}
