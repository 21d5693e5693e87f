//! Two levels: one leader for each host crosses the network, and the others talk only to it.

use super::job::{Job, Team};
use super::tree;
use crate::coll::hosts::Hosts;
use crate::coll::plan::PlanBuilder;
use crate::coll::{Algorithm, Kind};

/// Returns the algorithm between the leaders. The root, if there is one, leads its host.
pub(super) fn add(builder: &mut PlanBuilder, job: &Job<'_>, hosts: &Hosts) -> Algorithm {
    let (own, root) = (job.team.rank as u32, job.root as u32);
    let place = |member| hosts.locals().binary_search(&member).unwrap_or(0);
    let (locals, leader) = (Team::of(hosts.locals(), place(own)), place(root));
    let mut leaders = Team::of(hosts.leaders(), hosts.host_of(own));
    leaders.deputy = Some((hosts.host_of(root), root));
    let leads = locals.rank == leader;

    let mut across = job.with(job.kind, leaders, hosts.host_of(root));
    if job.kind == Kind::Barrier {
        builder.phase(|builder| tree::fan_in(builder, &locals));
    } else if job.kind.reduces() && locals.size > 1 {
        let has_output = job.kind == Kind::Allreduce || job.is_root();
        across.input = if has_output || !leads { job.output } else { builder.scratch(job.length) };
        super::add(
            builder,
            &job.with(Kind::Reduce, locals, leader).between(job.input, across.input),
        );
    }
    let algorithm = if leads { super::add(builder, &across) } else { super::choose(&across) };
    match job.kind {
        Kind::Barrier => tree::fan_out(builder, &locals),
        Kind::Reduce => {}
        _ => _ = super::add(builder, &job.with(Kind::Bcast, locals, leader)),
    }
    algorithm
}
