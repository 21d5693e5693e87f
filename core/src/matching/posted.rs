//! Receives that wait for a message.

use core::cell::Cell;

use super::buckets::Tagged;
use super::receives::Indexes;
use super::{GLANCE, matches};
use crate::memory::{Hooked, List, Ref, Source};
use crate::platform::unused_on_boards;
use crate::request::{OPEN, Operation, Place, QUEUED};
use crate::{Platform, Request};

pub(crate) struct Posted<P: Platform> {
    pub queue: List<Request<P>, QUEUED>,
    /// The indexes hold the queue up to, and not including, this receive.
    first_unindexed: Cell<Option<Ref<Request<P>>>>,
    posted: Cell<u64>,
    indexes: [Indexes<P>; unused_on_boards(1)],
}

impl<P: Platform> Tagged for Request<P> {
    #[inline]
    fn matching_tag(&self) -> u64 {
        self.tag.get()
    }
}

#[inline]
pub(super) fn mask_and_order<P: Platform>(receive: &Request<P>) -> (u64, u64) {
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
            indexes: core::array::from_fn(|_| Indexes::new(source)),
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

    #[inline(always)]
    fn indexes(&self) -> Option<&Indexes<P>> {
        self.indexes.first().filter(|_| !P::IS_BOARD)
    }

    pub(super) fn steps(&self) -> u64 {
        self.indexes().map_or(0, |indexes| indexes.steps.0.get())
    }

    #[inline(never)]
    fn unindex(&self, receive: Ref<Request<P>>) {
        if let Some(indexes) = self.indexes() {
            indexes.remove(receive);
        }
    }

    #[inline(never)]
    fn search(&self, tag: u64) -> Option<Ref<Request<P>>> {
        let Some(indexes) = self.indexes() else {
            return self.queue.iter().find(|receive| wants(receive, tag));
        };
        if self.first_unindexed.get() == self.queue.first() {
            let mut glance = self.queue.iter();
            let found = glance.by_ref().take(GLANCE).find(|receive| wants(receive, tag));
            if found.is_some() || glance.next().is_none() {
                return found;
            }
        }
        while let Some(receive) = self.first_unindexed.get() {
            if indexes.add(receive).is_err() {
                break;
            }
            self.first_unindexed.set(self.queue.after(receive));
        }
        indexes.oldest(tag).or_else(|| {
            core::iter::successors(self.first_unindexed.get(), |&r| self.queue.after(r))
                .inspect(|_| indexes.steps.add(1))
                .find(|receive| wants(receive, tag))
        })
    }
}
