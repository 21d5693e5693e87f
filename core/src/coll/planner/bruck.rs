//! Bruck's exchanges: in round k, send 2^k ranks one way and receive from as far the other way.
//! Any number of ranks needs only log2 rounds, rounded up.

use super::Planner;
use super::job::Job;
use crate::coll::Kind;
use crate::coll::plan::PlanBuilder;

pub(super) struct Bruck;

impl Planner for Bruck {
    fn plans(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Barrier | Kind::Allgather | Kind::Alltoall)
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        match job.kind {
            Kind::Allgather => allgather(builder, job),
            Kind::Alltoall => alltoall(builder, job),
            _ => barrier(builder, job),
        }
    }
}

fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < size)
}

fn barrier(builder: &mut PlanBuilder, job: &Job<'_>) {
    let team = &job.team;
    for distance in distances(team.size) {
        builder.signal(team.member(team.ahead(distance)));
        builder.expect_signal(team.member(team.behind(distance)));
        builder.wait();
    }
}

fn allgather(builder: &mut PlanBuilder, job: &Job<'_>) {
    let (team, length, size) = (&job.team, job.length, job.team.size);
    // Block i is that of the rank i ahead.
    let rotated = builder.scratch(size * length);
    builder.copy(job.input, rotated.block(0, length));
    for distance in distances(size) {
        let count = distance.min(size - distance);
        let arriving = rotated.blocks(distance..distance + count, length);
        builder.send(team.member(team.behind(distance)), rotated.blocks(0..count, length));
        builder.receive(team.member(team.ahead(distance)), arriving);
        builder.wait();
    }
    let wrap = size - team.rank;
    builder.copy(rotated.blocks(0..wrap, length), job.output.blocks(team.rank..size, length));
    builder.copy(rotated.blocks(wrap..size, length), job.output.blocks(0..team.rank, length));
}

fn alltoall(builder: &mut PlanBuilder, job: &Job<'_>) {
    let (team, length, size) = (&job.team, job.length, job.team.size);
    // Block i travels i ranks ahead, one bit of i in each round.
    let rotated = builder.scratch(size * length);
    let [leaving, arriving] = [(); 2].map(|()| builder.scratch(size / 2 * length));
    let wrap = size - team.rank;
    builder.copy(job.input.blocks(team.rank..size, length), rotated.blocks(0..wrap, length));
    builder.copy(job.input.blocks(0..team.rank, length), rotated.blocks(wrap..size, length));
    for distance in distances(size) {
        let runs = (distance..size).step_by(2 * distance).enumerate().map(|(index, start)| {
            let run = rotated.blocks(start..size.min(start + distance), length);
            (run, index * distance * length..index * distance * length + run.length)
        });
        let packed = 0..runs.clone().map(|(run, _)| run.length).sum();
        for (run, bytes) in runs.clone() {
            builder.copy(run, leaving.part(&bytes));
        }
        builder.send(team.member(team.ahead(distance)), leaving.part(&packed));
        builder.receive(team.member(team.behind(distance)), arriving.part(&packed));
        builder.wait();
        for (run, bytes) in runs {
            builder.copy(arriving.part(&bytes), run);
        }
    }
    for distance in 0..size {
        builder.copy(rotated.block(distance, length), job.received(team.behind(distance)));
    }
}
