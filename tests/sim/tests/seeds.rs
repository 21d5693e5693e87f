//! The seeds that every change must pass.

use ferrolane_sim::run_seeds;

const PROTOCOLS: &[&str] = &[
    "active messages checked",
    "budgets doubled",
    "cancels that took",
    "direct copies",
    "error callbacks",
    "flushes checked",
    "frames in parts",
    "listener pairs",
    "nested progress calls",
    "sockets cut",
    "streams checked",
    "tag messages checked",
];

const FAST_PATHS: &[&str] = &[
    "fast active messages",
    "fast atomic replies",
    "fast atomic requests",
    "fast atomics",
    "fast flushes",
    "fast gets",
    "fast idle progress calls",
    "fast puts",
    "fast stream receives",
    "fast stream sends",
    "fast tag receives",
    "fast tag sends",
    "frames taken by fast progress",
];

const RDMA: &[&str] = &[
    "RDMA compare-and-swaps",
    "RDMA compare-and-swaps that missed",
    "RDMA fetch-adds",
    "RDMA reads for a get",
    "RDMA reads for a get, bounced",
    "RDMA reads for a rendezvous",
    "RDMA reads for a rendezvous, bounced",
    "RDMA reads of an epoch",
    "RDMA writes",
    "RDMA writes, bounced",
    "epochs raised",
    "full send queues",
    "remote access errors",
    "work requests failed",
    "work requests flushed",
    "work requests posted in batches",
];

/// These take a huge message, or a coincidence.
const RARE: &[&str] = &["aborts that waited for the NIC", "work requests striped"];

#[test]
fn the_guarantees_hold_through_every_kind_of_fault() {
    let tally = run_seeds(0..10_000);
    for what in [PROTOCOLS, FAST_PATHS, RDMA].concat() {
        assert!(tally.of(what) > 100, "too few {what}:\n{tally}");
    }
    for what in RARE {
        assert!(tally.of(what) > 10, "too few {what}:\n{tally}");
    }
}

#[test]
fn a_seed_runs_the_same_way_every_time() {
    assert_eq!(run_seeds(0..200), run_seeds(0..200));
}
