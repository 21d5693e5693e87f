//! Packets among bytes, by consistent overhead byte stuffing (COBS).
//!
//! A zero ends each packet and appears nowhere else, so damage reaches no further than the next.

use super::Line;
use crate::Millis;
use crate::wire::{Crc, LONGEST_PACKET, Packet};

/// A packet with its stuffing, and a zero on either side.
pub const LONGEST_ON_LINE: usize = LONGEST_PACKET + 3;

// Longer ones would need the code that stands for no zero.
const _: () = assert!(LONGEST_PACKET < 254);

/// Writes a packet and the zero that ends it, and returns their length.
pub fn encode(packet: Packet<'_>, conversation: Crc, room: &mut [u8]) -> usize {
    let end = 1 + packet.write(conversation, &mut room[1..]);
    (room[0], room[end]) = (0, 0);
    let mut next_zero = end;
    for at in (0..end).rev() {
        if room[at] == 0 {
            room[at] = (core::mem::replace(&mut next_zero, at) - at) as u8;
        }
    }
    end + 1
}

pub struct Decoder {
    bytes: [u8; LONGEST_PACKET + 1],
    length: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Decoder { bytes: [0; LONGEST_PACKET + 1], length: 0 }
    }
}

impl Decoder {
    /// Returns the packet that `byte` ends. One that is too long or wrongly stuffed is empty.
    #[inline]
    pub fn push(&mut self, byte: u8) -> Option<&[u8]> {
        if byte != 0 {
            if let Some(place) = self.bytes.get_mut(self.length) {
                *place = byte;
            }
            self.length = self.length.saturating_add(1);
            return None;
        }
        let length = core::mem::take(&mut self.length);
        (length > 0).then(|| self.bytes.get_mut(..length).and_then(unstuff).unwrap_or_default())
    }
}

fn unstuff(bytes: &mut [u8]) -> Option<&[u8]> {
    let mut at = 0;
    while at < bytes.len() {
        at += usize::from(core::mem::take(&mut bytes[at]));
    }
    bytes.get(1..).filter(|_| at == bytes.len())
}

/// Keeps a line's packets until the device has taken them. `ROOM` is at least `LONGEST_ON_LINE`.
pub struct TxBuffer<const ROOM: usize> {
    bytes: [u8; ROOM],
    taken: usize,
    length: usize,
}

impl<const ROOM: usize> Default for TxBuffer<ROOM> {
    fn default() -> Self {
        const { assert!(ROOM >= LONGEST_ON_LINE) };
        TxBuffer { bytes: [0; ROOM], taken: 0, length: 0 }
    }
}

impl<const ROOM: usize> TxBuffer<ROOM> {
    /// Passes the packets that are due to `write`, which returns how many bytes it took. Returns
    /// false if some are left.
    pub fn flush(
        &mut self,
        line: &mut Line<'_>,
        now: Millis,
        mut write: impl FnMut(&[u8]) -> usize,
    ) -> bool {
        loop {
            if self.taken >= self.length {
                (self.taken, self.length) = (0, line.transmit(now, &mut self.bytes));
            }
            if self.length == 0 {
                return true;
            }
            match write(&self.bytes[self.taken..self.length]) {
                0 => {
                    line.note_blocked(now);
                    return false;
                }
                taken => self.taken = self.taken.saturating_add(taken),
            }
        }
    }
}
