//! Tag matching. The oldest candidate always wins, at a cost that does not grow with the queue.
//!
//! Both queues are lists in order of age, and most matches are found among the first few items.
//! Only a search that gets past those builds a hash index, one for each mask. When masks or memory
//! run out the list is searched instead, which is slower and gives the same answer. A board, whose queues
//! are short, does only that.

mod buckets;
mod lookout;
mod posted;
mod unexpected;

pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;

/// How many items are tried before an index is used.
const GLANCE: usize = 8;

#[inline]
fn matches(tag: u64, wanted: u64, mask: u64) -> bool {
    (tag ^ wanted) & mask == 0
}
