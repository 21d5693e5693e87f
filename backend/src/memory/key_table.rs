//! The memory of a context's key table. Local peers map it to validate their own accesses.
#![allow(unsafe_code)]

use std::io;
use std::sync::{Arc, Weak};

use ferrolane_core::regions::{KeySlot, Regions};
use ferrolane_core::wire::MemoryName;

use crate::os::memory::Mapping;
use crate::os::shared::Shared;

/// The most regions that a context can have at once. Only used slots take memory.
pub const SLOTS: usize = 1 << 18;
const BYTES: usize = SLOTS * size_of::<KeySlot>();

pub struct KeyTable {
    pub regions: Regions,
    pub memory: Shared,
    pub name: MemoryName,
    pub view: KeyView,
}

impl KeyTable {
    pub fn create(is_shared: bool) -> io::Result<KeyTable> {
        let (memory, mapping) = if is_shared {
            Shared::create_or_private(c"ferrolane-keys", BYTES)?
        } else {
            (Shared::Private, Mapping::private(BYTES)?)
        };
        memory.forbid_new_writers();
        let slots = std::ptr::NonNull::slice_from_raw_parts(mapping.start().cast(), SLOTS);
        // SAFETY: the memory is new, and the mapping is dropped after the table.
        let regions = unsafe { Regions::new(slots) };
        Ok(KeyTable { regions, name: memory.name(), memory, view: KeyView(mapping.into()) })
    }
}

/// A read-only view of a key table.
#[derive(Clone)]
pub struct KeyView(Arc<Mapping>);

impl KeyView {
    pub fn open(memory: &Shared) -> io::Result<KeyView> {
        Ok(KeyView(memory.map(BYTES, false)?.into()))
    }

    pub fn downgrade(&self) -> Weak<Mapping> {
        Arc::downgrade(&self.0)
    }

    pub fn upgrade(view: &Weak<Mapping>) -> Option<KeyView> {
        view.upgrade().filter(|mapping| mapping.length() >= BYTES).map(KeyView)
    }

    #[inline]
    pub fn slots(&self) -> &[KeySlot] {
        // SAFETY: the mapping holds `SLOTS` slots, and the core only loads from the slots of a
        // view.
        unsafe { std::slice::from_raw_parts(self.0.start().cast().as_ptr(), SLOTS) }
    }
}
