//! The seeds that every change must pass.

use ferrolane_sim::run_seeds;

#[test]
fn the_guarantees_hold_through_every_kind_of_fault() {
    let tally = run_seeds(0..10_000);
    for what in [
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
    ] {
        assert!(tally.of(what) > 100, "too few {what}:\n{tally}");
    }
}

#[test]
fn a_seed_runs_the_same_way_every_time() {
    assert_eq!(run_seeds(0..200), run_seeds(0..200));
}
