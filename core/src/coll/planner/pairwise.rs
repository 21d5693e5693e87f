//! Every block goes straight to where it belongs, a few partners at a time.

use super::Planner;
use super::job::Job;
use crate::coll::Kind;
use crate::coll::plan::{Area, PlanBuilder, Span};

/// How many partners in each direction share a round.
const WINDOW: usize = 8;

pub(super) struct Pairwise;

impl Planner for Pairwise {
    fn plans(&self, kind: Kind) -> bool {
        !matches!(kind, Kind::Barrier | Kind::Bcast | Kind::Reduce | Kind::Allreduce)
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        let (own, root) = (job.team.rank, job.team.member(job.root));
        let nothing = |_| Span::whole(Area::Scratch, 0);
        match (job.kind, job.setting.neighbours) {
            (Kind::Gather, _) if !job.is_root() => builder.send(root, job.input),
            (Kind::Scatter, _) if !job.is_root() => builder.receive(root, job.output),
            (Kind::Gather, _) => {
                exchange(builder, job, nothing, |rank| job.received(rank));
                builder.copy(job.input, job.received(own));
            }
            (Kind::Scatter, _) => {
                exchange(builder, job, |rank| job.sent(rank), nothing);
                builder.copy(job.sent(own), job.output);
            }
            (Kind::Allgather | Kind::Allgatherv, _) => {
                exchange(builder, job, |_| job.input, |rank| job.received(rank));
                builder.copy(job.input, job.received(own));
            }
            (Kind::ReduceScatter, _) => reduce_scatter(builder, job),
            (Kind::Neighbours, Some(lists)) => neighbours(builder, job, lists),
            _ if job.input.area == Area::Output => alltoall_in_place(builder, job),
            _ => {
                exchange(builder, job, |rank| job.sent(rank), |rank| job.received(rank));
                builder.copy(job.sent(own), job.received(own));
            }
        }
    }
}

/// Asks for the blocks of the other ranks in the order of their distance ahead, or behind.
fn exchange(
    builder: &mut PlanBuilder,
    job: &Job<'_>,
    mut sent: impl FnMut(usize) -> Span,
    received: impl Fn(usize) -> Span,
) {
    let team = &job.team;
    for first in (1..team.size).step_by(WINDOW) {
        let window = first..team.size.min(first + WINDOW);
        builder.wait();
        for rank in window.clone().map(|distance| team.ahead(distance)) {
            builder.send(team.member(rank), sent(rank));
        }
        for rank in window.map(|distance| team.behind(distance)) {
            builder.receive(team.member(rank), received(rank));
        }
    }
}

fn alltoall_in_place(builder: &mut PlanBuilder, job: &Job<'_>) {
    let blocks = (1..job.team.size).map(|distance| job.sent(job.team.ahead(distance)));
    let saved = builder.scratch(blocks.clone().map(|block| block.length).sum());
    let next_in_saved = |end: &mut usize, block: Span| {
        *end += block.length;
        saved.part(&(*end - block.length..*end))
    };
    let (mut written, mut read) = (0, 0);
    for block in blocks {
        builder.copy(block, next_in_saved(&mut written, block));
    }
    exchange(builder, job, |rank| next_in_saved(&mut read, job.sent(rank)), |r| job.received(r));
}

/// Collects all operands, and combines them from the last rank's down.
fn reduce_scatter(builder: &mut PlanBuilder, job: &Job<'_>) {
    let (own, last) = (job.team.rank, job.team.size - 1);
    let collected = builder.scratch(last * job.length);
    let operand = |rank| match rank {
        _ if rank == own => job.sent(own),
        _ if rank == last => job.output,
        _ => collected.block(rank, job.length),
    };
    exchange(builder, job, |rank| job.sent(rank), operand);
    builder.wait();
    builder.copy(operand(last), job.output);
    for rank in (0..last).rev() {
        builder.reduce(operand(rank), job.output);
    }
}

/// A member may be listed twice. Its nth place as a destination pairs with the nth as a source.
/// Empty blocks are sent too, or a disagreement could put a later block in their place.
fn neighbours(builder: &mut PlanBuilder, job: &Job<'_>, [sources, destinations]: [&[u32]; 2]) {
    let own = job.team.member(job.team.rank);
    for round in 0.. {
        let mut any = false;
        for (place, member) in repeats(destinations, round) {
            any = true;
            if member != own && job.sent(place).length == 0 {
                builder.signal(member);
            } else if member != own {
                builder.send(member, job.sent(place));
            } else if let Some((back, _)) = repeats(sources, round).find(|&(_, m)| m == own) {
                builder.copy(job.sent(place), job.received(back));
            }
        }
        for (place, member) in repeats(sources, round).filter(|&(_, member)| member != own) {
            any = true;
            if job.received(place).length == 0 {
                builder.expect_signal(member);
            } else {
                builder.receive(member, job.received(place));
            }
        }
        builder.wait();
        if !any {
            break;
        }
    }
}

/// The places in a list whose member has been named `times` times before.
fn repeats(list: &[u32], times: usize) -> impl Iterator<Item = (usize, u32)> {
    list.iter().copied().enumerate().filter(move |&(place, member)| {
        list[..place].iter().filter(|&&earlier| earlier == member).count() == times
    })
}
