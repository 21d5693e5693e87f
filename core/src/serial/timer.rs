//! The probe timeout: how long to wait for a report before sending a probe.
//!
//! It follows the round-trip time as TCP's does (RFC 6298). A timeout that is too short costs only
//! a probe, never a retransmission, so it is capped at a second.

use crate::Millis;

const FIRST_WAIT: u32 = 100;
const SHORTEST_WAIT: u32 = 5;
const LONGEST_WAIT: u32 = 1000;

#[derive(Default)]
pub(super) struct Timer {
    /// The round trip and its deviation, in eighths of a millisecond.
    estimate: Option<(u32, u32)>,
    doublings: u32,
    pub since: Millis,
}

impl Timer {
    pub fn measure(&mut self, round_trip: u32) {
        let sample = 8 * round_trip.min(LONGEST_WAIT);
        self.estimate = Some(self.estimate.map_or((sample, sample / 2), |(mean, deviation)| {
            ((7 * mean + sample) / 8, (3 * deviation + mean.abs_diff(sample)) / 4)
        }));
    }

    pub fn deadline(&self) -> Millis {
        let wait = |(mean, deviation): (u32, u32)| mean / 8 + (deviation / 2).max(SHORTEST_WAIT);
        let wait = self.estimate.map_or(FIRST_WAIT, wait) << self.doublings;
        self.since.saturating_add(wait.min(LONGEST_WAIT).into())
    }

    pub fn back_off(&mut self) {
        self.doublings = (self.doublings + 1).min(8);
    }

    pub fn note_progress(&mut self, now: Millis) {
        (self.since, self.doublings) = (now, 0);
    }
}
