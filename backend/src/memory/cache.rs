//! A worker's registration cache. It keeps the registrations of user buffers for later transfers.
//!
//! A registration pins pages, not addresses, so it is stale once the program has unmapped them.
//! Only memory whose unmapping `unmaps` is sure to report is cached. Other memory is registered for
//! each transfer.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::unmaps::Watch;

/// Few enough for a linear search.
const MOST_ENTRIES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Source,
    Sink,
    /// A peer reads it.
    Exposed,
}

/// What a request wants registered.
pub struct Wanted {
    /// The index of the device. A registration is valid on one device only.
    pub device: u8,
    pub request: u64,
    /// The request's whole buffer, and the part of it that is needed now.
    pub whole: *mut [u8],
    pub part: *mut [u8],
    pub usage: Use,
}

struct Entry<R> {
    range: Range<usize>,
    device: u8,
    is_exposed: bool,
    /// The pages of the range in each of its mappings.
    parts: Vec<Range<usize>>,
    /// The newest request for which the kernel has confirmed that the pages are unchanged. Request
    /// ids rise, and a request's buffer stays mapped, so requests up to this one need no further
    /// check.
    valid_for: u64,
    registration: Rc<R>,
}

impl<R> Entry<R> {
    fn is_outside(&self, other: &Range<usize>) -> bool {
        self.range.end <= other.start || other.end <= self.range.start
    }
}

pub struct Cache<R> {
    /// The most recently used entry is the last.
    entries: RefCell<Vec<Entry<R>>>,
    /// The most bytes in all entries.
    limit: usize,
    watch: RefCell<Option<Watch>>,
    /// The last request whose buffer could not be cached, and the last whose registration failed.
    uncached: Cell<u64>,
    refused: Cell<u64>,
}

fn range_of(memory: *mut [u8]) -> Range<usize> {
    memory.addr()..memory.addr() + memory.len()
}

impl<R> Cache<R> {
    pub fn new(limit: usize) -> Self {
        let (entries, watch, uncached, refused) = Default::default();
        Cache { entries, limit, watch, uncached, refused }
    }

    /// Drops the entries whose pages are gone, which lets the kernel free those.
    pub fn purge(&self) {
        if let Some(watch) = self.watch.borrow_mut().as_mut() {
            watch
                .catch_up(|gone| self.entries.borrow_mut().retain(|entry| entry.is_outside(&gone)));
        }
    }

    /// A registration that covers the wanted part. `make` registers memory, with local write access
    /// if it is told so. A request whose registration has failed gets `Ok(None)` from then on.
    pub fn register(
        &self,
        wanted: Wanted,
        make: impl Fn(*mut [u8], bool) -> io::Result<R>,
    ) -> io::Result<Option<Rc<R>>> {
        let Wanted { device, request, whole, part, usage } = wanted;
        let is_exposed = usage == Use::Exposed;
        if let Some(found) = self.find(device, request, range_of(part), is_exposed) {
            return Ok(Some(found));
        }
        if self.refused.get() == request {
            return Ok(None);
        }
        if self.uncached.get() != request
&& let Some(parts) = self.start_watching(range_of(whole))
// With write access the pages are the program's own, and not shared until written.
&& let Ok(made) = self.evicting_if_needed(|| make(whole, true))
        {
            let (range, registration) = (range_of(whole), made.clone());
            self.insert(Entry {
                range,
                device,
                is_exposed,
                parts,
                valid_for: request,
                registration,
            });
            return Ok(Some(made));
        }
        self.uncached.set(request);
        let made = self.evicting_if_needed(|| make(part, usage == Use::Sink));
        if made.is_err() {
            self.refused.set(request);
        }
        made.map(Some)
    }

    fn find(
        &self,
        device: u8,
        request: u64,
        range: Range<usize>,
        is_exposed: bool,
    ) -> Option<Rc<R>> {
        let mut entries = self.entries.borrow_mut();
        let place = entries.iter().rposition(|entry| {
            // The rkey of an exposed buffer goes to a peer, so it must cover that buffer and no
            // more.
            let covers = match is_exposed {
                true => entry.is_exposed && entry.range == range,
                false => entry.range.start <= range.start && range.end <= entry.range.end,
            };
            covers && entry.device == device
        })?;
        let mut entry = entries.remove(place);
        if entry.valid_for < request {
            let mut watch = self.watch.borrow_mut();
            let watch = watch.as_mut()?;
            let mut is_current = watch.is_current_for(&entry.parts);
            watch.catch_up(|gone| {
                is_current &= entry.is_outside(&gone);
                entries.retain(|other| other.is_outside(&gone));
            });
            entry.valid_for = is_current.then_some(request)?;
        }
        entries.push(entry);
        entries.last().map(|entry| entry.registration.clone())
    }

    /// Watches the range for unmapping, and returns its parts. `None` means that it cannot be
    /// cached.
    fn start_watching(&self, range: Range<usize>) -> Option<Vec<Range<usize>>> {
        if range.len() > self.limit {
            return None;
        }
        if self.entries.borrow().is_empty() {
            // The cache is empty, so earlier unmap events can be skipped.
            *self.watch.borrow_mut() = Watch::new();
        }
        let parts = self.watch.borrow().as_ref()?.add(range);
        // Earlier unmap events must not invalidate the new entry.
        self.purge();
        parts
    }

    /// Registers, and on `ENOMEM` empties the cache and tries again: its entries count as locked
    /// memory.
    fn evicting_if_needed(&self, make: impl Fn() -> io::Result<R>) -> io::Result<Rc<R>> {
        let result = make().or_else(|error| {
            if error.raw_os_error() != Some(libc::ENOMEM) || self.entries.borrow().is_empty() {
                return Err(error);
            }
            self.entries.borrow_mut().clear();
            make()
        });
        result.map(Rc::new)
    }

    /// An entry that is dropped while in use stays registered until that use ends.
    fn insert(&self, entry: Entry<R>) {
        let mut entries = self.entries.borrow_mut();
        entries.push(entry);
        let mut bytes: usize = entries.iter().map(|entry| entry.range.len()).sum();
        while entries.len() > MOST_ENTRIES || bytes > self.limit {
            bytes -= entries.remove(0).range.len();
        }
    }
}
