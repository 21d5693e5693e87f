//! The tags of a deep unexpected queue in an array, oldest first, for indexes to point into.
//!
//! The array holds the start of the queue, and a search adds the rest. A removal only empties an
//! entry. Once the array is full or mostly empty it is refilled, at a cost that is amortised over
//! the arrivals or removals since the last time.

use core::cell::{Cell, RefCell};

use super::chains::Entry;
use super::masks::Masks;
use super::{Steps, UNINDEXED_TRIES, UnexpectedMessage, WAITING, matches};
use crate::base::{Array, List, Ref, Result, Source, Status};

type Queue<M> = List<M, WAITING>;

const SMALLEST: usize = 64;
/// An array up to this size is kept when the queue shrinks.
const KEPT: usize = 1024;
/// Positions are 32 bits wide.
const LARGEST: usize = 1 << 30;

pub(super) struct Table<M: UnexpectedMessage> {
    entries: RefCell<Array<Entry<Ref<M>>>>,
    /// How many entries were filled, and how many of those still are.
    length: Cell<usize>,
    live: Cell<usize>,
    /// The table holds the queue up to and including this message.
    last: Cell<Option<Ref<M>>>,
    /// The bits in which the tags differ. Masks that agree on these are as good as equal.
    varying: Cell<u64>,
    masks: Masks,
    pub steps: Steps,
}

impl<M: UnexpectedMessage> Table<M> {
    pub fn new(source: &'static dyn Source) -> Self {
        Table {
            entries: RefCell::new(Array::empty(source)),
            length: Cell::new(0),
            live: Cell::new(0),
            last: Cell::new(None),
            varying: Cell::new(0),
            masks: Masks::new(source),
            steps: Steps::default(),
        }
    }

    /// The message has a position, and is still in the queue.
    #[inline(never)]
    pub fn remove(&self, queue: &Queue<M>, message: Ref<M>) {
        let mut entries = self.entries.borrow_mut();
        entries[message.position().take() as usize - 1].item = None;
        self.live.set(self.live.get() - 1);
        if self.last.get() == Some(message) {
            self.last.set(queue.before(message));
        }
        if self.live.get() == 0 && entries.len() > KEPT {
            *entries = Array::empty(entries.source());
            self.length.set(0);
            self.masks.release();
        }
    }

    /// The queue is not empty. Without memory for the table, it must be searched directly.
    pub fn oldest(&self, queue: &Queue<M>, tag: u64, mask: u64) -> Result<Option<Ref<M>>> {
        let is_sparse = self.length.get() > 4 * self.live.get() + SMALLEST;
        if is_sparse || !self.extend(queue) {
            self.refill(queue)?;
        }
        let (array, steps) = (self.entries.borrow(), &self.steps);
        let entries = &array[..self.length.get()];
        if !matches(entries[0].tag, tag, mask & !self.varying.get()) {
            return Ok(None);
        }
        let indexed = self.masks.best_for(mask, self.varying.get(), steps).and_then(|index| {
            let mut chains = index.chains.borrow_mut();
            chains.update(entries, array.len(), steps).ok()?;
            Some(chains.oldest(entries, tag, mask, steps))
        });
        let (found, passed) = indexed.unwrap_or_else(|| {
            let wanted = |entry: &Entry<_>| matches(entry.tag, tag, mask) && entry.item.is_some();
            let passed = entries.iter().position(wanted).unwrap_or(entries.len());
            steps.add(passed);
            (entries.get(passed).and_then(|entry| entry.item), passed)
        });
        if passed > UNINDEXED_TRIES {
            self.masks.note_slow(mask & self.varying.get(), passed, entries.len());
        }
        Ok(found)
    }

    /// Adds the messages that have come since. Returns false if there is no room for all.
    fn extend(&self, queue: &Queue<M>) -> bool {
        let mut entries = self.entries.borrow_mut();
        let mut next = self.last.get().map_or(queue.first(), |last| queue.after(last));
        while let Some(message) = next {
            let length = self.length.get();
            if length == entries.len() {
                return false;
            }
            entries[length] = Entry { tag: message.matching_tag(), item: Some(message) };
            self.varying.set(self.varying.get() | (message.matching_tag() ^ entries[0].tag));
            message.position().set(length as u32 + 1);
            self.length.set(length + 1);
            self.live.set(self.live.get() + 1);
            self.last.set(next);
            self.steps.add(1);
            next = queue.after(message);
        }
        true
    }

    #[cold]
    fn refill(&self, queue: &Queue<M>) -> Result {
        let count = queue.iter().count();
        self.steps.add(count);
        if count > LARGEST {
            return Err(Status::NO_MEMORY);
        }
        let wanted = (count + count / 4).next_power_of_two().max(SMALLEST);
        let mut entries = self.entries.borrow_mut();
        if entries.len() < wanted || entries.len() > KEPT.max(2 * wanted) {
            *entries = Array::filled(entries.source(), wanted, Entry { tag: 0, item: None })?;
            self.masks.release();
        } else {
            self.masks.invalidate();
        }
        drop(entries);
        self.length.set(0);
        self.live.set(0);
        self.last.set(None);
        self.varying.set(0);
        self.extend(queue);
        Ok(())
    }
}
