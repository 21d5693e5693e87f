//! A remote key as it travels between programs.

use heapless::Vec;

use super::envelope::{ENVELOPE, Flaw, open, seal};
use super::field::record;
use super::{Cursor, Field, Filler};
use crate::base::IS_HOST;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Rights: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

record! {
    /// Identifies memory that local peers can map. All zero means that there is none.
    MemoryName {
        kind: u8,
        /// A descriptor of that process, or the id of a segment.
        number: u32,
        /// The file's inode, or that of the segment's IPC namespace.
        identity: u32,
    }
}

impl MemoryName {
    pub const FILE: u8 = 1;
    pub const SYSTEM_V: u8 = 2;
}

/// Firmware has no transport that needs a key, so it keeps none of one.
const KEPT: usize = if IS_HOST { TransportKey::LONGEST } else { 0 };

/// What a transport needs to reach a peer's memory, such as verbs rkeys. The platform that owns the
/// memory writes it, a link of the peer reads it, and the protocols only carry it.
///
/// On the wire it is a byte for the length, and then that many bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransportKey {
    length: u8,
    /// Zero behind `length`, so that equal keys compare equal.
    bytes: [u8; KEPT],
}

impl TransportKey {
    /// Requests and unexpected messages hold a key inline, and this much fits their padding. A
    /// higher bound enlarges them and `LONGEST_HEADER`, but changes no layout on the wire.
    pub const LONGEST: usize = 19;
    pub const EMPTY: TransportKey = TransportKey { length: 0, bytes: [0; KEPT] };

    /// `None` if there are more than `LONGEST` bytes.
    #[inline]
    pub fn new(bytes: &[u8]) -> Option<TransportKey> {
        if bytes.len() > Self::LONGEST {
            return None;
        }
        let mut key = Self::EMPTY;
        if IS_HOST && !bytes.is_empty() {
            key.length = bytes.len() as u8;
            key.bytes[..bytes.len()].copy_from_slice(bytes);
        }
        Some(key)
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length.into()).unwrap_or_default()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }
}

impl core::fmt::Debug for TransportKey {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        // Its contents grant access to memory, and stay out of logs.
        write!(out, "{} bytes", self.bytes().len())
    }
}

impl Default for TransportKey {
    #[inline(always)]
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Field for TransportKey {
    const SIZE: usize = 1 + Self::LONGEST;

    #[inline(always)]
    fn size(&self) -> usize {
        1 + self.bytes().len()
    }

    #[inline]
    fn read(from: &mut Cursor<'_>) -> Option<Self> {
        let length = from.take::<u8>()?;
        Self::new(from.bytes(length.into())?)
    }

    #[inline]
    fn write(self, to: &mut Filler<'_>) {
        to.put(self.bytes().len() as u8);
        if !self.is_empty() {
            to.bytes(self.bytes());
        }
    }
}

record! {
    /// Grants access to a region, for as long as its slot in the key table has this generation.
    PackedKey {
        context: u64,
        slot: u32,
        generation: u64,
        base: u64,
        length: u64,
        rights: u8,
        /// Where a local peer finds the region and its context's key table, if it can map them.
        memory: MemoryName,
        table: MemoryName,
        /// Whether the owner lets a NIC carry out atomics on the region.
        nic_atomics: bool,
        transport_key: TransportKey,
    }
}

pub const LONGEST_KEY: usize = ENVELOPE + PackedKey::SIZE;

impl PackedKey {
    pub const MAGIC: [u8; 3] = *b"FLk";

    /// The key to a region that peers can neither map nor reach by RDMA.
    pub fn of_region(slot: u32, generation: u64, memory: *mut [u8], rights: Rights) -> PackedKey {
        let (base, length) = (memory.expose_provenance() as u64, memory.len() as u64);
        PackedKey { slot, generation, base, length, rights: rights.bits(), ..PackedKey::default() }
    }

    pub fn is_mappable(&self) -> bool {
        self.memory.kind != 0 && self.table.kind != 0
    }

    pub fn pack(self) -> Vec<u8, LONGEST_KEY> {
        let mut packed = Vec::from_array([0; LONGEST_KEY]);
        packed.truncate(ENVELOPE + self.size());
        Filler(&mut packed[ENVELOPE..]).put(self);
        seal(Self::MAGIC, &mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Result<PackedKey, Flaw> {
        open(Self::MAGIC, packed)?.take().ok_or(Flaw::Damaged)
    }
}
