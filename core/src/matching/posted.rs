//! Receives that wait for a message.

use core::cell::Cell;

use super::receives::Indexes;
use super::{PostedReceive, UNINDEXED_TRIES, matches};
use crate::base::peek::{At, field};
use crate::base::{HostOnly, List, Ref, Source};
use crate::request::{OUTSTANDING, QUEUED};

pub(crate) struct Posted<R: PostedReceive> {
    queue: List<R, QUEUED>,
    /// The indexes hold the queue up to, and not including, this receive.
    first_unindexed: Cell<Option<Ref<R>>>,
    posted: Cell<u64>,
    indexes: HostOnly<Indexes<R>>,
}

#[inline]
fn wants<R: PostedReceive>(receive: &Ref<R>, tag: u64) -> bool {
    matches(tag, receive.matching_tag(), receive.mask_and_order().0)
}

impl<R: PostedReceive> Posted<R> {
    pub fn new(source: &'static dyn Source) -> Self {
        Posted {
            queue: List::new(),
            first_unindexed: Cell::new(None),
            posted: Cell::new(0),
            indexes: HostOnly::new(|| Indexes::new(source)),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn push(&self, receive: Ref<R>, tag: u64, mask: u64) {
        let (order, first_unindexed) = (self.posted.get() + 1, self.first_unindexed.get());
        // This comes first, so that it replaces the stores that made the request.
        receive.note_posted(tag, mask, order);
        self.queue.push(receive);
        self.posted.set(order);
        self.first_unindexed.set(first_unindexed.or(Some(receive)));
    }

    #[inline(always)]
    pub fn find(&self, tag: u64) -> Option<Ref<R>> {
        let first = self.queue.first()?;
        if wants(&first, tag) { Some(first) } else { self.search(tag) }
    }

    #[inline]
    pub fn take(&self, tag: u64) -> Option<Ref<R>> {
        let found = self.find(tag)?;
        self.remove(found);
        Some(found)
    }

    #[inline(always)]
    pub fn remove(&self, receive: Ref<R>) {
        if self.first_unindexed.get() == Some(receive) {
            self.first_unindexed.set(self.queue.after(receive));
        } else if R::INDEXED && receive.hook(OUTSTANDING).is_linked() {
            self.unindex(receive);
        }
        self.queue.remove(receive);
        receive.note_removed();
    }

    #[inline(always)]
    fn indexes(&self) -> Option<&Indexes<R>> {
        if R::INDEXED { Some(&self.indexes) } else { None }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn queue_at(posted: At<Self>) -> At<List<R, QUEUED>> {
        field!(posted, Self, queue)
    }

    pub fn steps(&self) -> u64 {
        self.indexes().map_or(0, |indexes| indexes.steps.0.get())
    }

    #[inline(never)]
    fn unindex(&self, receive: Ref<R>) {
        if let Some(indexes) = self.indexes() {
            indexes.remove(receive);
        }
    }

    #[inline(never)]
    fn search(&self, tag: u64) -> Option<Ref<R>> {
        let Some(indexes) = self.indexes() else {
            return self.queue.iter().find(|receive| wants(receive, tag));
        };
        if self.first_unindexed.get() == self.queue.first() {
            let mut first_few = self.queue.iter();
            let found =
                first_few.by_ref().take(UNINDEXED_TRIES).find(|receive| wants(receive, tag));
            if found.is_some() || first_few.next().is_none() {
                return found;
            }
        }
        while let Some(receive) = self.first_unindexed.get() {
            if indexes.add(receive).is_err() {
                break;
            }
            self.first_unindexed.set(self.queue.after(receive));
        }
        if let Some(oldest) = indexes.oldest(tag) {
            return Some(oldest);
        }
        // These are the newest receives, for which the indexes had no memory.
        let mut receive = self.first_unindexed.get()?;
        loop {
            indexes.steps.add(1);
            if wants(&receive, tag) {
                return Some(receive);
            }
            receive = self.queue.after(receive)?;
        }
    }
}
