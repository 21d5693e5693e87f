//! Memory that peers may access.
#![allow(unsafe_code)]

use std::io;

use std::sync::{Arc, OnceLock};

use ferrolane_core::regions::Rights;
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Result, Status};

use super::Registry;
use super::key_table::SLOTS;
use crate::log;
use crate::os::memory::{self, Mapping, Placement};
use crate::os::shared::Shared;
use crate::os::{locked, process};

/// What a region needs of its context, which knows the transports.
pub trait RegionOwner {
    /// A region's registrations with the devices. Dropping them ends the devices' access.
    type Registrations;

    fn registry(&self) -> &Registry;

    /// # Safety
    /// Peers may access the memory as `rights` allow until the result is dropped.
    unsafe fn register(&self, memory: *mut [u8], rights: Rights) -> Self::Registrations;

    /// Adds the devices' remote keys to a packed key.
    fn add_rkeys(registrations: &Self::Registrations, key: PackedKey) -> PackedKey;

    /// Returns once no CMA write to the region in this slot can land.
    fn revoke_writes(&self, slot: u32);

    /// Whether this process is a forked child of the one that made the context.
    fn is_inherited(&self) -> bool;
}

/// Registered memory. Once it is dropped, no peer writes the memory and no get of it succeeds.
pub struct Region<C: RegionOwner> {
    key: PackedKey,
    /// Made when the first key is packed, since a region that is only used locally needs none.
    registrations: OnceLock<C::Registrations>,
    context: Arc<C>,
    mapping: Option<Mapping>,
}

impl<C: RegionOwner> Region<C> {
    /// # Safety
    /// The memory can be accessed as `rights` allow until the region is dropped.
    pub unsafe fn register(
        context: &Arc<C>,
        start: *mut u8,
        length: usize,
        rights: Rights,
    ) -> Result<Self> {
        let (registry, memory) =
            (context.registry(), std::ptr::slice_from_raw_parts_mut(start, length));
        // SAFETY: the caller keeps the memory accessible until `drop`, which removes it from the
        // table.
        let added = unsafe { registry.keys.regions.add(memory, rights, process::random() as u32) };
        let (slot, generation) = added
            .inspect_err(|_| log!(Error, "a context holds at most {SLOTS} regions; unmap some"))?;
        let key = PackedKey {
            context: registry.context,
            ..PackedKey::of_region(slot, generation, memory, rights)
        };
        Ok(Region { key, registrations: OnceLock::new(), context: context.clone(), mapping: None })
    }

    /// Allocates zeroed memory. Local peers can map it, unless descriptors are scarce.
    pub fn allocate(
        context: &Arc<C>,
        length: usize,
        placement: Placement,
        rights: Rights,
    ) -> Result<Self> {
        if length == 0 {
            // SAFETY: there is nothing to access.
            return unsafe {
                Region::register(context, placement.fixed_at.unwrap_or_default(), 0, rights)
            };
        }
        let refuse = |error: io::Error| log::failure(&format!("allocate {length} bytes"), &error);
        // A memfd can be created at any size, so a private mapping first tests that the memory
        // exists.
        drop(Mapping::private(length).map_err(refuse)?);
        // Each memfd takes a descriptor, and the program and its connections need most of those.
        let registry = context.registry();
        let affordable = locked(&registry.files).len() < process::descriptor_limit() / 4;
        let shared = (registry.is_shared && affordable)
            .then(|| Shared::create(c"ferrolane-region", length, placement).ok());
        let (memory, mapping) = match shared.flatten() {
            Some(shared) => shared,
            None => (Shared::Private, Mapping::new(None, length, true, placement).map_err(refuse)?),
        };
        // SAFETY: the region keeps the mapping.
        let mut region =
            unsafe { Region::register(context, mapping.start().as_ptr(), length, rights) }?;
        region.mapping = Some(mapping);
        if !matches!(memory, Shared::Private) {
            (region.key.memory, region.key.table) = (memory.name(), registry.keys.name);
            locked(&registry.files).insert((region.key.slot, region.key.generation), memory.into());
        }
        Ok(region)
    }

    /// Closes the memory to peers, and leaves it to a program that may still be using it.
    pub fn withdraw(mut self) {
        std::mem::forget(self.mapping.take());
    }

    pub fn address(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.key.base as usize)
    }

    pub fn length(&self) -> usize {
        self.key.length as usize
    }

    pub fn key(&self) -> PackedKey {
        let memory = std::ptr::slice_from_raw_parts_mut(self.address(), self.length());
        let rights = Rights::from_bits_truncate(self.key.rights);
        // SAFETY: the memory stays accessible while the region lives, and the region owns the
        // result.
        let register = || unsafe { self.context.register(memory, rights) };
        C::add_rkeys(self.registrations.get_or_init(register), self.key)
    }

    pub fn lock_pages(&self) -> Result {
        memory::lock_pages(self.address(), self.length()).map_err(|error| {
            log!(Error, "cannot lock {} bytes in memory: {error}; raise ulimit -l", self.length());
            Status::NO_MEMORY
        })
    }

    pub fn will_need(&self, start: *mut u8, length: usize) {
        memory::will_need(start, length);
    }
}

impl<C: RegionOwner> Drop for Region<C> {
    fn drop(&mut self) {
        let Registry { keys, files, .. } = self.context.registry();
        if self.context.is_inherited() {
            _ = std::mem::ManuallyDrop::new(self.registrations.take());
        } else {
            locked(files).remove(&(self.key.slot, self.key.generation));
            keys.regions.remove(self.key.slot, || self.context.revoke_writes(self.key.slot));
        }
    }
}
