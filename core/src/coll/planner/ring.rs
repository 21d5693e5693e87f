//! Blocks travel around a ring, so that all links are busy and each carries a block once.

use super::job::Job;
use super::{Planner, tree};
use crate::coll::Kind;
use crate::coll::plan::{PlanBuilder, Span};

pub(super) struct Ring;

impl Planner for Ring {
    fn plans(&self, kind: Kind) -> bool {
        use Kind::{Allgather, Allgatherv, Allreduce, Bcast, ReduceScatter};
        matches!(kind, Bcast | Allreduce | Allgather | Allgatherv | ReduceScatter)
    }

    /// Each block starts at another rank.
    fn keeps_order(&self) -> bool {
        false
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        let share = |rank| job.output.part(&job.share(rank));
        match job.kind {
            Kind::Bcast => {
                tree::spread(builder, job, |ranks| job.output.part(&job.shares(ranks)));
                builder.wait();
                circulate(builder, job, Some(job.root), share);
            }
            Kind::Allreduce => {
                reduce(
                    builder,
                    job,
                    |rank| job.input.part(&job.share(rank)),
                    |_, rank| share(rank),
                );
                circulate(builder, job, None, share);
            }
            Kind::ReduceScatter => {
                let spare = builder.scratch(if job.team.size > 2 { job.length } else { 0 });
                let place = |hops_left, _| if hops_left % 2 == 0 { job.output } else { spare };
                reduce(builder, job, |rank| job.sent(rank), place);
            }
            _ => {
                builder.copy(job.input, job.received(job.team.rank));
                circulate(builder, job, None, |rank| job.received(rank));
            }
        }
    }
}

/// Gives every rank the blocks of all. A `root` has them already.
fn circulate(
    builder: &mut PlanBuilder,
    job: &Job<'_>,
    root: Option<usize>,
    block: impl Fn(usize) -> Span,
) {
    let team = &job.team;
    for hop in 1..team.size {
        if root != Some(team.ahead(1)) {
            builder.send(team.member(team.ahead(1)), block(team.behind(hop - 1)));
        }
        if root != Some(team.rank) {
            builder.receive(team.member(team.behind(1)), block(team.behind(hop)));
        }
        builder.wait();
    }
}

/// Leaves each rank with its own block of the result. `place` says where a block is stored here,
/// given the hops that it has left and its rank.
fn reduce(
    builder: &mut PlanBuilder,
    job: &Job<'_>,
    operand: impl Fn(usize) -> Span,
    place: impl Fn(usize, usize) -> Span,
) {
    let team = &job.team;
    let longest = operand(0).length;
    let spare = (job.input == job.output).then(|| builder.scratch(longest));
    let mut passing = operand(team.behind(1));
    for hop in 1..team.size {
        let rank = team.behind(hop + 1);
        let (ours, place) = (operand(rank), place(team.size - 1 - hop, rank));
        let landing = spare.map(|spare| spare.part(&(0..place.length)));
        builder.send(team.member(team.ahead(1)), passing);
        builder.receive(team.member(team.behind(1)), landing.unwrap_or(place));
        builder.wait();
        builder.reduce(landing.unwrap_or(ours), place);
        passing = place;
    }
    builder.copy(passing, place(0, team.rank));
}
