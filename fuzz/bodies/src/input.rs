//! Turns the fuzzer's bytes into values. Past their end, everything is zero.

use ferrolane_core::Status;
use ferrolane_core::wire::{Field, Header, Rts, Target, TransportKey};

/// The code of every type of frame.
pub const FRAME_CODES: [u8; 41] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 64, 65, 66,
    67, 68, 69, 40, 32, 33, 34, 35, 70, 36, 37, 38, 24, 25, 26,
];

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).unwrap_or_default()
    }

    /// Mostly a small number, because request ids and channels are.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            255 => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
            254 => u64::MAX - u64::from(self.byte()),
            253 => 1 << (self.byte() % 64),
            small => small.into(),
        }
    }

    fn status(&mut self) -> Status {
        Status(self.byte() as i8)
    }

    fn rts(&mut self) -> Rts {
        let [send, length, address, epoch] = std::array::from_fn(|_| self.number());
        let key = &[1; TransportKey::LONGEST][..(epoch >> 32) as usize % TransportKey::SIZE];
        let transport_key = TransportKey::new(key).expect("it is not too long");
        Rts { send, length, address, epoch: epoch as u32, transport_key }
    }

    /// A place at some distance from a real region, mostly with its key.
    fn target(&mut self, region: Target) -> Target {
        let address = region.address.wrapping_add(self.number());
        match self.byte() {
            255 => Target { slot: self.number() as u32, address, ..region },
            254 => Target { generation: self.number(), address, ..region },
            _ => Target { address, ..region },
        }
    }

    /// A header of the type that has this code.
    pub fn header(&mut self, code: u8, region: Target) -> Header {
        let (a, b) = (self.number(), self.number());
        match code {
            1 => Header::Tag { tag: a },
            2 => Header::TagStart { tag: a, length: b },
            3 => Header::TagRts { tag: a, rts: self.rts(), auto_fetch: b & 1 == 1 },
            4 => Header::Am { id: a as u32, header_length: self.number() as u32, channel: b },
            5 => Header::AmStart { id: a as u32, channel: b, length: self.number() },
            6 => Header::AmRts { id: a as u32, channel: b, rts: self.rts() },
            7 => Header::Fragment {},
            8 => Header::Abort {},
            9 => Header::Stream { channel: a },
            10 => Header::Rtr { send: a, receive: b, in_order: self.flag() },
            11 => Header::Data { receive: a },
            12 => Header::CoopRtr { send: a, receive: b, address: self.number() },
            13 => Header::CoopFin { receive: a, status: self.status() },
            14 => Header::Fin { request: a, status: self.status() },
            15 => Header::CancelRts { send: a },
            16 => Header::Put { channel: a, target: self.target(region) },
            17 => Header::Get { receive: a, target: self.target(region), length: b },
            18 => Header::Atomic {
                channel: a,
                receive: b,
                target: self.target(region),
                operation: self.byte(),
                width: self.byte(),
                operand: self.number(),
                replacement: self.number(),
            },
            19 => Header::Fetched { receive: a, value: b },
            20 => Header::Fault { channel: a, status: self.status() },
            21 => Header::Flush { request: a },
            22 => Header::Close { channel: a, reset: b & 1 == 1 },
            23 => Header::Throttle { on: a & 1 == 1 },
            24 => Header::FetchRts { send: a, may_buffer: b & 1 == 1 },
            25 => Header::Leave {},
            26 => Header::Unmatched { send: a },
            32 => Header::GroupFragment { key: a, digest: b as u32 },
            33 => Header::GroupLast { key: a, digest: b as u32 },
            34 => Header::GroupRts { key: a, digest: b as u32, rts: self.rts() },
            35 => Header::GroupAbort { key: a, status: self.status(), onward: b & 1 == 1 },
            36 => Header::GroupQuery {
                key: a,
                token: b,
                digest: self.number() as u32,
                refusals: self.number() as u32,
                sending: self.flag(),
            },
            37 => Header::GroupReject { key: a, token: b, status: self.status() },
            38 => Header::GroupLeave { key: a },
            40 => Header::TryRtr { send: a, receive: b },
            64 => Header::Bulk { receive: a, attempt: b, offset: self.number() },
            65 => Header::Greet { session: a, fails_fast: b & 1 == 1 },
            66 => Header::Resume { number: a },
            67 => Header::Ack { count: a },
            68 => Header::LaneDown { token: a },
            70 => Header::AssistedRma {
                target: self.target(region),
                length: a as u32,
                put: b & 1 == 1,
            },
            _ => Header::Retire {},
        }
    }
}
