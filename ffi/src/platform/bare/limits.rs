//! What a firmware may hold at a time, and the arena that this comes to.

use ferrolane_core::bare::{Arena, Limits};
use ferrolane_core::regions::KeySlot;
use ferrolane_core::wire::LONGEST_KEY;

use super::children::Entry;
use super::worker::Firmware;
use super::{ADDRESS_ROOM, Key, Region, heap, shared_link};
use crate::ucp::context::Context;

/// The most that exists at one time. A call that would pass a limit gives an error, and works again
/// once something was freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ferrolane_limits_t {
    /// Zero stands for one. The fields from here to `message_bytes` hold for each worker.
    pub workers: u16,
    pub links: u16,
    /// A peer's stream data, or its active message that wants a reply, makes one ahead of yours.
    pub endpoints: u16,
    /// Operations in flight, and requests that were not freed.
    pub requests: u16,
    /// The `request_size` that is passed to `ucp_init`.
    pub request_size: u16,
    pub am_handlers: u16,
    /// For messages that wait in the library: at least 1280. When it is full, their senders wait.
    pub message_bytes: u32,
    /// Handles from `ucp_mem_map`, each with one packed key.
    pub regions: u16,
    /// Keys from `ucp_ep_rkey_unpack`.
    pub remote_keys: u16,
}

impl ferrolane_limits_t {
    pub(super) fn workers(&self) -> usize {
        self.workers.max(1).into()
    }

    pub(super) fn handles(&self) -> usize {
        self.workers() + usize::from(self.regions)
    }

    pub(super) fn of_worker(&self) -> Limits {
        Limits {
            links: self.links.into(),
            endpoints: self.endpoints.into(),
            requests: self.requests.into(),
            request_size: self.request_size.into(),
            am_handlers: self.am_handlers.into(),
            message_bytes: self.message_bytes as usize,
        }
    }

    pub(super) fn arena_size(&self) -> Option<usize> {
        let (worker, regions) = (self.of_worker(), usize::from(self.regions));
        // Within these bounds one worker's sum cannot overflow.
        let largest =
            [worker.links * worker.endpoints, worker.requests * (worker.request_size / 16)];
        if largest.into_iter().any(|product| product > 1 << 20) || worker.message_bytes > 1 << 30 {
            return None;
        }
        let address = heap::footprint(ADDRESS_ROOM);
        let each = worker.arena_size::<Firmware>()
            + worker.links * (shared_link::PORT_SIZE + address)
            + address;
        let common = Arena::OVERHEAD
            + Arena::footprint(size_of::<Context>())
            + heap::footprint(regions * size_of::<KeySlot>())
            + heap::footprint(self.handles() * size_of::<Entry>())
            + regions * (Arena::footprint(size_of::<Region>()) + heap::footprint(LONGEST_KEY))
            + usize::from(self.remote_keys) * Arena::footprint(size_of::<Key>());
        each.checked_mul(self.workers())?.checked_add(common)
    }
}

/// The bytes of arena that suffice for one context within these limits, or `SIZE_MAX` if none
/// would. Generic datatypes and `UCP_MEM_MAP_ALLOCATE` draw on what an arena has beyond that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_arena_size(limits: *const ferrolane_limits_t) -> usize {
    // SAFETY: it is null or valid.
    unsafe { limits.as_ref() }.and_then(ferrolane_limits_t::arena_size).unwrap_or(usize::MAX)
}
