//! Which way a neighbour's large messages go: through the ring, or by a direct copy.
//!
//! Two copies through the ring are the faster way between cores that share a cache, and a direct
//! copy between cores that do not, or when the sender is away. All of that changes while a program
//! runs, so the receiver times its messages and now and then tries the other way.

use core::cell::Cell;

/// Messages are compared with others in the same class of length.
const CLASS_LIMITS: [usize; 2] = [512 << 10, 4 << 20];
/// The first sample of a trial only moves the buffers into the right caches.
const TRIAL: u32 = 2;
/// Messages overlap, so they are timed together: until none is left, or this many have arrived.
const LONGEST_RUN: u32 = 8;
const HIGHEST_COST: u32 = u32::MAX / 4;

pub(super) fn class_of(length: usize) -> usize {
    CLASS_LIMITS.partition_point(|&limit| limit <= length)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    Ring,
    Direct,
}

#[derive(Default)]
struct Class {
    /// Nanoseconds for 64 KiB, by way. Zero is unknown.
    costs: [Cell<u32>; 2],
    /// Samples since the last trial.
    count: Cell<u32>,
    /// How many trials in a row the other way has lost.
    defeats: Cell<u8>,
}

impl Class {
    fn best(&self) -> Way {
        let [ring, direct] = [0, 1].map(|way| self.costs[way].get());
        if ring <= direct { Way::Ring } else { Way::Direct }
    }

    /// The other way, and after how many samples it is tried. A direct copy's cost changes less,
    /// and the ring's is too high at first, while its pages are new.
    fn trial(&self) -> (Way, u32) {
        match self.best() {
            Way::Ring => (Way::Direct, 1000),
            Way::Direct => (Way::Ring, 1 << self.defeats.get().min(5)),
        }
    }

    fn current(&self) -> Way {
        let (other, period) = self.trial();
        if self.count.get() >= period { other } else { self.best() }
    }

    fn record(&self, way: Way, sample: u32) {
        let (best, cost, count) = (self.best(), &self.costs[way as usize], self.count.get() + 1);
        let is_over = count >= self.trial().1 + TRIAL;
        // One interruption must not unseat the better way, but the other's last word counts in full.
        let smoothed = (3 * cost.get() + sample.min(2 * cost.get())).div_ceil(4);
        cost.set(if way == best && cost.get() != 0 { smoothed } else { sample });
        let has_changed = self.best() != best;
        self.count.set(if is_over || has_changed { 0 } else { count });
        let defeats = self.defeats.get().saturating_add(is_over.into());
        self.defeats.set(if has_changed { 0 } else { defeats });
    }
}

#[derive(Default)]
pub(crate) struct Pace {
    classes: [Class; 3],
    /// The start of the run that is being timed, and what has arrived since.
    since: Cell<u64>,
    messages: Cell<u32>,
    kib: Cell<u64>,
    /// How many large messages in a row have found their receive.
    pub expected: Cell<u8>,
}

impl Pace {
    fn class(&self, length: usize) -> &Class {
        &self.classes[class_of(length)]
    }

    /// A bit for each class whose messages should take the ring now.
    pub fn classes_for_ring(&self) -> u32 {
        let classes = self.classes.iter().rev();
        classes.fold(0, |bits, class| bits << 1 | u32::from(class.current() == Way::Ring))
    }

    fn start_run(&self, now: u64) {
        self.since.set(now);
        self.messages.set(0);
        self.kib.set(0);
    }

    /// `alone` says that no other message of this peer is under way.
    pub fn choose(&self, length: usize, now: u64, alone: bool) -> Way {
        if alone {
            self.start_run(now);
        }
        self.class(length).current()
    }

    /// The sender did not answer, which counts as a slow message through the ring.
    pub fn note_absence(&self, length: usize) {
        let class = self.class(length);
        let direct = class.costs[Way::Direct as usize].get();
        class.record(Way::Ring, (2 * direct).clamp(1, HIGHEST_COST));
    }

    pub fn note(&self, way: Way, length: usize, now: u64, alone: bool) {
        let class = self.class(length);
        if way != class.current() {
            return self.start_run(now);
        }
        self.messages.set(self.messages.get() + 1);
        self.kib.set(self.kib.get() + (length as u64 >> 10));
        if alone || self.messages.get() == LONGEST_RUN {
            let cost =
                now.saturating_sub(self.since.get()).saturating_mul(64) / self.kib.get().max(1);
            class.record(way, cost.clamp(1, HIGHEST_COST.into()) as u32);
            self.start_run(now);
        }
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
            pace.note(way, 1 << 20, *now, true);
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
    fn a_slow_start_of_the_ring_is_soon_forgotten() {
        let (pace, mut now) = (Pace::default(), 1);
        run(&pace, &mut now, 1, 900_000, 50_000);
        assert!(run(&pace, &mut now, 10, 25_000, 50_000) >= 8);
    }

    #[test]
    fn one_slow_message_changes_nothing() {
        let (pace, mut now) = (Pace::default(), 1);
        run(&pace, &mut now, 10, 25_000, 50_000);
        run(&pace, &mut now, 1, 9_000_000, 50_000);
        assert_eq!(run(&pace, &mut now, 10, 25_000, 50_000), 10);
    }
}
