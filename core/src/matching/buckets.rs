//! The index of posted receives for one mask: a hash table of lists, each with its oldest first.
//!
//! Programs use consecutive tags and ranks, so the hash gives those consecutive slots. A deep queue
//! is then read in order, which the prefetcher can follow.

use core::cell::{Cell, RefCell};

use super::{PostedReceive, Steps, scatter};
use crate::Result;
use crate::base::{Array, Ref, Source, circular};

const SMALLEST: usize = 16;
/// A search that passes more items than this has collided with many receives for another tag.
const LONG_WALK: usize = 16;

#[derive(Clone, Copy, Default)]
struct Hash {
    /// The lowest bit in which the tags differ.
    shift: u32,
    salt: u64,
}

impl Hash {
    #[inline]
    fn slot(self, key: u64, slots: usize) -> usize {
        let counter = key.rotate_right(self.shift);
        // Each run of as many tags as there are slots starts at a slot of its own.
        let run = counter.wrapping_shr(slots.trailing_zeros()) ^ self.salt;
        scatter(run).wrapping_add(counter) as usize & slots.wrapping_sub(1)
    }
}

pub(super) struct Buckets<T> {
    pub mask: Cell<u64>,
    heads: RefCell<Array<Option<Ref<T>>>>,
    count: Cell<usize>,
    hash: Cell<Hash>,
    /// The last key, and all bits in which one has differed from the next.
    last_key: Cell<u64>,
    varying: Cell<u64>,
    /// The items passed in long walks. Once they have cost as much as a rehash, the salt changes.
    walked: Cell<usize>,
    hook: usize,
}

impl<T: PostedReceive> Buckets<T> {
    pub fn new(source: &'static dyn Source, hook: usize) -> Self {
        Buckets {
            mask: Cell::new(0),
            heads: RefCell::new(Array::empty(source)),
            count: Cell::new(0),
            hash: Cell::default(),
            last_key: Cell::new(0),
            varying: Cell::new(0),
            walked: Cell::new(0),
            hook,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    #[inline]
    fn key(&self, item: Ref<T>) -> u64 {
        item.matching_tag() & self.mask.get()
    }

    pub fn oldest(&self, tag: u64, steps: &Steps) -> Option<Ref<T>> {
        let key = tag & self.mask.get();
        steps.add(1);
        let head = {
            let heads = self.heads.borrow();
            (*heads.get(self.hash.get().slot(key, heads.len()))?)?
        };
        let (mut found, mut passed) = (Some(head), 0);
        while let Some(item) = found {
            passed += 1;
            if self.key(item) == key {
                break;
            }
            found = item.hook(self.hook).successor().filter(|&next| next != head);
        }
        steps.add(passed);
        if passed > LONG_WALK {
            self.note_walk(passed);
        }
        found
    }

    #[cold]
    fn note_walk(&self, passed: usize) {
        let slots = self.heads.borrow().len();
        self.walked.set(self.walked.get().saturating_add(passed));
        if self.walked.get() > slots {
            let hash = self.hash.get();
            _ = self.rehash(slots, Hash { salt: hash.salt.wrapping_add(1 << 58 | 1), ..hash });
        }
    }

    pub fn add(&self, item: Ref<T>) -> Result {
        let (key, count) = (self.key(item), self.count.get());
        let differing = key ^ self.last_key.replace(key);
        self.varying.set(if count == 0 { 0 } else { self.varying.get() | differing });
        if count == 0 || count.is_power_of_two() {
            self.resize(count)?;
        }
        self.append(&mut self.heads.borrow_mut(), self.hash.get(), item);
        self.count.set(count + 1);
        Ok(())
    }

    /// Makes room for as many items again, and fits the hash to the tags so far.
    fn resize(&self, count: usize) -> Result {
        let (slots, hash) = (self.heads.borrow().len(), self.hash.get());
        let fitted = Hash { shift: self.varying.get().trailing_zeros() % u64::BITS, ..hash };
        let wanted = (2 * count).max(SMALLEST);
        // A table that was once large is rehashed only by a queue that is worth the time.
        let misfits = fitted.shift != hash.shift && count >= slots / 64 && count >= SMALLEST;
        if wanted > slots || misfits { self.rehash(wanted.max(slots), fitted) } else { Ok(()) }
    }

    #[inline]
    fn append(&self, heads: &mut [Option<Ref<T>>], hash: Hash, item: Ref<T>) {
        let head = &mut heads[hash.slot(self.key(item), heads.len())];
        circular::append(*head, item, self.hook);
        *head = head.or(Some(item));
    }

    #[cold]
    fn rehash(&self, slots: usize, hash: Hash) -> Result {
        let mut heads = self.heads.borrow_mut();
        let mut new = Array::filled(heads.source(), slots, None)?;
        for head in heads.iter().copied().flatten() {
            let mut next = Some(head);
            while let Some(item) = next {
                next = item.hook(self.hook).successor().filter(|&after| after != head);
                item.hook(self.hook).reset();
                self.append(&mut new, hash, item);
            }
        }
        *heads = new;
        self.hash.set(hash);
        self.walked.set(0);
        Ok(())
    }

    /// Does nothing for an item that was not added.
    pub fn remove(&self, item: Ref<T>) {
        if !item.hook(self.hook).is_linked() {
            return;
        }
        let mut heads = self.heads.borrow_mut();
        let slot = self.hash.get().slot(self.key(item), heads.len());
        let next = circular::unlink(item, self.hook);
        if heads[slot] == Some(item) {
            heads[slot] = next;
        }
        self.count.set(self.count.get() - 1);
    }

    /// Returns the memory of an index that is empty.
    pub fn release(&self) {
        let mut heads = self.heads.borrow_mut();
        *heads = Array::empty(heads.source());
    }
}
