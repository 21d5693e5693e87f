//! Registered memory: the table that gives remote keys their bounds, rights and lifetime.
//!
//! The workers of a context share it across threads, and neighbours map it to read. Once `remove`
//! has returned, no access that went through the table takes effect any more.
#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use spin::mutex::SpinMutex;

pub use crate::wire::Rights;
use crate::wire::{PackedKey, Target};
use crate::{Result, Status};

/// All zero while it is free. A stamp is two words, for machines without wider atomics.
#[derive(Default)]
#[repr(C)]
pub struct KeySlot {
    live: AtomicU32,
    secret: AtomicU32,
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

struct Vacancies {
    never_used: u32,
    freed: u32,
    counter: u32,
}

pub struct Regions {
    slots: NonNull<[KeySlot]>,
    vacancies: SpinMutex<Vacancies>,
}

// SAFETY: the slots are atomics, and the rest is behind the lock.
unsafe impl Send for Regions {}
// SAFETY: as above.
unsafe impl Sync for Regions {}

impl Regions {
    /// # Safety
    /// The slots are zeroed, and outlive the table.
    pub unsafe fn new(slots: NonNull<[KeySlot]>) -> Regions {
        let vacancies = Vacancies { never_used: 0, freed: NO_SLOT, counter: 0 };
        Regions { slots, vacancies: SpinMutex::new(vacancies) }
    }

    pub fn slots(&self) -> &[KeySlot] {
        // SAFETY: promised to `new`.
        unsafe { self.slots.as_ref() }
    }

    /// Returns the region's slot and stamp.
    ///
    /// # Safety
    /// Peers may access the memory as `rights` allow until the region is removed.
    pub unsafe fn add(&self, memory: *mut [u8], rights: Rights, secret: u32) -> Result<(u32, u64)> {
        let mut vacancies = self.vacancies.lock();
        let reused = vacancies.freed != NO_SLOT;
        let index = if reused { vacancies.freed } else { vacancies.never_used };
        let slot = self.slots().get(index as usize).ok_or(Status::EXCEEDS_LIMIT)?;
        if reused {
            vacancies.freed = slot.rights.load(Ordering::Relaxed);
        } else {
            vacancies.never_used += 1;
        }
        vacancies.counter = vacancies.counter.wrapping_add(1).max(1);
        slot.base.store(memory.expose_provenance(), Ordering::Relaxed);
        slot.length.store(memory.len(), Ordering::Relaxed);
        slot.rights.store(rights.bits().into(), Ordering::Relaxed);
        slot.secret.store(secret, Ordering::Relaxed);
        slot.live.store(vacancies.counter, Ordering::SeqCst);
        Ok((index, u64::from(secret) << 32 | u64::from(vacancies.counter)))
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
        let mut vacancies = self.vacancies.lock();
        slot.rights.store(core::mem::replace(&mut vacancies.freed, index), Ordering::Relaxed);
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
        let result = slot.allows(target, length, needed).map(|()| access(address));
        slot.pins.fetch_sub(1, Ordering::Release);
        result
    }
}
