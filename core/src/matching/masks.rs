//! Which masks have an index of unexpected messages.
//!
//! An index serves every mask that includes its own. A new one is made only when linear searches
//! have cost more than building it would: for a mask that was slow before, or else for the bits
//! that all slow masks have in common. So masks that are used once take no memory and evict
//! nothing.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};

use super::Steps;
use super::chains::Chains;
use crate::base::callout::Extension;
use crate::base::{Array, Hook, Hooked, List, Pool, Ref, Source};

/// Each index takes up to 30 bytes for a message.
const MOST_INDEXES: usize = 256;
/// An index that this many searches have not used gives way to a new one.
const IDLE: u64 = 4 * MOST_INDEXES as u64;

pub(super) struct Index {
    pub chains: RefCell<Chains>,
    last_used: Cell<u64>,
    hook: Hook<Self>,
}

impl Hooked for Index {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

impl Index {
    fn mask(&self) -> u64 {
        self.chains.borrow().mask
    }
}

pub(super) struct Masks {
    indexes: List<Index, 0>,
    pool: Pool<Index>,
    searches: Cell<u64>,
    /// The items that searches have passed since an index was last made.
    wasted: Cell<usize>,
    /// The latest masks whose search was slow, and the place of the next.
    slow: RefCell<Array<u64>>,
    next_slow: Cell<usize>,
    /// The bits that those have in common, and the index that was last made for such bits.
    common: Cell<u64>,
    shared: Cell<Option<Ref<Index>>>,
    source: &'static dyn Source,
}

impl Masks {
    pub fn new(source: &'static dyn Source) -> Self {
        Masks {
            indexes: List::new(),
            pool: Pool::new(source, Extension::default()),
            searches: Cell::new(0),
            wasted: Cell::new(0),
            slow: RefCell::new(Array::empty(source)),
            next_slow: Cell::new(0),
            common: Cell::new(0),
            shared: Cell::new(None),
            source,
        }
    }

    /// Of the indexes that serve `mask`, the one that looks at the most `varying` bits.
    pub fn best_for(&self, mask: u64, varying: u64, steps: &Steps) -> Option<Ref<Index>> {
        self.searches.set(self.searches.get() + 1);
        let (mut best, mut most_bits) = (None, 0);
        for index in self.indexes.iter() {
            steps.add(1);
            let bits = (index.mask() & varying).count_ones();
            if index.mask() & !mask == 0 && bits >= most_bits {
                (best, most_bits) = (Some(index), bits);
            }
        }
        let best = best?;
        best.last_used.set(self.searches.get());
        Some(best)
    }

    /// A search with `mask` has passed that many items, in a table of this `length`.
    #[cold]
    pub fn note_slow(&self, mask: u64, passed: usize, length: usize) {
        let is_repeated = self.remember(mask);
        let common = self.common.get() & mask;
        self.common.set(if common == 0 { mask } else { common });
        self.wasted.set(self.wasted.get().saturating_add(passed));
        let wanted = if is_repeated { mask } else { self.common.get() };
        if self.wasted.get() < 2 * length || self.indexes.iter().any(|it| it.mask() == wanted) {
            return;
        }
        self.wasted.set(0);
        if is_repeated {
            self.add(wanted);
            return;
        }
        if let Some(shared) = self.shared.get() {
            self.remove(shared);
        }
        self.shared.set(self.add(wanted));
    }

    /// Returns whether the mask was known.
    fn remember(&self, mask: u64) -> bool {
        let mut slow = self.slow.borrow_mut();
        if slow.contains(&mask) {
            return true;
        }
        if slow.is_empty() {
            let Ok(masks) = Array::filled(self.source, MOST_INDEXES, 0) else { return false };
            *slow = masks;
        }
        slow[self.next_slow.get()] = mask;
        self.next_slow.set((self.next_slow.get() + 1) % MOST_INDEXES);
        false
    }

    fn add(&self, mask: u64) -> Option<Ref<Index>> {
        self.remove_idle();
        if self.indexes.iter().count() == MOST_INDEXES {
            return None;
        }
        let (chains, last_used) = (Chains::new(self.source, mask).into(), self.searches.clone());
        let index = self.pool.take(|| Index { chains, last_used, hook: Hook::new() }).ok()?;
        self.indexes.push(index);
        Some(index)
    }

    fn remove_idle(&self) {
        for index in self.indexes.iter() {
            if self.searches.get() - index.last_used.get() > IDLE {
                self.remove(index);
            }
        }
    }

    fn remove(&self, index: Ref<Index>) {
        if self.shared.get() == Some(index) {
            self.shared.set(None);
        }
        index.chains.borrow_mut().release();
        self.indexes.remove(index);
        // SAFETY: the index is on no list, and `shared` does not name it.
        unsafe { self.pool.give(index) };
    }

    /// The table has new positions, and the same capacity.
    pub fn invalidate(&self) {
        self.remove_idle();
        for index in self.indexes.iter() {
            index.chains.borrow_mut().invalidate();
        }
    }

    /// The table has another capacity.
    pub fn release(&self) {
        self.remove_idle();
        for index in self.indexes.iter() {
            index.chains.borrow_mut().release();
        }
    }
}
