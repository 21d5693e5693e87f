//! What peers tell each other about their network adapters.

use heapless::Vec;

use super::envelope::Flaw;
use super::field::record;
use super::{Address, Cursor, Field, Filler, Handshake, LONGEST_HANDSHAKE};

pub const MOST_PORTS: usize = 4;
pub const LONGEST_DATAGRAM: usize = QpInfo::SIZE + LONGEST_HANDSHAKE;

record! {
    /// A port of an adapter, with the datagram queue pair on which a worker takes calls.
    Port {
        gid: u128,
        /// Zero on Ethernet.
        lid: u16,
        /// Whether packets must name it by GID: on Ethernet, and for a virtual function.
        needs_gid: bool,
        wireup_qp: u32,
        /// As verbs numbers it.
        mtu: u8,
    }
}

record! {
    /// The keys to some memory, one for each port of its owner. Zero is no key.
    RKeys {
        first: u32,
        second: u32,
        third: u32,
        fourth: u32,
    }
}

impl RKeys {
    pub fn from_fn(key_of_port: impl FnMut(usize) -> u32) -> RKeys {
        let [first, second, third, fourth]: [u32; MOST_PORTS] = core::array::from_fn(key_of_port);
        RKeys { first, second, third, fourth }
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.first | self.second | self.third | self.fourth != 0
    }

    pub fn key(&self, port: u8) -> Option<u32> {
        let keys = [self.first, self.second, self.third, self.fourth];
        keys.get(usize::from(port)).copied().filter(|&key| key != 0)
    }

    /// Keeps the keys of the ports that have a bit in `ports`.
    pub fn only(&self, ports: u8) -> RKeys {
        RKeys::from_fn(|at| self.key(at as u8).filter(|_| ports >> at & 1 != 0).unwrap_or(0))
    }
}

record! {
    /// One end of a reliable connection. A datagram is this and a handshake.
    QpInfo {
        token: u64,
        /// The index of the port in the speaker's address.
        port: u8,
        queue_pair: u32,
        first_packet: u32,
        /// How many frames it has room for at the start.
        window: u16,
        /// How many reads and atomics it serves at once.
        reads: u8,
        epoch_address: u64,
        epoch_key: u32,
    }
}

impl QpInfo {
    pub fn pack(self, handshake: Handshake, speaker: &Address) -> Vec<u8, LONGEST_DATAGRAM> {
        let mut own = [0; QpInfo::SIZE];
        Filler(&mut own).put(self);
        own.into_iter().chain(handshake.pack(Some(speaker))).collect()
    }

    pub fn unpack(datagram: &[u8]) -> Result<(QpInfo, Handshake, Address), Flaw> {
        let mut from = Cursor(datagram);
        let terms = from.take().ok_or(Flaw::Damaged)?;
        let (handshake, speaker) = Handshake::unpack(from.0)?;
        Ok((terms, handshake, speaker.ok_or(Flaw::Damaged)?))
    }
}

record! {
    /// What precedes each frame on a reliable connection. Alone, it takes no credit.
    Prefix {
        /// How many more frames the other side may send.
        credits: u16,
        /// The sender has used its last credit.
        starved: bool,
        /// Zero, or one of the constants below.
        disconnect: u8,
    }
}

impl Prefix {
    pub const LANE_ENDS: u8 = 1;
    pub const WORKER_ENDS: u8 = 2;
}
