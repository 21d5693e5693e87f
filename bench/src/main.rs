//! `ferrolane-bench PROGRAMS OUR_LIBRARIES PEER_LIBRARIES [SECTION...]` prints a table for each
//! section. `ONLY` picks rows by a part of their name, and `LAUNCHES` trades time for steadiness.
//! `CHART` names a file in which to draw the sweep.

mod chart;
mod race;
mod sections;

use std::process::ExitCode;
use std::{env, fs, io};

use race::{median, race};
use sections::{NAMES, Places, Row};

/// Our cost, the cost of the fastest rival, and how many times as fast we are.
fn measure(row: &Row, launches: usize) -> io::Result<(f64, f64, f64)> {
    let costs = race(&row.entries, launches, row.once)?;
    let (ours, rivals) = costs.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let ratio =
        |rival: &Vec<f64>| median(rival.iter().zip(ours).map(|(theirs, ours)| theirs / ours));
    let fastest = rivals
        .iter()
        .min_by(|a, b| ratio(a).total_cmp(&ratio(b)))
        .ok_or(io::ErrorKind::InvalidInput)?;
    Ok((median(ours.iter().copied()), median(fastest.iter().copied()), ratio(fastest)))
}

fn run(arguments: &[String]) -> io::Result<()> {
    let usage =
        || io::Error::other(format!("pass three folders, then any of {}", NAMES.join(", ")));
    let [programs, ours, peer, chosen @ ..] = arguments else { return Err(usage()) };
    if !chosen.iter().all(|name| NAMES.contains(&name.as_str())) {
        return Err(usage());
    }
    let places = Places { programs: programs.clone(), ours: ours.clone(), peer: peer.clone() };
    let launches = env::var("LAUNCHES").ok().and_then(|text| text.parse().ok()).unwrap_or(3).max(1);
    let only = env::var("ONLY").unwrap_or_default();
    for name in
        NAMES.into_iter().filter(|name| chosen.is_empty() || chosen.iter().any(|c| c == name))
    {
        let ([first, second], rows) = places.section(name);
        println!("\n{:36}{first:>12}{second:>12}  speed-up", format!("{name}: ns (resident: KiB)"));
        let (mut logarithms, mut points) = (Vec::new(), Vec::new());
        for row in rows.iter().filter(|row| row.name.contains(&only)) {
            let (ours, theirs, ratio) = measure(row, launches)?;
            println!("{:36}{ours:12.1}{theirs:12.1}{ratio:9.2}x", row.name);
            logarithms.push(ratio.ln());
            points.push((row.name.as_str(), [ours, theirs]));
        }
        if let Some(file) = env::var_os("CHART").filter(|_| name == "sweep") {
            fs::write(file, chart::draw(&points))?;
        }
        if !logarithms.is_empty() {
            println!(
                "{:60}{:9.2}x",
                "geometric mean",
                (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
            );
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ferrolane-bench: {error}");
            ExitCode::FAILURE
        }
    }
}
