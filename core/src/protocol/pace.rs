//! Which way a neighbour's large messages go: through the ring, or by a direct copy.
//!
//! Two copies through the ring are the faster way between cores that share a cache, and a direct
//! copy between cores that do not, or when the sender is away. All of that changes while a program
//! runs, so the receiver times each message and now and then tries the other way.

use core::cell::Cell;

/// Messages are compared with others in the same class of length.
const CLASS_LIMITS: [usize; 2] = [512 << 10, 4 << 20];
/// The first messages of a trial only move the buffers into the right caches.
const TRIAL: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    Ring,
    Direct,
}

#[derive(Default)]
struct Class {
    /// Nanoseconds for 64 KiB, by way. Zero is unknown.
    costs: [Cell<u32>; 2],
    /// Messages since the last trial.
    count: Cell<u32>,
}

impl Class {
    fn best(&self) -> Way {
        let [ring, direct] = [0, 1].map(|way| self.costs[way].get());
        if ring <= direct { Way::Ring } else { Way::Direct }
    }
}

#[derive(Default)]
pub(crate) struct Pace {
    classes: [Class; 3],
    /// Since when the receiver has been busy with the current message.
    since: Cell<u64>,
}

impl Pace {
    fn class(&self, length: usize) -> &Class {
        &self.classes[CLASS_LIMITS.partition_point(|&limit| limit <= length)]
    }

    /// `idle` says that no other message of this peer is under way.
    pub fn choose(&self, length: usize, now: u64, idle: bool) -> Way {
        let class = self.class(length);
        if idle {
            self.since.set(now);
        }
        // The cost of a direct copy hardly changes, so it needs fewer trials than the ring.
        let (other, period) = match class.best() {
            Way::Ring => (Way::Direct, 100),
            Way::Direct => (Way::Ring, 40),
        };
        let count = class.count.get() + 1;
        class.count.set(if count >= period + TRIAL { 0 } else { count });
        if count > period { other } else { class.best() }
    }

    /// The sender did not answer, which counts as a slow message through the ring.
    pub fn note_absence(&self, length: usize) {
        let [ring, direct] = &self.class(length).costs;
        let raised = ring.get() + ring.get() / 4 + 1;
        ring.set(raised.min(direct.get().saturating_mul(2).max(1)).min(u32::MAX / 4));
    }

    pub fn note(&self, way: Way, length: usize, now: u64) {
        let elapsed = now.saturating_sub(self.since.replace(now));
        let sample = u32::try_from(elapsed.saturating_mul(64) / (length as u64 >> 10).max(1))
            .unwrap_or(u32::MAX);
        let (class, sample) = (self.class(length), sample.clamp(1, u32::MAX / 4));
        let cost = &class.costs[way as usize];
        // One interruption must not unseat the better way, but the other's last word counts in full.
        let smoothed = (3 * cost.get() + sample.min(2 * cost.get())) / 4;
        cost.set(if way == class.best() && cost.get() != 0 { smoothed.max(1) } else { sample });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `messages` take the ring, when the two ways take these times.
    fn run(pace: &Pace, now: &mut u64, messages: usize, ring: u64, direct: u64) -> usize {
        let one = |_: &usize| {
            let way = pace.choose(1 << 20, *now, true);
            *now += if way == Way::Ring { ring } else { direct };
            pace.note(way, 1 << 20, *now);
            way == Way::Ring
        };
        (0..messages).filter(one).count()
    }

    #[test]
    fn it_follows_the_faster_way_as_that_changes() {
        let (pace, mut now) = (Pace::default(), 1);
        assert!(run(&pace, &mut now, 1000, 25_000, 50_000) > 950);
        assert!(run(&pace, &mut now, 1000, 100_000, 50_000) < 100);
        assert!(run(&pace, &mut now, 1000, 25_000, 50_000) > 900);
    }

    #[test]
    fn one_slow_message_changes_nothing() {
        let (pace, mut now) = (Pace::default(), 1);
        run(&pace, &mut now, 10, 25_000, 50_000);
        run(&pace, &mut now, 1, 9_000_000, 50_000);
        assert_eq!(run(&pace, &mut now, 10, 25_000, 50_000), 10);
    }
}
