//! Taking memory back from neighbours that are writing to it, without waiting for a stopped one.
//!
//! A closed window stops every step that the kernel has not begun. So once the writer has been seen
//! outside the system call, nothing more can land. A thread stops or freezes only there.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::link::Permit;

use super::segment::Segment;
use crate::log;
use crate::os::thread::{self, WriteState};

/// Most steps are over by then, and asking the kernel about the thread would only cost time.
const BRIEFLY: Duration = Duration::from_micros(500);
/// For a thread of which the kernel says nothing.
const PATIENCE: Duration = Duration::from_secs(2);
/// Time in user space is an estimate, so it takes this many ticks to show that a thread was there.
const USER_TICKS: u64 = 20;

/// Returns when no write under `permit`, or under any, can land. The permit has been withdrawn.
pub fn writes<S: std::ops::Deref<Target = Segment>>(
    segments: impl IntoIterator<Item = S>,
    permit: Option<Permit>,
) {
    let close =
        |segment: S| segment.theirs().board.close_window(permit).map(|step| (segment, step));
    let writing: Vec<_> = segments.into_iter().filter_map(close).collect();
    for (segment, step) in writing {
        wait_out(&segment, step);
    }
}

fn wait_out(segment: &Segment, step: u32) {
    let (board, start) = (&segment.theirs().board, Instant::now());
    let (mut known_at, mut first_ticks, mut has_warned) = (start, None, false);
    while board.copying.load(Acquire) == step
        && !segment.ended.load(Acquire)
        && segment.revoked_step.load(Acquire) != step
    {
        let waited = start.elapsed();
        if waited < BRIEFLY {
            std::thread::yield_now();
            continue;
        }
        let (pid, writer) = (segment.pid, board.window.thread.load(SeqCst));
        match thread::write_state(pid, writer) {
            WriteState::OutsideWrite => return segment.revoked_step.store(step, SeqCst),
            WriteState::Running(ticks)
                if ticks >= *first_ticks.get_or_insert(ticks) + USER_TICKS =>
            {
                return segment.revoked_step.store(step, SeqCst);
            }
            WriteState::Running(_) | WriteState::InWrite => {
                known_at = Instant::now();
                if waited >= PATIENCE && !std::mem::replace(&mut has_warned, true) {
                    log!(
                        Warn,
                        "process {pid} has been held up in a write to this one for {PATIENCE:?}, \
                         and is still waited for; check that its memory can be paged in"
                    );
                }
            }
            WriteState::Unknown if known_at.elapsed() < PATIENCE => {}
            WriteState::Unknown => {
                log!(
                    Warn,
                    "process {pid} has been held up in a write to this one for {PATIENCE:?}, and is \
                     not waited for any longer; check that /proc shows it"
                );
                return segment.revoked_step.store(step, SeqCst);
            }
        }
        std::thread::sleep(BRIEFLY);
    }
}
