//! Blocks travel around a ring, so that all links are busy and each carries a block once.

use super::job::Job;
use super::{Planner, tree};
use crate::coll::Kind;
use crate::coll::plan::{Draft, Span};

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

    fn plan(&self, draft: &mut Draft, job: &Job<'_>) {
        let share = |rank| job.output.part(&job.share(rank));
        match job.kind {
            Kind::Bcast => {
                tree::spread(draft, job, |ranks| job.output.part(&job.shares(ranks)));
                draft.wait();
                circulate(draft, job, Some(job.root), share);
            }
            Kind::Allreduce => {
                reduce(draft, job, |rank| job.input.part(&job.share(rank)), |_, rank| share(rank));
                circulate(draft, job, None, share);
            }
            Kind::ReduceScatter => {
                let spare = draft.scratch(if job.team.size > 2 { job.length } else { 0 });
                let home = |hops_left, _| if hops_left % 2 == 0 { job.output } else { spare };
                reduce(draft, job, |rank| job.sent(rank), home);
            }
            _ => {
                draft.copy(job.input, job.received(job.team.rank));
                circulate(draft, job, None, |rank| job.received(rank));
            }
        }
    }
}

/// Gives every rank the blocks of all. A `root` has them already.
fn circulate(draft: &mut Draft, job: &Job<'_>, root: Option<usize>, block: impl Fn(usize) -> Span) {
    let team = &job.team;
    for hop in 1..team.size {
        if root != Some(team.ahead(1)) {
            draft.send(team.member(team.ahead(1)), block(team.behind(hop - 1)));
        }
        if root != Some(team.rank) {
            draft.receive(team.member(team.behind(1)), block(team.behind(hop)));
        }
        draft.wait();
    }
}

/// Leaves each rank with its own block of the result. `home` says where a block stays here, given
/// the hops that it has left and its rank.
fn reduce(
    draft: &mut Draft,
    job: &Job<'_>,
    operand: impl Fn(usize) -> Span,
    home: impl Fn(usize, usize) -> Span,
) {
    let team = &job.team;
    let longest = operand(0).length;
    let spare = (job.input == job.output).then(|| draft.scratch(longest));
    let mut passing = operand(team.behind(1));
    for hop in 1..team.size {
        let rank = team.behind(hop + 1);
        let (ours, home) = (operand(rank), home(team.size - 1 - hop, rank));
        let landing = spare.map(|spare| spare.part(&(0..home.length)));
        draft.send(team.member(team.ahead(1)), passing);
        draft.receive(team.member(team.behind(1)), landing.unwrap_or(home));
        draft.wait();
        draft.reduce(landing.unwrap_or(ours), home);
        passing = home;
    }
    draft.copy(passing, home(0, team.rank));
}
