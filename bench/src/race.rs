//! Contenders take turns in batches of about 10 ms, because the distance between two virtual cores
//! changes every few seconds. A ratio is the median over batches that ran back to back.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

const TURNS: usize = 7;
const LOOPBACK_ONLY: [&str; 5] = ["-rn", "sh", "-c", "ip link set lo up && exec \"$@\"", "-"];

/// A command line, and the variables to run it with.
#[derive(Clone, Default)]
pub struct Entry {
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl Entry {
    pub fn with(mut self, name: &str, value: impl ToString) -> Entry {
        self.variables.push((name.into(), value.to_string()));
        self
    }
}

struct Contender {
    process: Child,
    output: BufReader<ChildStdout>,
    name: String,
}

impl Contender {
    fn start(entry: &Entry) -> io::Result<Contender> {
        let mut process = Command::new("unshare")
            .args(LOOPBACK_ONLY)
            .args(&entry.command)
            .env("UCX_LOG_LEVEL", "error")
            .envs(entry.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Contender {
            process,
            output,
            name: format!("{:?} {:?}", entry.command, entry.variables),
        })
    }

    fn read(&mut self) -> io::Result<f64> {
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        line.trim().parse().map_err(|_| io::Error::other(format!("{} printed {line:?}", self.name)))
    }

    fn turn(&mut self) -> io::Result<f64> {
        self.process.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(b".")?;
        self.read()
    }

    fn stop(mut self) -> io::Result<()> {
        let status = self.process.wait()?;
        status
            .success()
            .then_some(())
            .ok_or_else(|| io::Error::other(format!("{}: {status}", self.name)))
    }
}

/// The costs of each entry. With `once`, a launch gives a single figure.
pub fn race(entries: &[Entry], launches: usize, once: bool) -> io::Result<Vec<Vec<f64>>> {
    let mut costs = vec![Vec::new(); entries.len()];
    for _ in 0..if once { 3 * launches } else { launches } {
        let mut running = Vec::new();
        for (entry, costs) in entries.iter().zip(&mut costs) {
            let mut contender = Contender::start(entry)?;
            let first = contender.read()?;
            costs.extend(once.then_some(first));
            running.push(contender);
        }
        for _ in 0..if once { 0 } else { TURNS } {
            for (contender, costs) in running.iter_mut().zip(&mut costs) {
                costs.push(contender.turn()?);
            }
        }
        running.into_iter().try_for_each(Contender::stop)?;
    }
    Ok(costs)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
