//! Collectives when numbers wrap, links break, and members cancel, leave or die. The cluster
//! itself fails a test if anyone hangs, succeeds with wrong data, or writes after its end.

use ferrolane_core::Status;
use ferrolane_core::coll::{Algorithm, Kind};
use ferrolane_sim::groups::{Case, Cluster, Layout};

const SEEDS: u64 = 400;

/// A group with random settings and six random collectives, some way into them.
fn under_way(seed: u64, base: Layout) -> (Cluster, usize) {
    let size = 2 + seed as usize % 8;
    let (cluster, mut layout) = (Cluster::new(seed, size), base);
    let rng = cluster.rng();
    layout.tuning.segment = 256;
    layout.tuning.algorithms = Kind::ALL.map(|kind| rng.find(&Algorithm::ALL, |a| a.plans(kind)));
    if rng.one_in(2) {
        layout.host = |member| member / 2;
    }
    cluster.regroup(&layout);
    for _ in 0..6 {
        let (kind, root, count) = (rng.pick(&Kind::ALL), rng.below(size), rng.pick(&[1, 9, 150]));
        let stable = kind.reduces() && rng.one_in(2);
        cluster.submit(Case { kind, root, count, in_place: rng.one_in(2), stable });
    }
    (0..rng.pick(&[0, 2, 10, 40, 100])).for_each(|_| _ = cluster.round());
    (cluster, size)
}

fn errors(outcomes: &[Vec<Option<Status>>]) -> usize {
    outcomes.iter().flatten().flatten().filter(|status| status.is_error()).count()
}

#[test]
fn numbers_wrap_around_among_outstanding_collectives() {
    for seed in 0..100 {
        let first_number = [u32::MAX, i32::MAX as u32][seed as usize % 2] - 2;
        under_way(seed, Layout { first_number, ..Layout::FLAT }).0.finish_well();
    }
}

#[test]
fn a_death_fails_every_survivor_that_depends_on_it() {
    for seed in 0..SEEDS {
        let (cluster, size) = under_way(seed, Layout::FLAT);
        let victim = cluster.rng().below(size);
        cluster.kill(victim);
        cluster.submit(Case::of(Kind::Allreduce, 1));
        let last = cluster.finish().pop().unwrap();
        for survivor in (0..size).filter(|&member| member != victim) {
            assert!(last[survivor].is_some_and(Status::is_error), "seed {seed}: {last:?}");
        }
    }
}

#[test]
fn a_cancel_ends_one_collective_and_spares_the_group() {
    let mut failed = 0;
    for seed in 0..SEEDS {
        let (cluster, size) =
            under_way(seed, Layout { first_number: u32::MAX - 2, ..Layout::FLAT });
        cluster.cancel(cluster.rng().below(size));
        let outcomes = cluster.finish();
        let hit = outcomes.chunks(1).filter(|one| errors(one) > 0).count();
        assert!(hit <= 1, "seed {seed}: {outcomes:?}");
        failed += hit;
        cluster.submit(Case::of(Kind::Allreduce, 40));
        cluster.finish_well();
    }
    assert!(failed as u64 > SEEDS / 4, "only {failed} cancels came in time");
}

#[test]
fn a_member_that_destroys_a_busy_group_leaves_nobody_waiting() {
    let mut failed = 0;
    for seed in 0..SEEDS {
        let (cluster, size) = under_way(seed, Layout::FLAT);
        let leaver = cluster.rng().below(size);
        while cluster.counters(leaver).operations_started < 6 {
            cluster.round();
        }
        cluster.leave(leaver);
        failed += u64::from(errors(&cluster.finish()) > 0);
    }
    assert!(failed > SEEDS / 4, "only {failed} groups were still busy");
}

#[test]
fn failover_carries_collectives_over_cut_links() {
    for seed in 0..SEEDS {
        let (cluster, size) = under_way(seed, Layout { failover: true, ..Layout::FLAT });
        for _ in 0..20 {
            cluster.cut(cluster.rng().below(size), cluster.rng().below(size));
            (0..5).for_each(|_| _ = cluster.round());
        }
        cluster.finish_well();
    }
}
