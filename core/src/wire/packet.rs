//! The packets of a serial line: a kind, its fields, and a CRC-32 of both.
//!
//! The CRC of all but a hello starts with the incarnations of its sender and its receiver, which
//! are not sent. So a packet of another conversation, or an echo, counts as damaged.

use super::field::record;
use super::{Cursor, Field, Filler};

/// The version of packets. Every version's hello starts with its kind and this.
pub const PACKET_VERSION: u8 = 1;
/// At one bad byte in a thousand, one full packet in thirteen is lost.
pub const PACKET_PAYLOAD: usize = 64;
pub const LONGEST_PACKET: usize = 2 + Report::SIZE + PACKET_PAYLOAD + size_of::<u32>();

const HELLO: u8 = 1;
const REPORT: u8 = 2;
const DATA: u8 = 3;

record! {
    Introduction {
        worker: u64,
        /// The longest frame that this end sends or receives.
        longest_frame: u16,
    }
}

record! {
    Hello {
        /// The version of the frames that the line will carry.
        frames: u8,
        /// The sender's incarnation. Zero ends the conversation.
        from: u64,
        /// The last incarnation that the sender has received, or zero.
        to: u64,
        /// Whether the sender's side of the conversation is open, and needs no answer.
        settled: bool,
        /// How many packets the sender has room for.
        window: u8,
        introduction: Introduction,
    }
}

record! {
    /// A selective acknowledgement. `docs/serial.md` has the protocol.
    Report {
        /// Rises with each packet that wants an answer.
        turn: u8,
        /// The last turn that the sender has received.
        echo: u8,
        /// The number at which the sender's window starts. It has all packets before that.
        base: u8,
        /// A bit for each packet from `base` that the sender has received.
        held: u32,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet<'a> {
    Hello(Hello),
    /// A hello of another version.
    Foreign(u8),
    Report(Report),
    Data(Report, u8, &'a [u8]),
}

/// The CRC-32 of Ethernet and zlib, so far.
#[derive(Clone, Copy, Default)]
pub struct Crc(pub u32);

impl Crc {
    /// Four bits at a time, which takes 64 bytes of flash.
    const TABLE: [u32; 16] = {
        let (mut table, mut step) = ([0; 16], 0);
        while step < 4 * table.len() {
            let value = if step % 4 == 0 { step as u32 / 4 } else { table[step / 4] };
            table[step / 4] = (value >> 1) ^ ((value & 1) * 0xedb8_8320);
            step += 1;
        }
        table
    };

    pub fn of_conversation(from: u64, to: u64) -> Crc {
        Crc::default().then(&from.to_le_bytes()).then(&to.to_le_bytes())
    }

    pub fn then(self, bytes: &[u8]) -> Crc {
        let shift = |sum: u32| (sum >> 4) ^ Self::TABLE[sum as usize & 15];
        Crc(!bytes.iter().fold(!self.0, |sum, &byte| shift(shift(sum ^ u32::from(byte)))))
    }

    fn of_packet(self, body: &[u8]) -> [u8; 4] {
        let start = if body.first() == Some(&HELLO) { Crc::default() } else { self };
        start.then(body).0.to_le_bytes()
    }
}

impl<'a> Packet<'a> {
    /// Returns the packet's length. `room` holds at least `LONGEST_PACKET` bytes.
    pub fn write(self, conversation: Crc, room: &mut [u8]) -> usize {
        let (capacity, mut to) = (room.len(), Filler(room));
        match self {
            Packet::Hello(hello) => {
                to.bytes(&[HELLO, PACKET_VERSION]);
                to.put(hello);
            }
            Packet::Foreign(version) => to.bytes(&[HELLO, version]),
            Packet::Report(report) => {
                to.put(REPORT);
                to.put(report);
            }
            Packet::Data(report, number, payload) => {
                to.put(DATA);
                to.put(report);
                to.put(number);
                to.bytes(payload);
            }
        }
        let length = capacity - to.0.len();
        let (body, rest) = room.split_at_mut(length);
        Filler(rest).bytes(&conversation.of_packet(body));
        length + size_of::<u32>()
    }

    pub fn parse(conversation: Crc, bytes: &'a [u8]) -> Option<Packet<'a>> {
        let (body, sum) = bytes.split_last_chunk()?;
        if conversation.of_packet(body) != *sum {
            return None;
        }
        let mut from = Cursor(body);
        let packet = match from.take()? {
            HELLO => match from.take()? {
                PACKET_VERSION => Packet::Hello(from.take()?),
                version => return Some(Packet::Foreign(version)),
            },
            REPORT => Packet::Report(from.take()?),
            DATA => {
                let data = Packet::Data(from.take()?, from.take()?, from.0);
                return (1..=PACKET_PAYLOAD).contains(&from.0.len()).then_some(data);
            }
            _ => return None,
        };
        from.0.is_empty().then_some(packet)
    }
}
