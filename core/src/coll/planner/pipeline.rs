//! Large payloads in segments, so that a member passes one on while the next arrives.

use core::ops::Range;

use super::job::Job;
use super::{Planner, tree};
use crate::coll::Kind;
use crate::coll::plan::Draft;

/// Keeps the plan short, whatever the length and the setting.
const MOST_SEGMENTS: usize = 1024;

pub(super) struct Pipeline;

impl Planner for Pipeline {
    fn plans(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Bcast | Kind::Reduce)
    }

    fn plan(&self, draft: &mut Draft, job: &Job<'_>) {
        if job.kind == Kind::Bcast {
            return chain(draft, job);
        }
        for segment in segments(job) {
            draft.phase(|draft| tree::reduce(draft, &job.part(&segment)));
        }
    }
}

fn segments(job: &Job<'_>) -> impl Iterator<Item = Range<usize>> {
    let length = job.length;
    let wanted = job.setting.tuning.segment.min(length).max(length / MOST_SEGMENTS + 1);
    let size = wanted.next_multiple_of(job.element);
    (0..length).step_by(size).map(move |start| start..length.min(start + size))
}

/// In a chain, every member sends each byte once.
fn chain(draft: &mut Draft, job: &Job<'_>) {
    let team = &job.team;
    for segment in segments(job).map(|bytes| job.output.part(&bytes)) {
        if !job.is_root() {
            draft.receive(team.member(team.behind(1)), segment);
        }
        draft.wait();
        if team.ahead(1) != job.root {
            draft.send(team.member(team.ahead(1)), segment);
        }
    }
}
