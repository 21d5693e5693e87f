//! `ferrolane-sim FIRST [COUNT]` runs seeds. With `SIM_TRACE` set, it prints every step.

use std::process::ExitCode;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (first, count) = match numbers.as_deref() {
        Ok(&[first]) => (first, 1),
        Ok(&[first, count]) => (first, count),
        _ => {
            eprintln!("usage: ferrolane-sim FIRST_SEED [COUNT]");
            return ExitCode::from(2);
        }
    };
    let tally = ferrolane_sim::run_seeds(first..first.saturating_add(count));
    println!("{count} seeds from {first} passed\n{tally}");
    ExitCode::SUCCESS
}
