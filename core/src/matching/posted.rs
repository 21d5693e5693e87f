//! Receives that wait for a message.

use core::cell::Cell;

use super::buckets::{Buckets, Tagged};
use super::lookout::Lookout;
use super::{GLANCE, matches};
use crate::memory::{Hooked, List, Ref, Source};
use crate::platform::unused_on_boards;
use crate::request::{OPEN, Operation, Place, QUEUED};
use crate::{Platform, Request};

const MASKS: usize = unused_on_boards(8);

pub(crate) struct Posted<P: Platform> {
    pub queue: List<Request<P>, QUEUED>,
    /// The indexes hold the queue up to, and not including, this receive.
    first_unindexed: Cell<Option<Ref<Request<P>>>>,
    posted: Cell<u64>,
    /// Whether the queue was deep when it was last indexed. It is then likely to be so again.
    was_deep: Cell<bool>,
    lookout: [Lookout; unused_on_boards(1)],
    indexes: [Buckets<Request<P>>; MASKS],
}

impl<P: Platform> Tagged for Request<P> {
    type Platform = P;

    #[inline]
    fn matching_tag(&self) -> u64 {
        self.tag.get()
    }
}

#[inline]
fn mask_and_order<P: Platform>(receive: &Request<P>) -> (u64, u64) {
    match receive.operation.get() {
        Operation::Posted { mask, order } => (mask, order),
        _ => (0, 0),
    }
}

#[inline]
fn wants<P: Platform>(receive: &Request<P>, tag: u64) -> bool {
    matches(tag, receive.tag.get(), mask_and_order(receive).0)
}

impl<P: Platform> Posted<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Posted {
            queue: List::new(),
            first_unindexed: Cell::new(None),
            posted: Cell::new(0),
            was_deep: Cell::new(false),
            lookout: Default::default(),
            indexes: core::array::from_fn(|_| Buckets::new(source, OPEN)),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn push(&self, receive: Ref<Request<P>>, tag: u64, mask: u64) {
        // These come first, so that they replace the stores that made the request.
        receive.tag.set(tag);
        receive.place.set(Place::Posted);
        let (order, first_unindexed) = (self.posted.get() + 1, self.first_unindexed.get());
        receive.operation.set(Operation::Posted { mask, order });
        self.queue.push(receive);
        self.posted.set(order);
        self.first_unindexed.set(first_unindexed.or(Some(receive)));
        if let Some(lookout) = self.lookout.first().filter(|_| self.was_deep.get()) {
            lookout.pass::<P, _>(receive);
        }
    }

    #[inline(always)]
    pub fn find(&self, tag: u64) -> Option<Ref<Request<P>>> {
        let first = self.queue.first()?;
        if wants(&first, tag) { Some(first) } else { self.search(tag) }
    }

    #[inline]
    pub fn take(&self, tag: u64) -> Option<Ref<Request<P>>> {
        let found = self.find(tag)?;
        self.remove(found);
        Some(found)
    }

    #[inline(always)]
    pub fn remove(&self, receive: Ref<Request<P>>) {
        if self.first_unindexed.get() == Some(receive) {
            self.first_unindexed.set(self.queue.after(receive));
        } else if !P::IS_BOARD && receive.hook(OPEN).is_linked() {
            self.unindex(receive);
        }
        self.queue.remove(receive);
        receive.place.set(Place::Nowhere);
    }

    fn index_of(&self, mask: u64) -> Option<&Buckets<Request<P>>> {
        self.indexes.iter().find(|index| index.mask.get() == mask && !index.is_empty())
    }

    #[inline(never)]
    fn unindex(&self, receive: Ref<Request<P>>) {
        if let Some(index) = self.index_of(mask_and_order(&receive).0) {
            index.remove(receive);
        }
    }

    #[inline(never)]
    fn search(&self, tag: u64) -> Option<Ref<Request<P>>> {
        if P::IS_BOARD {
            return self.queue.iter().find(|receive| wants(receive, tag));
        }
        if self.first_unindexed.get() == self.queue.first() {
            let mut glance = self.queue.iter();
            let found = glance.by_ref().take(GLANCE).find(|receive| wants(receive, tag));
            if found.is_some() || glance.next().is_none() {
                return found;
            }
        }
        self.extend_indexes();
        let used = self.indexes.iter().filter(|index| !index.is_empty());
        let indexed = used.filter_map(|index| index.oldest(tag));
        indexed.min_by_key(|receive| mask_and_order(receive).1).or_else(|| {
            core::iter::successors(self.first_unindexed.get(), |&r| self.queue.after(r))
                .find(|receive| wants(receive, tag))
        })
    }

    fn extend_indexes(&self) {
        while let Some(receive) = self.first_unindexed.get() {
            let mask = mask_and_order(&receive).0;
            let unused = || self.indexes.iter().find(|index| index.is_empty());
            let Some(index) = self.index_of(mask).or_else(unused) else { return };
            index.mask.set(mask);
            if index.add(receive).is_err() {
                return;
            }
            self.was_deep.set(index.is_deep());
            self.first_unindexed.set(self.queue.after(receive));
        }
    }
}
