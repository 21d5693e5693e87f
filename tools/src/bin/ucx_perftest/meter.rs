//! Timing, at the cost of one counter read for each operation.

use ferrolane_tools::clock::{ticks, ticks_per_second};
use serde::Serialize;

/// The percentile is taken over this many of the latest operations.
const SAMPLES: usize = 2048;
const MEGABYTE: f64 = (1 << 20) as f64;

/// `avg` covers the time since the last report. The names are those of UCX's CSV columns.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub iterations: u64,
    pub percentile_lat: f64,
    pub avg_lat: f64,
    pub overall_lat: f64,
    pub avg_bw: f64,
    pub overall_bw: f64,
    pub avg_mr: f64,
    pub overall_mr: f64,
}

impl Figures {
    /// Threads' times are averaged, and their rates added.
    pub fn combine(threads: &[Figures]) -> Figures {
        let sum = |field: fn(&Figures) -> f64| threads.iter().map(field).sum::<f64>();
        let count = threads.len() as f64;
        Figures {
            iterations: threads[0].iterations,
            percentile_lat: sum(|one| one.percentile_lat) / count,
            avg_lat: sum(|one| one.avg_lat) / count,
            overall_lat: sum(|one| one.overall_lat) / count,
            avg_bw: sum(|one| one.avg_bw),
            overall_bw: sum(|one| one.overall_bw),
            avg_mr: sum(|one| one.avg_mr),
            overall_mr: sum(|one| one.overall_mr),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Scale {
    pub bytes: usize,
    /// Two if an iteration is a round trip.
    pub messages: u64,
    pub rank: f64,
}

pub struct Meter<'a> {
    count: u64,
    latest: u64,
    report_due: u64,
    samples: [u64; SAMPLES],
    start: u64,
    /// The count and the time at the last report.
    reported: (u64, u64),
    scale: Scale,
    report: &'a dyn Fn(Figures),
}

impl<'a> Meter<'a> {
    /// `report` is called about once a second.
    pub fn start(scale: Scale, report: &'a dyn Fn(Figures)) -> Meter<'a> {
        let (second, samples) = (ticks_per_second() as u64, [0; SAMPLES]);
        let start = ticks();
        let (report_due, reported) = (start + second, (0, start));
        Meter { count: 0, latest: start, report_due, samples, start, reported, scale, report }
    }

    #[inline(always)]
    pub fn tick(&mut self) {
        let now = ticks();
        self.samples[self.count as usize % SAMPLES] = now.saturating_sub(self.latest);
        self.latest = now;
        self.count += 1;
        if now >= self.report_due {
            self.report_so_far();
        }
    }

    #[cold]
    fn report_so_far(&mut self) {
        (self.report)(self.figures(self.latest));
        self.reported = (self.count, self.latest);
        self.report_due = self.latest + ticks_per_second() as u64;
    }

    pub fn finish(self) -> Figures {
        self.figures(ticks())
    }

    fn figures(&self, now: u64) -> Figures {
        let Scale { bytes, messages, rank } = self.scale;
        let microseconds = |ticks: u64, count: u64| {
            ticks.max(1) as f64 * 1e6 / ticks_per_second() / (count * messages) as f64
        };
        let overall_lat = microseconds(now.saturating_sub(self.start), self.count);
        let avg_lat = match self.count - self.reported.0 {
            0 => overall_lat,
            count => microseconds(now.saturating_sub(self.reported.1), count),
        };
        let mut samples = self.samples[..self.count.min(SAMPLES as u64) as usize].to_vec();
        let [avg_mr, overall_mr] = [avg_lat, overall_lat].map(|latency| 1e6 / latency);
        Figures {
            iterations: self.count,
            percentile_lat: microseconds(percentile(&mut samples, rank), 1),
            avg_lat,
            overall_lat,
            avg_bw: avg_mr * bytes as f64 / MEGABYTE,
            overall_bw: overall_mr * bytes as f64 / MEGABYTE,
            avg_mr,
            overall_mr,
        }
    }
}

/// By nearest rank.
fn percentile(samples: &mut [u64], rank: f64) -> u64 {
    let place = (samples.len() as f64 * rank / 100.0).ceil() as usize;
    *samples.select_nth_unstable(place.clamp(1, samples.len()) - 1).1
}

#[cfg(test)]
mod tests {
    #[test]
    fn percentiles_run_from_the_least_to_the_greatest() {
        let found =
            [0.0, 50.0, 75.0, 99.0, 100.0].map(|r| super::percentile(&mut [40, 10, 30, 20], r));
        assert_eq!(found, [10, 20, 30, 40, 40]);
    }
}
