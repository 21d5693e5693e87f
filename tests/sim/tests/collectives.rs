//! Every collective and algorithm against a plain reference.

use ferrolane_core::coll::{Algorithm, Kind, Plan, Step, Tuning};
use ferrolane_sim::groups::{Case, Cluster, Layout};

fn forcing(kind: Kind, algorithm: Algorithm) -> Layout {
    let mut tuning = Tuning { segment: 64, ..Tuning::DEFAULT };
    tuning.algorithms[kind as usize] = Some(algorithm);
    Layout { tuning, ..Layout::FLAT }
}

/// In place and not, commuting and not, with no data, less than a word each, and enough for offers.
fn submit_variants(cluster: &Cluster, kind: Kind, size: usize) {
    let rng = cluster.rng();
    let is_square = matches!(kind, Kind::Alltoall | Kind::Alltoallw | Kind::ReduceScatter);
    let most = if is_square && size > 8 { 6 } else { 150 };
    cluster.submit(Case::of(kind, 0));
    for stable in [false, true].into_iter().take(1 + usize::from(kind.reduces())) {
        for in_place in [false, true] {
            let count = if rng.one_in(2) { 1 + rng.below(3) } else { 1 + rng.below(most) };
            cluster.submit(Case { kind, root: rng.below(size), count, in_place, stable });
        }
    }
}

fn check_every_algorithm(sizes: impl Iterator<Item = usize>) {
    for size in sizes {
        let cluster = Cluster::new(size as u64, size);
        for kind in Kind::ALL {
            for algorithm in Algorithm::ALL.into_iter().filter(|algorithm| algorithm.plans(kind)) {
                cluster.regroup(&forcing(kind, algorithm));
                let chosen = cluster.plans(Case::of(kind, 1), |plan| plan.algorithm);
                assert_eq!(chosen, vec![algorithm; size]);
                submit_variants(&cluster, kind, size);
                cluster.finish_well();
            }
        }
    }
}

#[test]
fn every_algorithm_at_odd_sizes_from_1_to_33() {
    check_every_algorithm((1..=33).step_by(2));
}

#[test]
fn every_algorithm_at_even_sizes_from_2_to_32() {
    check_every_algorithm((2..=32).step_by(2));
}

#[test]
fn every_root_at_every_size_from_1_to_33() {
    for size in 1..=33 {
        let cluster = Cluster::new(100 + size as u64, size);
        cluster.regroup(&Layout::FLAT);
        for root in 0..size {
            for kind in Kind::ALL.into_iter().filter(|kind| kind.has_root()) {
                let in_place = cluster.rng().one_in(2);
                cluster.submit(Case { kind, root, count: 2, in_place, stable: kind.reduces() });
            }
            cluster.finish_well();
        }
    }
}

#[test]
fn two_levels_on_hosts_in_blocks_and_in_turns() {
    let layouts: [fn(usize) -> usize; 3] = [|m| m / 4, |m| m % 3, |m| m.isqrt()];
    for size in 1..=33 {
        let cluster = Cluster::new(200 + size as u64, size);
        for host in layouts {
            let kind = cluster.rng().pick(&[Kind::Bcast, Kind::Reduce, Kind::Allreduce]);
            let algorithm = cluster.rng().find(&Algorithm::ALL, |a| a.plans(kind)).unwrap();
            cluster.regroup(&Layout { host, ..forcing(kind, algorithm) });
            for kind in [Kind::Gather, Kind::Bcast, Kind::Reduce, Kind::Barrier, Kind::Allreduce] {
                submit_variants(&cluster, kind, size);
            }
            cluster.finish_well();
        }
    }
}

fn partners(plan: &Plan) -> Vec<usize> {
    plan.steps().iter().filter_map(Step::member).map(|member| member as usize).collect()
}

#[test]
fn only_one_member_of_each_host_crosses_the_network() {
    let (cluster, host) = (Cluster::new(1, 12), |member| member % 3);
    cluster.regroup(&Layout { host, ..Layout::FLAT });
    cluster.submit(Case::of(Kind::Barrier, 0));
    cluster.finish_well();
    let crossing = |case| {
        let plans = cluster.plans(case, partners);
        (0..12).filter(|&m| plans[m].iter().any(|&p| host(p) != host(m))).collect::<Vec<_>>()
    };
    assert_eq!(crossing(Case::of(Kind::Barrier, 0)), [0, 1, 2]);
    assert_eq!(crossing(Case::of(Kind::Allreduce, 9)), [0, 1, 2]);
    assert_eq!(crossing(Case { root: 7, ..Case::of(Kind::Bcast, 9) }), [0, 2, 7]);
    assert_eq!(crossing(Case { root: 5, ..Case::of(Kind::Reduce, 9) }), [0, 1, 5]);
}

#[test]
fn the_size_chooses_the_algorithm() {
    let cluster = Cluster::new(1, 9);
    cluster.regroup(&Layout {
        tuning: Tuning { segment: 16 << 10, ..Tuning::DEFAULT },
        ..Layout::FLAT
    });
    for (kind, bytes, expected) in [
        (Kind::Bcast, 8, Algorithm::Tree),
        (Kind::Bcast, 200 << 10, Algorithm::Ring),
        (Kind::Bcast, 400 << 10, Algorithm::Pipeline),
        (Kind::Reduce, 8, Algorithm::Tree),
        (Kind::Reduce, 64 << 10, Algorithm::Pipeline),
        (Kind::Allreduce, 8, Algorithm::Doubling),
        (Kind::Allreduce, 64 << 10, Algorithm::Halving),
        (Kind::Allreduce, 200 << 10, Algorithm::Ring),
        (Kind::Alltoall, 8, Algorithm::Bruck),
        (Kind::Alltoall, 4 << 10, Algorithm::Pairwise),
        (Kind::Allgather, 8, Algorithm::Bruck),
        (Kind::Allgather, 16 << 10, Algorithm::Ring),
    ] {
        let chosen = cluster.plans(Case::of(kind, bytes / 8), |plan| plan.algorithm);
        assert_eq!(chosen, [expected; 9], "{kind:?} of {bytes} bytes");
    }
}

#[test]
fn a_thousand_and_twenty_four_members_need_ten_steps() {
    const SIZE: usize = 1024;
    let cluster = Cluster::new(1, SIZE);
    cluster.regroup(&Layout::FLAT);
    let bcast = Case { root: 700, ..Case::of(Kind::Bcast, 2) };
    let everyone = [Case::of(Kind::Barrier, 0), Case::of(Kind::Allreduce, 2)];
    let sends = |plan: &Plan| -> Vec<usize> {
        let sends = plan.steps().iter().filter(|step| matches!(step, Step::Send { .. }));
        sends.filter_map(Step::member).map(|member| member as usize).collect()
    };
    for case in everyone {
        assert_eq!(
            cluster.plans(case, |plan| (plan.rounds(), sends(plan).len())),
            [(10, 10); SIZE]
        );
    }

    // A member that has the data passes it to one more in each step.
    let (mut children, mut reached) = (cluster.plans(bcast, sends), vec![(bcast.root, 0)]);
    assert_eq!(children[0].remove(0), bcast.root, "member 0 confirms the root");
    for next in 0..SIZE {
        let (member, step) = reached[next];
        reached.extend(children[member].iter().copied().zip(step + 1..));
    }
    assert_eq!((reached.len(), reached.iter().map(|&(_, step)| step).max()), (SIZE, Some(10)));

    everyone.into_iter().chain([bcast]).for_each(|case| cluster.submit(case));
    cluster.finish_well();
    assert!((0..SIZE).all(|member| cluster.counters(member).members_connected <= 30));
}
