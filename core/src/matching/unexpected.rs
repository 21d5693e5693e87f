//! Messages that wait for a receive.

use super::table::Table;
use super::{GLANCE, matches};
use crate::memory::{List, Ref, Source};
use crate::message::{Marks, WAITING};
use crate::platform::unused_on_boards;
use crate::{Message, Platform};

pub(crate) struct Unexpected<P: Platform> {
    pub queue: List<Message<P>, WAITING>,
    table: [Table<P>; unused_on_boards(1)],
}

impl<P: Platform> Unexpected<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Unexpected { queue: List::new(), table: core::array::from_fn(|_| Table::new(source)) }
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
        if let Some(table) = self.table().filter(|_| message.position.get() != 0) {
            table.remove(&self.queue, message);
        }
        message.mark(Marks::UNEXPECTED, false);
        self.queue.remove(message);
    }

    #[inline(always)]
    fn table(&self) -> Option<&Table<P>> {
        self.table.first().filter(|_| !P::IS_BOARD)
    }

    pub(super) fn steps(&self) -> u64 {
        self.table().map_or(0, |table| table.steps.0.get())
    }

    #[inline(never)]
    fn search(&self, tag: u64, mask: u64) -> Option<Ref<Message<P>>> {
        let wanted = |message: &Ref<Message<P>>| matches(message.tag(), tag, mask);
        let mut rest = self.queue.iter();
        let Some(table) = self.table() else { return rest.find(wanted) };
        let found = rest.by_ref().take(GLANCE).find(wanted);
        let mut rest = rest.peekable();
        if found.is_some() || rest.peek().is_none() {
            return found;
        }
        let scan = |_| rest.inspect(|_| table.steps.add(1)).find(wanted);
        table.oldest(&self.queue, tag, mask).unwrap_or_else(scan)
    }
}
