//! Putting frames into a socket. What the kernel does not take of one is kept, and goes first.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::os::fd::RawFd;
use std::ptr::NonNull;

use ferrolane_core::wire::{Header, LONGEST_HEADER};

use super::{BULK_PIECE, GAP, HAS_GAP, PREFIX, footprint};
use crate::sys::memory::Mapping;
use crate::sys::{must_wait, socket};

const CAPACITY: usize = GAP + footprint(LONGEST_HEADER + BULK_PIECE);
const PAGE: usize = 4096;

pub struct Outbound {
    buffer: Mapping,
    /// The bytes that the kernel has yet to take.
    start: Cell<usize>,
    end: Cell<usize>,
    /// The receiving side reports why, after it has read what arrived before.
    is_broken: Cell<bool>,
}

impl Outbound {
    pub fn new() -> io::Result<Outbound> {
        let (start, end, is_broken) = Default::default();
        Ok(Outbound { buffer: Mapping::private(CAPACITY)?, start, end, is_broken })
    }

    /// The slice is dropped before the next call.
    #[expect(clippy::mut_from_ref, reason = "the buffer is a mapping, not a field")]
    #[inline]
    fn bytes(&self) -> &mut [u8] {
        // SAFETY: the mapping is ours and that long, and one slice of it exists at a time.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.start().as_ptr(), CAPACITY) }
    }

    #[inline]
    pub fn holds_bytes(&self) -> bool {
        self.start.get() < self.end.get()
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    #[inline]
    fn taken(&self, result: io::Result<usize>) -> usize {
        result.unwrap_or_else(|error| {
            self.is_broken.set(!must_wait(&error));
            0
        })
    }

    /// Returns whether a new frame can be started.
    #[inline]
    pub fn push(&self, fd: RawFd, more: bool) -> bool {
        if self.holds_bytes() && !self.is_broken() {
            let sent =
                self.taken(socket::send(fd, &self.bytes()[self.start.get()..self.end.get()], more));
            self.start.set(self.start.get() + sent);
        }
        !self.holds_bytes() && !self.is_broken()
    }

    #[inline]
    pub fn reserve(&self, fd: RawFd, length: usize) -> Option<NonNull<u8>> {
        let room = GAP + footprint(length) <= CAPACITY && self.push(fd, false);
        // SAFETY: the buffer is longer than a prefix.
        room.then(|| unsafe { self.buffer.start().add(PREFIX) })
    }

    #[inline]
    pub fn commit(&self, fd: RawFd, length: usize, more: bool) {
        self.bytes()[..PREFIX].copy_from_slice(&(length as u32).to_le_bytes());
        self.start.set(0);
        self.end.set(footprint(length));
        self.push(fd, more);
    }

    /// Sends a frame straight from the caller's memory.
    pub fn send(&self, fd: RawFd, header: Header, payload: &[u8], more: bool) -> bool {
        let length = header.size() + payload.len();
        if self.reserve(fd, length).is_none() {
            return false;
        }
        let ahead = (PREFIX + header.size()).wrapping_sub(payload.as_ptr().addr()) % PAGE;
        let (flag, start) =
            if (1..GAP).contains(&ahead) { (HAS_GAP, PREFIX + GAP) } else { (0, PREFIX) };
        let mut head = [0; PREFIX + GAP + LONGEST_HEADER];
        head[..PREFIX].copy_from_slice(&(length as u32 | flag).to_le_bytes());
        header.write(&mut head[start..]);
        let padding = &[0; 8][..footprint(length) - PREFIX - length];
        let parts = [&head[..start + header.size()], payload, padding];
        let mut sent = self.taken(socket::send_parts(fd, &parts.map(IoSlice::new), more));
        if sent == 0 {
            return false;
        }
        let mut kept = 0;
        for part in parts {
            let rest = &part[sent.min(part.len())..];
            self.bytes()[kept..][..rest.len()].copy_from_slice(rest);
            (kept, sent) = (kept + rest.len(), sent.saturating_sub(part.len()));
        }
        self.start.set(0);
        self.end.set(kept);
        true
    }
}
