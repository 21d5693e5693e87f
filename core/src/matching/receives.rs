//! The indexes of posted receives: one for each mask that a receive has.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::buckets::Buckets;
use super::{PostedReceive, Steps};
use crate::base::callout::Extension;
use crate::base::{Hook, Hooked, List, Map, Pool, Ref, Result, Source};
use crate::request::OUTSTANDING;

/// How many empty indexes keep their memory for the next masks.
const MOST_SPARE: usize = 8;

struct Index<R: PostedReceive> {
    buckets: Buckets<R>,
    /// A lower bound on the order of its receives.
    first_order: Cell<u64>,
    hook: Hook<Self>,
}

impl<R: PostedReceive> Hooked for Index<R> {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

pub(super) struct Indexes<R: PostedReceive> {
    /// The indexes that hold a receive, sorted by `first_order`.
    used: List<Index<R>, 0>,
    by_mask: Map<Ref<Index<R>>>,
    spare: List<Index<R>, 0>,
    pool: Pool<Index<R>>,
    source: &'static dyn Source,
    pub steps: Steps,
}

impl<R: PostedReceive> Indexes<R> {
    pub fn new(source: &'static dyn Source) -> Self {
        Indexes {
            used: List::new(),
            by_mask: Map::new(source),
            spare: List::new(),
            pool: Pool::new(source, Extension::default()),
            source,
            steps: Steps::default(),
        }
    }

    /// Receives are added oldest first.
    pub fn add(&self, receive: Ref<R>) -> Result {
        let (mask, order) = receive.mask_and_order();
        let index = match self.find(mask) {
            Some(index) => index,
            None => self.add_index(mask, order)?,
        };
        let added = index.buckets.add(receive);
        self.steps.add(1);
        self.remove_if_empty(index);
        added
    }

    #[inline]
    pub fn remove(&self, receive: Ref<R>) {
        if let Some(index) = self.find(receive.mask_and_order().0) {
            index.buckets.remove(receive);
            self.remove_if_empty(index);
        }
    }

    pub fn oldest(&self, tag: u64) -> Option<Ref<R>> {
        let (mut oldest, mut oldest_order) = (None, u64::MAX);
        for index in self.used.iter() {
            if index.first_order.get() > oldest_order {
                break;
            }
            let Some(receive) = index.buckets.oldest(tag, &self.steps) else { continue };
            let order = receive.mask_and_order().1;
            if order < oldest_order {
                (oldest, oldest_order) = (Some(receive), order);
            }
        }
        oldest
    }

    #[inline]
    fn find(&self, mask: u64) -> Option<Ref<Index<R>>> {
        let first = self.used.first().filter(|index| index.buckets.mask.get() == mask);
        first.or_else(|| self.by_mask.get(mask))
    }

    fn add_index(&self, mask: u64, order: u64) -> Result<Ref<Index<R>>> {
        self.by_mask.reserve()?;
        let new = || Index {
            buckets: Buckets::new(self.source, OUTSTANDING),
            first_order: Cell::new(0),
            hook: Hook::new(),
        };
        let index = match self.spare.pop() {
            Some(index) => index,
            None => self.pool.take(new)?,
        };
        index.buckets.mask.set(mask);
        index.first_order.set(order);
        self.by_mask.insert(mask, index)?;
        self.used.push(index);
        Ok(index)
    }

    #[inline]
    fn remove_if_empty(&self, index: Ref<Index<R>>) {
        if !index.buckets.is_empty() {
            return;
        }
        self.by_mask.remove(index.buckets.mask.get());
        self.used.remove(index);
        if self.spare.iter().count() < MOST_SPARE {
            self.spare.push(index);
        } else {
            index.buckets.release();
            // SAFETY: the index is on no list and in no map, and the caller is finished with it.
            unsafe { self.pool.give(index) };
        }
    }
}
