//! The memory of a context's key table, which neighbours map to check their own accesses.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;

use ferrolane_core::regions::{KeySlot, Regions};

use crate::sys::memory::{Mapping, forbid_new_writers, sealed_file};

/// The most regions that a context can have at once. Only used slots take memory.
pub const SLOTS: usize = 1 << 18;
const BYTES: usize = SLOTS * size_of::<KeySlot>();

pub struct KeyTable {
    pub regions: Regions,
    pub file: OwnedFd,
    _mapping: Mapping,
}

impl KeyTable {
    pub fn create() -> io::Result<KeyTable> {
        let file = sealed_file(c"ferrolane-keys", BYTES)?;
        let mapping = Mapping::of_file(&file, BYTES, true)?;
        forbid_new_writers(&file);
        let slots = std::ptr::NonNull::slice_from_raw_parts(mapping.start().cast(), SLOTS);
        // SAFETY: the file is new, and the mapping is dropped after the table.
        Ok(KeyTable { regions: unsafe { Regions::new(slots) }, file, _mapping: mapping })
    }
}

/// A neighbour's table, which can only be read.
pub struct KeyView(Mapping);

impl KeyView {
    pub fn open(file: &OwnedFd) -> io::Result<KeyView> {
        Mapping::of_file(file, BYTES, false).map(KeyView)
    }

    #[inline]
    pub fn slots(&self) -> &[KeySlot] {
        // SAFETY: the mapping is long enough, and the core only loads from a neighbour's slots.
        unsafe { std::slice::from_raw_parts(self.0.start().cast().as_ptr(), SLOTS) }
    }
}
