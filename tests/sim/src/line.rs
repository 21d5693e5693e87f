//! The two ends of a serial line, and the bytes on their way between them.
//!
//! Every frame names its sender's incarnation and its place in the order, and is checked on arrival.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU64;
use std::ptr::NonNull;

use ferrolane_core::Millis;
use ferrolane_core::link::{RxEvent, RxFrame};
use ferrolane_core::serial::{
    Bridge, Ending, LONGEST_ON_LINE, LaneEnd, Line, Phase, ReceiveSlot, Rings, SendSlot, TxBuffer,
    WIDEST_WINDOW,
};
use ferrolane_core::shm::ring::{LINE, longest_frame};
use ferrolane_core::wire::Introduction;

const RING: usize = 1024;
pub const LONGEST_FRAME: usize = longest_frame(RING);
/// How many bytes a device holds before it takes no more.
const DEVICE_BUFFER: usize = 1024;

#[derive(Clone)]
#[repr(align(64))]
struct Aligned(#[expect(dead_code)] [u8; LINE]);

struct Carriage {
    lane: LaneEnd,
    bridge: Bridge,
    _memory: Vec<Aligned>,
}

impl Carriage {
    fn new() -> Carriage {
        let mut memory = vec![Aligned([0; LINE]); Rings::size(RING).div_ceil(LINE)];
        // SAFETY: the memory is aligned and zeroed, and lasts as long as both ends.
        let rings = unsafe { Rings::new(NonNull::from(&mut memory[..]).cast(), RING) };
        Carriage { lane: LaneEnd::new(rings), bridge: Bridge::new(rings), _memory: memory }
    }
}

pub struct Slots([SendSlot; WIDEST_WINDOW], [ReceiveSlot; WIDEST_WINDOW]);

impl Slots {
    pub const PAIR: [Slots; 2] =
        [const { Slots([SendSlot::EMPTY; WIDEST_WINDOW], [ReceiveSlot::EMPTY; WIDEST_WINDOW]) }; 2];
}

pub struct End<'a> {
    pub line: Line<'a>,
    pub incarnation: u32,
    /// The frames of this conversation.
    pub sent: u32,
    pub received: u32,
    /// The bytes that it has written and the other end has not read.
    pub underway: VecDeque<u8>,
    pub bytes_written: usize,
    pub endings: Vec<Ending>,
    tx: TxBuffer<LONGEST_ON_LINE>,
    rings: Carriage,
    partner: Option<u32>,
}

pub struct Model<'a> {
    pub ends: [End<'a>; 2],
    pub now: Millis,
    /// Off once a test has forged packets, after which only crashes count.
    pub is_honest: bool,
    incarnations: u32,
    /// For each incarnation, who has heard it, and how many frames it was told have arrived.
    listeners: HashMap<u32, u32>,
    delivered: HashMap<u32, u32>,
}

fn frame(incarnation: u32, index: u32, length: usize) -> Vec<u8> {
    let name = [incarnation, index, length as u32].into_iter().flat_map(u32::to_le_bytes);
    let body = (0..).map(|at: u32| (at * (index % 4) + index) as u8);
    name.chain(body).take(length).collect()
}

fn widen(incarnation: u32) -> NonZeroU64 {
    NonZeroU64::new(incarnation.into()).unwrap()
}

impl<'a> Model<'a> {
    /// `windows` has the numbers of slots for sending and for receiving, of each end.
    pub fn new(slots: &'a mut [Slots; 2], windows: [[usize; 2]; 2], limit: Option<Millis>) -> Self {
        let mut incarnation = 0;
        let ends = slots.each_mut().map(|Slots(send, receive)| {
            let [sending, receiving] = windows[incarnation as usize];
            incarnation += 1;
            let introduction =
                Introduction { worker: incarnation.into(), longest_frame: LONGEST_FRAME as u16 };
            let slots = (&mut send[..sending], &mut receive[..receiving]);
            End {
                line: Line::new(slots, introduction, limit, widen(incarnation)),
                incarnation,
                sent: 0,
                received: 0,
                underway: VecDeque::new(),
                bytes_written: 0,
                endings: Vec::new(),
                tx: TxBuffer::default(),
                rings: Carriage::new(),
                partner: None,
            }
        });
        let (listeners, delivered) = Default::default();
        Model { ends, now: 0, is_honest: true, incarnations: 2, listeners, delivered }
    }

    pub fn is_open(&self, side: usize) -> bool {
        matches!(self.ends[side].line.phase(), Phase::Open(_))
    }

    /// Returns whether there was a conversation, and room in it.
    pub fn send(&mut self, side: usize, length: usize) -> bool {
        let (is_open, end) = (self.is_open(side), &mut self.ends[side]);
        let frame = frame(end.incarnation, end.sent, length.clamp(12, LONGEST_FRAME));
        let room = is_open.then(|| end.rings.lane.reserve(frame.len())).flatten();
        let Some(room) = room else { return false };
        // SAFETY: that much was reserved.
        unsafe { room.as_ptr().copy_from(frame.as_ptr(), frame.len()) };
        end.rings.lane.commit(frame.len());
        end.sent += 1;
        true
    }

    /// An end reads up to `most` bytes, and says what it has to say.
    pub fn turn(&mut self, side: usize, most: usize) {
        let underway = &mut self.ends[1 - side].underway;
        let bytes: Vec<u8> = underway.drain(..most.min(underway.len())).collect();
        let end = &mut self.ends[side];
        end.line.receive(&bytes, self.now);
        end.rings.bridge.move_frames(&mut end.line);
        end.tx.flush(&mut end.line, self.now, |bytes| {
            let taken = bytes.len().min(DEVICE_BUFFER.saturating_sub(end.underway.len()));
            end.underway.extend(&bytes[..taken]);
            end.bytes_written += taken;
            taken
        });
        assert!(end.line.deadline().is_none_or(|at| at > self.now), "it cannot sleep");
        let delivered = end.rings.bridge.delivered(&end.line);
        self.delivered.extend(delivered.map(|count| (end.incarnation, count)));
    }

    /// An end's lane takes its frames, and starts again if their conversation has ended.
    pub fn take(&mut self, side: usize) {
        let end = &mut self.ends[side];
        let ending = end.rings.bridge.ending(&end.line);
        while let RxEvent::Frame(RxFrame { bytes: lent, .. }) = end.rings.lane.next(None) {
            assert!(lent.len() <= LONGEST_FRAME);
            // SAFETY: the ring lends the frame until `release`.
            let bytes = unsafe { lent.as_ref() };
            if self.is_honest {
                let first = u32::from_le_bytes(*bytes.first_chunk().unwrap());
                let from = *end.partner.get_or_insert(first);
                assert_eq!(bytes, frame(from, end.received, bytes.len()));
                let listener = *self.listeners.entry(from).or_insert(end.incarnation);
                assert_eq!(listener, end.incarnation, "a stale frame was accepted");
            }
            end.received += 1;
            end.rings.lane.release();
        }
        if let Some(ending) = ending {
            let promised = end.partner.and_then(|partner| self.delivered.get(&partner));
            assert!(!self.is_honest || promised.is_none_or(|&count| count <= end.received));
            end.endings.push(ending);
            self.restart(side);
        }
    }

    fn restart(&mut self, side: usize) {
        self.incarnations += 1;
        let end = &mut self.ends[side];
        end.line.restart(widen(self.incarnations));
        (end.incarnation, end.rings, end.partner) = (self.incarnations, Carriage::new(), None);
        (end.sent, end.received) = (0, 0);
    }

    /// It may cut a packet short. What the other end has sent is still there to be read.
    pub fn reset(&mut self, side: usize) {
        self.ends[side].tx = TxBuffer::default();
        self.restart(side);
    }

    /// Corrupts, drops or inserts a byte among those that `side` has sent.
    pub fn damage(&mut self, side: usize, at: usize, kind: u8, byte: u8) {
        let underway = &mut self.ends[side].underway;
        match (kind % 3, at.checked_rem(underway.len())) {
            (0, Some(at)) => underway[at] ^= byte.max(1),
            (1, Some(at)) => _ = underway.remove(at),
            (_, at) => underway.insert(at.unwrap_or(0), byte),
        }
    }

    /// Runs a perfect line until nobody has anything left to say, and checks that all has arrived.
    pub fn settle(&mut self) {
        for round in 0..10_000 {
            let is_still = self.ends.iter().all(|end| end.underway.is_empty());
            let written = self.ends.each_ref().map(|end| end.bytes_written);
            for side in 0..2 {
                self.take(side);
                self.turn(side, usize::MAX);
                self.take(side);
            }
            if !is_still || written != self.ends.each_ref().map(|end| end.bytes_written) {
                continue;
            }
            let has_all = |side: usize| {
                let (end, other) = (&self.ends[side], &self.ends[1 - side]);
                self.is_open(side)
                    && end.rings.bridge.delivered(&end.line) == Some(end.sent)
                    && other.received == end.sent
            };
            if has_all(0) && has_all(1) {
                return;
            }
            // Only a deadline that an end has named may move things on, once the rings are empty.
            let next = self.ends.iter().filter_map(|end| end.line.deadline()).min();
            self.now = next.filter(|_| round % 2 == 0).unwrap_or(self.now).max(self.now);
        }
        panic!("the line never settled");
    }
}
