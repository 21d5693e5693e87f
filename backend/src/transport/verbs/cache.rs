//! A worker's registrations of the caller's buffers, kept for the next transfer.
//!
//! A registration names pages, not addresses, so it is stale once the program has unmapped them.
//! Only memory whose unmapping `unmaps` is sure to report is kept. Any other is registered anew
//! for each transfer.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::ibv::{Access, Registration};
use super::ports;
use super::resources::PortResources;
use crate::memory::unmaps::Watch;

/// Few enough to be searched in a row.
const MOST_ENTRIES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Source,
    Sink,
    /// A peer reads it.
    Loan,
}

struct Entry {
    range: Range<usize>,
    port: u8,
    is_loan: bool,
    /// The pages of the range in each of its mappings.
    parts: Vec<Range<usize>>,
    /// The kernel has vouched for the pages since the request with this ticket began. Tickets rise,
    /// and a request's buffer stays as it is, so requests up to this one need not ask again.
    vouched_for: u64,
    registration: Rc<Registration>,
}

impl Entry {
    fn is_outside(&self, other: &Range<usize>) -> bool {
        self.range.end <= other.start || other.end <= self.range.start
    }
}

#[derive(Default)]
pub struct Cache {
    /// The one that was used last comes last.
    entries: RefCell<Vec<Entry>>,
    /// The most bytes in all entries.
    limit: usize,
    watch: RefCell<Option<Watch>>,
    /// The last ticket whose buffer could not be kept, and the last that could not be registered.
    unkept: Cell<u64>,
    refused: Cell<u64>,
}

fn range_of(memory: *mut [u8]) -> Range<usize> {
    memory.addr()..memory.addr() + memory.len()
}

impl Cache {
    pub fn new(limit: usize) -> Cache {
        Cache { limit, ..Cache::default() }
    }

    /// Drops the entries whose pages are gone, which lets the kernel free those.
    pub fn purge(&self) {
        if let Some(watch) = self.watch.borrow_mut().as_mut() {
            watch
                .catch_up(|gone| self.entries.borrow_mut().retain(|entry| entry.is_outside(&gone)));
        }
    }

    /// A registration that covers `part` of the buffer `whole`.
    ///
    /// # Safety
    /// For a loan, peers that get the key may read all of the buffer.
    pub unsafe fn register(
        &self,
        resources: &PortResources,
        ticket: u64,
        whole: *mut [u8],
        part: *mut [u8],
        usage: Use,
    ) -> Option<Rc<Registration>> {
        let is_loan = usage == Use::Loan;
        if let Some(found) = self.find(resources.index, ticket, range_of(part), is_loan) {
            return Some(found);
        }
        if self.refused.get() == ticket {
            return None;
        }
        let remote = if is_loan { Access::REMOTE_READ } else { Access::empty() };
        // SAFETY: promised by the caller.
        let register = |memory, access| unsafe {
            self.insist(|| Registration::new(&resources.port.found.device, memory, access | remote))
        };
        if self.unkept.get() != ticket
            && let Some(parts) = self.start_watching(range_of(whole))
        {
            // With write access the pages are the program's own, and not shared until written.
            if let Ok(made) = register(whole, Access::LOCAL_WRITE) {
                let (range, port, registration) = (range_of(whole), resources.index, made.clone());
                self.keep(Entry { range, port, is_loan, parts, vouched_for: ticket, registration });
                return Some(made);
            }
        }
        self.unkept.set(ticket);
        let access = if usage == Use::Sink { Access::LOCAL_WRITE } else { Access::empty() };
        let result = register(part, access).inspect_err(|error| {
            self.refused.set(ticket);
            ports::explain_refusal(part.len(), error);
        });
        result.ok()
    }

    fn find(
        &self,
        port: u8,
        ticket: u64,
        range: Range<usize>,
        is_loan: bool,
    ) -> Option<Rc<Registration>> {
        let mut entries = self.entries.borrow_mut();
        let place = entries.iter().rposition(|entry| {
            // A loan's key goes to a peer, so it must cover no more than was offered.
            let covers = match is_loan {
                true => entry.is_loan && entry.range == range,
                false => entry.range.start <= range.start && range.end <= entry.range.end,
            };
            covers && entry.port == port
        })?;
        let mut entry = entries.remove(place);
        if entry.vouched_for < ticket {
            let mut watch = self.watch.borrow_mut();
            let watch = watch.as_mut()?;
            let mut is_current = watch.vouches_for(&entry.parts);
            watch.catch_up(|gone| {
                is_current &= entry.is_outside(&gone);
                entries.retain(|other| other.is_outside(&gone));
            });
            entry.vouched_for = is_current.then_some(ticket)?;
        }
        entries.push(entry);
        entries.last().map(|entry| entry.registration.clone())
    }

    /// Returns the parts of the range, if it may be kept.
    fn start_watching(&self, range: Range<usize>) -> Option<Vec<Range<usize>>> {
        if range.len() > self.limit {
            return None;
        }
        if self.entries.borrow().is_empty() {
            // What was unmapped so far concerns no entry.
            *self.watch.borrow_mut() = Watch::new();
        }
        let parts = self.watch.borrow().as_ref()?.cover(range);
        // Nor may it be held against the new one.
        self.purge();
        parts
    }

    /// The entries may be what has used up the limit on locked memory.
    fn insist(&self, make: impl Fn() -> io::Result<Registration>) -> io::Result<Rc<Registration>> {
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
    fn keep(&self, entry: Entry) {
        let mut entries = self.entries.borrow_mut();
        entries.push(entry);
        let mut bytes: usize = entries.iter().map(|entry| entry.range.len()).sum();
        while entries.len() > MOST_ENTRIES || bytes > self.limit {
            bytes -= entries.remove(0).range.len();
        }
    }
}
