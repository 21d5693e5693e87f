//! A remote key as it travels between programs.

use super::envelope::{ENVELOPE, Flaw, open, seal};
use super::field::record;
use super::{Field, Filler, RKeys};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Rights: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

record! {
    /// Memory that a process shares with its neighbours. All zero names none.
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

record! {
    /// The right to a region, for as long as its slot bears the stamp.
    PackedKey {
        context: u64,
        slot: u32,
        generation: u64,
        base: u64,
        length: u64,
        rights: u8,
        /// Where a neighbour finds the region and its context's key table, if it can map them.
        memory: MemoryName,
        table: MemoryName,
        /// What adapters need to reach the region.
        rkeys: RKeys,
        /// A bit for each port whose adapter may carry out atomics.
        atomic_ports: u8,
    }
}

pub const PACKED_KEY: usize = ENVELOPE + PackedKey::SIZE;

impl PackedKey {
    pub const MAGIC: [u8; 3] = *b"FLk";

    /// The key to a region that only messages reach.
    pub fn of_region(slot: u32, generation: u64, memory: *mut [u8], rights: Rights) -> PackedKey {
        let (base, length) = (memory.expose_provenance() as u64, memory.len() as u64);
        PackedKey { slot, generation, base, length, rights: rights.bits(), ..PackedKey::default() }
    }

    pub fn is_mappable(&self) -> bool {
        self.memory.kind != 0 && self.table.kind != 0
    }

    pub fn pack(self) -> [u8; PACKED_KEY] {
        let mut packed = [0; PACKED_KEY];
        Filler(&mut packed[ENVELOPE..]).put(self);
        seal(Self::MAGIC, &mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Result<PackedKey, Flaw> {
        open(Self::MAGIC, packed)?.take().ok_or(Flaw::Damaged)
    }
}
