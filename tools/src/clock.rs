//! A counter that is cheap enough to read for every message.
#![allow(unsafe_code)]

use std::sync::LazyLock;
use std::time::{Duration, Instant};

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn ticks() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

pub fn ticks_per_second() -> f64 {
    static RATE: LazyLock<f64> = LazyLock::new(|| {
        let (first_ticks, first_time) = read_both();
        std::thread::sleep(Duration::from_millis(10));
        let (last_ticks, last_time) = read_both();
        (last_ticks - first_ticks) as f64 / (last_time - first_time).as_secs_f64()
    });
    *RATE
}

/// The closest of several pairs, since the thread may be interrupted within one.
fn read_both() -> (u64, Instant) {
    let pairs = (0..8).map(|_| (ticks(), Instant::now(), ticks()));
    let closest = pairs.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    closest.map(|(before, time, _)| (before, time)).expect("there are eight")
}
