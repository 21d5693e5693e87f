//! Bruck's exchanges: in round k, send 2^k ranks one way and receive from as far the other way.
//! Any number of ranks needs only log2 rounds, rounded up.

use super::Planner;
use super::job::Job;
use crate::coll::Kind;
use crate::coll::plan::Draft;

pub(super) struct Bruck;

impl Planner for Bruck {
    fn plans(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Barrier | Kind::Allgather | Kind::Alltoall)
    }

    fn plan(&self, draft: &mut Draft, job: &Job<'_>) {
        match job.kind {
            Kind::Allgather => allgather(draft, job),
            Kind::Alltoall => alltoall(draft, job),
            _ => barrier(draft, job),
        }
    }
}

fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < size)
}

fn barrier(draft: &mut Draft, job: &Job<'_>) {
    let team = &job.team;
    for distance in distances(team.size) {
        draft.signal(team.member(team.ahead(distance)));
        draft.expect_signal(team.member(team.behind(distance)));
        draft.wait();
    }
}

fn allgather(draft: &mut Draft, job: &Job<'_>) {
    let (team, length, size) = (&job.team, job.length, job.team.size);
    // Block i is that of the rank i ahead.
    let rotated = draft.scratch(size * length);
    draft.copy(job.input, rotated.block(0, length));
    for distance in distances(size) {
        let count = distance.min(size - distance);
        let arriving = rotated.blocks(distance..distance + count, length);
        draft.send(team.member(team.behind(distance)), rotated.blocks(0..count, length));
        draft.receive(team.member(team.ahead(distance)), arriving);
        draft.wait();
    }
    let wrap = size - team.rank;
    draft.copy(rotated.blocks(0..wrap, length), job.output.blocks(team.rank..size, length));
    draft.copy(rotated.blocks(wrap..size, length), job.output.blocks(0..team.rank, length));
}

fn alltoall(draft: &mut Draft, job: &Job<'_>) {
    let (team, length, size) = (&job.team, job.length, job.team.size);
    // Block i travels i ranks ahead, one bit of i in each round.
    let rotated = draft.scratch(size * length);
    let [leaving, arriving] = [(); 2].map(|()| draft.scratch(size / 2 * length));
    let wrap = size - team.rank;
    draft.copy(job.input.blocks(team.rank..size, length), rotated.blocks(0..wrap, length));
    draft.copy(job.input.blocks(0..team.rank, length), rotated.blocks(wrap..size, length));
    for distance in distances(size) {
        let runs = (distance..size).step_by(2 * distance).enumerate().map(|(index, start)| {
            let run = rotated.blocks(start..size.min(start + distance), length);
            (run, index * distance * length..index * distance * length + run.length)
        });
        let packed = 0..runs.clone().map(|(run, _)| run.length).sum();
        runs.clone().for_each(|(run, bytes)| draft.copy(run, leaving.part(&bytes)));
        draft.send(team.member(team.ahead(distance)), leaving.part(&packed));
        draft.receive(team.member(team.behind(distance)), arriving.part(&packed));
        draft.wait();
        runs.for_each(|(run, bytes)| draft.copy(arriving.part(&bytes), run));
    }
    for distance in 0..size {
        draft.copy(rotated.block(distance, length), job.received(team.behind(distance)));
    }
}
