//! What two machines say on a new connection before it becomes a lane, or instead.

use heapless::Vec;

use super::envelope::{ENVELOPE, Flaw, open, seal, sealed_length};
use super::field::{choice, record};
use super::{Address, Cursor, Field, Filler, LONGEST_ADDRESS, MemoryName};
use crate::Status;

record! {
    /// The session that a new lane is meant for, as its caller sees it.
    SessionIds {
        failover: bool,
        /// Whether all of the caller's endpoints so far handle errors, so a lane need not ride out an outage.
        fails_fast: bool,
        /// The caller's name for the session.
        session: u64,
        /// The other side's name for it, or zero if it has not been heard yet.
        known: u64,
    }
}

choice! {
    /// The address of the worker that speaks follows each of these.
    Handshake, HANDSHAKE {
        /// Asks for a lane to `worker`. `token` names the lane at both ends.
        Hello = 1 { worker: u64, secret: u128, call: SessionIds, token: u64 }
        /// Asks a neighbour for the memory of a region.
        Fetch = 2 { worker: u64, secret: u128, slot: u32, generation: u64 }
        /// Asks a listener for an endpoint.
        Request = 3 { channel: u64, client_id: u64, has_client_id: bool, failover: bool }
        Answer = 4 { status: Status }
        /// A listener has the request, and its program will answer.
        Wait = 5 {}
    }
}

record! {
    /// It follows each handshake between neighbours.
    Memories {
        doorbell: MemoryName,
        keys: MemoryName,
        /// The rings of a lane, or a region.
        data: MemoryName,
    }
}

impl Memories {
    pub fn pack(self) -> [u8; Self::SIZE] {
        let mut packed = [0; Self::SIZE];
        Filler(&mut packed).put(self);
        packed
    }

    pub fn behind(message: &[u8]) -> Option<Memories> {
        Cursor(message.get(sealed_length(Handshake::MAGIC, message).ok()?..)?).take()
    }
}

pub const LONGEST_HANDSHAKE: usize = ENVELOPE + HANDSHAKE + LONGEST_ADDRESS;

impl Handshake {
    pub const MAGIC: [u8; 3] = *b"FLh";

    /// A refusal comes without an address, since that holds the secret.
    pub fn pack(self, speaker: Option<&Address>) -> Vec<u8, LONGEST_HANDSHAKE> {
        let address = speaker.map(Address::pack).unwrap_or_default();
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
