//! Memory that peers may access.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use ferrolane_core::link::Permit;
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Result, Status};

use crate::internal::Context;
use crate::log;
use crate::os::memory::{self, Mapping, Placement};
use crate::os::process;
use crate::os::shared::Shared;
use crate::transport::shm::keys::SLOTS;
use crate::transport::shm::revoke;
use crate::transport::shm::segment::Segment;
use crate::transport::verbs;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a context's neighbours have to do with its memory.
#[derive(Default)]
pub struct Allocations {
    shared: Mutex<HashMap<(u32, u64), Arc<Shared>>>,
    /// By the worker whose lanes they are.
    neighbours: Mutex<HashMap<u64, Vec<Weak<Segment>>>>,
}

impl Allocations {
    pub fn memory_of(&self, slot: u32, stamp: u64) -> Option<Arc<Shared>> {
        locked(&self.shared).get(&(slot, stamp)).cloned()
    }

    pub fn add_neighbour(&self, worker: u64, segment: &Arc<Segment>) {
        let mut neighbours = locked(&self.neighbours);
        let segments = neighbours.entry(worker).or_default();
        if segments.len() == segments.capacity() {
            segments.retain(|known| known.strong_count() > 0);
            // As many additions as are left must pass before the next sweep.
            segments.reserve(segments.len());
        }
        segments.push(Arc::downgrade(segment));
    }

    fn revoke_puts(&self, slot: u32) {
        let is_writing =
            |segment: &Arc<Segment>| segment.theirs().board.copying.load(SeqCst) % 2 == 1;
        let writing: Vec<_> = {
            let neighbours = locked(&self.neighbours);
            neighbours.values().flatten().filter_map(Weak::upgrade).filter(is_writing).collect()
        };
        revoke::writes(writing, Some(Permit::Key(slot)));
    }

    /// Ends the copies of a worker's neighbours for good, with one deadline for all of them.
    pub fn shut_out_neighbours(&self, worker: u64) {
        let known = locked(&self.neighbours).get(&worker).cloned().unwrap_or_default();
        let segments: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
        segments.iter().for_each(|segment| segment.shut());
        revoke::writes(segments, None);
        let mut neighbours = locked(&self.neighbours);
        // The service thread may have added one meanwhile.
        if neighbours
            .get(&worker)
            .is_some_and(|now| now.last().map(Weak::as_ptr) == known.last().map(Weak::as_ptr))
        {
            neighbours.remove(&worker);
        }
    }
}

/// Once it is dropped, no peer writes the memory any more, and no get of it succeeds.
pub struct Region {
    key: PackedKey,
    /// Made for the first key, since a region that is only used locally needs none.
    exposure: OnceLock<verbs::Exposure>,
    context: Arc<Context>,
    mapping: Option<Mapping>,
}

impl Region {
    /// # Safety
    /// The memory can be accessed as `rights` allow until the region is dropped.
    pub unsafe fn register(
        context: &Arc<Context>,
        start: *mut u8,
        length: usize,
        rights: Rights,
    ) -> Result<Region> {
        let memory = std::ptr::slice_from_raw_parts_mut(start, length);
        // SAFETY: promised by the caller.
        let added = unsafe { context.keys.regions.add(memory, rights, process::random() as u32) };
        let (slot, stamp) = added
            .inspect_err(|_| log!(Error, "a context holds at most {SLOTS} regions; unmap some"))?;
        let key =
            PackedKey { context: context.id, ..PackedKey::of_region(slot, stamp, memory, rights) };
        Ok(Region { key, exposure: OnceLock::new(), context: context.clone(), mapping: None })
    }

    /// Zeroed memory, which neighbours can map if descriptors allow.
    pub fn allocate(
        context: &Arc<Context>,
        length: usize,
        placement: Placement,
        rights: Rights,
    ) -> Result<Region> {
        if length == 0 {
            // SAFETY: there is nothing to access.
            return unsafe {
                Region::register(context, placement.fixed_at.unwrap_or_default(), 0, rights)
            };
        }
        let refuse = |error: io::Error| log::failure(&format!("allocate {length} bytes"), &error);
        // A memory file promises any size, so the kernel is first asked whether it has that much.
        drop(Mapping::private(length).map_err(refuse)?);
        // Each file is a descriptor, and the program and its connections need most of those.
        let affordable =
            locked(&context.allocations.shared).len() < process::descriptor_limit() / 4;
        let shared = (context.config.transports.shm && affordable)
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
            (region.key.memory, region.key.table) = (memory.name(), context.keys.name);
            locked(&context.allocations.shared)
                .insert((region.key.slot, region.key.stamp), memory.into());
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
        let Context { ports, config, .. } = &*self.context;
        let memory = std::ptr::slice_from_raw_parts_mut(self.address(), self.length());
        let rights = Rights::from_bits_truncate(self.key.rights);
        // SAFETY: promised to `register`.
        let exposure =
            self.exposure.get_or_init(|| unsafe { ports.expose(config, memory, rights) });
        PackedKey { grants: exposure.grants(), atomic_ports: exposure.atomic_ports, ..self.key }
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

impl Drop for Region {
    fn drop(&mut self) {
        let Context { keys, allocations, .. } = &*self.context;
        if self.context.is_inherited() {
            _ = std::mem::ManuallyDrop::new(self.exposure.take());
        } else {
            locked(&allocations.shared).remove(&(self.key.slot, self.key.stamp));
            keys.regions.remove(self.key.slot, || allocations.revoke_puts(self.key.slot));
        }
    }
}
