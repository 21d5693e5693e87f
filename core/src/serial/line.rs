//! One end of a line: the handshake, and what to say next.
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
    Calling,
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
    Nonsense,
}

impl Ending {
    pub fn status(self) -> Status {
        match self {
            Ending::Restarted | Ending::Left | Ending::Unplugged => Status::CONNECTION_RESET,
            Ending::Silent => Status::ENDPOINT_TIMEOUT,
            Ending::Nonsense => Status::IO_ERROR,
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
            Ending::Nonsense => "the other end breaks the protocol",
        })
    }
}

/// What a line has met since it was made. The numbers wrap.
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

/// All that starts afresh with an incarnation.
#[derive(Default)]
struct Conversation {
    ours: u64,
    theirs: u64,
    inbound: Crc,
    outbound: Crc,
    timer: Timer,
    heard_turn: u8,
    heard_echo: u8,
    owes_hello: bool,
    owes_report: bool,
    /// The probes since the peer last answered, and when the first of them left.
    unanswered: u8,
    first_probe: Millis,
}

pub struct Line<'a> {
    phase: Phase,
    talk: Conversation,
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
            phase: Phase::Calling,
            talk: Conversation::default(),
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
        self.phase = Phase::Calling;
        self.talk =
            Conversation { ours: incarnation.get(), owes_hello: true, ..Default::default() };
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
        self.talk.owes_report |= self.receiver.base != base;
        length
    }

    pub fn has_unread(&self) -> bool {
        self.receiver.has_unread()
    }

    /// Handles bytes from the device.
    pub fn receive(&mut self, bytes: &[u8], now: Millis) {
        for &byte in bytes {
            let Some(packet) = self.decoder.push(byte) else { continue };
            match (Packet::parse(self.talk.inbound, packet), self.phase) {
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
        let talk = &mut self.talk;
        if hello.from == talk.ours {
            // A terminal that is not in raw mode yet sends everything back.
            return;
        }
        if self.phase == Phase::Calling {
            talk.theirs = hello.from;
            if hello.to == talk.ours && hello.from != 0 {
                talk.inbound = Crc::of_conversation(talk.theirs, talk.ours);
                talk.outbound = Crc::of_conversation(talk.ours, talk.theirs);
                talk.timer.note_progress(talk.timer.since);
                self.sender.their_window = hello.window;
                self.phase = Phase::Open(hello.introduction);
            }
        } else if (hello.from, hello.to) != (talk.theirs, talk.ours) {
            return self.end(if hello.from == 0 { Ending::Left } else { Ending::Restarted });
        }
        talk.owes_hello |= !hello.settled;
    }

    fn on_report(&mut self, report: Report, now: Millis) {
        let (talk, news) = (&mut self.talk, self.sender.on_report(report, now));
        talk.owes_report |= core::mem::replace(&mut talk.heard_turn, report.turn) != report.turn;
        news.round_trip.inspect(|&time| talk.timer.measure(time));
        self.counts.advances = self.counts.advances.wrapping_add(news.is_progress.into());
        let is_well = news.is_progress || !self.sender.is_waiting();
        if is_well {
            talk.timer.note_progress(now);
        }
        // A peer that talks without answering may be deaf to this end.
        if core::mem::replace(&mut talk.heard_echo, report.echo) != report.echo || is_well {
            talk.unanswered = 0;
        }
    }

    /// When `transmit` must be called again, if nothing is received, read or written before.
    pub fn deadline(&self) -> Option<Millis> {
        let timer = &self.talk.timer;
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
            Phase::Calling if !self.talk.owes_hello && !is_late => None,
            Phase::Open(_) if !self.talk.owes_hello => {
                self.next_in_conversation(now, is_late, room)
            }
            _ => {
                if !core::mem::take(&mut self.talk.owes_hello) {
                    self.talk.timer.back_off();
                }
                // Answers to a caller that cannot hear them must not put off the probes.
                let settled = self.phase != Phase::Calling;
                if !settled {
                    self.talk.timer.since = now;
                }
                Some(self.encode_after_pause(self.hello(self.talk.ours, settled), room))
            }
        }
    }

    fn next_in_conversation(
        &mut self,
        now: Millis,
        is_late: bool,
        room: &mut [u8; LONGEST_ON_LINE],
    ) -> Option<usize> {
        let owes_report = core::mem::take(&mut self.talk.owes_report);
        if let Some((age, is_repeated)) = self.sender.choose(now) {
            self.counts.repeated = self.counts.repeated.wrapping_add(is_repeated.into());
            self.talk.timer.since = now;
            let (number, payload) = self.sender.packet(age);
            Some(encode(Packet::Data(self.report(), number, payload), self.talk.outbound, room))
        } else if is_late {
            self.probe(now).then(|| self.encode_after_pause(Packet::Report(self.report()), room))
        } else {
            owes_report.then(|| encode(Packet::Report(self.report()), self.talk.outbound, room))
        }
    }

    /// Starts a turn without data, unless the peer has been silent for too long.
    fn probe(&mut self, now: Millis) -> bool {
        let talk = &mut self.talk;
        talk.timer.since = now;
        talk.timer.back_off();
        if self.phase == Phase::Calling {
            return false;
        }
        if talk.unanswered == 0 {
            talk.first_probe = now;
        }
        let is_too_long = |limit| now.saturating_sub(talk.first_probe) >= limit;
        if talk.unanswered >= FEWEST_PROBES && self.silence_limit.is_some_and(is_too_long) {
            self.end(Ending::Silent);
            return false;
        }
        talk.unanswered = talk.unanswered.saturating_add(1);
        self.counts.probes = self.counts.probes.wrapping_add(1);
        self.sender.ask(now);
        true
    }

    /// Passes on the last words of an end that leaves. Nobody answers them, so they are repeated.
    pub fn say_goodbye(&self, mut write: impl FnMut(&[u8])) {
        let mut room = [0; LONGEST_ON_LINE];
        let length = self.encode_after_pause(self.hello(0, true), &mut room);
        (0..3).for_each(|_| write(&room[..length]));
    }

    /// A zero in front ends whatever a reset or noise has left unfinished.
    fn encode_after_pause(&self, packet: Packet<'_>, room: &mut [u8; LONGEST_ON_LINE]) -> usize {
        room[0] = 0;
        1 + encode(packet, self.talk.outbound, &mut room[1..])
    }

    fn hello(&self, from: u64, settled: bool) -> Packet<'static> {
        let (to, window) = (self.talk.theirs, self.receiver.window());
        let introduction = self.introduction;
        Packet::Hello(Hello { frames: VERSION, from, to, settled, window, introduction })
    }

    fn report(&self) -> Report {
        let Receiver { base, held, .. } = self.receiver;
        Report { turn: self.sender.turn(), echo: self.talk.heard_turn, base, held }
    }
}
