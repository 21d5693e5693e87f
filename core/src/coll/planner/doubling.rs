//! Allreduce by recursive doubling: partners swap all they have, at twice the distance each time.

use super::Planner;
use super::job::Job;
use super::partial::Partial;
use crate::coll::Kind;
use crate::coll::plan::PlanBuilder;

/// A team cut down to a power of two. The first ranks pair up, and the odd one acts for its pair.
pub(super) struct Cube<'a> {
    job: &'a Job<'a>,
    pairs: usize,
    corner: usize,
}

impl<'a> Cube<'a> {
    /// Runs `reduce`, which fills the output, on the members that act. The others are sent it.
    pub fn run(
        builder: &mut PlanBuilder,
        job: &'a Job<'a>,
        reduce: fn(&mut PlanBuilder, &Self, Partial),
    ) {
        let (team, rank) = (&job.team, job.team.rank);
        let pairs = team.size - (1 << team.size.ilog2());
        let mate = (rank < 2 * pairs).then(|| team.member(rank ^ 1));
        let mut partial = Partial::new(job, Some(job.output));
        match mate {
            Some(mate) if rank % 2 == 0 => {
                builder.send(mate, job.input);
                builder.wait();
                return builder.receive(mate, job.output);
            }
            Some(mate) => partial.absorb(builder, mate, &(0..job.length), true),
            None => {}
        }
        let corner = if mate.is_some() { rank / 2 } else { rank - pairs };
        reduce(builder, &Cube { job, pairs, corner }, partial);
        if let Some(mate) = mate {
            builder.send(mate, job.output);
        }
    }

    pub fn job(&self) -> &Job<'a> {
        self.job
    }

    /// Each partner, the nearest first, and whether its rank is the lower.
    pub fn partners(&self) -> impl Iterator<Item = (u32, bool)> {
        (0..self.job.team.size.ilog2()).map(|bit| {
            let corner = self.corner ^ (1 << bit);
            let rank = if corner < self.pairs { 2 * corner + 1 } else { corner + self.pairs };
            (self.job.team.member(rank), corner < self.corner)
        })
    }
}

pub(super) struct Doubling;

impl Planner for Doubling {
    fn plans(&self, kind: Kind) -> bool {
        kind == Kind::Allreduce
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        Cube::run(builder, job, |builder, cube, mut partial| {
            for (partner, is_left) in cube.partners() {
                builder.send(partner, partial.result);
                partial.absorb(builder, partner, &(0..cube.job.length), is_left);
            }
            builder.copy(partial.result, cube.job.output);
        });
    }
}
