use core::ptr::NonNull;
use std::collections::VecDeque;
use std::vec;
use std::vec::Vec;

use super::for_seeds;
use crate::shm::ring::LINE;
use crate::shm::transfer_buffers::{BYTES, Parcels, Share};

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
                2 => {
                    lent[side].extend(slips[side].pop_front().map(|(slip, offset, byte)| {
                        (sides[side].open(slip, offset).unwrap(), byte)
                    }))
                }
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
    for (index, high) in (0..=u8::MAX).flat_map(|index| [0, 65, 66, 255].map(|high| (index, high)))
    {
        let end = side.open([index, 0, high], usize::MAX).map(|it| it.addr().get() + it.len());
        assert_eq!(end.is_some(), high <= 65);
        assert!(end.is_none_or(|end| end <= start.addr().get() + BYTES));
    }
}
