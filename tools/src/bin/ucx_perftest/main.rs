//! `ucx_perftest`: latency, bandwidth and message rate, with UCX's flags and columns.

mod catalog;
mod control;
mod meter;
mod mpi;
mod options;
mod payload;
mod protocol;
mod report;
mod runner;
mod spec;
mod transport;

use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use clap::Parser;

use crate::catalog::Layer;
use crate::control::{Control, Message, Role};
use crate::meter::Figures;
use crate::options::{Options, Run};
use crate::report::Report;
use crate::runner::Runner;
use crate::spec::Spec;

pub struct Outcome {
    figures: Figures,
    lanes: Vec<String>,
}

fn main() {
    ferrolane_tools::end_on_closed_pipe();
    let options = Options::parse();
    control::QUIET.store(options.style.quiet, Ordering::Relaxed);
    let (control, runs) = prepare(&options).unwrap_or_else(|error| Control::ALONE.fail(&error));
    let report = Report { style: options.style.clone(), label_titles: options.label_titles() };
    let result = match control.role {
        Role::Server => run_server(&options, &control, &report),
        _ => run_client(&options, &control, &report, &runs),
    };
    result.unwrap_or_else(|error| control.fail(&error));
}

fn prepare(options: &Options) -> Result<(Control, Vec<Run>)> {
    options.validate()?;
    (0..options.cpus.len()).rev().try_for_each(|thread| runner::pin(&options.cpus, thread))?;
    let job = mpi::Job::detect();
    if options.host.is_none() && !options.loopback && job.is_none() {
        let listener = control::listen(options.port, options.ipv6)?;
        println!("listening on port {}", listener.local_addr()?.port());
        return Ok((Control::accept(listener)?, Vec::new()));
    }
    let runs = options.runs(std::env::args_os().collect())?;
    let control = match (&options.host, job) {
        (Some(host), _) => Control::call(host, options.port, options.ipv6)?,
        (None, Some(job)) if !options.loopback => job.barrier(options.ipv6)?,
        _ => Control::ALONE,
    };
    Ok((control, runs))
}

fn run_client(options: &Options, control: &Control, report: &Report, runs: &[Run]) -> Result<()> {
    let first = runs[0].spec.validate()?;
    if control.role == Role::Both && runs.len() == 1 && report.is_table() {
        report::describe(&runs[0].spec, first);
    }
    report.header(first);
    for run in runs {
        control.send(&Message::Test(run.spec.clone().into()));
        report.begin(run);
        let running = |thread, figures| report.running(run, thread, figures);
        let outcome = perform(options, control, &run.spec, &running)?;
        report.last(run, outcome.figures, &outcome.lanes);
    }
    control.send(&Message::End);
    if control.role == Role::Client {
        control.receive(None)?;
    }
    Ok(())
}

fn run_server(options: &Options, control: &Control, report: &Report) -> Result<()> {
    loop {
        let mut spec = match control.receive(None)? {
            Message::Test(spec) => spec,
            Message::End => break,
            _ => bail!("the peer is out of step"),
        };
        spec.device = options.spec.device.clone().or(spec.device);
        // Under mpirun the two ranks share their output.
        if report.is_table() && mpi::Job::detect().is_none() {
            report::describe(&spec, spec.validate()?);
        }
        perform(options, control, &spec, &|_, _| {})?;
    }
    control.send(&Message::End);
    Ok(())
}

fn perform(
    options: &Options,
    control: &Control,
    spec: &Spec,
    report: &(dyn Fn(usize, Figures) + Sync),
) -> Result<Outcome> {
    let (test, cpus, rank) = (spec.validate()?, &options.cpus, options.style.rank);
    let (arrivals, barriers) = Default::default();
    let runner = Runner { control, spec, test, cpus, rank, report, arrivals, barriers };
    match test.layer {
        Layer::Protocol => protocol::perform(&runner),
        Layer::Transport => transport::perform(&runner),
    }
}
