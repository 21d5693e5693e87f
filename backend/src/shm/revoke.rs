//! Taking memory back from neighbours that are writing to it, without waiting for a stopped one.
//!
//! A closed window stops every step that the kernel has not begun. A thread stops or freezes only
//! on its way into or out of a system call, so one that is at rest has no step under way.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::link::Permit;

use super::segment::Segment;
use crate::log;
use crate::sys::thread;

/// Most steps are over by then, and asking the kernel about the thread would only cost time.
const BRIEFLY: Duration = Duration::from_micros(500);
/// For a thread of which the kernel says nothing, or which is held up elsewhere without resting.
const PATIENCE: Duration = Duration::from_secs(2);

/// Returns when no write under `permit`, or under any, can land. The permit has been withdrawn.
pub fn writes<S: std::ops::Deref<Target = Segment>>(
    segments: impl IntoIterator<Item = S>,
    permit: Option<Permit>,
) {
    let close =
        |segment: S| segment.theirs().board.close_window(permit).map(|step| (segment, step));
    let writing: Vec<_> = segments.into_iter().filter_map(close).collect();
    let mut start = None;
    for (segment, step) in writing {
        wait_out(&segment, step, *start.get_or_insert_with(Instant::now));
    }
}

fn wait_out(segment: &Segment, step: u32, start: Instant) {
    let board = &segment.theirs().board;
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
        if !thread::is_at_rest(pid, writer) {
            if waited < PATIENCE {
                std::thread::sleep(BRIEFLY);
                continue;
            }
            log!(
                Warn,
                "process {pid} has been held up in a write to this one for {PATIENCE:?}, and is not \
                 waited for any longer; check that its memory can be paged in, and that /proc shows it"
            );
        }
        segment.revoked_step.store(step, SeqCst);
    }
}
