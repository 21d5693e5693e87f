//! Fetches ahead in a queue that has outgrown the caches.
//!
//! Its items were mostly made one after the other, and are mostly met in that order or its reverse.
//! So the step from the last item to this one is a good guess at the next few.

use core::cell::Cell;

use crate::Platform;
use crate::memory::Ref;
use crate::ring::LINE;

/// A queue of fewer items stays in the caches.
pub(super) const DEEP: usize = 2048;
const STEPS: usize = 12;

#[derive(Default)]
pub(super) struct Lookout {
    last: Cell<usize>,
}

impl Lookout {
    #[inline(always)]
    pub fn pass<P: Platform, T>(&self, item: Ref<T>) {
        let address = item.as_raw().addr().get();
        let step = address.wrapping_sub(self.last.replace(address));
        let guess = address.wrapping_add(step.wrapping_mul(STEPS));
        for line in 0..size_of::<T>().div_ceil(LINE) {
            P::prefetch(guess.wrapping_add(line * LINE));
        }
    }
}
