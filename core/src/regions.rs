//! Registered memory: the table that gives remote keys their bounds, rights and lifetime.
//!
//! The workers of a context share it across threads, and local peers map it read-only. Once
//! `remove` has returned, no access that went through the table takes effect any more.
#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use spin::mutex::SpinMutex;

pub use crate::wire::Rights;
use crate::wire::{PackedKey, Target};
use crate::{Result, Status};

/// One region's entry. Its generation is `secret` and `live` together: two words, for machines
/// without 64-bit atomics.
#[derive(Default)]
#[repr(C)]
pub struct KeySlot {
    /// Zero while the slot is free.
    live: AtomicU32,
    secret: AtomicU32,
    /// How many accesses are in progress. `remove` waits for them.
    pins: AtomicU32,
    /// The rights, or the next free slot while this one is free.
    rights: AtomicU32,
    base: AtomicUsize,
    length: AtomicUsize,
}

/// Whether `length` bytes at `address` lie inside a region.
#[inline]
pub(crate) fn contains(base: u64, size: u64, address: u64, length: u64) -> bool {
    let offset = address.wrapping_sub(base);
    offset <= size && length <= size - offset
}

impl KeySlot {
    #[inline]
    pub(crate) fn has_generation(&self, generation: u64) -> bool {
        let live = self.live.load(Ordering::SeqCst);
        live != 0
            && u64::from(self.secret.load(Ordering::Relaxed)) << 32 | u64::from(live) == generation
    }

    /// Whether a key claims no more than the region in this slot grants.
    pub fn describes(&self, key: &PackedKey) -> bool {
        let target = Target { slot: key.slot, generation: key.generation, address: key.base };
        self.base.load(Ordering::Relaxed) as u64 == key.base
            && self.allows(target, key.length, Rights::from_bits_truncate(key.rights)).is_ok()
    }

    #[inline]
    pub(crate) fn allows(&self, target: Target, length: u64, needed: Rights) -> Result {
        let allowed = self.has_generation(target.generation) && {
            let rights = Rights::from_bits_truncate(self.rights.load(Ordering::Relaxed) as u8);
            let [base, size] = [&self.base, &self.length].map(|w| w.load(Ordering::Relaxed) as u64);
            rights.contains(needed) && contains(base, size, target.address, length)
        };
        if allowed { Ok(()) } else { Err(Status::INVALID_ADDR) }
    }
}

const NO_SLOT: u32 = u32::MAX;

struct FreeSlots {
    never_used: u32,
    freed: u32,
    counter: u32,
}

pub struct Regions {
    slots: NonNull<[KeySlot]>,
    free: SpinMutex<FreeSlots>,
}

// SAFETY: the slots outlive the table, and belong to no thread.
unsafe impl Send for Regions {}
// SAFETY: the slots hold only atomics, and the rest is behind the lock.
unsafe impl Sync for Regions {}

impl Regions {
    /// # Safety
    /// The slots are zeroed, and outlive the table.
    pub unsafe fn new(slots: NonNull<[KeySlot]>) -> Regions {
        let free = FreeSlots { never_used: 0, freed: NO_SLOT, counter: 0 };
        Regions { slots, free: SpinMutex::new(free) }
    }

    pub fn slots(&self) -> &[KeySlot] {
        // SAFETY: `new` requires initialised slots that outlive the table.
        unsafe { self.slots.as_ref() }
    }

    /// Returns the region's slot and generation.
    ///
    /// # Safety
    /// Peers may access the memory as `rights` allow until the region is removed.
    pub unsafe fn add(&self, memory: *mut [u8], rights: Rights, secret: u32) -> Result<(u32, u64)> {
        let mut free = self.free.lock();
        let reused = free.freed != NO_SLOT;
        let index = if reused { free.freed } else { free.never_used };
        let slot = self.slots().get(index as usize).ok_or(Status::EXCEEDS_LIMIT)?;
        if reused {
            free.freed = slot.rights.load(Ordering::Relaxed);
        } else {
            free.never_used += 1;
        }
        free.counter = free.counter.wrapping_add(1).max(1);
        slot.base.store(memory.expose_provenance(), Ordering::Relaxed);
        slot.length.store(memory.len(), Ordering::Relaxed);
        slot.rights.store(rights.bits().into(), Ordering::Relaxed);
        slot.secret.store(secret, Ordering::Relaxed);
        slot.live.store(free.counter, Ordering::SeqCst);
        Ok((index, u64::from(secret) << 32 | u64::from(free.counter)))
    }

    /// `stop_local_peers` runs when no new access can start, before the slot can be reused.
    pub fn remove(&self, index: u32, stop_local_peers: impl FnOnce()) {
        let Some(slot) = self.slots().get(index as usize) else { return };
        if slot.live.swap(0, Ordering::SeqCst) == 0 {
            return;
        }
        while slot.pins.load(Ordering::SeqCst) != 0 {
            core::hint::spin_loop();
        }
        stop_local_peers();
        let mut free = self.free.lock();
        slot.rights.store(core::mem::replace(&mut free.freed, index), Ordering::Relaxed);
    }

    /// Runs `access` on the target's address while the region cannot be removed.
    #[inline]
    pub(crate) fn with<R>(
        &self,
        target: Target,
        length: u64,
        needed: Rights,
        access: impl FnOnce(*mut u8) -> R,
    ) -> Result<R> {
        let slot = self.slots().get(target.slot as usize).ok_or(Status::INVALID_ADDR)?;
        slot.pins.fetch_add(1, Ordering::SeqCst);
        let address = core::ptr::with_exposed_provenance_mut(target.address as usize);
        let result = match slot.allows(target, length, needed) {
            Ok(()) => Ok(access(address)),
            Err(status) => Err(status),
        };
        slot.pins.fetch_sub(1, Ordering::Release);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_inside_only_if_both_its_ends_are() {
        assert!(contains(100, 10, 100, 10) && contains(100, 10, 110, 0));
        for (address, length) in [(99, 1), (101, 10), (111, 0), (105, u64::MAX), (u64::MAX, 102)] {
            assert!(!contains(100, 10, address, length), "{length} bytes at {address}");
        }
    }

    #[test]
    fn a_key_gives_only_its_rights_and_does_not_open_the_next_region_in_its_slot() {
        let (slots, mut memory) = ([KeySlot::default()], [0_u8; 8]);
        let memory: *mut [u8] = &raw mut memory;
        // SAFETY: the slots are zeroed, and declared before the table.
        let regions = unsafe { Regions::new(slots[..].into()) };
        // SAFETY: no access below touches the memory.
        let add = || unsafe { regions.add(memory, Rights::READ, 7) };
        let access = |(slot, generation), rights| {
            let target = Target { slot, generation, address: memory.addr() as u64 };
            regions.with(target, 8, rights, drop)
        };
        let old = add().unwrap();
        assert_eq!(access(old, Rights::READ), Ok(()));
        assert_eq!(access(old, Rights::WRITE), Err(Status::INVALID_ADDR));
        assert_eq!(add(), Err(Status::EXCEEDS_LIMIT));
        regions.remove(old.0, || {});
        assert_eq!(access(old, Rights::READ), Err(Status::INVALID_ADDR));
        let new = add().unwrap();
        assert_eq!(access(new, Rights::READ), Ok(()));
        assert_eq!(access(old, Rights::READ), Err(Status::INVALID_ADDR));
    }
}
