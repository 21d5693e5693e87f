//! Room for frames of middling length, beside the two rings of a pair of neighbours.
//!
//! A parcel belongs to whoever read it last. Its lines are in that side's cache, so an answer is
//! written there without fetching them back. The ring then carries only a slip that names the
//! parcel. A side without a parcel uses its ring, so traffic that flows one way needs no returns.
//! A neighbour that lies about parcels spoils only its own traffic.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::shm::ring::LINE;

const COUNT: usize = u16::BITS as usize;
/// The longest frame.
const LONGEST: usize = 65 << 8;
/// The rest is for the frame's place in its first line, and a gap that stops read-ahead.
const STRIDE: usize = LONGEST + 17 * LINE;

pub const BYTES: usize = COUNT * STRIDE;

/// A parcel's index and the length of its frame. Every header is longer than this.
pub type Slip = [u8; 3];

/// The parcels that a side starts with.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Share {
    Nothing = 0,
    Even = 0x5555,
    Odd = 0xaaaa,
}

pub struct Parcels {
    start: NonNull<u8>,
    own: Cell<u16>,
    /// Those whose frames are on loan.
    lent: Cell<u16>,
}

impl Parcels {
    /// # Safety
    /// `BYTES` bytes at `start`, which is aligned to a line, stay mapped.
    pub unsafe fn new(start: NonNull<u8>, share: Share) -> Parcels {
        Parcels { start, own: Cell::new(share as u16), lent: Cell::new(0) }
    }

    #[inline]
    fn place(&self, index: u8) -> NonNull<u8> {
        // SAFETY: the index is reduced to the number of parcels.
        unsafe { self.start.add(usize::from(index) % COUNT * STRIDE) }
    }

    #[inline(always)]
    pub fn can_take(&self, length: usize) -> bool {
        self.own.get() != 0 && length <= LONGEST
    }

    /// Gives up a parcel that `can_take` has promised: its first line, and the slip to send. Both
    /// sides take their lowest, and so keep to the same few.
    #[inline]
    pub fn take(&self, length: usize) -> (NonNull<u8>, Slip) {
        let own = self.own.get();
        self.own.set(own & own.wrapping_sub(1));
        let (index, [low, high]) = (own.trailing_zeros() as u8, (length as u16).to_le_bytes());
        (self.place(index), [index, low, high])
    }

    /// Lends the frame of a slip until `release`. It starts at `offset` in its first line.
    #[inline]
    pub fn open(&self, [index, low, high]: Slip, offset: usize) -> Option<NonNull<[u8]>> {
        let length = usize::from(u16::from_le_bytes([low, high]));
        self.lent.set(self.lent.get() | 1 << (usize::from(index) % COUNT));
        // SAFETY: a parcel is more than a line long.
        let start = unsafe { self.place(index).add(offset % LINE) };
        (length <= LONGEST).then(|| NonNull::slice_from_raw_parts(start, length))
    }

    #[inline(always)]
    pub fn release(&self) {
        self.own.set(self.own.get() | self.lent.take());
    }

    /// Like `release`, but the parcel that holds `pinned`, if any does, stays on loan.
    pub fn release_except(&self, pinned: NonNull<u8>) {
        let index = pinned.addr().get().wrapping_sub(self.start.addr().get()) / STRIDE;
        let kept = if index < COUNT { 1 << index } else { 0 };
        self.own.set(self.own.get() | self.lent.replace(kept) & !kept);
    }
}

#[cfg(test)]
mod tests {
    use core::ptr::NonNull;
    use std::collections::VecDeque;
    use std::vec;
    use std::vec::Vec;

    use super::{BYTES, Parcels, Share};
    use crate::base::testing::for_seeds;
    use crate::shm::ring::LINE;

    fn pair() -> (NonNull<u8>, [Parcels; 2]) {
        let memory = vec![0_u8; BYTES + LINE].leak();
        let start = NonNull::from(&mut memory[..]).cast::<u8>();
        // SAFETY: the memory is leaked, and has a line to spare.
        unsafe {
            let start = start.add(start.align_offset(LINE));
            (start, [Share::Even, Share::Odd].map(|share| Parcels::new(start, share)))
        }
    }

    #[test]
    fn no_parcel_is_written_while_it_is_under_way_or_on_loan() {
        for_seeds(10, |below| {
            let (_, sides) = pair();
            let mut slips = [VecDeque::new(), VecDeque::new()];
            let mut lent: [Vec<(NonNull<[u8]>, u8)>; 2] = Default::default();
            for round in 0..3000 {
                let (side, length) = (below(2), 1 + below(18_000));
                match below(4) {
                    0 | 1 if sides[side].can_take(length) => {
                        let ((line, slip), offset) = (sides[side].take(length), below(LINE));
                        // SAFETY: a parcel has room for its frame at any place in its first line.
                        unsafe { line.add(offset).write_bytes(round as u8, length) };
                        slips[1 - side].push_back((slip, offset, round as u8));
                    }
                    2 => lent[side].extend(slips[side].pop_front().map(|(slip, offset, byte)| {
                        (sides[side].open(slip, offset).unwrap(), byte)
                    })),
                    _ => {
                        for (frame, byte) in lent[side].drain(..) {
                            // SAFETY: the frame is still on loan.
                            assert!(unsafe { frame.as_ref() }.iter().all(|&found| found == byte));
                        }
                        sides[side].release();
                    }
                }
            }
        });
    }

    #[test]
    fn an_answer_goes_in_the_parcel_of_its_question() {
        let (_, [asker, answerer]) = pair();
        let (place, slip) = asker.take(2000);
        answerer.open(slip, 0);
        answerer.release();
        assert_eq!(answerer.take(2000).0, place);
    }

    #[test]
    fn any_slip_leads_into_the_parcels_or_is_refused() {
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
