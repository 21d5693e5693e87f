//! The indexes of posted receives: one for each mask that a receive has.

use core::cell::Cell;

use super::Steps;
use super::buckets::Buckets;
use super::posted::mask_and_order;
use crate::memory::{Extension, Hook, Hooked, List, Map, Pool, Ref, Source};
use crate::request::OPEN;
use crate::{Platform, Request, Result};

/// How many empty indexes keep their memory for the next masks.
const MOST_SPARE: usize = 8;

struct Index<P: Platform> {
    buckets: Buckets<Request<P>>,
    /// None of its receives is older.
    first_order: Cell<u64>,
    hook: Hook<Self>,
}

impl<P: Platform> Hooked for Index<P> {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

pub(super) struct Indexes<P: Platform> {
    /// Those that hold a receive, by their first order.
    used: List<Index<P>, 0>,
    by_mask: Map<Ref<Index<P>>>,
    spare: List<Index<P>, 0>,
    pool: Pool<Index<P>>,
    source: &'static dyn Source,
    pub steps: Steps,
}

impl<P: Platform> Indexes<P> {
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
    pub fn add(&self, receive: Ref<Request<P>>) -> Result {
        let (mask, order) = mask_and_order(&receive);
        let index = self.find(mask).map_or_else(|| self.open(mask, order), Ok)?;
        let added = index.buckets.add(receive);
        self.steps.add(1);
        self.close_if_empty(index);
        added
    }

    #[inline]
    pub fn remove(&self, receive: Ref<Request<P>>) {
        if let Some(index) = self.find(mask_and_order(&receive).0) {
            index.buckets.remove(receive);
            self.close_if_empty(index);
        }
    }

    pub fn oldest(&self, tag: u64) -> Option<Ref<Request<P>>> {
        let (mut oldest, mut oldest_order) = (None, u64::MAX);
        for index in self.used.iter() {
            if index.first_order.get() > oldest_order {
                break;
            }
            let Some(receive) = index.buckets.oldest(tag, &self.steps) else { continue };
            let order = mask_and_order(&receive).1;
            if order < oldest_order {
                (oldest, oldest_order) = (Some(receive), order);
            }
        }
        oldest
    }

    #[inline]
    fn find(&self, mask: u64) -> Option<Ref<Index<P>>> {
        let first = self.used.first().filter(|index| index.buckets.mask.get() == mask);
        first.or_else(|| self.by_mask.get(mask))
    }

    fn open(&self, mask: u64, order: u64) -> Result<Ref<Index<P>>> {
        self.by_mask.reserve()?;
        let new = || Index {
            buckets: Buckets::new(self.source, OPEN),
            first_order: Cell::new(0),
            hook: Hook::new(),
        };
        let index = self.spare.pop().map_or_else(|| self.pool.take(new), Ok)?;
        index.buckets.mask.set(mask);
        index.first_order.set(order);
        self.by_mask.insert(mask, index)?;
        self.used.push(index);
        Ok(index)
    }

    #[inline]
    fn close_if_empty(&self, index: Ref<Index<P>>) {
        if !index.buckets.is_empty() {
            return;
        }
        self.by_mask.remove(index.buckets.mask.get());
        self.used.remove(index);
        if self.spare.iter().count() < MOST_SPARE {
            self.spare.push(index);
        } else {
            index.buckets.release();
            self.pool.give(index);
        }
    }
}
