//! An index for one mask: the items with equal masked tags, oldest first.

use core::cell::Cell;

use crate::Result;
use crate::memory::{Hooked, Map, Ref, Source, ring};

pub(super) struct Buckets<T> {
    pub mask: Cell<u64>,
    oldest: Map<Ref<T>>,
    hook: usize,
}

impl<T: Hooked> Buckets<T> {
    pub fn new(source: &'static dyn Source, hook: usize) -> Self {
        Buckets { mask: Cell::new(0), oldest: Map::new(source), hook }
    }

    pub fn is_empty(&self) -> bool {
        self.oldest.is_empty()
    }

    pub fn oldest(&self, tag: u64) -> Option<Ref<T>> {
        self.oldest.get(tag & self.mask.get())
    }

    pub fn add(&self, tag: u64, item: Ref<T>) -> Result {
        let oldest = self.oldest(tag);
        if oldest.is_none() {
            self.oldest.insert(tag & self.mask.get(), item)?;
        }
        ring::append(oldest, item, self.hook);
        Ok(())
    }

    /// Does nothing for an item that was not added.
    pub fn remove(&self, tag: u64, item: Ref<T>) {
        if !item.hook(self.hook).is_linked() {
            return;
        }
        let key = tag & self.mask.get();
        match ring::unlink(item, self.hook) {
            None => _ = self.oldest.remove(key),
            // The key is present, so this takes no memory.
            Some(next) if self.oldest(tag) == Some(item) => _ = self.oldest.insert(key, next),
            Some(_) => {}
        }
    }

    pub fn clear(&self, items: impl Iterator<Item = Ref<T>>) {
        items.for_each(|item| item.hook(self.hook).reset());
        self.oldest.clear();
    }
}
