//! One end of a line: the handshake, and the choice of the next packet to send.
//!
//! Each end picks a random incarnation. A conversation opens when an end hears its own echoed, so
//! nothing old can open one. It ends with any hello that names another pair. An incarnation has
//! one conversation, and the bytes written in it are read once and in order, up to its end.

use core::fmt;
use core::num::NonZeroU64;

use super::framing::{Decoder, LONGEST_ON_LINE, encode};
use super::receiver::{ReceiveSlot, Receiver};
use super::sender::{SendSlot, Sender};
use super::timer::Timer;
use crate::wire::{Crc, Hello, Introduction, Packet, Report, VERSION};
use crate::{Millis, Status};

/// Silence counts only after this many probes, since this end may have been the busy one.
const FEWEST_PROBES: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Connecting,
    Open(Introduction),
    /// Nothing is sent or accepted until `restart`. What has arrived can still be read.
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Restarted,
    Left,
    Silent,
    /// The platform has lost the device.
    Unplugged,
    ProtocolError,
}

impl Ending {
    pub fn status(self) -> Status {
        match self {
            Ending::Restarted | Ending::Left | Ending::Unplugged => Status::CONNECTION_RESET,
            Ending::Silent => Status::ENDPOINT_TIMEOUT,
            Ending::ProtocolError => Status::IO_ERROR,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ending::Restarted => "the other end has restarted",
            Ending::Left => "the other end has left",
            Ending::Silent => "the other end does not answer",
            Ending::Unplugged => "the device has gone",
            Ending::ProtocolError => "the other end breaks the protocol",
        })
    }
}

/// A line's statistics. The counters wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// Packets that came damaged, or from another conversation.
    pub damaged: u32,
    pub repeated: u32,
    pub probes: u32,
    /// Reports that the peer has taken something, or made room.
    pub advances: u32,
    /// Hellos from another release, which get no answer.
    pub foreign: u32,
}

/// The state that `restart` resets.
#[derive(Default)]
struct Conversation {
    ours: u64,
    theirs: u64,
    inbound: Crc,
    outbound: Crc,
    timer: Timer,
    heard_turn: u8,
    heard_echo: u8,
    is_hello_due: bool,
    is_report_due: bool,
    /// The probes since the peer last answered, and when the first of them left.
    unanswered: u8,
    first_probe: Millis,
}

pub struct Line<'a> {
    phase: Phase,
    state: Conversation,
    decoder: Decoder,
    sender: Sender<'a>,
    receiver: Receiver<'a>,
    introduction: Introduction,
    silence_limit: Option<Millis>,
    counts: Counts,
}

impl<'a> Line<'a> {
    /// It needs at least one slot of each kind. Without a limit, silence never ends a conversation.
    pub fn new(
        (send, receive): (&'a mut [SendSlot], &'a mut [ReceiveSlot]),
        introduction: Introduction,
        silence_limit: Option<Millis>,
        incarnation: NonZeroU64,
    ) -> Self {
        let mut line = Line {
            phase: Phase::Connecting,
            state: Conversation::default(),
            decoder: Decoder::default(),
            sender: Sender::new(send),
            receiver: Receiver::new(receive),
            introduction,
            silence_limit,
            counts: Counts::default(),
        };
        line.restart(incarnation);
        line
    }

    /// Forgets the conversation, and calls for a new one. The peer sees a reset.
    pub fn restart(&mut self, incarnation: NonZeroU64) {
        self.phase = Phase::Connecting;
        self.state =
            Conversation { ours: incarnation.get(), is_hello_due: true, ..Default::default() };
        self.sender.clear();
        self.receiver.clear();
    }

    pub fn end(&mut self, ending: Ending) {
        if matches!(self.phase, Phase::Open(_)) {
            self.phase = Phase::Ended(ending);
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn introduction(&self) -> &Introduction {
        &self.introduction
    }

    /// Names the worker in later hellos.
    pub fn introduce_as(&mut self, worker: u64) {
        self.introduction.worker = worker;
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Returns how many of the bytes it took.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        if matches!(self.phase, Phase::Open(_)) { self.sender.write(bytes) } else { 0 }
    }

    /// Whether the peer has all that was written.
    pub fn is_delivered(&self) -> bool {
        self.sender.is_empty()
    }

    pub fn read(&mut self, into: &mut [u8]) -> usize {
        let base = self.receiver.base;
        let length = self.receiver.read(into);
        self.state.is_report_due |= self.receiver.base != base;
        length
    }

    pub fn has_unread(&self) -> bool {
        self.receiver.has_unread()
    }

    /// Handles bytes from the device.
    pub fn receive(&mut self, bytes: &[u8], now: Millis) {
        for &byte in bytes {
            let Some(packet) = self.decoder.push(byte) else { continue };
            match (Packet::parse(self.state.inbound, packet), self.phase) {
                (_, Phase::Ended(_)) => {}
                (Some(Packet::Hello(hello)), _) if hello.frames == VERSION => self.on_hello(hello),
                (Some(Packet::Hello(_) | Packet::Foreign(_)), _) => {
                    self.counts.foreign = self.counts.foreign.wrapping_add(1);
                    self.end(Ending::Restarted);
                }
                (Some(Packet::Report(report)), Phase::Open(_)) => self.on_report(report, now),
                (Some(Packet::Data(report, number, payload)), Phase::Open(_)) => {
                    self.receiver.accept(number, payload);
                    self.on_report(report, now);
                }
                _ => self.counts.damaged = self.counts.damaged.wrapping_add(1),
            }
        }
    }

    fn on_hello(&mut self, hello: Hello) {
        let state = &mut self.state;
        if hello.from == state.ours {
            // A terminal that is not in raw mode yet sends everything back.
            return;
        }
        if self.phase == Phase::Connecting {
            state.theirs = hello.from;
            if hello.to == state.ours && hello.from != 0 {
                state.inbound = Crc::of_conversation(state.theirs, state.ours);
                state.outbound = Crc::of_conversation(state.ours, state.theirs);
                state.timer.note_progress(state.timer.since);
                self.sender.their_window = hello.window;
                self.phase = Phase::Open(hello.introduction);
            }
        } else if (hello.from, hello.to) != (state.theirs, state.ours) {
            return self.end(if hello.from == 0 { Ending::Left } else { Ending::Restarted });
        }
        state.is_hello_due |= !hello.settled;
    }

    fn on_report(&mut self, report: Report, now: Millis) {
        let (state, outcome) = (&mut self.state, self.sender.on_report(report, now));
        state.is_report_due |=
            core::mem::replace(&mut state.heard_turn, report.turn) != report.turn;
        if let Some(time) = outcome.round_trip {
            state.timer.measure(time);
        }
        self.counts.advances = self.counts.advances.wrapping_add(outcome.is_progress.into());
        let is_healthy = outcome.is_progress || !self.sender.is_waiting();
        if is_healthy {
            state.timer.note_progress(now);
        }
        // A peer that sends but echoes nothing new may not be receiving from this end.
        if core::mem::replace(&mut state.heard_echo, report.echo) != report.echo || is_healthy {
            state.unanswered = 0;
        }
    }

    /// When `transmit` must be called again, if nothing is received, read or written before.
    pub fn deadline(&self) -> Option<Millis> {
        let timer = &self.state.timer;
        match self.phase {
            Phase::Ended(_) => None,
            Phase::Open(_) if !self.sender.is_waiting() => {
                self.silence_limit.map(|limit| timer.since.saturating_add((limit / 2).max(1)))
            }
            _ => Some(timer.deadline()),
        }
    }

    /// Fills `room` with as many packets as are due and fit, and returns their length.
    pub fn transmit(&mut self, now: Millis, room: &mut [u8]) -> usize {
        let mut filled = 0;
        while let Some(room) = room[filled..].first_chunk_mut()
            && let Some(length) = self.next_packet(now, room)
        {
            filled += length;
        }
        filled
    }

    /// A device that takes nothing is as silent as one that loses every probe.
    pub(super) fn note_blocked(&mut self, now: Millis) {
        if self.is_late(now) {
            self.probe(now);
        }
    }

    fn is_late(&self, now: Millis) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    fn next_packet(&mut self, now: Millis, room: &mut [u8; LONGEST_ON_LINE]) -> Option<usize> {
        let is_late = self.is_late(now);
        match self.phase {
            Phase::Ended(_) => None,
            Phase::Connecting if !self.state.is_hello_due && !is_late => None,
            Phase::Open(_) if !self.state.is_hello_due => {
                self.next_in_conversation(now, is_late, room)
            }
            _ => {
                if !core::mem::take(&mut self.state.is_hello_due) {
                    self.state.timer.back_off();
                }
                // Replies to a peer that does not receive them must not postpone the probes.
                let settled = self.phase != Phase::Connecting;
                if !settled {
                    self.state.timer.since = now;
                }
                Some(self.encode_with_delimiter(self.hello(self.state.ours, settled), room))
            }
        }
    }

    fn next_in_conversation(
        &mut self,
        now: Millis,
        is_late: bool,
        room: &mut [u8; LONGEST_ON_LINE],
    ) -> Option<usize> {
        let is_report_due = core::mem::take(&mut self.state.is_report_due);
        if let Some((age, is_repeated)) = self.sender.choose(now) {
            self.counts.repeated = self.counts.repeated.wrapping_add(is_repeated.into());
            self.state.timer.since = now;
            let (number, payload) = self.sender.packet(age);
            Some(encode(Packet::Data(self.report(), number, payload), self.state.outbound, room))
        } else if is_late {
            if !self.probe(now) {
                return None;
            }
            Some(self.encode_with_delimiter(Packet::Report(self.report()), room))
        } else if is_report_due {
            Some(encode(Packet::Report(self.report()), self.state.outbound, room))
        } else {
            None
        }
    }

    /// Starts a turn without data, unless the peer has been silent for too long.
    fn probe(&mut self, now: Millis) -> bool {
        let state = &mut self.state;
        state.timer.since = now;
        state.timer.back_off();
        if self.phase == Phase::Connecting {
            return false;
        }
        if state.unanswered == 0 {
            state.first_probe = now;
        }
        let is_too_long = |limit| now.saturating_sub(state.first_probe) >= limit;
        if state.unanswered >= FEWEST_PROBES && self.silence_limit.is_some_and(is_too_long) {
            self.end(Ending::Silent);
            return false;
        }
        state.unanswered = state.unanswered.saturating_add(1);
        self.counts.probes = self.counts.probes.wrapping_add(1);
        self.sender.start_turn(now);
        true
    }

    /// Passes the goodbye to `write`. It is not acknowledged, so it is sent three times.
    pub fn say_goodbye(&self, mut write: impl FnMut(&[u8])) {
        let mut room = [0; LONGEST_ON_LINE];
        let length = self.encode_with_delimiter(self.hello(0, true), &mut room);
        for _ in 0..3 {
            write(&room[..length]);
        }
    }

    /// Puts a zero first, which ends any packet that a reset or noise has left unfinished.
    fn encode_with_delimiter(&self, packet: Packet<'_>, room: &mut [u8; LONGEST_ON_LINE]) -> usize {
        room[0] = 0;
        1 + encode(packet, self.state.outbound, &mut room[1..])
    }

    fn hello(&self, from: u64, settled: bool) -> Packet<'static> {
        let (to, window) = (self.state.theirs, self.receiver.window());
        let introduction = self.introduction;
        Packet::Hello(Hello { frames: VERSION, from, to, settled, window, introduction })
    }

    fn report(&self) -> Report {
        let Receiver { base, held, .. } = self.receiver;
        Report { turn: self.sender.turn(), echo: self.state.heard_turn, base, held }
    }
}
