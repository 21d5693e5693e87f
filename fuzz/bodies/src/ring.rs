//! A ring whose other side stores anything anywhere. Neither end may leave the ring's memory.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use ferrolane_core::shm::ring::{LINE, Reader, Shared, Writer, longest_frame};

use crate::input::Input;

const BYTES: usize = 1024;

#[repr(align(64))]
struct Lines([u8; BYTES]);

pub fn ring(bytes: &[u8]) {
    let (mut lines, consumed) = (Box::new(Lines([0; BYTES])), AtomicU32::new(0));
    let start = NonNull::from(&mut lines.0).cast::<u8>();
    let check = |at: NonNull<u8>, length: usize| {
        let offset = at.addr().get().wrapping_sub(start.addr().get());
        assert!(offset <= BYTES && length <= BYTES - offset, "{length} bytes at {offset}");
    };
    // SAFETY: the lines and the counter outlive both ends.
    let shared = unsafe { Shared::new(start, BYTES, NonNull::from(&consumed)) };
    let (writer, reader) = (Writer::new(shared), Reader::new(shared));
    // The frames that must come, until the first scribble.
    let mut expected = Some(VecDeque::new());
    let mut input = Input(bytes);
    while !input.0.is_empty() {
        match input.byte() % 8 {
            0..3 => {
                let (length, filler) = (usize::from(input.byte()), input.byte());
                let length = length.min(longest_frame(BYTES));
                let Some(room) = writer.reserve(length) else { continue };
                check(room, length);
                // SAFETY: just checked.
                unsafe { room.write_bytes(filler, length) };
                writer.commit(length);
                expected.iter_mut().for_each(|frames| frames.push_back(vec![filler; length]));
            }
            3..5 => {
                let frame = reader.read();
                frame.iter().flatten().for_each(|frame| check(frame.cast(), frame.len()));
                // SAFETY: just checked.
                let found =
                    frame.map(|frame| frame.map(|frame| unsafe { frame.as_ref() }.to_vec()));
                expected.iter_mut().for_each(|frames| assert_eq!(found, Ok(frames.pop_front())));
            }
            5 => {
                reader.release();
                let distance = input.number() as u32;
                writer.free_line_ahead(distance).inspect(|&line| check(line, 1));
            }
            6 => {
                let line = usize::from(input.byte()) % (BYTES / LINE);
                let header: [u8; 4] = std::array::from_fn(|_| input.byte());
                // SAFETY: the line is inside the ring.
                unsafe { start.add(line * LINE).cast().write(header) };
                expected = None;
            }
            _ => {
                consumed.store(input.number() as u32, Ordering::Relaxed);
                expected = None;
            }
        }
    }
}
