//! The first messages on a new connection, which ask for a lane, an endpoint or a region's memory.

use heapless::Vec;

use super::envelope::{ENVELOPE, Flaw, open, seal, sealed_length};
use super::field::{choice, record};
use super::{Address, Cursor, Field, Filler, LONGEST_ADDRESS, MemoryName};
use crate::Status;

record! {
    /// The session that a new lane is meant for, as the dialling side sees it.
    SessionIds {
        failover: bool,
        /// Whether all of the dialling side's endpoints so far handle errors, so that a lane need
        /// not outlast an outage.
        fails_fast: bool,
        /// The dialling side's id for the session.
        session: u64,
        /// The other side's id for it, or zero if that is not known yet.
        known: u64,
    }
}

choice! {
    /// The sender's address may follow each of these.
    Handshake, HANDSHAKE {
        /// Asks for a lane to `worker`. `token` identifies the lane at both ends.
        Hello = 1 { worker: u64, secret: u128, call: SessionIds, token: u64 }
        /// Asks a local peer for the memory of a region.
        Fetch = 2 { worker: u64, secret: u128, slot: u32, generation: u64 }
        /// Asks a listener for an endpoint.
        Request = 3 { channel: u64, client_id: u64, has_client_id: bool, failover: bool }
        Answer = 4 { status: Status }
        /// A listener has the request, and its program will answer.
        Wait = 5 {}
    }
}

record! {
    /// The shared memory that comes with each handshake between local peers.
    Memories {
        doorbell: MemoryName,
        keys: MemoryName,
        /// A lane's segment, or a region.
        data: MemoryName,
    }
}

impl Memories {
    pub fn pack(self) -> [u8; Self::SIZE] {
        let mut packed = [0; Self::SIZE];
        Filler(&mut packed).put(self);
        packed
    }

    /// Parses the record that follows the handshake in `message`.
    pub fn behind(message: &[u8]) -> Option<Memories> {
        Cursor(message.get(sealed_length(Handshake::MAGIC, message).ok()?..)?).take()
    }
}

pub const LONGEST_HANDSHAKE: usize = ENVELOPE + HANDSHAKE + LONGEST_ADDRESS;

impl Handshake {
    pub const MAGIC: [u8; 3] = *b"FLh";

    /// A refusal comes without an address, since that holds the secret.
    pub fn pack(self, sender: Option<&Address>) -> Vec<u8, LONGEST_HANDSHAKE> {
        let address = sender.map(Address::pack).unwrap_or_default();
        let start = core::iter::repeat_n(0, ENVELOPE + self.size());
        let mut packed: Vec<u8, LONGEST_HANDSHAKE> = start.chain(address).collect();
        self.write(&mut packed[ENVELOPE..]);
        seal(Self::MAGIC, &mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Result<(Handshake, Option<Address>), Flaw> {
        let (handshake, rest) = Self::parse(open(Self::MAGIC, packed)?.0).ok_or(Flaw::Damaged)?;
        Ok((handshake, (!rest.is_empty()).then(|| Address::unpack(rest)).transpose()?))
    }
}
