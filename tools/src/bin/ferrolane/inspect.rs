//! `ferrolane inspect`: finds a process's workers, and asks each for its report.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ferrolane::internal::inspect::{Client, worker_of_socket};
use ferrolane_tools::system_fact;
use serde_json::{Value, json};

use crate::{complain, render};

const TIMEOUT: Duration = Duration::from_secs(5);

fn status(pid: i32, key: &str) -> Option<String> {
    system_fact(&format!("/proc/{pid}/status"), key)
}

fn effective_user(process: &str) -> Option<String> {
    system_fact(&format!("/proc/{process}/status"), "Uid")?
        .split_whitespace()
        .nth(1)
        .map(String::from)
}

/// The workers whose sockets the process holds. A forked child holds its parent's too.
fn workers_of(pid: i32) -> io::Result<Vec<u64>> {
    let targets =
        fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().flat_map(|fd| fs::read_link(fd.path()));
    let held: HashSet<_> = targets.map(|target| target.to_string_lossy().into_owned()).collect();
    let table = fs::read(format!("/proc/{pid}/net/unix"))?;
    let worker = |line: &str| {
        let mut columns = line.split_whitespace().skip(6);
        let (inode, name) = (columns.next()?, columns.next()?);
        worker_of_socket(name).filter(|_| held.contains(&format!("socket:[{inode}]")))
    };
    let mut workers: Vec<_> = String::from_utf8_lossy(&table).lines().filter_map(worker).collect();
    workers.sort();
    workers.dedup();
    Ok(workers)
}

fn descendants(root: i32) -> Vec<i32> {
    let names =
        fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse().ok());
    let parents: BTreeMap<i32, i32> =
        pids.filter_map(|pid| Some((pid, status(pid, "PPid")?.parse().ok()?))).collect();
    let descends = |pid: &i32| {
        let ancestors = std::iter::successors(parents.get(pid), |parent| parents.get(parent));
        ancestors.take(parents.len()).any(|&ancestor| ancestor == root)
    };
    parents.keys().copied().filter(descends).collect()
}

/// The process if it has workers, or else those of its descendants that do.
fn subjects(pid: i32) -> Result<Vec<(i32, Vec<u64>)>> {
    let owner =
        effective_user(&pid.to_string()).with_context(|| format!("there is no process {pid}"))?;
    ensure!(
        Some(owner) == effective_user("self"),
        "process {pid} belongs to another user; inspect it as that user"
    );
    let own =
        workers_of(pid).with_context(|| format!("cannot list the sockets of process {pid}"))?;
    if !own.is_empty() {
        return Ok(vec![(pid, own)]);
    }
    let found =
        descendants(pid).into_iter().filter_map(|child| Some((child, workers_of(child).ok()?)));
    let found: Vec<_> = found.filter(|(_, workers)| !workers.is_empty()).collect();
    ensure!(
        !found.is_empty(),
        "neither process {pid} nor a descendant has a Ferrolane worker; start it with ferrolane run"
    );
    Ok(found)
}

fn rank(pid: i32) -> Option<u64> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    ["OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "PMIX_RANK=", "SLURM_PROCID="].iter().find_map(|name| {
        environment.split('\0').find_map(|assignment| assignment.strip_prefix(name)?.parse().ok())
    })
}

/// Says which process of this host each peer is, where the peer's own socket tells.
fn name_peers(worker: &mut Value) {
    let peers = worker.pointer_mut("/peers/items").and_then(Value::as_array_mut);
    for peer in peers.into_iter().flatten().filter(|peer| peer.is_object()) {
        let call = render::number(&peer["worker"]).and_then(|id| Client::to(id).ok());
        let pid = call.map(|call| call.pid).filter(|&pid| pid != 0);
        (peer["pid"], peer["rank"]) = (json!(pid), json!(pid.and_then(rank)));
    }
}

fn report(pid: i32, workers: &[u64], limit: u32) -> Result<Value> {
    let network =
        |process: &str| fs::metadata(format!("/proc/{process}/ns/net")).map(|file| file.ino()).ok();
    if network(&pid.to_string()) != network("self") {
        bail!(
            "it is in another network namespace; use nsenter --target {pid} --net ferrolane inspect {pid}"
        );
    }
    if status(pid, "State").is_some_and(|state| state.starts_with(['T', 't'])) {
        bail!("it is stopped, so it cannot answer; let it continue");
    }
    let mut reports = Vec::new();
    for &id in workers {
        let call = match Client::to(id) {
            Ok(call) if call.pid == pid => call,
            // The worker is its parent's, or has just ended.
            Ok(_) => continue,
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => continue,
            Err(error) => bail!("cannot call worker {id:#x}: {error}"),
        };
        let answer = call
            .ask(limit, TIMEOUT)
            .map_err(|error| anyhow!("worker {id:#x} did not answer: {error}"))?;
        let mut worker = serde_json::from_slice(&answer).with_context(|| {
            format!("worker {id:#x} ended, or ran out of descriptors, while it answered")
        })?;
        name_peers(&mut worker);
        reports.push(worker);
    }
    Ok(json!({ "pid": pid, "command": status(pid, "Name"), "rank": rank(pid), "workers": reports }))
}

pub fn inspect(pids: &[i32], limit: u32, as_json: bool) -> Result<u8> {
    let (mut processes, mut seen, mut failures) = (Vec::new(), HashSet::new(), Vec::new());
    for found in pids.iter().map(|&pid| subjects(pid)) {
        for (pid, workers) in found.map_err(|error| failures.push(error)).unwrap_or_default() {
            match seen.insert(pid).then(|| report(pid, &workers, limit)) {
                Some(Ok(process)) => processes.push(process),
                Some(Err(error)) => failures.push(error.context(format!("process {pid}"))),
                None => {}
            }
        }
    }
    ferrolane_tools::end_on_closed_pipe();
    if as_json {
        println!("{:#}", json!({ "processes": processes }));
    } else {
        processes.iter().for_each(render::process);
    }
    failures.iter().for_each(|error| complain(&format!("{error:#}")));
    Ok(u8::from(!failures.is_empty()))
}
