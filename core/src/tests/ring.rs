use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use std::boxed::Box;
use std::collections::VecDeque;
use std::vec::Vec;

use super::for_seeds;
use crate::ring::{Damaged, Reader, Shared, Writer, longest_frame};

const MOST_BYTES: usize = 4096;

#[repr(align(64))]
struct Lines([u8; MOST_BYTES]);

fn ring(bytes: usize) -> (NonNull<u8>, Writer<Shared>, Reader<Shared>) {
    let start = NonNull::from(&mut Box::leak(Box::new(Lines([0; MOST_BYTES]))).0).cast();
    let consumed = NonNull::from(Box::leak(Box::new(AtomicU32::new(0))));
    // SAFETY: both are leaked.
    let shared = unsafe { Shared::new(start, bytes, consumed) };
    (start, Writer::new(shared), Reader::new(shared))
}

#[test]
fn a_ring_agrees_with_a_deque() {
    for_seeds(20, |below| {
        let bytes = 512 << below(4);
        let (_, writer, reader) = ring(bytes);
        let (mut model, mut lent) = (VecDeque::new(), Vec::<(NonNull<[u8]>, Vec<u8>)>::new());
        for _ in 0..5000 {
            match below(5) {
                0 | 1 => {
                    let most =
                        [below(60), below(longest_frame(bytes)), longest_frame(bytes)][below(3)];
                    let Some(room) = writer.reserve(most) else {
                        assert!(!model.is_empty() || !lent.is_empty(), "an empty ring is full");
                        continue;
                    };
                    // The payload looks like the marks of both laps.
                    let word = [below(9) as u8, 0, 0, [0xa5, 0xd9][below(2)]];
                    let mut frame: Vec<u8> = word.into_iter().cycle().take(most).collect();
                    // SAFETY: that much was reserved.
                    unsafe { core::ptr::copy(frame.as_ptr(), room.as_ptr(), most) };
                    frame.truncate([most, below(most + 1)][below(2)]);
                    writer.commit(frame.len());
                    model.push_back(frame);
                }
                2 | 3 => {
                    assert!(model.is_empty() || !reader.is_empty());
                    let (frame, expected) = (reader.read().unwrap(), model.pop_front());
                    assert_eq!(frame.is_some(), expected.is_some());
                    lent.extend(frame.zip(expected));
                }
                _ => {
                    for (frame, expected) in lent.drain(..) {
                        // SAFETY: the frame is still on loan.
                        assert_eq!(unsafe { frame.as_ref() }, expected);
                    }
                    reader.release();
                }
            }
        }
    });
}

#[test]
fn a_mark_that_reaches_past_the_end_is_damage() {
    let (start, _, reader) = ring(512);
    // SAFETY: the first mark is at the start.
    unsafe { start.cast::<u32>().write(0xa5 << 24 | 509) };
    assert_eq!(reader.read(), Err(Damaged));
}
