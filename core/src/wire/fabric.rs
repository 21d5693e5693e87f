//! What peers tell each other about their RDMA NICs.

use heapless::Vec;

use super::envelope::Flaw;
use super::field::record;
use super::{Address, Cursor, Field, Filler, Handshake, LONGEST_HANDSHAKE, TransportKey};

pub const MOST_PORTS: usize = 4;
pub const LONGEST_DATAGRAM: usize = QpInfo::SIZE + LONGEST_HANDSHAKE;

record! {
    /// A port of a NIC, with the UD queue pair on which a worker takes handshakes.
    Port {
        gid: u128,
        /// Zero on Ethernet.
        lid: u16,
        /// Whether packets must address it by GID: on Ethernet, and for a virtual function.
        needs_gid: bool,
        wireup_qp: u32,
        /// An `ibv_mtu`.
        mtu: u8,
    }
}

const _: () = assert!(2 + MOST_PORTS * size_of::<u32>() <= TransportKey::LONGEST);

/// The transport key of verbs: a byte with a bit for each port that has an rkey, a byte with a bit
/// for each whose rkey allows atomics, and then the rkeys. Without any rkey it is empty.
pub fn pack_rkeys(by_port: [Option<u32>; MOST_PORTS], atomic_ports: u8) -> TransportKey {
    let (mut bytes, mut length) = ([0; TransportKey::LONGEST], 2);
    for (port, rkey) in by_port.into_iter().enumerate() {
        if let Some(rkey) = rkey {
            bytes[0] |= 1 << port;
            Filler(&mut bytes[length..]).put(rkey);
            length += u32::SIZE;
        }
    }
    if bytes[0] == 0 {
        return TransportKey::EMPTY;
    }
    bytes[1] = atomic_ports & bytes[0];
    TransportKey::new(&bytes[..length]).expect("the rkeys of all ports fit")
}

/// The rkey for a port of the key's owner. A malformed key has none.
pub fn find_rkey(key: &TransportKey, port: u8, for_atomic: bool) -> Option<u32> {
    let (&[ports, atomic_ports], rkeys) = key.bytes().split_first_chunk()?;
    let bit = 1_u8.checked_shl(port.into())?;
    let allowed = if for_atomic { ports & atomic_ports } else { ports };
    let bytes_for = |ports: u8| ports.count_ones() as usize * u32::SIZE;
    if allowed & bit == 0 || rkeys.len() != bytes_for(ports) {
        return None;
    }
    Cursor(&rkeys[bytes_for(ports & (bit - 1))..]).take()
}

record! {
    /// One end of an RC queue pair. A wireup datagram is this and a handshake.
    QpInfo {
        token: u64,
        /// The index of the port in the sender's address.
        port: u8,
        queue_pair: u32,
        first_packet: u32,
        /// The credits that the other end starts with.
        window: u16,
        /// How many RDMA reads and atomics this end serves at once.
        reads: u8,
        /// Where the other end reads the epoch by RDMA, and the rkey for that.
        epoch_address: u64,
        epoch_key: u32,
    }
}

impl QpInfo {
    pub fn pack(self, handshake: Handshake, sender: &Address) -> Vec<u8, LONGEST_DATAGRAM> {
        let mut own = [0; QpInfo::SIZE];
        Filler(&mut own).put(self);
        own.into_iter().chain(handshake.pack(Some(sender))).collect()
    }

    pub fn unpack(datagram: &[u8]) -> Result<(QpInfo, Handshake, Address), Flaw> {
        let mut from = Cursor(datagram);
        let info = from.take().ok_or(Flaw::Damaged)?;
        let (handshake, sender) = Handshake::unpack(from.0)?;
        Ok((info, handshake, sender.ok_or(Flaw::Damaged)?))
    }
}

record! {
    /// Precedes each frame on an RC queue pair. Sent without a frame, it takes no credit.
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
