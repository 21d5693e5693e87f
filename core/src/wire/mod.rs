//! Every byte that a peer wrote is parsed here, in safe code.
//!
//! Numbers are little-endian and of fixed width, so 32-bit and 64-bit peers agree. A frame's header
//! is copied before it is parsed, so a peer that rewrites shared memory gains nothing.

mod address;
mod envelope;
mod fabric;
mod field;
mod frame;
mod handshake;
mod key;
mod packet;

pub use address::{
    Address, HOST_NAME_TEXT, Interface, LONGEST_ADDRESS, MOST_INTERFACES, ShortAddress,
    TRANSPORTS_TEXT, link_worker,
};
pub use envelope::{ENVELOPE, Flaw, seal, sealed_length};
pub use fabric::{LONGEST_DATAGRAM, MOST_PORTS, Port, Prefix, QpInfo, find_rkey, pack_rkeys};
pub use field::{Cursor, Field, Filler};
pub use frame::{Header, LONGEST_HEADER, Rts, Target, WIRED_HEADER};
pub use handshake::{Handshake, LONGEST_HANDSHAKE, Memories, SessionIds};
pub use key::{LONGEST_KEY, MemoryName, PackedKey, Rights, TransportKey};
pub(crate) use packet::LONGEST_PACKET;
pub use packet::{Crc, Hello, Introduction, PACKET_PAYLOAD, PACKET_VERSION, Packet, Report};

/// The version of frames, handshakes, addresses and keys.
pub const VERSION: u8 = 2;

/// Converts a length that a peer sent. It saturates on a 32-bit machine, so that it fits no buffer.
#[inline(always)]
pub(crate) fn length(theirs: u64) -> usize {
    usize::try_from(theirs).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests;
