//! `ferrolane`: puts existing programs on the library, and looks inside them.

mod inspect;
mod launcher;
mod open_mpi;
mod render;
mod run;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use ferrolane_tools::printable;

/// Runs programs on Ferrolane, and shows what they are waiting for.
#[derive(Parser)]
#[command(name = "ferrolane", version)]
enum Command {
    /// Runs a program or an mpirun line on Ferrolane, whichever UCX it was linked with
    Run {
        /// Move traffic to another path when one is lost, as FERROLANE_FAILOVER=y does
        #[arg(long)]
        failover: bool,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Shows the workers, endpoints and unfinished operations of your own processes
    Inspect {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
        /// How many items of each list are shown
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(..=100_000))]
        limit: u32,
        /// A process without workers, such as mpirun, stands for its descendants
        #[arg(required = true, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
        pids: Vec<i32>,
    },
}

pub fn complain(text: &str) {
    eprintln!("ferrolane: {}", printable(text));
}

fn main() -> ExitCode {
    let (result, failure) = match Command::parse() {
        Command::Run { failover, command } => (run::run(&command, failover), run::OWN_FAILURE),
        Command::Inspect { json, limit, pids } => (inspect::inspect(&pids, limit, json), 1),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        failure
    }))
}
