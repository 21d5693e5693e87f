//! Messages that wait for a receive.

use super::table::Table;
use super::{UNINDEXED_TRIES, UnexpectedMessage, WAITING, matches};
use crate::base::peek::{At, field};
use crate::base::{HostOnly, List, Ref, Source};

pub(crate) struct Unexpected<M: UnexpectedMessage> {
    queue: List<M, WAITING>,
    table: HostOnly<Table<M>>,
}

impl<M: UnexpectedMessage> Unexpected<M> {
    pub fn new(source: &'static dyn Source) -> Self {
        Unexpected { queue: List::new(), table: HostOnly::new(|| Table::new(source)) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Ref<M>> {
        self.queue.iter()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub fn push(&self, message: Ref<M>) {
        message.note_queued(true);
        self.queue.push(message);
    }

    #[inline]
    pub fn find(&self, tag: u64, mask: u64) -> Option<Ref<M>> {
        let first = self.queue.first()?;
        if matches(first.matching_tag(), tag, mask) { Some(first) } else { self.search(tag, mask) }
    }

    #[inline]
    pub fn remove(&self, message: Ref<M>) {
        if let Some(table) = self.table()
            && message.position().get() != 0
        {
            table.remove(&self.queue, message);
        }
        message.note_queued(false);
        self.queue.remove(message);
    }

    #[inline(always)]
    fn table(&self) -> Option<&Table<M>> {
        if M::INDEXED { Some(&self.table) } else { None }
    }

    pub fn queue_at(unexpected: At<Self>) -> At<List<M, WAITING>> {
        field!(unexpected, Self, queue)
    }

    pub fn steps(&self) -> u64 {
        self.table().map_or(0, |table| table.steps.0.get())
    }

    #[inline(never)]
    fn search(&self, tag: u64, mask: u64) -> Option<Ref<M>> {
        let wanted = |message: &Ref<M>| matches(message.matching_tag(), tag, mask);
        let mut rest = self.queue.iter();
        let Some(table) = self.table() else { return rest.find(wanted) };
        let found = rest.by_ref().take(UNINDEXED_TRIES).find(wanted);
        let mut rest = rest.peekable();
        if found.is_some() || rest.peek().is_none() {
            return found;
        }
        if let Ok(oldest) = table.oldest(&self.queue, tag, mask) {
            return oldest;
        }
        for message in rest {
            table.steps.add(1);
            if wanted(&message) {
                return Some(message);
            }
        }
        None
    }
}
