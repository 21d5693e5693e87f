//! The workers and memory handles of each context, so that those left at its end go with it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ferrolane::internal::Region;
use ferrolane_core::wire::PackedKey;

use crate::abi::*;
use crate::ucp::worker::ucp_worker_destroy;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Worker,
    Memory,
}

/// By the address of each handle, with the address of its context.
fn all() -> MutexGuard<'static, BTreeMap<usize, (usize, Kind)>> {
    static ALL: Mutex<BTreeMap<usize, (usize, Kind)>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn add<T>(context: ucp_context_h, handle: *mut T, kind: Kind) {
    all().insert(handle.expose_provenance(), (context.addr(), kind));
}

pub(crate) fn remove<T>(handle: *mut T) {
    all().remove(&handle.addr());
}

/// Whether a memory handle of this process has this key.
pub(crate) fn has_key(key: &PackedKey) -> bool {
    all().iter().filter(|(_, (_, kind))| matches!(kind, Kind::Memory)).any(|(&handle, _)| {
        // SAFETY: a handle is removed, under the same lock, before it is freed.
        unsafe { &*std::ptr::with_exposed_provenance::<Region>(handle) }.key() == *key
    })
}

/// # Safety
/// The caller gives up the context and all that belongs to it.
pub(crate) unsafe fn end(context: ucp_context_h) {
    let mut left = Vec::new();
    all().retain(|&handle, &mut (owner, kind)| {
        left.extend((owner == context.addr()).then_some((handle, kind)));
        owner != context.addr()
    });
    for (handle, kind) in left {
        let handle = std::ptr::with_exposed_provenance_mut::<()>(handle);
        // SAFETY: the handle is live, and of that kind.
        unsafe {
            match kind {
                Kind::Worker => ucp_worker_destroy(handle.cast()),
                Kind::Memory => Box::from_raw(handle.cast::<Region>()).withdraw(),
            }
        }
    }
}
