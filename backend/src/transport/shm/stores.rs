//! Chooses between ordinary and non-temporal stores for the payload of a long frame.
//!
//! Ordinary stores are fastest while the reader's core shares a cache with ours. Otherwise they
//! must take each line back from it, and on processors with a slow `rep movsb`, non-temporal stores
//! are twice as fast. Threads move between cores, so a frame is timed now and then, with each kind
//! in turn.

use std::cell::Cell;

use crate::os::copy;
use crate::os::processor::cpu_tuning;

/// At least this many bytes, and this many frames like the last, lie between two timed ones.
const INTERVAL: usize = 256 << 10;
const LEAST_FRAMES: usize = 24;
/// An interrupt only adds time, so the cost of a kind is the minimum of this many samples.
const KEPT: usize = 3;

#[derive(Default)]
struct Costs {
    /// Cycles per KiB, for ordinary and for non-temporal stores.
    costs: [[u32; KEPT]; 2],
    samples: usize,
}

impl Costs {
    fn is_non_temporal_next(&self) -> bool {
        self.samples % 2 == 1
    }

    /// Returns whether to use non-temporal stores. They must win clearly, since they slow the
    /// reader.
    fn note(&mut self, cost: u32) -> bool {
        self.costs[self.samples % 2][self.samples / 2] = cost;
        self.samples = (self.samples + 1) % (2 * KEPT);
        let [plain, non_temporal] = self.costs.map(|costs| costs.into_iter().min().unwrap_or(0));
        non_temporal != 0 && non_temporal < plain - plain / 8
    }
}

pub struct Stores {
    is_non_temporal: Cell<bool>,
    until_sample: Cell<usize>,
    costs: Cell<Costs>,
}

impl Stores {
    pub fn new() -> Stores {
        let until_sample =
            Cell::new(if cpu_tuning().has_slow_rep_movsb { INTERVAL } else { usize::MAX });
        Stores { is_non_temporal: Cell::new(false), until_sample, costs: Cell::default() }
    }

    #[inline(always)]
    pub fn copy(&self, to: &mut [u8], from: &[u8]) {
        let Some(left) = self.until_sample.get().checked_sub(from.len()) else {
            return self.sample(to, from);
        };
        self.until_sample.set(left);
        write(to, from, self.is_non_temporal.get());
    }

    #[inline(never)]
    fn sample(&self, to: &mut [u8], from: &[u8]) {
        let mut costs = self.costs.take();
        let cycles = copy::cycles_for(|| write(to, from, costs.is_non_temporal_next()));
        let cost = cycles.saturating_mul(1 << 10) / from.len() as u64;
        self.is_non_temporal.set(costs.note(cost.try_into().unwrap_or(u32::MAX)));
        self.costs.set(costs);
        self.until_sample.set(INTERVAL.max(LEAST_FRAMES * from.len()));
    }
}

#[inline(always)]
fn write(to: &mut [u8], from: &[u8], non_temporal: bool) {
    if !(non_temporal && copy::non_temporal(to, from.into())) {
        copy::foreign(to, from.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choice after each of six rounds, in which the two kinds have these costs.
    fn rounds(costs: &mut Costs, plain: u32, non_temporal: u32) -> [bool; 6] {
        [(); 6].map(|()| {
            costs.note(plain);
            costs.note(non_temporal)
        })
    }

    #[test]
    fn it_follows_the_distance_between_the_cores() {
        let mut costs = Costs::default();
        assert_eq!(rounds(&mut costs, 90, 180), [false; 6]);
        assert_eq!(rounds(&mut costs, 420, 180), [false, false, true, true, true, true]);
        assert_eq!(rounds(&mut costs, 90, 180), [false; 6]);
    }

    #[test]
    fn neither_an_interruption_nor_a_narrow_lead_counts() {
        let mut costs = Costs::default();
        assert_eq!(rounds(&mut costs, 190, 180), [false; 6]);
        assert!(!costs.note(u32::MAX));
    }

    #[test]
    fn every_payload_is_written_whichever_way_is_taken_or_tried() {
        let (stores, mut room) = (Stores::new(), vec![0; 50_003]);
        for round in 1..=100 {
            let payload = vec![round; 50_000];
            stores.is_non_temporal.set(round % 2 == 0);
            stores.copy(&mut room[3..], &payload);
            assert!(room[..3] == [0; 3] && room[3..] == payload, "round {round}");
        }
    }

    #[test]
    fn without_a_clock_stores_stay_plain() {
        assert_eq!(rounds(&mut Costs::default(), 0, 0), [false; 6]);
    }
}
