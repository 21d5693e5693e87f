//! An index of unexpected messages for one mask: for each masked tag, a chain of table positions.
//!
//! It takes no room in a message, so there can be many. It is not told of removals either: a search
//! unlinks the empty positions that it meets.

use super::{Steps, matches, scatter};
use crate::Result;
use crate::base::{Array, Source};

/// The `tag` stays when the item is removed.
#[derive(Clone, Copy)]
pub(super) struct Entry<T> {
    pub tag: u64,
    pub item: Option<T>,
}

const NONE: u32 = u32::MAX;
/// Programs use consecutive tags, so this many of them share a cache line or two.
const RUN: u64 = 8;

pub(super) struct Chains {
    pub mask: u64,
    /// By open addressing, the newest position of each key. At most half are in use.
    newest: Array<u32>,
    /// For each position, the next newer one with its key. The newest leads to the oldest.
    next: Array<u32>,
    /// The positions below this one are in the chains.
    indexed: usize,
}

impl Chains {
    pub fn new(source: &'static dyn Source, mask: u64) -> Self {
        Chains { mask, newest: Array::empty(source), next: Array::empty(source), indexed: 0 }
    }

    /// The positions have changed.
    pub fn invalidate(&mut self) {
        self.indexed = 0;
    }

    pub fn release(&mut self) {
        *self = Chains::new(self.next.source(), self.mask);
    }

    /// Adds the entries that are new. The `capacity` is a power of two, and changes only after
    /// `invalidate`.
    pub fn update<T>(&mut self, entries: &[Entry<T>], capacity: usize, steps: &Steps) -> Result {
        if self.next.len() != capacity {
            self.release();
            let newest = Array::filled(self.next.source(), 2 * capacity, NONE)?;
            self.next = Array::filled(self.next.source(), capacity, NONE)?;
            self.newest = newest;
        } else if self.indexed == 0 {
            self.newest.fill(NONE);
        }
        for (position, entry) in entries.iter().enumerate().skip(self.indexed) {
            if entry.item.is_some() {
                self.append(self.slot(entries, entry.tag, steps), position as u32);
            }
        }
        steps.add(entries.len() - self.indexed);
        self.indexed = entries.len();
        Ok(())
    }

    fn append(&mut self, slot: usize, position: u32) {
        self.next[position as usize] = match core::mem::replace(&mut self.newest[slot], position) {
            NONE => position,
            before => core::mem::replace(&mut self.next[before as usize], position),
        };
    }

    /// The slot that holds the key of `tag`, or the empty one where it belongs.
    #[inline]
    fn slot<T>(&self, entries: &[Entry<T>], tag: u64, steps: &Steps) -> usize {
        let counter = (tag & self.mask).rotate_right(self.mask.trailing_zeros());
        let mut slot = (scatter(counter / RUN) + counter % RUN) as usize;
        loop {
            slot &= self.newest.len() - 1;
            let position = self.newest[slot];
            if position == NONE || matches(entries[position as usize].tag, tag, self.mask) {
                return slot;
            }
            // An odd stride visits every slot, and this one leaves a run at once.
            slot += RUN as usize + 1;
            steps.add(1);
        }
    }

    /// The oldest match under a `mask` that includes this one's, and how many items came before it.
    pub fn oldest<T: Copy>(
        &mut self,
        entries: &[Entry<T>],
        tag: u64,
        mask: u64,
        steps: &Steps,
    ) -> (Option<T>, usize) {
        let newest = self.newest[self.slot(entries, tag, steps)];
        if newest == NONE {
            return (None, 0);
        }
        let (mut before, mut passed) = (newest, 0);
        loop {
            steps.add(1);
            let position = self.next[before as usize];
            let entry = entries[position as usize];
            if entry.item.is_some() && matches(entry.tag, tag, mask) {
                return (entry.item, passed);
            }
            // The newest stays even when it is empty, because it holds the key.
            if position == newest {
                return (None, passed);
            }
            if entry.item.is_some() {
                (before, passed) = (position, passed + 1);
            } else {
                self.next[before as usize] = self.next[position as usize];
            }
        }
    }
}
