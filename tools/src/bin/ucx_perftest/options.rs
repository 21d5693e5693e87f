//! The command line, and the list of tests that it and its batch files ask for.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;

use crate::spec::{Sizes, Spec, parse_size};

/// Measures latency, bandwidth and message rate between two processes.
///
/// Start it without a host on one side, and with that side's name and a test on the other. Or use
/// -l, or start two ranks with mpirun. UCP tests obey UCX_TLS and UCX_NET_DEVICES, and measure
/// whichever libucp.so.0 is first in LD_LIBRARY_PATH.
#[derive(Clone, Parser)]
#[command(name = "ucx_perftest", version, args_override_self = true)]
pub struct Options {
    /// The server to call
    pub host: Option<String>,
    /// The server's TCP port; with 0 it picks one and prints it
    #[arg(short, default_value_t = 13337)]
    pub port: u16,
    /// Meet over IPv6
    #[arg(short = '6')]
    pub ipv6: bool,
    /// Be both sides, in one thread
    #[arg(short, conflicts_with = "host")]
    pub loopback: bool,
    /// Pin the threads to these processors, in turn
    #[arg(short, value_delimiter = ',', action = clap::ArgAction::Set)]
    pub cpus: Vec<usize>,
    /// Run each line of a file: a name, then options. Several files are combined in every way
    #[arg(short, value_name = "FILE")]
    pub batch: Vec<PathBuf>,
    /// Repeat the test at doubling sizes, as in 8:1m
    #[arg(long, value_name = "MIN:MAX", value_parser = parse_sweep)]
    pub sweep: Option<Sizes>,
    /// The kind of memory; there is only host
    #[arg(short, value_parser = ["host", "host,host"])]
    memory: Option<String>,
    /// Accepted for UCX's scripts. Ferrolane always uses a thread
    #[arg(short = 'A', value_parser = ["thread_spinlock", "thread_mutex", "thread", "signal"])]
    async_mode: Option<String>,
    #[arg(short = 'a', short_aliases = ['L', 'F', 'Y', 'K', 'g', 'G'], hide = true)]
    #[arg(long = "daemon-local", alias = "daemon-remote")]
    absent: Option<String>,
    #[command(flatten)]
    pub spec: Spec,
    #[command(flatten)]
    pub style: Style,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Style {
    /// Which percentile of the latest operations is shown
    #[arg(short = 'R', default_value_t = 50.0)]
    pub rank: f64,
    /// Leave out the report of each second
    #[arg(short)]
    pub final_only: bool,
    /// Print CSV
    #[arg(short = 'v')]
    pub csv: bool,
    /// Print a JSON object on each line
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,
    /// Group digits in thousands
    #[arg(short = 'N')]
    pub grouped: bool,
    /// Add the lanes that were used
    #[arg(short = 'X')]
    pub lanes: bool,
    /// Fail without a message
    #[arg(short)]
    pub quiet: bool,
}

fn parse_sweep(text: &str) -> Result<Sizes, String> {
    let (first, last) = text.split_once(':').ok_or("write two sizes, as in 8:1m")?;
    let (first, last) = (parse_size(first)?, parse_size(last)?);
    if first > last {
        return Err("the first size is larger than the second".into());
    }
    let next = |&size: &usize| (size < last).then(|| (2 * size).clamp(1, last));
    Ok(Sizes(std::iter::successors(Some(first), next).collect()))
}

pub struct Run {
    /// Its name in each batch file, and then its size in a sweep.
    pub labels: Vec<String>,
    pub spec: Spec,
}

impl Options {
    pub fn validate(&self) -> Result<()> {
        if self.absent.is_some() {
            bail!(
                "-a, -L, -F, -Y, -K, -g and -G need a GPU, MAD or a daemon, which Ferrolane lacks"
            );
        }
        ensure!((0.0..=100.0).contains(&self.style.rank), "-R must be from 0 to 100");
        Ok(())
    }

    /// What the labels of each run mean.
    pub fn label_titles(&self) -> Vec<String> {
        let names =
            self.batch.iter().map(|file| file.file_name().unwrap_or_default().to_string_lossy());
        names.map(String::from).chain(self.sweep.iter().map(|_| "size".into())).collect()
    }

    /// All are checked before the first starts.
    pub fn runs(&self, arguments: Vec<OsString>) -> Result<Vec<Run>> {
        let mut lines = vec![(Vec::new(), arguments)];
        for file in &self.batch {
            let entries = read_batch(file)?;
            let extend = |(labels, arguments): &(Vec<String>, Vec<OsString>),
                          words: &Vec<String>| {
                let added = words[1..].iter().map(OsString::from);
                ([labels, &words[..1]].concat(), arguments.iter().cloned().chain(added).collect())
            };
            lines = lines
                .iter()
                .flat_map(|line| entries.iter().map(|words| extend(line, words)))
                .collect();
        }
        let mut runs = Vec::new();
        for (labels, arguments) in lines {
            match self.runs_of_line(&labels, arguments) {
                Ok(more) => runs.extend(more),
                Err(error) if labels.is_empty() => return Err(error),
                Err(error) => {
                    return Err(error.context(format!("batch test '{}'", labels.join("/"))));
                }
            }
        }
        Ok(runs)
    }

    fn runs_of_line(&self, labels: &[String], arguments: Vec<OsString>) -> Result<Vec<Run>> {
        let line = Options::try_parse_from(arguments).map_err(|error| {
            anyhow!(
                "{}",
                error.to_string().lines().next().unwrap_or_default().replace("error: ", "")
            )
        })?;
        line.validate()?;
        let sweep = |options: &Options| options.sweep.clone().map(|sizes| sizes.0);
        ensure!(
            (&line.host, &line.batch, sweep(&line)) == (&self.host, &self.batch, sweep(self)),
            "a host, -b and --sweep belong on the command line"
        );
        let at_size = |size: usize| Run {
            labels: [labels, &[size.to_string()]].concat(),
            spec: Spec { sizes: Sizes(vec![size]), ..line.spec.clone() },
        };
        let runs = match sweep(self) {
            Some(sizes) => sizes.into_iter().map(at_size).collect(),
            None => vec![Run { labels: labels.to_vec(), spec: line.spec }],
        };
        runs.iter().try_for_each(|run: &Run| run.spec.validate().map(drop))?;
        Ok(runs)
    }
}

/// The words of each line that has any.
fn read_batch(file: &PathBuf) -> Result<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(file);
    let text = text.with_context(|| format!("cannot read the batch file {}", file.display()))?;
    let words = |line: &str| {
        line.split_whitespace()
            .take_while(|word| !word.starts_with('#'))
            .map(String::from)
            .collect()
    };
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(words);
    let entries: Vec<_> = lines.filter(|words: &Vec<_>| !words.is_empty()).collect();
    ensure!(!entries.is_empty(), "the batch file {} names no test", file.display());
    Ok(entries)
}
