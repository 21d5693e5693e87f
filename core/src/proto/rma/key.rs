//! Remote keys, and the checks that the origin of an access makes with them.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use crate::proto::endpoint::Endpoint;
use crate::proto::{Platform, Stack};
use crate::regions::{KeySlot, contains};
use crate::wire::{PackedKey, Rights, Target};
use crate::{Result, Status, log};

/// A region as it appears in this process.
#[derive(Clone, Copy)]
struct Mapping {
    base: *mut u8,
    slot: NonNull<KeySlot>,
}

#[derive(Clone, Copy)]
pub struct RemoteKey {
    pub packed: PackedKey,
    mapping: Option<Mapping>,
}

impl RemoteKey {
    pub fn new(packed: PackedKey) -> RemoteKey {
        RemoteKey { packed, mapping: None }
    }

    /// # Safety
    /// While the key is used, `slot` lives, and the region is at `base` as long as `slot` has the
    /// key's generation.
    pub unsafe fn mapped(packed: PackedKey, base: *mut u8, slot: &KeySlot) -> RemoteKey {
        RemoteKey { packed, mapping: Some(Mapping { base, slot: slot.into() }) }
    }

    /// Where a remote address can be read and written from here.
    pub fn pointer(&self, address: u64) -> Result<*mut u8> {
        let place = self.place(address).ok_or(Status::UNREACHABLE)?;
        let inside = contains(self.packed.base, self.packed.length, address, 1);
        inside.then_some(place).ok_or(Status::INVALID_ADDR)
    }

    /// Checks an access against the key, and returns its local pointer if the region is mapped.
    #[inline(always)]
    pub(super) fn check<P: Platform>(
        &self,
        endpoint: &Endpoint<P>,
        address: u64,
        length: usize,
        needed: Rights,
    ) -> Result<(Target, Option<*mut u8>)> {
        if let Some(status) = endpoint.refusal() {
            return Err(status);
        }
        if !self.allows(address, length, needed) {
            return Err(self.refuse(&endpoint.stack(), address, length));
        }
        let PackedKey { slot, generation, .. } = self.packed;
        Ok((Target { slot, generation, address }, self.place(address)))
    }

    /// The local pointer for an access that is allowed, mapped, and behind no fence.
    #[inline(always)]
    pub(super) fn fast_pointer<P: Platform>(
        &self,
        endpoint: &Endpoint<P>,
        address: u64,
        length: usize,
        needed: Rights,
    ) -> Option<*mut u8> {
        let unfenced = endpoint.rma.is_unfenced(endpoint.stack().fences.get());
        let is_ready =
            unfenced && endpoint.refusal().is_none() && self.allows(address, length, needed);
        if is_ready { self.place(address) } else { None }
    }

    #[inline(always)]
    fn allows(&self, address: u64, length: usize, needed: Rights) -> bool {
        let PackedKey { generation, base, length: size, rights, .. } = self.packed;
        // SAFETY: `mapped` requires that the slot lives while the key is used.
        self.mapping
            .is_none_or(|mapping| unsafe { mapping.slot.as_ref() }.has_generation(generation))
            && contains(base, size, address, length as u64)
            && rights & needed.bits() == needed.bits()
    }

    #[inline(always)]
    fn place(&self, address: u64) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.packed.base) as usize;
        self.mapping.map(|mapping| mapping.base.wrapping_add(offset))
    }

    #[cold]
    fn refuse<P: Platform>(&self, stack: &Stack<P>, address: u64, length: usize) -> Status {
        let PackedKey { base, length: size, rights, .. } = self.packed;
        log!(
            stack,
            Error,
            "refused a remote access of {length} bytes at {address:#x}: its key covers {size} bytes \
             at {base:#x} with {:?}, until they are unmapped; use a key that covers the access",
            Rights::from_bits_truncate(rights)
        );
        Status::INVALID_ADDR
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::regions::Regions;

    #[test]
    fn a_key_allows_only_its_range_and_its_rights() {
        let rights = Rights::READ.bits();
        let key = RemoteKey::new(PackedKey { base: 64, length: 8, rights, ..PackedKey::default() });
        assert!(key.allows(64, 8, Rights::READ));
        assert!(!key.allows(63, 1, Rights::READ) && !key.allows(65, 8, Rights::READ));
        assert!(!key.allows(64, 8, Rights::WRITE) && !key.allows(64, 8, Rights::all()));
        assert_eq!(key.pointer(64), Err(Status::UNREACHABLE));
    }

    #[test]
    fn a_mapped_key_translates_addresses_until_its_region_is_removed() {
        let (slots, mut theirs, mut ours) = ([KeySlot::default()], [0_u8; 8], [0_u8; 8]);
        let (memory, here): (*mut [u8], _) = (&raw mut theirs, ours.as_mut_ptr());
        // SAFETY: the slots are zeroed, and they and both arrays outlive the table and the key.
        let (regions, key) = unsafe {
            let regions = Regions::new(slots[..].into());
            let (slot, generation) = regions.add(memory, Rights::all(), 7).unwrap();
            let packed = PackedKey::of_region(slot, generation, memory, Rights::all());
            (regions, RemoteKey::mapped(packed, here, &slots[0]))
        };
        let base = key.packed.base;
        assert_eq!(key.pointer(base + 7), Ok(here.wrapping_add(7)));
        assert_eq!(key.pointer(base + 8), Err(Status::INVALID_ADDR));
        assert!(key.allows(base, 8, Rights::all()));
        regions.remove(key.packed.slot, || {});
        assert!(!key.allows(base, 8, Rights::READ));
    }
}
