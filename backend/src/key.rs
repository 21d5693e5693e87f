//! Remote keys, with the mapping that makes a neighbour's region as near as our own.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use ferrolane_core::RemoteKey;
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{Address, PackedKey};

use crate::shm::handshake;
use crate::shm::keys::{KeyTable, KeyView};
use crate::sys::memory::Mapping;
use crate::{Endpoint, log};

/// The key tables of other contexts, each mapped once.
#[derive(Default)]
pub(crate) struct Views(Mutex<HashMap<u64, Weak<KeyView>>>);

impl Views {
    fn of(&self, context: u64, file: &OwnedFd) -> io::Result<Arc<KeyView>> {
        let mut views = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(view) = views.get(&context).and_then(Weak::upgrade) {
            return Ok(view);
        }
        let view = Arc::new(KeyView::open(file)?);
        views.retain(|_, view| view.strong_count() > 0);
        views.insert(context, Arc::downgrade(&view));
        Ok(view)
    }
}

/// It may outlive its endpoint and its worker.
pub struct Key {
    key: RemoteKey,
    _own_table: Option<Arc<KeyTable>>,
    _neighbour: Option<(Arc<KeyView>, Mapping)>,
}

impl Key {
    /// A region that cannot be mapped is reached by copies or messages instead.
    pub fn open(endpoint: &Endpoint, packed: PackedKey) -> Key {
        let unmapped = Key { key: RemoteKey::new(packed), _own_table: None, _neighbour: None };
        let worker = endpoint.worker();
        let (station, context) = (&worker.platform.station, &worker.platform.context);
        let is_near = |remote: &Arc<Address>| {
            remote.worker == station.address.worker || station.shares_memory_with(remote)
        };
        let owner =
            endpoint.route().filter(is_near).filter(|remote| remote.context == packed.context);
        let Some(owner) = owner else { return unmapped };
        if packed.context == context.id {
            let slot = context.keys.regions.slots().get(packed.slot as usize);
            let Some(slot) = slot.filter(|slot| slot.describes(&packed)) else { return unmapped };
            let base = std::ptr::with_exposed_provenance_mut(packed.base as usize);
            // SAFETY: the region is our own, and the key keeps the table.
            let key = unsafe { RemoteKey::mapped(packed, base, slot) };
            return Key { key, _own_table: Some(context.keys.clone()), _neighbour: None };
        }
        if !packed.mappable {
            return unmapped;
        }
        Key::map(&context.views, &owner, packed).unwrap_or_else(|error| {
            log!(Diag, "cannot map a neighbour's region, so it is reached more slowly: {error}");
            unmapped
        })
    }

    fn map(views: &Views, owner: &Address, packed: PackedKey) -> io::Result<Key> {
        let [table, region] = handshake::fetch(owner, packed.slot, packed.stamp)?;
        let view = views.of(packed.context, &table)?;
        let length = usize::try_from(packed.length).map_err(io::Error::other)?;
        let mapping = Mapping::of_file(&region, length, packed.rights & Rights::WRITE.bits() != 0)?;
        let slot = view.slots().get(packed.slot as usize).filter(|slot| slot.describes(&packed));
        // SAFETY: the key keeps both mappings, and the region's is long enough.
        let key = unsafe {
            RemoteKey::mapped(
                packed,
                mapping.start().as_ptr(),
                slot.ok_or(io::ErrorKind::NotFound)?,
            )
        };
        Ok(Key { key, _own_table: None, _neighbour: Some((view, mapping)) })
    }
}

impl Deref for Key {
    type Target = RemoteKey;

    #[inline]
    fn deref(&self) -> &RemoteKey {
        &self.key
    }
}
