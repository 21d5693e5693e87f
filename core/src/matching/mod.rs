//! Tag matching. The oldest candidate always wins, at a cost that does not grow with the queue.
//!
//! Both queues are lists in order of age, and most matches are found among the first few items.
//! Only a search that gets past those uses hash indexes, and its cost may grow with the number of
//! distinct masks. When memory runs out the list is searched instead, which is slower and gives the
//! same answer. Firmware, whose queues are short, does only that.

mod buckets;
mod chains;
mod masks;
mod posted;
mod receives;
mod table;
#[cfg(test)]
mod tests;
mod unexpected;

use core::cell::Cell;

pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;

use crate::base::Hooked;

/// The hook of a message for the queue that it waits in.
pub(crate) const WAITING: usize = 0;
/// How many items are tried before an index is used.
const UNINDEXED_TRIES: usize = 8;

/// What the posted queue needs of a receive. It uses both hooks of a request.
pub trait PostedReceive: Hooked {
    /// Whether a deep queue gets indexes.
    const INDEXED: bool;

    /// Stores what the next two methods return. The `order` rises with each receive.
    fn note_posted(&self, tag: u64, mask: u64, order: u64);
    fn matching_tag(&self) -> u64;
    fn mask_and_order(&self) -> (u64, u64);
    fn note_removed(&self);
}

/// What the unexpected queue needs of a message.
pub trait UnexpectedMessage: Hooked {
    /// Whether a deep queue gets indexes.
    const INDEXED: bool;

    fn matching_tag(&self) -> u64;
    /// Its place in the table of a deep queue, counted from one. It starts as zero.
    fn position(&self) -> &Cell<u32>;
    fn note_queued(&self, is_queued: bool);
}

#[inline]
fn matches(tag: u64, wanted: u64, mask: u64) -> bool {
    (tag ^ wanted) & mask == 0
}

/// A 32-bit multiplicative hash, which depends on every bit of `value`.
#[inline]
fn scatter(value: u64) -> u64 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = value.wrapping_mul(GOLDEN);
    (mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> 32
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
