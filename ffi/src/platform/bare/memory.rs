//! Memory that peers may access, and the keys to theirs. Every access is a message.

use core::ffi::c_void;
use core::ops::Deref;
use core::ptr::null_mut;

use ferrolane_core::regions::Rights;
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{RemoteKey, Result, Status};

use super::board::Setup;
use super::context::Shared;
use super::{Endpoint, heap, log};

pub struct Region {
    key: PackedKey,
    setup: &'static Setup,
    /// Null unless the memory is the library's.
    block: *mut c_void,
}

impl Region {
    /// # Safety
    /// The memory can be accessed as `rights` allow until the region is dropped.
    pub unsafe fn register(
        context: &Shared,
        start: *mut u8,
        length: usize,
        rights: Rights,
    ) -> Result<Region> {
        let (setup, memory) = (context.setup, core::ptr::slice_from_raw_parts_mut(start, length));
        // SAFETY: the memory stays accessible until the region is dropped, which removes it.
        let key = unsafe { setup.regions.add(memory, rights, setup.random()) }
            .inspect_err(|_| log!(Error, "no more memory can be mapped; raise the limit `regions`"))
            .map(|(slot, generation)| PackedKey::of_region(slot, generation, memory, rights))?;
        Ok(Region { key, setup, block: null_mut() })
    }

    pub fn address(&self) -> *mut u8 {
        core::ptr::with_exposed_provenance_mut(self.key.base as usize)
    }

    pub fn length(&self) -> usize {
        self.key.length as usize
    }

    pub fn key(&self) -> PackedKey {
        self.key
    }

    /// A board's memory is always present.
    pub fn lock_pages(&self) -> Result {
        Ok(())
    }

    pub fn will_need(&self, _start: *mut u8, _length: usize) {}
}

impl Drop for Region {
    fn drop(&mut self) {
        self.setup.regions.remove(self.key.slot, || {});
        // SAFETY: it is null or the region's own, and no peer reaches it any more.
        unsafe { heap::free(self.block) };
    }
}

/// There are no pages, so nothing can be placed.
pub fn is_page_start(_: *mut u8) -> bool {
    false
}

pub unsafe fn allocate(
    context: &Shared,
    length: usize,
    _place: Option<*mut u8>,
    _populate: bool,
    rights: Rights,
) -> Result<Region> {
    let block = heap::zeroed(length);
    if block.is_null() {
        return Err(Status::NO_MEMORY);
    }
    // SAFETY: the block is new, and the region keeps it.
    unsafe {
        let region = Region::register(context, block.cast(), length, rights);
        let mut region = region.inspect_err(|_| heap::free(block))?;
        region.block = block;
        Ok(region)
    }
}

pub struct Key(RemoteKey);

impl Key {
    pub fn latest(&self) -> &RemoteKey {
        self
    }

    pub fn open(_: &Endpoint, packed: PackedKey) -> Key {
        Key(RemoteKey::new(packed))
    }
}

impl Deref for Key {
    type Target = RemoteKey;

    fn deref(&self) -> &RemoteKey {
        &self.0
    }
}
