//! Maps a local peer's region, and the key table that says whether it is still valid.
//!
//! Where `/proc` shows the owner's descriptors, the owner takes no part. Otherwise its service
//! thread is asked for them, with a short timeout.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, Weak};
use std::time::{Duration, Instant};

use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{Address, Handshake, PackedKey};

use super::socket::{LocalSocket, NO_MEMORY};
use crate::memory::key_table::KeyView;
use crate::os::memory::Mapping;
use crate::os::shared::Shared;
use crate::os::{self, locked};

/// The timeout for the first owner that does not answer. Later ones get less, so that all timeouts
/// together stay below twice this.
const TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct RegionMapper {
    /// The key tables that keys refer to, each mapped once, by context.
    views: Mutex<HashMap<u64, Weak<Mapping>>>,
    /// The workers that have timed out, each with a socket that turns readable when it runs again.
    stalled: Mutex<HashMap<u64, LocalSocket>>,
}

pub fn map_region(region: &Shared, key: &PackedKey) -> io::Result<Mapping> {
    region.map(usize::try_from(key.length).map_err(io::Error::other)?, is_writable(key))
}

fn is_writable(key: &PackedKey) -> bool {
    key.rights & Rights::WRITE.bits() != 0
}

fn ask(owner: &Address, slot: u32, generation: u64) -> io::Result<LocalSocket> {
    let socket = LocalSocket::connect(owner)?;
    let request = Handshake::Fetch { worker: owner.worker, secret: owner.secret, slot, generation };
    socket.send(request, None, NO_MEMORY, None)?;
    Ok(socket)
}

impl RegionMapper {
    /// The caller must then check that the key's slot still describes it.
    pub fn map(&self, owner: &Address, key: &PackedKey) -> io::Result<(KeyView, Mapping)> {
        self.map_through_proc(owner, key).or_else(|_| {
            let [table, region] = self.fetch(owner, key)?;
            Ok((self.view(key.context, || Ok(table))?, map_region(&region, key)?))
        })
    }

    fn map_through_proc(&self, owner: &Address, key: &PackedKey) -> io::Result<(KeyView, Mapping)> {
        let view =
            self.view(key.context, || Shared::of_process(owner.process, key.table, false))?;
        let region = Shared::of_process(owner.process, key.memory, is_writable(key))?;
        Ok((view, map_region(&region, key)?))
    }

    fn view(
        &self,
        context: u64,
        table: impl FnOnce() -> io::Result<Shared>,
    ) -> io::Result<KeyView> {
        let mut views = locked(&self.views);
        if let Some(view) = views.get(&context).and_then(KeyView::upgrade) {
            return Ok(view);
        }
        let view = KeyView::open(&table()?)?;
        if views.len() == views.capacity() {
            views.retain(|_, view| view.strong_count() > 0);
            let left = views.len();
            // Spreads the cost of a sweep over as many additions as there are views left.
            views.reserve(left);
        }
        views.insert(context, view.downgrade());
        Ok(view)
    }

    fn fetch(&self, owner: &Address, key: &PackedKey) -> io::Result<[Shared; 2]> {
        let others = {
            let mut stalled = locked(&self.stalled);
            if stalled.get(&owner.worker).is_some_and(|it| !it.is_readable_within(Duration::ZERO)) {
                return Err(ErrorKind::TimedOut.into());
            }
            stalled.retain(|_, socket| !socket.is_readable_within(Duration::ZERO));
            stalled.len() as u32
        };
        let deadline = Instant::now() + TIMEOUT / (others + 1).saturating_pow(2);
        let socket = ask(owner, key.slot, key.generation)?;
        loop {
            socket.is_readable_within(deadline.saturating_duration_since(Instant::now()));
            match socket.try_receive() {
                Err(error) if !os::must_wait(&error) => return Err(error),
                Err(_) if Instant::now() >= deadline => break,
                Err(_) => {}
                Ok(answer) => {
                    let [_, table, region] = answer.memory;
                    return Ok([table, region]);
                }
            }
        }
        // Asks for a region that does not exist, so that a late reply holds no region's memory.
        let probe = ask(owner, 0, 0).unwrap_or(socket);
        locked(&self.stalled).insert(owner.worker, probe);
        Err(ErrorKind::TimedOut.into())
    }
}
