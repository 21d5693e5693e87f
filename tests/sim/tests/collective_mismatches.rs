//! Members that disagree, are refused, leave early or are merely slow. The cluster itself fails a
//! test if anyone hangs, succeeds with wrong data, or writes after its end.

use ferrolane_core::Status;
use ferrolane_core::coll::{Algorithm, Kind};
use ferrolane_sim::Rng;
use ferrolane_sim::groups::{Case, Cluster, Layout};

const SEEDS: u64 = 600;
/// In words: none, eager, in pieces, and offered.
const COUNTS: [usize; 5] = [0, 3, 9, 150, 1100];

/// A group with random settings. If it is `warm`, its hosts are known and its lanes are up.
fn random_group(seed: u64, base: Layout, warm: bool) -> (Cluster, usize) {
    let size = 2 + seed as usize % 11;
    let (cluster, mut layout) = (Cluster::new(seed, size), base);
    let rng = cluster.rng();
    layout.tuning.segment = 1024;
    if rng.one_in(2) {
        layout.tuning.algorithms =
            Kind::ALL.map(|kind| rng.find(&Algorithm::ALL, |a| a.plans(kind)));
    }
    if rng.one_in(3) {
        layout.host = |member| member / 2;
    }
    cluster.regroup(&layout);
    if warm {
        cluster.submit(Case::of(Kind::Allreduce, 1));
        cluster.finish_well();
    }
    (cluster, size)
}

fn random_case(rng: &Rng, size: usize) -> Case {
    let kind = rng.pick(&Kind::ALL);
    let count = rng.pick(&COUNTS[..if size > 5 { 4 } else { 5 }]);
    let stable = kind.reduces() && rng.one_in(2);
    Case { kind, root: rng.below(size), count, in_place: rng.one_in(2), stable }
}

/// Differs in one thing that matters.
fn variant(case: Case, rng: &Rng, size: usize) -> Case {
    loop {
        let other = random_case(rng, size);
        match rng.below(4) {
            0 if other.kind != case.kind => return other,
            1 if case.kind.has_root() && other.root != case.root => {
                return Case { root: other.root, ..case };
            }
            2 if case.kind != Kind::Barrier && other.count != case.count => {
                return Case { count: other.count, ..case };
            }
            3 if case.kind.reduces() => return Case { stable: !case.stable, ..case },
            _ => {}
        }
    }
}

/// One member, or about half of them, but never all.
fn some_members(rng: &Rng, size: usize) -> Vec<bool> {
    let (first, many) = (rng.below(size), rng.one_in(2));
    let mut chosen: Vec<bool> = (0..size).map(|_| many && rng.one_in(2)).collect();
    (chosen[first], chosen[(first + 1) % size]) = (true, false);
    chosen
}

fn all_fail(outcomes: &[Option<Status>]) -> bool {
    outcomes.iter().flatten().all(|status| status.is_error())
}

#[test]
fn members_that_disagree_neither_hang_nor_take_wrong_data() {
    let mut failed = 0;
    for seed in 0..3 * SEEDS {
        let warm = seed % 2 == 0;
        let (cluster, size) = random_group(seed, Layout::FLAT, warm);
        let rng = cluster.rng();
        let (case, differing) = (random_case(rng, size), some_members(rng, size));
        cluster.pause(rng.below(size), rng.pick(&[0, 0, 450]), rng.one_in(2));
        cluster.submit_differing(case, variant(case, rng, size), |member| differing[member]);
        cluster.submit(Case::of(Kind::Allreduce, 3));
        let outcomes = cluster.finish();
        failed += u64::from(outcomes[0].iter().flatten().any(|status| status.is_error()));
        // A disagreement before the hosts are known may end the group.
        assert!(!warm || outcomes[1] == vec![Some(Status::OK); size], "seed {seed}: {outcomes:?}");
    }
    assert!(failed > 2 * SEEDS, "only {failed} disagreements gave an error");
}

#[test]
fn at_most_one_root_succeeds() {
    for seed in 0..SEEDS {
        let (cluster, size) = random_group(seed, Layout::FLAT, seed % 2 == 0);
        let rng = cluster.rng();
        let case = Case::of(rng.pick(&[Kind::Bcast, Kind::Scatter]), rng.pick(&COUNTS[1..4]));
        let followers = some_members(rng, size);
        let members: Vec<usize> = (0..size).collect();
        let roots =
            [false, true].map(|side| rng.find(&members, |&m| followers[m] == side).unwrap());
        let [one, other] = roots.map(|root| Case { root, ..case });
        cluster.submit_differing(one, other, |member| followers[member]);
        let outcomes = cluster.finish().remove(0);
        assert!(roots.iter().any(|&root| outcomes[root] != Some(Status::OK)), "seed {seed}");
    }
}

#[test]
fn a_bcast_without_a_root_fails_everywhere() {
    for seed in 0..SEEDS / 4 {
        let (cluster, size) = random_group(seed, Layout::FLAT, seed % 2 == 0);
        let case = Case::of(Kind::Bcast, cluster.rng().pick(&COUNTS[1..]));
        let root = 1 + cluster.rng().below(size - 1);
        cluster.submit_differing(Case { root, ..case }, case, |member| member == root);
        assert!(all_fail(&cluster.finish()[0]), "seed {seed}");
    }
}

#[test]
fn data_that_nobody_wanted_is_not_kept() {
    let mut sent = 0;
    for seed in 0..20 {
        let cluster = Cluster::new(seed, 2);
        cluster.regroup(&Layout::FLAT);
        for _ in 0..5 {
            cluster.pause(1, 50, true);
            cluster
                .submit_differing(Case::of(Kind::Bcast, 1), Case::of(Kind::Bcast, 0), |m| m == 1);
            sent += usize::from(cluster.finish()[0][0] == Some(Status::OK));
            assert_eq!(cluster.blocks(), 0, "seed {seed}");
        }
    }
    assert!(sent > 20, "only {sent} messages left without an offer");
}

#[test]
fn a_refusal_pairs_no_collective_with_the_wrong_one() {
    for seed in 0..SEEDS {
        let (cluster, size) = random_group(seed, Layout::FLAT, seed % 2 == 0);
        let (case, refused) = (random_case(cluster.rng(), size), some_members(cluster.rng(), size));
        cluster.submit(case);
        (0..size).filter(|&member| refused[member]).for_each(|member| cluster.refuse(member));
        // The refused members do nothing more, or go on with collectives that look the same.
        if cluster.rng().one_in(2) {
            (0..2).for_each(|_| cluster.submit(case));
            cluster.submit(Case::of(Kind::Allreduce, 3));
            assert!(all_fail(&cluster.finish()[3]), "seed {seed}");
        }
        cluster.finish();
    }
}

#[test]
fn a_start_without_memory_leaves_nobody_waiting() {
    let mut refused = 0;
    for seed in 0..SEEDS / 2 {
        let (cluster, size) = random_group(seed, Layout::FLAT, false);
        let (case, member) = (random_case(cluster.rng(), size), cluster.rng().below(size));
        cluster.starved.set(Some(member));
        (0..2).for_each(|_| cluster.submit(case));
        refused += u64::from(cluster.finish()[0][member] == Some(Status::NO_MEMORY));
    }
    assert!(refused > SEEDS / 4, "only {refused} starts needed memory");
}

#[test]
fn a_refusal_on_every_member_spares_the_group() {
    for seed in 0..SEEDS / 4 {
        let (cluster, size) = random_group(seed, Layout::FLAT, seed % 2 == 0);
        cluster.submit(random_case(cluster.rng(), size));
        cluster.submit(Case::of(Kind::Allreduce, 3));
        (0..size).for_each(|member| cluster.refuse(member));
        cluster.submit(random_case(cluster.rng(), size));
        cluster.pause(cluster.rng().below(size), 450, true);
        let outcomes = cluster.finish();
        assert_eq!([&outcomes[0], &outcomes[2]], [&vec![Some(Status::OK); size]; 2], "seed {seed}");
    }
}

#[test]
fn a_member_that_destroys_an_idle_group_leaves_nobody_waiting() {
    for seed in 0..SEEDS {
        let id = (seed % 2 == 0).then_some(7);
        let warm = seed % 4 != 1;
        let (cluster, size) = random_group(seed, Layout { id, ..Layout::FLAT }, warm);
        let leaver = cluster.rng().below(size);
        cluster.submit(random_case(cluster.rng(), size));
        cluster.submit(Case::of(Kind::Allreduce, 3));
        cluster.pause(leaver, 1000, true);
        (0..cluster.rng().pick(&[0, 5, 60])).for_each(|_| _ = cluster.round());
        if cluster.counters(leaver).operations_started > u64::from(warm) {
            cluster.finish_well();
            continue;
        }
        cluster.leave(leaver);
        assert!(all_fail(&cluster.finish()[1]), "seed {seed}");
    }
}

#[test]
fn a_slow_member_is_no_mismatch() {
    for seed in 0..SEEDS {
        let layout = Layout { id: Some(7), failover: seed % 3 == 0, ..Layout::FLAT };
        let (cluster, size) = random_group(seed, layout, seed % 2 == 0);
        let rng = cluster.rng();
        (0..6).for_each(|_| cluster.submit(random_case(rng, size)));
        for _ in 0..6 {
            cluster.pause(rng.below(size), rng.pick(&[150, 210, 900]), rng.one_in(2));
            (0..rng.pick(&[3, 20, 60])).for_each(|_| _ = cluster.round());
        }
        cluster.finish_well();
        assert_eq!(cluster.blocks(), 0, "seed {seed}");
    }
}
