//! The planners, one algorithm to a file, and the choice among them.
//!
//! Every member plans alone, so a choice may rest only on what all of them know alike.

mod bruck;
mod doubling;
mod halving;
mod job;
mod levels;
mod pairwise;
mod partial;
mod pipeline;
mod ring;
mod tree;

use self::job::Job;
pub(super) use self::job::Setting;
use super::plan::{Plan, PlanBuilder};
use super::{Algorithm, Blocks, Kind, Shape};
use crate::Result;
use crate::base::Source;

trait Planner {
    fn plans(&self, kind: Kind) -> bool;

    /// Whether its reductions can combine operands in the order of the members.
    fn keeps_order(&self) -> bool {
        true
    }

    /// Adds the steps of a job of a kind that it `plans`.
    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>);
}

impl Algorithm {
    fn planner(self) -> &'static dyn Planner {
        match self {
            Algorithm::Tree => &tree::Tree,
            Algorithm::Pipeline => &pipeline::Pipeline,
            Algorithm::Doubling => &doubling::Doubling,
            Algorithm::Halving => &halving::Halving,
            Algorithm::Ring => &ring::Ring,
            Algorithm::Bruck => &bruck::Bruck,
            Algorithm::Pairwise => &pairwise::Pairwise,
        }
    }

    pub fn plans(self, kind: Kind) -> bool {
        self.planner().plans(kind)
    }
}

fn by_size(job: &Job<'_>) -> Algorithm {
    const KIB: usize = 1 << 10;
    let (size, length, segment) = (job.team.size, job.length, job.setting.tuning.segment);
    let (share, total) = (length / size, length.saturating_mul(size));
    match job.kind {
        Kind::Barrier => Algorithm::Bruck,
        Kind::Bcast if size <= 2 || share < 16 * KIB => Algorithm::Tree,
        Kind::Bcast if share / 2 < segment => Algorithm::Ring,
        Kind::Reduce if length <= segment => Algorithm::Tree,
        Kind::Bcast | Kind::Reduce => Algorithm::Pipeline,
        Kind::Allreduce if length < if size <= 3 { 32 * KIB } else { 8 * KIB } => {
            Algorithm::Doubling
        }
        Kind::Allreduce if job.stable || size.is_power_of_two() || share < 16 * KIB => {
            Algorithm::Halving
        }
        Kind::Gather | Kind::Scatter if length < 4 * KIB => Algorithm::Tree,
        Kind::Allgather if size > 3 && total < 64 * KIB => Algorithm::Bruck,
        Kind::Alltoall if size > 8 && length <= 256 => Algorithm::Bruck,
        Kind::ReduceScatter if size > 4 && total < 8 * KIB => Algorithm::Tree,
        Kind::ReduceScatter if job.stable => Algorithm::Pairwise,
        Kind::Allreduce | Kind::Allgather | Kind::Allgatherv | Kind::ReduceScatter => {
            Algorithm::Ring
        }
        Kind::Gather | Kind::Scatter | Kind::Alltoall | Kind::Alltoallw | Kind::Neighbours => {
            Algorithm::Pairwise
        }
    }
}

fn choose(job: &Job<'_>) -> Algorithm {
    let fits = |wish: &Algorithm| {
        let in_order = job.stable && job.kind.reduces();
        wish.plans(job.kind) && (!in_order || wish.planner().keeps_order())
    };
    let wish = job.setting.tuning.algorithms[job.kind as usize];
    wish.filter(fits).unwrap_or_else(|| by_size(job))
}

/// Adds the steps of the algorithm that suits the job best, and returns that.
fn add(builder: &mut PlanBuilder, job: &Job<'_>) -> Algorithm {
    let algorithm = choose(job);
    builder.phase(|builder| algorithm.planner().plan(builder, job));
    algorithm
}

/// `INVALID_PARAM` means that a block for the member itself has two different lengths.
pub(super) fn plan(
    source: &'static dyn Source,
    setting: &Setting<'_>,
    shape: &Shape,
    blocks: Option<&dyn Blocks>,
) -> Result<Plan> {
    let mut builder = PlanBuilder::new(source);
    let mut job = Job::new(setting, shape, blocks);
    let result = job.output;
    match shape.kind {
        Kind::Bcast if job.is_root() => job.output = job.input,
        Kind::ReduceScatter if shape.in_place => job.output = builder.scratch(shape.length),
        _ => {}
    }
    // A root that only sends would succeed beside another root. Member 0 confirms just one.
    let needs_confirming =
        matches!(shape.kind, Kind::Bcast | Kind::Scatter) && shape.root != 0 && shape.length > 0;
    if needs_confirming && setting.index == 0 {
        builder.signal(shape.root as u32);
    }
    let hosts = setting
        .hosts
        .filter(|hosts| shape.kind.has_two_levels() && (!shape.stable || hosts.are_consecutive()));
    builder.plan.has_two_levels = hosts.is_some();
    builder.plan.algorithm = match hosts {
        Some(hosts) => levels::add(&mut builder, &job, hosts),
        None => add(&mut builder, &job),
    };
    if needs_confirming && job.is_root() {
        builder.expect_signal(0);
    }
    builder.copy(job.output, result);
    builder.finish()
}
