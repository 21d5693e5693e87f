//! Ends local peers' CMA writes to this process, without waiting for a peer that is stopped.
//!
//! A writer's destination is a window in shared memory, which the kernel reads as each
//! `process_vm_writev` begins. Closing the window stops every later call. So once the writer has
//! been seen outside that system call, nothing more can land, and a thread is only ever stopped
//! outside it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ferrolane_core::shm::Permit;

use super::segment::Segment;
use crate::log;
use crate::os::locked;
use crate::os::thread::{self, WriteState};

/// Most writes end within this time, so `/proc` is not read before.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// How long to wait for a thread about which `/proc` says nothing.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Time in user space is an estimate, so it takes this many ticks to show that a thread was there.
const USER_TICKS: u64 = 20;

/// The segments of a context's local peers, by the worker whose links they are.
#[derive(Default)]
pub struct LocalPeers(Mutex<HashMap<u64, Vec<Weak<Segment>>>>);

impl LocalPeers {
    pub fn add(&self, worker: u64, segment: &Arc<Segment>) {
        let mut all = locked(&self.0);
        let segments = all.entry(worker).or_default();
        if segments.len() == segments.capacity() {
            segments.retain(|known| known.strong_count() > 0);
            // Spreads the cost of a sweep over as many additions as there are segments left.
            segments.reserve(segments.len());
        }
        segments.push(Arc::downgrade(segment));
    }

    /// Returns once no write to the region in this slot can land.
    pub fn revoke_writes(&self, slot: u32) {
        let is_writing =
            |segment: &Arc<Segment>| segment.theirs().control.copying.load(SeqCst) % 2 == 1;
        let writing: Vec<_> = locked(&self.0)
            .values()
            .flatten()
            .filter_map(Weak::upgrade)
            .filter(is_writing)
            .collect();
        writes(writing, Some(Permit::Key(slot)));
    }

    /// Forbids all CMA by a worker's peers for good, and waits for their writes under way.
    pub fn shut_out(&self, worker: u64) {
        let known = locked(&self.0).get(&worker).cloned().unwrap_or_default();
        let segments: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
        for segment in &segments {
            segment.shut();
        }
        writes(segments, None);
        let mut all = locked(&self.0);
        // The service thread may have added a segment meanwhile.
        let newest = |list: &[Weak<Segment>]| list.last().map(Weak::as_ptr);
        if all.get(&worker).is_some_and(|now| newest(now) == newest(&known)) {
            all.remove(&worker);
        }
    }
}

/// Returns once no write under `permit`, or under any permit if that is `None`, can land. The
/// caller has withdrawn the permit.
pub fn writes<S: std::ops::Deref<Target = Segment>>(
    segments: impl IntoIterator<Item = S>,
    permit: Option<Permit>,
) {
    let close =
        |segment: S| segment.theirs().control.close_window(permit).map(|step| (segment, step));
    let writing: Vec<_> = segments.into_iter().filter_map(close).collect();
    for (segment, step) in writing {
        wait_for_write(&segment, step);
    }
}

fn wait_for_write(segment: &Segment, step: u32) {
    let (control, start) = (&segment.theirs().control, Instant::now());
    let (mut known_at, mut first_ticks, mut has_warned) = (start, None, false);
    while control.copying.load(Acquire) == step
        && !segment.ended.load(Acquire)
        && segment.revoked_step.load(Acquire) != step
    {
        let waited = start.elapsed();
        if waited < SPIN_TIME {
            std::thread::yield_now();
            continue;
        }
        let (pid, writer) = (segment.pid, control.window.thread.load(SeqCst));
        match thread::write_state(pid, writer) {
            WriteState::OutsideWrite => return segment.revoked_step.store(step, SeqCst),
            WriteState::Running(ticks)
                if ticks >= *first_ticks.get_or_insert(ticks) + USER_TICKS =>
            {
                return segment.revoked_step.store(step, SeqCst);
            }
            WriteState::Running(_) | WriteState::InWrite => {
                known_at = Instant::now();
                if waited >= TIMEOUT && !std::mem::replace(&mut has_warned, true) {
                    log!(
                        Warn,
                        "process {pid} has been held up in a write to this one for {TIMEOUT:?}, \
                         and is still waited for; check that its memory can be paged in"
                    );
                }
            }
            WriteState::Unknown if known_at.elapsed() < TIMEOUT => {}
            WriteState::Unknown => {
                log!(
                    Warn,
                    "process {pid} has been held up in a write to this one for {TIMEOUT:?}, and is \
                     not waited for any longer; check that /proc shows it"
                );
                return segment.revoked_step.store(step, SeqCst);
            }
        }
        std::thread::sleep(SPIN_TIME);
    }
}
