//! The sending window: packets that the peer is not known to have.
//!
//! Every data packet and probe gets a new sequence number, its turn. A line keeps the order of
//! packets. So once the peer echoes a turn, each packet of that turn or before has either arrived
//! or is lost, and only the lost ones are retransmitted.

use super::WIDEST_WINDOW;
use crate::Millis;
use crate::wire::{PACKET_PAYLOAD, Report};

#[derive(Clone, Copy, PartialEq)]
enum SlotState {
    /// More bytes may join it.
    Unsent,
    InFlight,
    Lost,
    Arrived,
}

#[derive(Clone, Copy)]
pub struct SendSlot {
    bytes: [u8; PACKET_PAYLOAD],
    length: u8,
    state: SlotState,
    sent: Transmission,
}

impl SendSlot {
    pub const EMPTY: Self = SendSlot {
        bytes: [0; PACKET_PAYLOAD],
        length: 0,
        state: SlotState::Unsent,
        sent: Transmission { turn: 0, at: 0 },
    };
}

/// When a packet left. Both numbers wrap.
#[derive(Clone, Copy, Default)]
struct Transmission {
    turn: u32,
    at: u32,
}

/// What the sender has learnt from a report.
pub(super) struct ReportOutcome {
    /// Whether the peer has taken or made room for anything.
    pub is_progress: bool,
    pub round_trip: Option<u32>,
}

#[derive(Default)]
pub(super) struct Sender<'a> {
    slots: &'a mut [SendSlot],
    /// The number and the slot of the oldest packet, and how many there are.
    first: u8,
    head: usize,
    count: usize,
    their_base: u8,
    pub their_window: u8,
    last: Transmission,
    echoed: u32,
}

impl<'a> Sender<'a> {
    pub fn new(slots: &'a mut [SendSlot]) -> Self {
        let count = slots.len().min(WIDEST_WINDOW);
        Sender { slots: &mut slots[..count], ..Sender::default() }
    }

    pub fn clear(&mut self) {
        *self = Sender::new(core::mem::take(&mut self.slots));
    }

    fn place(&self, age: usize) -> usize {
        (self.head + age) % self.slots.len()
    }

    /// Where a packet lies in the peer's window. It is negative for one that the peer has read.
    fn distance(&self, age: usize) -> i8 {
        self.first.wrapping_add(age as u8).wrapping_sub(self.their_base) as i8
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn turn(&self) -> u8 {
        self.last.turn as u8
    }

    /// Whether a packet or a probe is unacknowledged.
    pub fn is_waiting(&self) -> bool {
        self.echoed != self.last.turn || !self.is_empty()
    }

    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let mut taken = 0;
        while taken < bytes.len() {
            let has_room = |slot: &SendSlot| {
                slot.state == SlotState::Unsent && usize::from(slot.length) < PACKET_PAYLOAD
            };
            if self.is_empty() || !has_room(&self.slots[self.place(self.count - 1)]) {
                if self.count == self.slots.len() {
                    break;
                }
                self.slots[self.place(self.count)] = SendSlot::EMPTY;
                self.count += 1;
            }
            let slot = &mut self.slots[self.place(self.count - 1)];
            let room = &mut slot.bytes[slot.length.into()..];
            let length = room.len().min(bytes.len() - taken);
            room[..length].copy_from_slice(&bytes[taken..][..length]);
            slot.length += length as u8;
            taken += length;
        }
        taken
    }

    /// Starts the next turn, which the peer will echo.
    pub fn start_turn(&mut self, now: Millis) {
        self.last = Transmission { turn: self.last.turn.wrapping_add(1), at: now as u32 };
    }

    /// Gives the next turn to the oldest packet that is due and that the peer has room for.
    /// Returns its age, and whether it was sent before.
    pub fn choose(&mut self, now: Millis) -> Option<(usize, bool)> {
        let is_due = |&age: &usize| {
            matches!(self.slots[self.place(age)].state, SlotState::Unsent | SlotState::Lost)
        };
        let fits = |&age: &usize| (self.distance(age) as u8) < self.their_window;
        let age = (0..self.count).find(is_due).filter(fits)?;
        self.start_turn(now);
        let slot = &mut self.slots[self.place(age)];
        slot.sent = self.last;
        Some((age, core::mem::replace(&mut slot.state, SlotState::InFlight) == SlotState::Lost))
    }

    /// The number and the payload of a packet.
    pub fn packet(&self, age: usize) -> (u8, &[u8]) {
        let slot = &self.slots[self.place(age)];
        (self.first.wrapping_add(age as u8), &slot.bytes[..slot.length.into()])
    }

    pub fn on_report(&mut self, report: Report, now: Millis) -> ReportOutcome {
        // After hundreds of probes this may guess too late a turn, which only costs a repetition.
        let echo = self.last.turn.wrapping_sub(self.turn().wrapping_sub(report.echo).into());
        let is_new = core::mem::replace(&mut self.echoed, echo) != echo;
        let time = |sent: Transmission| {
            (is_new && sent.turn == echo).then(|| (now as u32).wrapping_sub(sent.at))
        };
        let mut outcome = ReportOutcome {
            is_progress: core::mem::replace(&mut self.their_base, report.base) != report.base,
            round_trip: time(self.last),
        };
        for age in 0..self.count {
            let is_there = u32::try_from(self.distance(age))
                .map_or(true, |bit| report.held.checked_shr(bit).unwrap_or(0) & 1 != 0);
            let slot = &mut self.slots[self.place(age)];
            if matches!(slot.state, SlotState::InFlight | SlotState::Lost) {
                outcome.round_trip = outcome.round_trip.or(time(slot.sent));
                if is_there {
                    (slot.state, outcome.is_progress) = (SlotState::Arrived, true);
                } else if echo.wrapping_sub(slot.sent.turn) as i32 >= 0 {
                    slot.state = SlotState::Lost;
                }
            }
        }
        while !self.is_empty() && self.slots[self.head].state == SlotState::Arrived {
            (self.first, self.head) = (self.first.wrapping_add(1), self.place(1));
            self.count -= 1;
        }
        outcome
    }
}
