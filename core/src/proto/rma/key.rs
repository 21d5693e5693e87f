//! Remote keys, as their origin checks them.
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
    /// While the key is used, `slot` lives, and the region is at `base` if `slot` bears its stamp.
    pub unsafe fn mapped(packed: PackedKey, base: *mut u8, slot: &KeySlot) -> RemoteKey {
        RemoteKey { packed, mapping: Some(Mapping { base, slot: slot.into() }) }
    }

    /// Where a remote address can be read and written from here.
    pub fn pointer(&self, address: u64) -> Result<*mut u8> {
        let place = self.place(address).ok_or(Status::UNREACHABLE)?;
        let inside = contains(self.packed.base, self.packed.length, address, 1);
        inside.then_some(place).ok_or(Status::INVALID_ADDR)
    }

    /// Checks an access against the key, and returns its place here if the region is mapped.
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

    /// The place of an access that is allowed, mapped, and free to go ahead of everything.
    #[inline(always)]
    pub(super) fn place_at_hand<P: Platform>(
        &self,
        endpoint: &Endpoint<P>,
        address: u64,
        length: usize,
        needed: Rights,
    ) -> Option<*mut u8> {
        let unfenced = endpoint.rma.is_unfenced(endpoint.stack().fences.get());
        let clear =
            unfenced && endpoint.refusal().is_none() && self.allows(address, length, needed);
        if clear { self.place(address) } else { None }
    }

    #[inline(always)]
    fn allows(&self, address: u64, length: usize, needed: Rights) -> bool {
        let PackedKey { generation, base, length: size, rights, .. } = self.packed;
        // SAFETY: promised to `mapped`.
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
