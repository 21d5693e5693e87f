//! Remote keys. If a local peer's region can be mapped, RMA on it is plain loads and stores.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ferrolane_core::wire::{Address, PackedKey};
use ferrolane_core::{RemoteKey, Result, Status};

use super::Endpoint;
use crate::log::usage_marker;
use crate::memory::key_table::KeyView;
use crate::os::memory::Mapping;
use crate::transport::describe;
use crate::transport::shm::{RegionMapper, map_region};
use crate::{log, os};

/// It may outlive its endpoint and its worker.
pub struct Key {
    key: RemoteKey,
    _memory: Option<(KeyView, Option<Mapping>)>,
    postponed: Option<Box<Postponed>>,
}

/// A mapping that failed when the key was opened, perhaps because its owner was stopped.
struct Postponed {
    mapper: Arc<RegionMapper>,
    owner: Arc<Address>,
    mapped: OnceLock<Key>,
}

impl Key {
    /// A region that cannot be mapped is reached by copies or messages instead.
    pub fn open(endpoint: &Endpoint, packed: PackedKey) -> Key {
        Key::open_with(endpoint, packed, true)
    }

    /// Like `open`, but a region of this context gets a mapping of its own, as a local peer's does.
    /// Another thread may then drop the region in the middle of an access.
    pub(crate) fn open_remapped(endpoint: &Endpoint, packed: PackedKey) -> Key {
        Key::open_with(endpoint, packed, false)
    }

    fn open_with(endpoint: &Endpoint, packed: PackedKey, in_place: bool) -> Key {
        usage_marker::key_opened();
        let unmapped = Key { key: RemoteKey::new(packed), _memory: None, postponed: None };
        let worker = endpoint.worker();
        let (shared, context) = (&worker.platform.shared, &worker.platform.context);
        let mapper = &context.devices().local().mapper;
        let is_local = |remote: &Arc<Address>| {
            remote.worker == shared.address.worker || shared.shares_memory_with(remote)
        };
        let owner =
            endpoint.route().filter(is_local).filter(|remote| remote.context == packed.context);
        let Some(owner) = owner else { return unmapped };
        let own_view = || shared.memory.keys.view.clone();
        let mapped = if in_place && packed.context == context.id() {
            Key::with_mapping(own_view(), None, packed)
        } else if !packed.is_mappable() {
            return unmapped;
        } else if packed.context == context.id() {
            let region = shared.memory.file_of(packed.slot, packed.generation);
            let mapping =
                region.ok_or(ErrorKind::NotFound.into()).and_then(|it| map_region(&it, &packed));
            mapping.and_then(|mapping| Key::with_mapping(own_view(), Some(mapping), packed))
        } else {
            Key::map(mapper, &owner, packed)
        };
        mapped.unwrap_or_else(|error| {
            warn_of_slow_access(&owner, &error);
            let postponed = Postponed { mapper: mapper.clone(), owner, mapped: OnceLock::new() };
            Key { postponed: packed.is_mappable().then(|| postponed.into()), ..unmapped }
        })
    }

    fn map(mapper: &RegionMapper, owner: &Address, packed: PackedKey) -> io::Result<Key> {
        let (view, mapping) = mapper.map(owner, &packed)?;
        Key::with_mapping(view, Some(mapping), packed)
    }

    /// The key with its mapping, if that was made later. The fast paths need not call this, since
    /// they decline a key that has no mapping.
    #[inline]
    pub fn latest(&self) -> &RemoteKey {
        &self.postponed.as_ref().and_then(|it| it.mapped.get()).unwrap_or(self).key
    }

    /// Where a remote address can be read and written from here.
    pub fn pointer(&self, address: u64) -> Result<*mut u8> {
        let Some(Postponed { mapper, owner, mapped }) = self.postponed.as_deref() else {
            return self.key.pointer(address);
        };
        if mapped.get().is_none() {
            _ = mapped.set(Key::map(mapper, owner, self.packed).map_err(|_| Status::UNREACHABLE)?);
        }
        mapped.get().ok_or(Status::UNREACHABLE)?.pointer(address)
    }

    /// Without a mapping, the region is one of this context's.
    fn with_mapping(view: KeyView, mapping: Option<Mapping>, packed: PackedKey) -> io::Result<Key> {
        let slot = view.slots().get(packed.slot as usize).filter(|slot| slot.describes(&packed));
        let own = std::ptr::with_exposed_provenance_mut(packed.base as usize);
        let base = mapping.as_ref().map_or(own, |mapping| mapping.start().as_ptr());
        // SAFETY: the key keeps the table and the mapping, which is long enough.
        let key = unsafe { RemoteKey::mapped(packed, base, slot.ok_or(ErrorKind::NotFound)?) };
        Ok(Key { key, _memory: Some((view, mapping)), postponed: None })
    }
}

fn warn_of_slow_access(owner: &Address, error: &io::Error) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    // Other errors mean that the region is gone, which an access to it reports.
    let may_pass = error.kind() == ErrorKind::TimedOut || os::is_shortage(error);
    if may_pass && !HAS_WARNED.swap(true, Relaxed) {
        log!(
            Warn,
            "cannot map a region of {}, so it is reached more slowly: {error}; check that it runs, \
             and the limits on descriptors and memory",
            describe(owner)
        );
    } else {
        log!(Diag, "cannot map a local peer's region, so it is reached more slowly: {error}");
    }
}

impl Deref for Key {
    type Target = RemoteKey;

    #[inline]
    fn deref(&self) -> &RemoteKey {
        &self.key
    }
}
