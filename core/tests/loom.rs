//! The ring under every interleaving and reordering that loom knows.
//!
//! Loom cannot watch raw bytes, so each line has a cell that stands for its payload.
#![cfg(loom)]
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ferrolane_core::shm::ring::{LINE, Reader, Storage, Writer};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU32;
use loom::thread;

const LINES: usize = 8;
const SHORT: usize = 8;
const LONG: usize = LINE + 8;

struct Lines {
    headers: [AtomicU32; LINES],
    payloads: [UnsafeCell<usize>; LINES],
    consumed: AtomicU32,
}

// SAFETY: loom fails the test if two threads reach a payload without an order between them.
unsafe impl Sync for Lines {}

#[derive(Clone)]
struct Modelled(Arc<Lines>);

impl Storage for Modelled {
    fn lines(&self) -> u32 {
        LINES as u32
    }

    fn load_header(&self, line: u32, order: Ordering) -> u32 {
        self.0.headers[line as usize % LINES].load(order)
    }

    fn store_header(&self, line: u32, header: u32, order: Ordering) {
        self.0.headers[line as usize % LINES].store(header, order);
    }

    fn load_consumed(&self, order: Ordering) -> u32 {
        self.0.consumed.load(order)
    }

    fn store_consumed(&self, position: u32, order: Ordering) {
        self.0.consumed.store(position, order);
    }

    /// The address only names the line.
    fn body(&self, line: u32) -> NonNull<u8> {
        NonNull::new(std::ptr::without_provenance_mut(1 + line as usize % LINES)).unwrap()
    }
}

fn lines_of(body: NonNull<u8>, length: usize) -> std::ops::Range<usize> {
    let first = body.addr().get() - 1;
    first..first + if length == LONG { 2 } else { 1 }
}

fn write(lines: &Lines, writer: &Writer<Modelled>, number: usize, length: usize) {
    let room = loop {
        match writer.reserve(length) {
            Some(room) => break room,
            None => thread::yield_now(),
        }
    };
    for line in lines_of(room, length) {
        // SAFETY: loom checks the access.
        lines.payloads[line].with_mut(|payload| unsafe { *payload = number });
    }
    // A long payload covers the next line's slot header, here with one of the second phase.
    for line in lines_of(room, length).skip(1) {
        lines.headers[line].store(0xd9 << 24 | SHORT as u32, Ordering::Relaxed);
    }
    writer.commit(length);
}

fn read(lines: &Lines, reader: &Reader<Modelled>, number: usize, length: usize) {
    let frame = loop {
        match reader.read().unwrap() {
            Some(frame) => break frame,
            None => thread::yield_now(),
        }
    };
    assert_eq!(frame.len(), length);
    for line in lines_of(frame.cast(), length) {
        // SAFETY: loom checks the access.
        assert_eq!(lines.payloads[line].with(|payload| unsafe { *payload }), number);
    }
    reader.release();
}

/// The first frames are written, and fewer of them read, before the two ends run side by side.
fn check(lengths: &'static [usize], written: usize, already_read: usize) {
    loom::model(move || {
        let lines = Arc::new(Lines {
            headers: std::array::from_fn(|_| AtomicU32::new(0)),
            payloads: std::array::from_fn(|_| UnsafeCell::new(usize::MAX)),
            consumed: AtomicU32::new(0),
        });
        let storage = Modelled(lines.clone());
        let (writer, reader) = (Writer::new(storage.clone()), Reader::new(storage.clone()));
        (0..written).for_each(|n| write(&lines, &writer, n, lengths[n]));
        (0..already_read).for_each(|n| read(&lines, &reader, n, lengths[n]));
        let writing = thread::spawn(move || {
            (written..lengths.len()).for_each(|n| write(&storage.0, &writer, n, lengths[n]));
        });
        (already_read..lengths.len()).for_each(|n| read(&lines, &reader, n, lengths[n]));
        assert_eq!(reader.read(), Ok(None));
        writing.join().unwrap();
    });
}

#[test]
fn a_frame_is_whole_when_its_slot_header_is_seen() {
    check(&[SHORT, LONG, SHORT], 0, 0);
}

#[test]
fn a_line_is_reused_only_after_its_release() {
    check(&[LONG, LONG, LONG, SHORT, SHORT, SHORT], 4, 0);
}

#[test]
fn the_reader_follows_a_skip_to_the_start() {
    check(&[LONG, LONG, LONG, SHORT, LONG, SHORT], 4, 2);
}

#[test]
fn old_payload_never_passes_for_a_slot_header() {
    check(&[LONG, LONG, LONG, LONG, SHORT, LONG], 3, 3);
}
