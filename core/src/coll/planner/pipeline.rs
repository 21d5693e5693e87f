//! Large payloads in segments, so that a member passes one on while the next arrives.

use core::ops::Range;

use super::job::Job;
use super::{Planner, tree};
use crate::coll::Kind;
use crate::coll::plan::PlanBuilder;

/// Keeps the plan short, whatever the length and the setting.
const MOST_SEGMENTS: usize = 1024;

pub(super) struct Pipeline;

impl Planner for Pipeline {
    fn plans(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Bcast | Kind::Reduce)
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        if job.kind == Kind::Bcast {
            return chain(builder, job);
        }
        for segment in segments(job) {
            builder.phase(|builder| tree::reduce(builder, &job.part(&segment)));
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
fn chain(builder: &mut PlanBuilder, job: &Job<'_>) {
    let team = &job.team;
    for segment in segments(job).map(|bytes| job.output.part(&bytes)) {
        if !job.is_root() {
            builder.receive(team.member(team.behind(1)), segment);
        }
        builder.wait();
        if team.ahead(1) != job.root {
            builder.send(team.member(team.ahead(1)), segment);
        }
    }
}
