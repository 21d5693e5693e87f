//! The writer and the reader together. `tests/loom.rs` has their memory orderings.

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use std::boxed::Box;
use std::collections::VecDeque;
use std::vec::Vec;

use super::{Counters, Damaged, Pinnable, Reader, Shared, Writer, lines_for, longest_frame};
use crate::base::testing::for_seeds;

const MOST_BYTES: usize = 1 << 20;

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
fn the_longest_frame_is_the_longest_that_takes_a_quarter() {
    for bytes in (9..=20).map(|bits| 1 << bits) {
        let fits = |length| lines_for(length) as usize <= bytes / 4 / super::LINE;
        assert!(fits(longest_frame(bytes)) && !fits(longest_frame(bytes) + 1), "{bytes}");
    }
}

#[test]
fn a_ring_agrees_with_a_deque() {
    for_seeds(20, |below| {
        let bytes = 512 << below(4);
        let (_, writer, reader) = ring(bytes);
        let (mut model, mut borrowed) = (VecDeque::new(), Vec::<(NonNull<[u8]>, Vec<u8>)>::new());
        for _ in 0..5000 {
            match below(5) {
                0 | 1 => {
                    let most =
                        [below(60), below(longest_frame(bytes)), longest_frame(bytes)][below(3)];
                    let Some(room) = writer.reserve(most) else {
                        assert!(!model.is_empty() || !borrowed.is_empty(), "an empty ring is full");
                        continue;
                    };
                    // The payload looks like the slot headers of both phases.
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
                    borrowed.extend(frame.zip(expected));
                }
                _ => {
                    for (frame, expected) in borrowed.drain(..) {
                        // SAFETY: the frame has not been released.
                        assert_eq!(unsafe { frame.as_ref() }, expected);
                    }
                    reader.release();
                }
            }
        }
    });
}

/// Frames of every length pass a pin anywhere in the ring, for many wraps.
#[test]
fn a_pinned_frame_stays_and_stops_nothing() {
    for_seeds(20, |below| {
        let bytes = [4096, 64 << 10, MOST_BYTES][below(3)];
        let counters = NonNull::from(Box::leak(Box::new(Counters::default())));
        // SAFETY: both are leaked.
        let storage = unsafe { Pinnable::new(ring(bytes).0, bytes, counters) };
        let (writer, reader) = (Writer::new(storage), Reader::new(storage));
        let longest =
            (0..bytes / 4).rfind(|&length| storage.suits_pins(length)).unwrap().min(40_000);
        let (mut model, mut pinned) = (VecDeque::new(), None::<(NonNull<[u8]>, Vec<u8>)>);
        for _ in 0..4000 {
            for _ in 0..below(4) {
                let length = [1 + below(60), 1 + below(longest), longest][below(3)];
                let Some(room) = writer.reserve(length) else {
                    assert!(!model.is_empty(), "an empty ring is full");
                    break;
                };
                let word = [below(9) as u8, 0, 0, [0xa5, 0xd9][below(2)]];
                let frame = word.repeat(length.div_ceil(4))[..length].to_vec();
                // SAFETY: that much was reserved.
                unsafe { core::ptr::copy(frame.as_ptr(), room.as_ptr(), length) };
                writer.commit(length);
                model.push_back(frame);
            }
            for _ in 0..below(4) {
                let (frame, expected) = (reader.read().unwrap(), model.pop_front());
                // SAFETY: the frame has not been released.
                assert_eq!(frame.map(|frame| unsafe { frame.as_ref() }), expected.as_deref());
                if pinned.is_none() && below(10) == 0 {
                    pinned = frame.zip(expected);
                }
            }
            reader.release_except(pinned.as_ref().and_then(|(frame, _)| storage.locate(*frame)));
            if let Some((frame, expected)) = pinned.take_if(|_| below(200) == 0) {
                // SAFETY: the frame was pinned until now.
                assert_eq!(unsafe { frame.as_ref() }, expected);
            }
        }
    });
}

#[test]
fn a_slot_header_that_reaches_past_the_end_is_damage() {
    let (start, _, reader) = ring(512);
    // SAFETY: the first slot header is at the start.
    unsafe { start.cast::<u32>().write(0xa5 << 24 | 509) };
    assert_eq!(reader.read(), Err(Damaged));
}

/// The ring wraps early and late, so that lines keep the slot headers and the payload of many wraps
/// ago.
#[test]
fn early_wraps_never_bring_an_old_frame_back() {
    for_seeds(5, |below| {
        let (start, writer, reader) = ring(MOST_BYTES);
        let (mut sent, mut received, mut furthest) = (0_u32, 0_u32, 0);
        for phase in 0..60 {
            let (lag, longest) = ([1, 1, 40, 10_000][below(4)], [60, 60, 900, 20_000][below(4)]);
            let (lag, longest) = if phase < 3 { (1, 60) } else { (lag, longest) };
            let usual = [0, below(longest.min(900) - 3)][below(2)];
            for _ in 0..2000 + below(6000) {
                let length = 4 + if below(8) == 0 { below(longest - 3) } else { usual };
                let room = writer.reserve(length);
                if let Some(room) = room {
                    let words = [4, 0, 0, [0xa5, 0xd9][below(2)]].into_iter().cycle();
                    let frame: Vec<u8> =
                        sent.to_le_bytes().into_iter().chain(words).take(length).collect();
                    // SAFETY: that much was reserved.
                    unsafe { core::ptr::copy(frame.as_ptr(), room.as_ptr(), length) };
                    writer.commit_shifted(0, length);
                    sent += 1;
                    furthest = furthest.max(room.addr().get() - start.addr().get());
                }
                if room.is_none() || sent - received >= lag {
                    while let Some(frame) = reader.read().unwrap() {
                        // SAFETY: the frame has not been released.
                        assert_eq!(unsafe { &frame.as_ref()[..4] }, received.to_le_bytes());
                        received += 1;
                    }
                    assert_eq!(received, sent);
                    reader.release();
                }
            }
            assert!(phase >= 3 || furthest < 256 << 10, "short frames spread over the ring");
        }
    });
}

#[test]
fn promised_room_is_there_though_the_reader_stops() {
    for_seeds(20, |below| {
        let (_, writer, reader) = ring(MOST_BYTES);
        let send = |length| writer.reserve(length).map(|_| writer.commit(length)).is_some();
        for _ in 0..200 {
            (0..below(1500)).for_each(|_| _ = send(below(100)));
            let (frames, length) = (1 + below(20), 1000 + below(20_000));
            while below(2000) > 0 && reader.read().unwrap().is_some() {
                reader.release();
            }
            if writer.promise((frames as u32 + 1) * lines_for(length)) {
                assert!((0..frames).all(|_| send(length)));
            }
        }
    });
}

#[test]
fn an_emptied_ring_takes_the_longest_eager_message_at_any_position() {
    for short_frames in (0..9000).step_by(97).chain(4090..4100) {
        let (_, writer, reader) = ring(MOST_BYTES);
        let send = |length| writer.reserve(length).map(|_| writer.commit(length)).is_some();
        for _ in 0..short_frames {
            assert!(send(20) && reader.read().unwrap().is_some());
            reader.release();
        }
        assert!(send(20) && (0..4).all(|_| send(33_100)), "after {short_frames} frames");
    }
}

#[test]
fn room_that_another_frame_has_found_is_still_new_to_the_one_that_was_refused() {
    let (_, writer, reader) = ring(512);
    while writer.reserve(20).is_some() {
        writer.commit(20);
    }
    assert!(!writer.has_new_room());
    while reader.read().unwrap().is_some() {
        reader.release();
    }
    assert!(writer.reserve(20).is_some());
    assert!(writer.has_new_room() && !writer.has_new_room());
}
