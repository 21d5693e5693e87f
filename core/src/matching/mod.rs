//! Tag matching. The oldest candidate always wins, at a cost that does not grow with the queue.
//!
//! Both queues are lists in order of age, and most matches are found among the first few items.
//! Only a search that gets past those uses hash indexes, and its cost may grow with the number of
//! distinct masks. When memory runs out the list is searched instead, which is slower and gives the
//! same answer. A board, whose queues are short, does only that.

mod buckets;
mod chains;
mod masks;
mod posted;
mod receives;
mod table;
mod unexpected;

use core::cell::Cell;

pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;

use crate::{Platform, Worker};

/// How many items are tried before an index is used.
const GLANCE: usize = 8;

#[inline]
fn matches(tag: u64, wanted: u64, mask: u64) -> bool {
    (tag ^ wanted) & mask == 0
}

/// Counts the items, slots and indexes that searches have visited beyond their first few.
#[derive(Default)]
struct Steps(Cell<u64>);

impl Steps {
    #[inline]
    fn add(&self, steps: usize) {
        self.0.set(self.0.get().wrapping_add(steps as u64));
    }
}

impl<P: Platform> Worker<P> {
    /// The work that deep searches of both queues have done.
    pub fn matching_steps(&self) -> u64 {
        self.posted.steps().wrapping_add(self.unexpected.steps())
    }
}
