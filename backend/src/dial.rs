//! Reaching a peer: shared memory if it is a neighbour, and else verbs, and else every TCP path that
//! works. Under failover TCP is dialled beside verbs.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::Task;
use ferrolane_core::wire::{Address, Call};

use crate::internal::{Host, Worker};
use crate::service::reactor;
use crate::station::{Event, Station};
use crate::tcp::paths::{self, Attempt, Path};
use crate::{serial, shm, sys, tcp, verbs};

const YIELD_TASK: usize = 3;
/// How long progress gives way to the service thread, which may share its core.
const YIELD_FOR: Duration = Duration::from_millis(20);
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// How long one round of addresses has to itself.
const ROUND: Duration = Duration::from_millis(300);
/// How long verbs has to itself. Nothing tells a peer that is slow from one that it cannot reach.
const VERBS_ROUND: Duration = Duration::from_secs(3);
const REDIAL_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Dialler {
    /// The sessions whose first lane is awaited.
    awaited: RefCell<Vec<u64>>,
    yield_until: Cell<Option<Instant>>,
    paths: RefCell<HashMap<u64, Path>>,
}

impl Dialler {
    pub fn remember(&self, path: Path) -> u64 {
        self.paths.borrow_mut().insert(path.key(), path);
        path.key()
    }

    pub fn note_result(&self, call: &Call) {
        self.awaited.borrow_mut().retain(|&session| session != call.session);
    }
}

fn give_way(worker: &Worker) -> u32 {
    let dialler = &worker.platform.dialler;
    if dialler.awaited.borrow().is_empty()
        || dialler.yield_until.get().is_none_or(|at| Instant::now() > at)
    {
        dialler.awaited.borrow_mut().clear();
        worker.platform.tasks.remove(YIELD_TASK);
    } else {
        std::thread::yield_now();
    }
    0
}

pub fn is_reachable(station: &Station, remote: &Address) -> bool {
    remote.worker == station.address.worker
        || station.lines.device_to(remote).is_some()
        || station.shares_memory_with(remote)
        || verbs::first_device_to(station, remote).is_some()
        || !paths::attempts(station, remote).is_empty()
}

pub fn start(host: &Host, remote: &Arc<Address>, call: Call, path: Option<u64>) {
    if serial::dial(&host.station, remote, call) {
        return;
    }
    let (station, remote, job) =
        (host.station.clone(), remote.clone(), host.station.job(call.session));
    if let Some(key) = path {
        if let Some(attempt) =
            host.dialler.paths.borrow().get(&key).and_then(|path| path.attempt(&remote))
        {
            host.station.service.spawn(job, move || redial(station, remote, call, attempt));
        } else if host.hub.has_departed(remote.worker) {
            give_up(&station, &remote, call, true, "it has ended".into());
        } else {
            host.station.service.spawn(job, move || verbs::redial(station, remote, call, key));
        }
    } else if remote.worker == station.address.worker {
        if let Err(error) = shm::handshake::dial_self(&station, &remote, call) {
            give_up(&station, &remote, call, false, error.to_string());
        }
    } else {
        host.dialler.awaited.borrow_mut().push(call.session);
        host.dialler.yield_until.set(Some(Instant::now() + YIELD_FOR));
        // The queue has a slot for each of the backend's tasks.
        _ = host.tasks.add(Task { name: YIELD_TASK, run: give_way });
        host.station.service.spawn(job, move || dial(station, remote, call));
    }
}

pub fn give_up(station: &Station, remote: &Arc<Address>, call: Call, gone: bool, reason: String) {
    station.post(Event::Unreachable { remote: remote.clone(), call, gone, reason });
}

/// Tries again while either side is merely short of descriptors, memory or room for callers.
async fn insist(dial: impl AsyncFn() -> io::Result<()>) -> io::Result<()> {
    let deadline = Instant::now() + CONNECT_PATIENCE;
    let hung_up = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset, ErrorKind::BrokenPipe];
    loop {
        match dial().await {
            Err(error) if sys::must_wait(&error) => {}
            Err(error)
                if Instant::now() < deadline
                    && (sys::is_shortage(&error) || hung_up.contains(&error.kind())) => {}
            result => return result,
        }
        reactor::sleep(Duration::from_millis(20)).await;
    }
}

type Failures = RefCell<Vec<(String, io::Error)>>;

async fn dial(station: Arc<Station>, remote: Arc<Address>, call: Call) {
    let failures = Failures::default();
    if station.shares_memory_with(&remote) {
        match insist(async || shm::handshake::dial(&station, &remote, call).await).await {
            Ok(()) => return,
            Err(error) => failures.borrow_mut().push(("shared memory".to_owned(), error)),
        }
    }
    let (by_verbs, by_tcp, verbs_is_over) = (Cell::new(false), Cell::new(false), Cell::new(false));
    let try_verbs = async {
        let failed = verbs::dial(&station, &remote, call, CONNECT_PATIENCE, &by_verbs).await;
        failures.borrow_mut().extend(failed);
        verbs_is_over.set(true);
    };
    let try_tcp = async {
        let turn = Instant::now() + VERBS_ROUND;
        while !by_verbs.get() && !verbs_is_over.get() && Instant::now() < turn {
            reactor::pause(&[], 0, Some(turn)).await;
        }
        if call.failover || !by_verbs.get() {
            dial_tcp(&station, &remote, call, &by_tcp, &failures).await;
        }
    };
    let (try_verbs, try_tcp) = (pin!(try_verbs), pin!(try_tcp));
    let both: [Pin<&mut dyn Future<Output = ()>>; 2] = [try_verbs, try_tcp];
    reactor::join_all(both).await;
    if !by_verbs.get() && !by_tcp.get() {
        let failures = failures.take();
        let gone = failures.iter().any(|(_, error)| error.kind() == ErrorKind::ConnectionRefused);
        let remedy = if failures.iter().any(|(_, error)| sys::is_shortage(error)) {
            "raise the limits on descriptors and memory"
        } else {
            "check that it runs, and that UCX_NET_DEVICES, routes and firewalls let the two meet"
        };
        let causes: String =
            failures.iter().map(|(way, error)| format!("{way}: {error}; ")).collect();
        give_up(&station, &remote, call, gone, causes + remedy);
    }
}

async fn dial_tcp(
    station: &Arc<Station>,
    remote: &Arc<Address>,
    call: Call,
    linked: &Cell<bool>,
    failures: &Failures,
) {
    let attempts = paths::attempts(station, remote);
    let unfinished = RefCell::new(attempts.clone());
    let first_round = attempts.first().map_or(0, |attempt| attempt.round);
    let make = async |attempt: &Attempt| {
        let turn = Instant::now() + ROUND * (attempt.round - first_round) as u32;
        while Instant::now() < turn
            && unfinished.borrow().iter().any(|other| other.round < attempt.round)
        {
            reactor::pause(&[], 0, Some(turn)).await;
        }
        if attempt.round == first_round || !linked.get() {
            match insist(async || {
                tcp::handshake::dial(station, remote, call, *attempt, CONNECT_PATIENCE).await
            })
            .await
            {
                Ok(()) => linked.set(true),
                Err(error) => failures.borrow_mut().push((attempt.to.to_string(), error)),
            }
        }
        unfinished.borrow_mut().retain(|other| other.to != attempt.to);
    };
    reactor::join_all(attempts.iter().map(make)).await;
}

/// Goes on until the path is back, the worker is known to be gone, or the core hangs up.
async fn redial(station: Arc<Station>, remote: Arc<Address>, call: Call, attempt: Attempt) {
    for tries in 0u32.. {
        // Most tries are short, to catch the moment of repair. Some allow for a long way.
        let patience = if tries % 4 == 3 { 4 * REDIAL_EVERY } else { REDIAL_EVERY };
        let next = Instant::now() + REDIAL_EVERY;
        match tcp::handshake::dial(&station, &remote, call, attempt, patience).await {
            Ok(()) => return,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                give_up(&station, &remote, call, true, format!("{}: {error}", attempt.to));
            }
            Err(_) => {}
        }
        reactor::sleep(next.saturating_duration_since(Instant::now())).await;
    }
}
