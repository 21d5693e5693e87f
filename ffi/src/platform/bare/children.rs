//! The workers and memory handles of each context, so that those left at its end go with it.

use core::cell::Cell;

use ferrolane_core::wire::PackedKey;

use super::Region;
use super::board::setup;
use super::heap::Box;
use crate::abi::*;
use crate::ucp::worker::ucp_worker_destroy;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Worker,
    Memory,
}

/// There is one for each worker and region that the limits allow. A free one has no handle.
pub(super) struct Entry {
    handle: Cell<*mut ()>,
    context: Cell<ucp_context_h>,
    is_memory: Cell<bool>,
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    setup().map_or(&[][..], |setup| setup.handles).iter()
}

fn in_use() -> impl Iterator<Item = &'static Entry> {
    entries().filter(|entry| !entry.handle.get().is_null())
}

pub(super) fn count_workers() -> usize {
    in_use().filter(|entry| !entry.is_memory.get()).count()
}

pub fn add<T>(context: ucp_context_h, handle: *mut T, kind: Kind) {
    if let Some(entry) = entries().find(|entry| entry.handle.get().is_null()) {
        entry.handle.set(handle.cast());
        entry.context.set(context);
        entry.is_memory.set(kind == Kind::Memory);
    }
}

pub fn remove<T>(handle: *mut T) {
    entries().find(|entry| entry.handle.get() == handle.cast()).map(|entry| entry.handle.take());
}

/// Whether a memory handle of this board has this key.
pub fn has_key(key: &PackedKey) -> bool {
    let mut regions = in_use().filter(|entry| entry.is_memory.get());
    // SAFETY: a handle is removed before it is freed.
    regions.any(|entry| unsafe { &*entry.handle.get().cast::<Region>() }.key() == *key)
}

/// # Safety
/// The caller gives up the context and all that belongs to it.
pub unsafe fn end(context: ucp_context_h) {
    for entry in in_use().filter(|entry| entry.context.get() == context) {
        let handle = entry.handle.take();
        // SAFETY: the handle is live, and of that kind.
        unsafe {
            if entry.is_memory.get() {
                drop(Box::from_raw(handle.cast::<Region>()));
            } else {
                ucp_worker_destroy(handle.cast());
            }
        }
    }
}
