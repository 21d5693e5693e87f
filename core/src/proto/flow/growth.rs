//! When the budget for unexpected data doubles.
//!
//! The first wait is long, so that a slow receiver holds its sender back without taking more
//! memory. Later ones are short, and all together stay under a second.

use core::cell::Cell;

use crate::Millis;

const CHECK_EVERY: Millis = 25;
/// How long a sender may stall before the first doubling and the second. Later waits halve.
const FIRST_WAIT: Millis = 700;
const SECOND_WAIT: Millis = 48;
/// A shorter stall is only a slow receiver, and does not count toward a wait.
pub(super) const SHORTEST_STALL: Millis = 100;

pub(super) struct Growth {
    /// What is left of the wait before the next doubling.
    wait: Cell<Millis>,
    next_wait: Cell<Millis>,
}

impl Growth {
    pub fn new() -> Self {
        Growth { wait: Cell::new(FIRST_WAIT), next_wait: Cell::new(SECOND_WAIT) }
    }

    /// The time of the stall check that follows the one at `last`.
    pub fn next_check(&self, last: Millis) -> Millis {
        last + self.wait.get().clamp(1, CHECK_EVERY)
    }

    pub fn is_due(&self, stalled_for: Millis) -> bool {
        stalled_for >= self.wait.get()
    }

    /// Counts a stall that has ended without a doubling.
    pub fn note_stall_over(&self, length: Millis) {
        if length >= SHORTEST_STALL {
            self.wait.set(self.wait.get().saturating_sub(length).max(1));
        }
    }

    pub fn note_doubled(&self) {
        self.wait.set(self.next_wait.get());
        self.next_wait.set((self.next_wait.get() / 2).max(1));
    }

    /// The budget cannot grow, so frequent checks would be wasted.
    pub fn note_limit(&self) {
        self.wait.set(FIRST_WAIT);
    }
}

#[cfg(test)]
mod tests {
    use super::{FIRST_WAIT, Growth, SHORTEST_STALL};

    #[test]
    fn the_waits_for_any_number_of_doublings_stay_under_a_second() {
        let (growth, mut now) = (Growth::new(), 0);
        for _ in 0..usize::BITS {
            let since = now;
            while !growth.is_due(now - since) {
                now = growth.next_check(now);
            }
            growth.note_doubled();
        }
        assert!((FIRST_WAIT..1000).contains(&now), "{now}");
    }

    #[test]
    fn long_stalls_add_up_and_short_ones_do_not() {
        let growth = Growth::new();
        growth.note_stall_over(SHORTEST_STALL - 1);
        assert!(!growth.is_due(FIRST_WAIT - 1));
        growth.note_stall_over(SHORTEST_STALL);
        assert!(growth.is_due(FIRST_WAIT - SHORTEST_STALL));
        growth.note_stall_over(FIRST_WAIT);
        assert!(!growth.is_due(0));
    }
}
