//! Writes frames to a socket. Bytes that the kernel does not take are kept, and are sent first.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::RawFd;
use std::ptr::NonNull;

use ferrolane_core::wire::{Header, LONGEST_HEADER};

use super::{HAS_TRAILER, MAX_BULK_FRAG, PREFIX, VOID, WHOLE, footprint, is_transient};
use crate::os::memory::Mapping;
use crate::os::{readable, socket};

const CAPACITY: usize = VOID_FRAME + footprint(LONGEST_HEADER + MAX_BULK_FRAG + 1);
/// AMD processors before Zen 5 copy several times slower if the destination lies less than this much
/// further into its page than the source. The kernel's buffers often start a page, and so do programs'.
/// In that case a void frame of this size goes first.
pub(super) const VOID_FRAME: usize = 64;
const PAGE: usize = 4096;

pub struct Outbound {
    buffer: Mapping,
    /// The bytes that the kernel has yet to take.
    start: Cell<usize>,
    end: Cell<usize>,
    /// The error that ended sending. The receiving side reports it, after what arrived before.
    error: Cell<Option<i32>>,
    /// Whether the last payload was unreadable, so that the next is checked first.
    checks_first: Cell<bool>,
    /// Whether a payload was unreadable, and the core has not been told yet.
    pub read_fault: Cell<bool>,
}

impl Outbound {
    pub fn new() -> io::Result<Outbound> {
        let (start, end, error, checks_first, read_fault) = Default::default();
        let buffer = Mapping::private(CAPACITY)?;
        Ok(Outbound { buffer, start, end, error, checks_first, read_fault })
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

    /// The bytes that the kernel has yet to take.
    pub fn rest(&self) -> &[u8] {
        &self.bytes()[self.start.get()..self.end.get()]
    }

    pub fn is_broken(&self) -> bool {
        self.error.get().is_some()
    }

    pub fn error(&self) -> Option<io::Error> {
        self.error.get().map(io::Error::from_raw_os_error)
    }

    #[inline]
    fn taken(&self, fd: RawFd, result: io::Result<usize>) -> usize {
        result.unwrap_or_else(|error| {
            if !is_transient(&error) {
                self.error.set(error.raw_os_error());
                // Not every error ends the connection, but both readers must see an end.
                socket::shut_down(fd, Shutdown::Both);
            }
            0
        })
    }

    #[cold]
    fn note_read_fault(&self) {
        self.checks_first.set(true);
        self.read_fault.set(true);
    }

    /// Returns whether a new frame can be started.
    #[inline]
    pub fn push(&self, fd: RawFd, more: bool) -> bool {
        if self.holds_bytes() && !self.is_broken() {
            let sent = self.taken(fd, socket::send(fd, self.rest(), more));
            self.start.set(self.start.get() + sent);
        }
        !self.holds_bytes() && !self.is_broken()
    }

    #[inline]
    pub fn reserve(&self, fd: RawFd, length: usize) -> Option<NonNull<u8>> {
        let room = VOID_FRAME + footprint(length) <= CAPACITY && self.push(fd, false);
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

    /// Sends a void frame, which the receiver skips, if there is room.
    pub fn send_void(&self, fd: RawFd) {
        if self.push(fd, false) {
            self.bytes()[..PREFIX].copy_from_slice(&HAS_TRAILER.to_le_bytes());
            self.bytes()[PREFIX..footprint(1)].fill(VOID);
            self.start.set(0);
            self.end.set(footprint(1));
            self.push(fd, false);
        }
    }

    /// Sends a frame straight from the user's memory. Even if that fails, there may be bytes to
    /// push.
    pub fn send(&self, fd: RawFd, header: Header, payload: &[u8], more: bool) -> bool {
        if self.checks_first.take() && !readable::is_readable(payload) {
            self.note_read_fault();
            return false;
        }
        let length = header.size() + payload.len();
        if self.reserve(fd, length + 1).is_none() {
            return false;
        }
        let ahead = (PREFIX + header.size()).wrapping_sub(payload.as_ptr().addr()) % PAGE;
        let first = if (1..VOID_FRAME).contains(&ahead) { 0 } else { VOID_FRAME };
        let mut head = [VOID; VOID_FRAME + PREFIX + LONGEST_HEADER];
        let (void, frame) = head.split_at_mut(VOID_FRAME);
        let void_length = (VOID_FRAME - PREFIX - 1) as u32;
        void[..PREFIX].copy_from_slice(&(void_length | HAS_TRAILER).to_le_bytes());
        frame[..PREFIX].copy_from_slice(&(length as u32 | HAS_TRAILER).to_le_bytes());
        header.write(&mut frame[PREFIX..]);
        let tail = &[WHOLE; 8][..footprint(length + 1) - PREFIX - length];
        let parts = [&head[first..VOID_FRAME + PREFIX + header.size()], payload, tail];
        match socket::send_parts(fd, &parts.map(IoSlice::new), more) {
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {
                self.note_read_fault();
                false
            }
            result => match self.taken(fd, result) {
                0 => false,
                sent => self.keep_rest(parts, sent),
            },
        }
    }

    /// Keeps the unsent rest of a frame. If that is unreadable, it pads the frame, marks it as void
    /// and returns false.
    #[inline]
    fn keep_rest(&self, parts: [&[u8]; 3], mut sent: usize) -> bool {
        let [head, payload, tail] = parts.map(|part| {
            let rest = &part[sent.min(part.len())..];
            sent = sent.saturating_sub(part.len());
            rest
        });
        self.start.set(0);
        self.end.set(head.len() + payload.len() + tail.len());
        if !self.holds_bytes() {
            return true;
        }
        let (kept_head, kept) = self.bytes()[..self.end.get()].split_at_mut(head.len());
        kept_head.copy_from_slice(head);
        // A short count does not say whether the kernel lacked room or met a bad page.
        if !readable::is_readable(payload) {
            kept.fill(VOID);
            self.note_read_fault();
            return false;
        }
        let (kept_payload, kept_tail) = kept.split_at_mut(payload.len());
        kept_payload.copy_from_slice(payload);
        kept_tail.copy_from_slice(tail);
        true
    }
}
