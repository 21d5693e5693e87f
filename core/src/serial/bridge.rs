//! Frames over a line, for one conversation: each is its 16-bit length, then its bytes.
//!
//! The lane is at the other ends of the two rings, on this thread or on another.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Ending, Line, Phase, Rings};
use crate::shm::ring::{Reader, Shared, Writer};

const PREFIX: usize = size_of::<u16>();

/// What the lane may be waiting for.
#[derive(Clone, Copy, Default)]
pub struct Moved {
    pub frames_in: bool,
    pub room_out: bool,
}

pub struct Bridge {
    outgoing: Reader<Shared>,
    /// The frame that is being sent, and how many bytes of it and its prefix the line has taken.
    sending: Option<NonNull<[u8]>>,
    written: usize,
    taken: u32,
    incoming: Writer<Shared>,
    prefix: [u8; PREFIX],
    room: Option<NonNull<u8>>,
    read: usize,
}

impl Bridge {
    /// The `longest_frame` of the line's introduction fits the rings.
    pub fn new(Rings { outgoing, incoming }: Rings) -> Bridge {
        Bridge {
            outgoing: Reader::new(outgoing),
            sending: None,
            written: 0,
            taken: 0,
            incoming: Writer::new(incoming),
            prefix: [0; PREFIX],
            room: None,
            read: 0,
        }
    }

    /// Moves all that there is room for, both ways.
    pub fn move_frames(&mut self, line: &mut Line<'_>) -> Moved {
        let mut moved = Moved::default();
        while self.frame_in(line).is_some() {
            moved.frames_in = true;
        }
        while self.frame_out(line).is_some() {
            moved.room_out |= self.outgoing.release();
        }
        moved
    }

    /// How many frames the peer has, if that is all which were begun. The count wraps.
    pub fn delivered(&self, line: &Line<'_>) -> Option<u32> {
        (self.sending.is_none() && line.is_delivered()).then_some(self.taken)
    }

    /// Why the conversation has ended, once all of its frames are in the ring.
    pub fn ending(&self, line: &Line<'_>) -> Option<Ending> {
        let Phase::Ended(ending) = line.phase() else { return None };
        (!line.has_unread() || self.is_overlong(line)).then_some(ending)
    }

    fn length_in(&self) -> usize {
        u16::from_le_bytes(self.prefix).into()
    }

    fn is_overlong(&self, line: &Line<'_>) -> bool {
        self.read >= PREFIX && self.length_in() > line.introduction().longest_frame.into()
    }

    fn frame_in(&mut self, line: &mut Line<'_>) -> Option<()> {
        if self.read < PREFIX {
            self.read += line.read(&mut self.prefix[self.read..]);
        }
        if self.is_overlong(line) {
            line.end(Ending::ProtocolError);
            return None;
        }
        let (length, filled) = (self.length_in(), self.read.checked_sub(PREFIX)?);
        if self.room.is_none() {
            self.room = self.incoming.reserve(length);
        }
        // SAFETY: the ring has granted that much, and nothing else writes to it.
        let frame = unsafe { NonNull::slice_from_raw_parts(self.room?, length).as_mut() };
        self.read += line.read(&mut frame[filled..]);
        if self.read != PREFIX + length {
            return None;
        }
        self.incoming.commit(length);
        (self.room, self.read) = (None, 0);
        Some(())
    }

    fn frame_out(&mut self, line: &mut Line<'_>) -> Option<()> {
        if self.sending.is_none() {
            self.sending = self.outgoing.read().ok()?;
        }
        // SAFETY: a frame stays in the ring until `release`, which follows its last byte.
        let frame = unsafe { self.sending?.as_ref() };
        if self.written < PREFIX {
            self.written += line.write(&(frame.len() as u16).to_le_bytes()[self.written..]);
        }
        self.written += line.write(&frame[self.written.checked_sub(PREFIX)?..]);
        if self.written != PREFIX + frame.len() {
            return None;
        }
        (self.sending, self.written, self.taken) = (None, 0, self.taken.wrapping_add(1));
        Some(())
    }
}
