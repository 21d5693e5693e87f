//! The receiving window: packets that came early, or that have not been read yet.

use super::WIDEST_WINDOW;
use crate::wire::PACKET_PAYLOAD;

#[derive(Clone, Copy)]
pub struct ReceiveSlot {
    bytes: [u8; PACKET_PAYLOAD],
    length: u8,
}

impl ReceiveSlot {
    pub const EMPTY: Self = ReceiveSlot { bytes: [0; PACKET_PAYLOAD], length: 0 };
}

pub(super) struct Receiver<'a> {
    slots: &'a mut [ReceiveSlot],
    /// The number of the first packet that is not wholly read.
    pub base: u8,
    /// A bit for each packet from `base` that is here.
    pub held: u32,
    /// The slot of `base`, and how much of it is read.
    head: usize,
    offset: usize,
}

impl<'a> Receiver<'a> {
    pub fn new(slots: &'a mut [ReceiveSlot]) -> Self {
        let count = slots.len().min(WIDEST_WINDOW);
        Receiver { slots: &mut slots[..count], base: 0, held: 0, head: 0, offset: 0 }
    }

    pub fn clear(&mut self) {
        *self = Receiver::new(core::mem::take(&mut self.slots));
    }

    pub fn window(&self) -> u8 {
        self.slots.len() as u8
    }

    /// Stores a packet, unless it is a duplicate or outside the window.
    pub fn accept(&mut self, number: u8, payload: &[u8]) {
        let ahead = usize::from(number.wrapping_sub(self.base));
        if ahead < self.slots.len() && self.held & 1 << ahead == 0 {
            let slot = &mut self.slots[(self.head + ahead) % self.slots.len()];
            slot.bytes[..payload.len()].copy_from_slice(payload);
            slot.length = payload.len() as u8;
            self.held |= 1 << ahead;
        }
    }

    pub fn has_unread(&self) -> bool {
        self.held & 1 != 0
    }

    pub fn read(&mut self, into: &mut [u8]) -> usize {
        let mut filled = 0;
        while self.has_unread() && filled < into.len() {
            let slot = &self.slots[self.head];
            let unread = &slot.bytes[self.offset..slot.length.into()];
            let length = unread.len().min(into.len() - filled);
            into[filled..][..length].copy_from_slice(&unread[..length]);
            (filled, self.offset) = (filled + length, self.offset + length);
            if length == unread.len() {
                (self.base, self.held) = (self.base.wrapping_add(1), self.held >> 1);
                (self.head, self.offset) = ((self.head + 1) % self.slots.len(), 0);
            }
        }
        filled
    }
}
