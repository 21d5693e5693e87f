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

use crate::internal::Endpoint;
use crate::log;
use crate::shm::handshake;
use crate::shm::keys::KeyView;
use crate::sys::memory::Mapping;

/// The key tables that keys refer to, each mapped once.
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
    _memory: Option<(Arc<KeyView>, Option<Mapping>)>,
}

impl Key {
    /// A region that cannot be mapped is reached by copies or messages instead.
    pub fn open(endpoint: &Endpoint, packed: PackedKey) -> Key {
        Key::reach(endpoint, packed, true)
    }

    /// Like `open`, but a region of this context is mapped anew, as a neighbour's is. So another
    /// thread may drop the region in the middle of an access.
    pub(crate) fn open_apart(endpoint: &Endpoint, packed: PackedKey) -> Key {
        Key::reach(endpoint, packed, false)
    }

    fn reach(endpoint: &Endpoint, packed: PackedKey, in_place: bool) -> Key {
        crate::witness::key_opened();
        let unmapped = Key { key: RemoteKey::new(packed), _memory: None };
        let worker = endpoint.worker();
        let (station, context) = (&worker.platform.station, &worker.platform.context);
        let is_near = |remote: &Arc<Address>| {
            remote.worker == station.address.worker || station.shares_memory_with(remote)
        };
        let owner =
            endpoint.route().filter(is_near).filter(|remote| remote.context == packed.context);
        let Some(owner) = owner else { return unmapped };
        let mapped = if in_place && packed.context == context.id {
            context
                .views
                .of(context.id, &context.keys.file)
                .and_then(|view| Key::through(view, None, packed))
        } else if packed.mappable {
            Key::fetch(&context.views, &owner, packed)
        } else {
            return unmapped;
        };
        mapped.unwrap_or_else(|error| {
            log!(Diag, "cannot map a neighbour's region, so it is reached more slowly: {error}");
            unmapped
        })
    }

    fn fetch(views: &Views, owner: &Address, packed: PackedKey) -> io::Result<Key> {
        let [table, region] = handshake::fetch(owner, packed.slot, packed.stamp)?;
        let length = usize::try_from(packed.length).map_err(io::Error::other)?;
        let mapping = Mapping::of_file(&region, length, packed.rights & Rights::WRITE.bits() != 0)?;
        Key::through(views.of(packed.context, &table)?, Some(mapping), packed)
    }

    /// Without a mapping, the region is one of this context's.
    fn through(view: Arc<KeyView>, mapping: Option<Mapping>, packed: PackedKey) -> io::Result<Key> {
        let slot = view.slots().get(packed.slot as usize).filter(|slot| slot.describes(&packed));
        let own = std::ptr::with_exposed_provenance_mut(packed.base as usize);
        let base = mapping.as_ref().map_or(own, |mapping| mapping.start().as_ptr());
        // SAFETY: the key keeps the table and the mapping, which is long enough.
        let key = unsafe { RemoteKey::mapped(packed, base, slot.ok_or(io::ErrorKind::NotFound)?) };
        Ok(Key { key, _memory: Some((view, mapping)) })
    }
}

impl Deref for Key {
    type Target = RemoteKey;

    #[inline]
    fn deref(&self) -> &RemoteKey {
        &self.key
    }
}
