//! Chooses the copy method for a local peer's large messages: the ring, or CMA.
//!
//! Two copies through the ring are faster between cores that share a cache. CMA is faster between
//! cores that do not, for data that both have cached, and when the sender is not polling. All of
//! that changes while a program runs, so the receiver times its messages and now and then probes
//! the other method. `docs/performance.md` has the worth of that.
//!
//! The method also decides in whose cache the data is left, which the program pays for when it next
//! touches its buffers. So a sample times a run of messages, with the short pauses between them.

use core::cell::Cell;

/// Messages are compared with others in the same class of length.
const CLASS_LIMITS: [usize; CLASSES - 1] = [(128 << 10) + 1, 512 << 10, 4 << 20];
const CLASSES: usize = 4;
/// The bytes of a sample: more than a program commonly has in flight.
const SAMPLE_BYTES: usize = 4 << 20;
/// While messages overlap, a sample may grow to this many times its size.
const MOST_OVERLAP: usize = 4;
/// In nanoseconds. A longer pause is spent on other things than the messages.
const LONGEST_PAUSE: u64 = 1_000_000;
/// The samples of a probe. The first only moves the buffers into the right caches.
const PROBE_SAMPLES: u8 = 2;
/// At least this many nanoseconds, and this many samples, lie between routine probes.
const PROBE_INTERVAL: u64 = 160_000_000;
const LEAST_SAMPLES: u32 = 32;
/// The ring's first costs are too high, while its pages are new. So it gets this many early probes.
const EARLY_PROBES: u8 = 3;
/// A sender that misses at most this many `TryRtr` in a row was only busy with its burst.
const TOLERATED_MISSES: u8 = 4;
const HIGHEST_COST: u32 = u32::MAX / 4;

pub(super) fn class_of(length: usize) -> usize {
    CLASS_LIMITS.partition_point(|&limit| limit <= length)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum CopyMethod {
    #[default]
    Ring,
    Cma,
}

impl CopyMethod {
    fn other(self) -> CopyMethod {
        if self == CopyMethod::Ring { CopyMethod::Cma } else { CopyMethod::Ring }
    }
}

#[derive(Default)]
struct Class {
    best: Cell<CopyMethod>,
    /// Nanoseconds for 64 KiB, by method. Zero is unknown.
    costs: [Cell<u32>; 2],
    /// The nanoseconds and bytes of the sample that is being taken.
    sample_so_far: Cell<(u64, usize)>,
    /// The end of the last probe, and the samples since.
    probed_at: Cell<u64>,
    count: Cell<u32>,
    /// The samples that a probe in progress still needs.
    probe: Cell<u8>,
    probes: Cell<u8>,
    /// How many `TryRtr` the sender has missed since the last probe or message in the ring.
    misses: Cell<u8>,
}

impl Class {
    fn current(&self) -> CopyMethod {
        if self.probe.get() == 0 { self.best.get() } else { self.best.get().other() }
    }

    /// The cost of the best method, and of the other.
    fn ranked_costs(&self) -> [u32; 2] {
        [self.best.get(), self.best.get().other()].map(|method| self.costs[method as usize].get())
    }

    fn is_probe_due(&self, now: u64) -> bool {
        let (count, probes, [best, other]) =
            (self.count.get(), self.probes.get(), self.ranked_costs());
        let is_unsettled =
            probes == 0 || (probes < EARLY_PROBES && self.best.get() == CopyMethod::Cma);
        let is_early = is_unsettled && count >= 1 << (2 * probes);
        let has_slowed = count >= PROBE_SAMPLES.into() && best > other + other / 8;
        // The cost of CMA changes little, so it is seldom worth a probe when it is far behind.
        let is_far_behind = self.best.get() == CopyMethod::Ring && other > best + best / 3;
        let interval = if is_far_behind { 4 * PROBE_INTERVAL } else { PROBE_INTERVAL };
        let is_routine =
            count >= LEAST_SAMPLES && now.saturating_sub(self.probed_at.get()) >= interval;
        is_early || has_slowed || is_routine
    }

    /// Takes a sample of the current method.
    fn record(&self, sample: u64, now: u64) {
        let (cost, sample) =
            (&self.costs[self.current() as usize], sample.clamp(1, HIGHEST_COST.into()) as u32);
        // An interruption only ever adds time, so a cost falls faster than it rises.
        cost.set(match cost.get() {
            old if old == 0 || self.probe.get() > 0 => sample,
            old if sample < old => old.midpoint(sample),
            old => (3 * old + sample.min(2 * old)).div_ceil(4),
        });
        self.sample_so_far.take();
        match self.probe.get() {
            0 => {
                self.count.set(self.count.get().saturating_add(1));
                self.probe.set(if self.is_probe_due(now) { PROBE_SAMPLES } else { 0 });
            }
            1 => self.end_probe(now),
            left => self.probe.set(left - 1),
        }
    }

    fn end_probe(&self, now: u64) {
        // A tie goes to the ring, which asks less of the receiver's progress.
        let [ring, cma] = [0, 1].map(|method| self.costs[method].get());
        self.best.set(if cma < ring - ring / 32 { CopyMethod::Cma } else { CopyMethod::Ring });
        self.probe.set(0);
        self.probes.set(self.probes.get().saturating_add(1));
        self.count.set(0);
        self.misses.set(0);
        self.probed_at.set(now);
    }
}

#[derive(Default)]
pub(crate) struct CopySelector {
    classes: [Class; CLASSES],
    /// Time is accounted for up to here.
    since: Cell<u64>,
}

impl CopySelector {
    fn class(&self, length: usize) -> &Class {
        &self.classes[class_of(length)]
    }

    /// A bit for each class whose messages should take the ring now.
    pub fn classes_for_ring(&self) -> u32 {
        let classes = self.classes.iter().rev();
        classes.fold(0, |bits, class| bits << 1 | u32::from(class.current() == CopyMethod::Ring))
    }

    /// `alone` says that no other message of this peer is in flight.
    pub fn choose(&self, length: usize, now: u64, alone: bool) -> CopyMethod {
        if alone && now.saturating_sub(self.since.get()) > LONGEST_PAUSE {
            self.since.set(now);
        }
        self.class(length).current()
    }

    /// A message could not use this method. Unless it is tolerated, that is the slowest sample.
    pub fn note_miss(&self, method: CopyMethod, length: usize, now: u64) {
        let class = self.class(length);
        if method == CopyMethod::Ring {
            class.misses.set(class.misses.get().saturating_add(1));
        }
        if method == class.current()
            && (method == CopyMethod::Cma || class.misses.get() > TOLERATED_MISSES)
        {
            class.record(u64::MAX, now);
        }
    }

    /// A message has arrived. Messages that overlap end at uneven times, so a sample ends with one
    /// that is `alone` if it can.
    pub fn note(&self, method: CopyMethod, length: usize, now: u64, alone: bool) {
        let (class, elapsed) = (self.class(length), now.saturating_sub(self.since.replace(now)));
        if method == CopyMethod::Ring {
            class.misses.set(0);
        }
        // The wait for a missed `TryRtr` and the CMA after it are part of what the ring costs.
        let is_tolerated = (1..=TOLERATED_MISSES).contains(&class.misses.get());
        if method == class.current() || is_tolerated {
            let (time, bytes) = class.sample_so_far.get();
            let (time, bytes) = (time.saturating_add(elapsed), bytes.saturating_add(length));
            class.sample_so_far.set((time, bytes));
            if bytes >= SAMPLE_BYTES && (alone || bytes / MOST_OVERLAP >= SAMPLE_BYTES.max(length))
            {
                class.record(time / (bytes as u64 >> 16), now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTH: usize = SAMPLE_BYTES;

    #[derive(Default)]
    struct Receiver {
        selector: CopySelector,
        now: u64,
        /// The program's time after a message, by its method.
        pauses: [u64; 2],
    }

    impl Receiver {
        /// How many of `messages` take the ring, when the two methods take these times.
        fn run(&mut self, messages: usize, ring: u64, cma: u64) -> usize {
            let one = |_: &usize| {
                let method = self.selector.choose(LENGTH, self.now, true);
                self.now += [ring, cma][method as usize];
                self.selector.note(method, LENGTH, self.now, true);
                self.now += self.pauses[method as usize];
                method == CopyMethod::Ring
            };
            (0..messages).filter(one).count()
        }
    }

    #[test]
    fn it_follows_the_faster_method_as_that_changes() {
        let mut receiver = Receiver::default();
        assert!(receiver.run(1000, 25_000, 50_000) > 950);
        assert!(receiver.run(1000, 100_000, 50_000) < 20);
        // Nothing shows that the ring has become faster, until the next routine probe.
        assert!(receiver.run(4000, 25_000, 50_000) > 750);
        assert!(receiver.run(1000, 25_000, 50_000) > 990);
    }

    #[test]
    fn the_slower_method_is_seldom_tried() {
        let mut receiver = Receiver::default();
        receiver.run(200, 100_000, 50_000);
        // Half a second has three probes.
        assert_eq!(receiver.run(10_000, 100_000, 50_000), 3 * usize::from(PROBE_SAMPLES));
    }

    #[test]
    fn cma_that_is_far_behind_is_tried_still_less() {
        let mut receiver = Receiver::default();
        receiver.run(200, 50_000, 100_000);
        assert_eq!(receiver.run(20_000, 50_000, 100_000), 20_000 - usize::from(PROBE_SAMPLES));
    }

    #[test]
    fn a_pause_brings_the_next_probe_forward() {
        let mut receiver = Receiver::default();
        receiver.run(200, 100_000, 50_000);
        receiver.now += PROBE_INTERVAL;
        assert!(receiver.run(100, 25_000, 50_000) > 90);
    }

    #[test]
    fn what_a_method_costs_the_program_afterwards_counts() {
        let mut receiver = Receiver { pauses: [20_000, 90_000], ..Receiver::default() };
        assert!(receiver.run(1000, 80_000, 50_000) > 950);
    }

    #[test]
    fn cma_copies_that_end_in_pairs_do_not_seem_faster_than_they_are() {
        let (selector, mut now) = (CopySelector::default(), 0);
        let mut pair = |_: &u32| {
            let method = selector.choose(LENGTH, now, true);
            let times = [[65_000, 65_000], [159_000, 1000]][method as usize];
            for (time, alone) in times.into_iter().zip([false, true]) {
                now += time;
                selector.note(method, LENGTH, now, alone);
            }
            method == CopyMethod::Ring
        };
        assert_eq!((0..100).filter(&mut pair).count(), 100 - usize::from(PROBE_SAMPLES));
    }

    #[test]
    fn long_pauses_do_not_count() {
        let mut receiver = Receiver { pauses: [2_000_000, 3_000_000], ..Receiver::default() };
        assert!(receiver.run(1000, 80_000, 50_000) < 150);
    }

    #[test]
    fn a_slow_start_of_the_ring_is_soon_forgotten() {
        let mut receiver = Receiver::default();
        receiver.run(4, 900_000, 50_000);
        assert!(receiver.run(100, 25_000, 50_000) >= 70);
    }

    #[test]
    fn one_slow_message_changes_nothing() {
        let mut receiver = Receiver::default();
        receiver.run(200, 25_000, 50_000);
        receiver.run(1, 9_000_000, 50_000);
        assert_eq!(receiver.run(10, 25_000, 50_000), 10);
    }

    #[test]
    fn a_probe_of_copies_that_fail_ends() {
        let mut receiver = Receiver::default();
        receiver.run(1, 25_000, 50_000);
        for _ in 0..PROBE_SAMPLES {
            assert_eq!(receiver.selector.choose(LENGTH, receiver.now, true), CopyMethod::Cma);
            receiver.selector.note_miss(CopyMethod::Cma, LENGTH, receiver.now);
        }
        assert_eq!(receiver.run(4, 25_000, 50_000), 4);
    }

    #[test]
    fn a_sender_that_is_not_polling_is_soon_not_asked() {
        let mut receiver = Receiver::default();
        receiver.run(200, 25_000, 50_000);
        let asked = (0..20).take_while(|_| {
            let is_asked = receiver.selector.choose(LENGTH, receiver.now, true) == CopyMethod::Ring;
            receiver.selector.note_miss(CopyMethod::Ring, LENGTH, receiver.now);
            is_asked
        });
        assert_eq!(asked.count(), usize::from(TOLERATED_MISSES) + 4);
    }

    #[test]
    fn a_miss_that_is_not_tolerated_is_one_sample() {
        let mut receiver = Receiver::default();
        receiver.run(200, 25_000, 50_000);
        let class = receiver.selector.class(LENGTH);
        class.misses.set(TOLERATED_MISSES);
        let before = class.count.get();
        receiver.selector.note_miss(CopyMethod::Ring, LENGTH, receiver.now);
        receiver.selector.note(CopyMethod::Cma, LENGTH, receiver.now + 50_000, true);
        assert_eq!(class.count.get(), before + 1);
    }

    impl Receiver {
        /// How many of 100 bursts start on the ring, once 1000 have passed. In each, the sender
        /// misses the `TryRtr` for the first `missed` of every `period` messages.
        fn bursts_on_ring(&mut self, missed: usize, period: usize) -> usize {
            const SHORT: usize = 50_000;
            const BURST: usize = 40;
            let mut burst = || {
                let first_method = self.selector.choose(SHORT, self.now, true);
                for index in 0..BURST {
                    let mut method = self.selector.choose(SHORT, self.now, index == 0);
                    if method == CopyMethod::Ring && index % period < missed {
                        self.now += 10_000;
                        self.selector.note_miss(method, SHORT, self.now);
                        method = CopyMethod::Cma;
                    }
                    self.now += [1600, 4700][method as usize];
                    self.selector.note(method, SHORT, self.now, index == BURST - 1);
                }
                first_method == CopyMethod::Ring
            };
            (0..1100).map(|_| burst()).skip(1000).filter(|&on_ring| on_ring).count()
        }
    }

    #[test]
    fn a_sender_that_is_busy_at_the_start_of_each_burst_keeps_the_ring() {
        assert_eq!(Receiver::default().bursts_on_ring(2, 40), 100);
    }

    #[test]
    fn tolerated_misses_still_cost_their_time() {
        assert_eq!(Receiver::default().bursts_on_ring(1, 2), 0);
    }

    #[test]
    fn a_sender_that_was_not_polling_is_tolerated_again() {
        let mut receiver = Receiver::default();
        assert_eq!(receiver.bursts_on_ring(1, 1), 0);
        assert_eq!(receiver.bursts_on_ring(2, 40), 100);
    }
}
