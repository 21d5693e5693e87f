//! The receive buffer, which cuts a socket's bytes into frames.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::os::fd::RawFd;
use std::ptr::NonNull;

use ferrolane_core::link::RxFrame;
use ferrolane_core::wire::{Header, LONGEST_HEADER};

use super::{HAS_TRAILER, MAX_BULK_FRAG, MAX_FRAG, PREFIX, WHOLE, footprint, is_transient};
use crate::os::memory::Mapping;
use crate::os::socket;

/// Where the next frame goes in an empty buffer: on a cache line, with room in front for any padding
/// of the last frame that is still to come.
const RESTART: usize = 64;
const CAPACITY: usize = 256 << 10;
/// Room for the trailer of a frame that fills the buffer, and to realign after a partial frame.
const SLACK: usize = 24;
/// The most that is read ahead while a large message arrives, so that its data can go straight to
/// the user's buffer.
const PEEK: usize = 256;

const BUFFER: usize = (CAPACITY + SLACK).next_multiple_of(4096);

pub struct Inbound {
    /// Two buffers. The second is touched only when a handler calls progress on a pinned frame.
    buffers: Mapping,
    buffer: Cell<NonNull<u8>>,
    /// Where the next frame starts. It lies past `end` while padding is still to be read.
    start: Cell<usize>,
    end: Cell<usize>,
    /// Whether the socket may have something.
    pub readable: Cell<bool>,
    expects_bulk: Cell<bool>,
    /// Whether the core has borrowed a frame of this buffer, so that a release will follow.
    has_borrowed: Cell<bool>,
    /// The bytes of the partial frame that are still to come before its trailer, if it has one.
    until_trailer: Cell<Option<usize>>,
}

struct Found {
    frame: RxFrame,
    has_trailer: bool,
    is_void: bool,
}

impl Inbound {
    pub fn new() -> io::Result<Inbound> {
        let (start, end, expects_bulk, has_borrowed, until_trailer) = Default::default();
        let buffers = Mapping::private(2 * BUFFER)?;
        Ok(Inbound {
            buffer: Cell::new(buffers.start()),
            buffers,
            start,
            end,
            readable: Cell::new(true),
            expects_bulk,
            has_borrowed,
            until_trailer,
        })
    }

    fn at(&self, offset: usize) -> NonNull<u8> {
        // SAFETY: the offset is kept inside the buffer.
        unsafe { self.buffer.get().add(offset.min(CAPACITY + SLACK)) }
    }

    /// The next frame that can be returned, without consuming it.
    #[inline]
    fn peek(&self) -> io::Result<Option<Found>> {
        let buffered = self.end.get().saturating_sub(self.start.get());
        // SAFETY: that many bytes were received there, and nothing writes before `end`.
        let bytes =
            unsafe { NonNull::slice_from_raw_parts(self.at(self.start.get()), buffered).as_ref() };
        let Some((prefix, body)) = bytes.split_first_chunk::<PREFIX>() else { return Ok(None) };
        let prefix = u32::from_le_bytes(*prefix);
        let length = (prefix & !HAS_TRAILER) as usize;
        let has_trailer = prefix & HAS_TRAILER != 0;
        if let Some((frame, behind)) = body.split_at_checked(length) {
            let trailer = if has_trailer { behind.first().copied() } else { Some(WHOLE) };
            let frame = RxFrame { bytes: frame.into(), missing: 0 };
            return Ok(trailer.map(|byte| Found { frame, has_trailer, is_void: byte != WHOLE }));
        }
        let in_parts = Header::may_arrive_in_parts(body);
        let could_be_bulk = in_parts || body.len() < LONGEST_HEADER;
        if length > LONGEST_HEADER + if could_be_bulk { MAX_BULK_FRAG } else { MAX_FRAG } {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it sent a frame above the size limit",
            ));
        }
        let frame = RxFrame { bytes: body.into(), missing: length - body.len() };
        Ok(in_parts.then_some(Found { frame, has_trailer, is_void: false }))
    }

    pub fn has_frame(&self) -> bool {
        !matches!(self.peek(), Ok(None))
    }

    #[inline]
    pub fn next(&self, fd: RawFd) -> io::Result<Option<RxFrame>> {
        loop {
            if let Some(found) = self.peek()? {
                self.step_over(&found);
                if !found.is_void {
                    self.has_borrowed.set(true);
                    return Ok(Some(found.frame));
                }
                if !self.has_borrowed.get() {
                    self.release();
                }
                continue;
            }
            let limit = if self.end.get() < CAPACITY { CAPACITY } else { CAPACITY + 8 };
            let room = limit.saturating_sub(self.end.get());
            let room = if self.expects_bulk.take() { room.min(PEEK) } else { room };
            if !self.readable.get() || room == 0 {
                self.expects_bulk.set(room == PEEK);
                return Ok(None);
            }
            // SAFETY: the buffer has that much room behind `end`.
            let result =
                unsafe { socket::receive(fd, self.at(self.end.get()).as_ptr(), room, false) };
            let length = self.taken(result, room)?;
            self.expects_bulk.set(length == 0 && room == PEEK);
            self.end.set(self.end.get() + length);
        }
    }

    #[inline]
    fn step_over(&self, &Found { frame, has_trailer, .. }: &Found) {
        let length = frame.bytes.len() + frame.missing + usize::from(has_trailer);
        if frame.missing == 0 {
            let offset = frame.bytes.addr().get() - self.buffer.get().addr().get();
            return self.start.set(offset - PREFIX + footprint(length));
        }
        self.until_trailer.set(has_trailer.then_some(frame.missing));
        self.expects_bulk.set(true);
        self.start.set(self.end.get().next_multiple_of(8) + 8);
        self.end.set(self.start.get() - (footprint(length) - PREFIX - length));
    }

    /// Receives more of the partial frame, or drops the bytes if there is no `into`. The last byte
    /// is counted only once the trailer has come. `None` means that the trailer makes the frame
    /// void.
    ///
    /// # Safety
    /// `into` has room for that many bytes, which are no more than the caller still misses.
    #[inline]
    pub unsafe fn receive_rest(
        &self,
        fd: RawFd,
        into: Option<NonNull<u8>>,
        length: usize,
    ) -> io::Result<Option<usize>> {
        // Valgrind wants a valid address even for `MSG_TRUNC`. No frame is longer than the buffer.
        let (skip, into) = (into.is_none(), into.unwrap_or(self.at(0)).as_ptr());
        let until_trailer = self.until_trailer.get();
        let Some(left) = until_trailer.filter(|&left| left <= length) else {
            // SAFETY: `into` is the caller's room of `length` bytes, or else the buffer, which is
            // longer.
            let count = self.taken(unsafe { socket::receive(fd, into, length, skip) }, length)?;
            self.until_trailer.set(until_trailer.map(|left| left - count));
            return Ok(Some(count));
        };
        let mut trailer = WHOLE;
        // SAFETY: `into` has room for `length` bytes as above, and `left` is at most `length`.
        let result = unsafe { socket::receive_with_last(fd, into, left, &mut trailer, skip) };
        let count = self.taken(result, left + 1)?;
        if count > left {
            return Ok((trailer == WHOLE).then_some(length));
        }
        self.until_trailer.set(Some(left - count));
        Ok(Some(count.min(length - 1)))
    }

    /// The length that a receive call got, or zero if the socket is empty. The stream's end is an
    /// error.
    #[inline]
    fn taken(&self, result: io::Result<usize>, room: usize) -> io::Result<usize> {
        let length = match result {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if is_transient(&error) => 0,
            result => result?,
        };
        self.readable.set(length == room);
        Ok(length)
    }

    /// Makes room for the longest frame. The core has released every frame.
    #[inline]
    pub fn release(&self) {
        self.has_borrowed.set(false);
        let (start, end) = (self.start.get(), self.end.get());
        if start >= end {
            self.start.set(RESTART);
            self.end.set(RESTART - (start - end));
        } else if start > CAPACITY / 2 {
            // SAFETY: both ranges lie in the buffer.
            unsafe { self.at(start).copy_to(self.at(0), end - start) };
            self.start.set(0);
            self.end.set(end - start);
        }
    }

    /// Leaves the buffer that holds the pinned frame untouched, and continues in the other buffer.
    pub fn release_except(&self, pinned: NonNull<[u8]>) {
        let is_in_first = pinned.addr().get() - self.buffers.start().addr().get() < BUFFER;
        // SAFETY: the mapping holds two buffers.
        let other = unsafe { self.buffers.start().add(if is_in_first { BUFFER } else { 0 }) };
        if other != self.buffer.get() {
            let (start, unread) =
                (self.start.get(), self.end.get().saturating_sub(self.start.get()));
            let from = self.at(start);
            self.buffer.set(other);
            // SAFETY: the range lies in each of the two buffers.
            unsafe { from.copy_to_nonoverlapping(self.at(start), unread) };
        }
        self.release();
    }
}
