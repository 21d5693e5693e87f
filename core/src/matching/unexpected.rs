//! Messages that wait for a receive.

use core::cell::Cell;

use super::buckets::{Buckets, Tagged};
use super::{GLANCE, matches};
use crate::memory::{List, Ref, Source};
use crate::message::{INDEXED, INDEXES, Marks, WAITING};
use crate::{Message, Platform};

impl<P: Platform> Tagged for Message<P> {
    type Platform = P;

    #[inline]
    fn matching_tag(&self) -> u64 {
        self.tag()
    }
}

struct Index<P: Platform> {
    buckets: Buckets<Message<P>>,
    /// The index holds the queue up to and including this message.
    last_indexed: Cell<Option<Ref<Message<P>>>>,
    last_used: Cell<u64>,
}

pub(crate) struct Unexpected<P: Platform> {
    pub queue: List<Message<P>, WAITING>,
    searches: Cell<u64>,
    indexes: [Index<P>; INDEXES],
}

impl<P: Platform> Unexpected<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        let index = |which| Index {
            buckets: Buckets::new(source, INDEXED + which),
            last_indexed: Cell::new(None),
            last_used: Cell::new(0),
        };
        Unexpected {
            queue: List::new(),
            searches: Cell::new(0),
            indexes: core::array::from_fn(index),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Ref<Message<P>>> {
        self.queue.iter()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub fn push(&self, message: Ref<Message<P>>) {
        message.mark(Marks::UNEXPECTED, true);
        self.queue.push(message);
    }

    #[inline]
    pub fn find(&self, tag: u64, mask: u64) -> Option<Ref<Message<P>>> {
        let first = self.queue.first()?;
        if matches(first.tag(), tag, mask) { Some(first) } else { self.search(tag, mask) }
    }

    #[inline]
    pub fn remove(&self, message: Ref<Message<P>>) {
        for index in
            self.indexes.iter().filter(|index| !P::IS_BOARD && index.last_indexed.get().is_some())
        {
            index.buckets.remove(message);
            if index.last_indexed.get() == Some(message) {
                index.last_indexed.set(self.queue.before(message));
            }
        }
        message.mark(Marks::UNEXPECTED, false);
        self.queue.remove(message);
    }

    #[inline(never)]
    fn search(&self, tag: u64, mask: u64) -> Option<Ref<Message<P>>> {
        let wanted = |message: &Ref<Message<P>>| matches(message.tag(), tag, mask);
        let mut glance = self.queue.iter();
        if P::IS_BOARD {
            return glance.find(wanted);
        }
        let found = glance.by_ref().take(GLANCE).find(wanted);
        if found.is_some() || glance.next().is_none() {
            return found;
        }
        let index = self.index_for(mask);
        index.buckets.oldest(tag).or_else(|| {
            let start =
                index.last_indexed.get().map_or(self.queue.first(), |m| self.queue.after(m));
            let mut indexing = true;
            core::iter::successors(start, |&message| self.queue.after(message)).find(|message| {
                indexing = indexing && index.buckets.add(*message).is_ok();
                if indexing {
                    index.last_indexed.set(Some(*message));
                }
                wanted(message)
            })
        })
    }

    /// A new mask takes over the index that has gone unused the longest.
    fn index_for(&self, mask: u64) -> &Index<P> {
        let known = self.indexes.iter().find(|index| index.buckets.mask.get() == mask);
        let index = known.unwrap_or_else(|| {
            let stalest = self.indexes.iter().min_by_key(|index| index.last_used.get());
            let index = stalest.unwrap_or(&self.indexes[0]);
            if index.last_indexed.take().is_some() {
                index.buckets.clear(self.queue.iter());
            }
            index.buckets.mask.set(mask);
            index
        });
        self.searches.set(self.searches.get() + 1);
        index.last_used.set(self.searches.get());
        index
    }
}
