//! Reaching a peer: shared memory if it is a neighbour, and else verbs, and else every TCP path that
//! works. Under failover TCP is dialled beside verbs.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::Task;
use ferrolane_core::wire::{Address, Call};

use crate::connect::redial;
use crate::internal::{Host, Worker};
use crate::service::reactor;
use crate::transport::patience::{CONNECT_PATIENCE, REMIND_EVERY, dial_limit, race};
use crate::transport::shm::handshake::PEER_IS_SHORT;
use crate::transport::station::{Event, Station};
use crate::transport::tcp::dialling::{Answering, connect_patiently};
use crate::transport::tcp::paths::{self, Attempt, Path};
use crate::transport::{serial, shm, tcp, verbs};
use crate::worker::route;
use crate::{log, os};

const YIELD_TASK: usize = 3;
/// How long progress gives way to the service thread, which may share its core.
const YIELD_FOR: Duration = Duration::from_millis(20);
/// How long one round of addresses has to itself.
const ROUND: Duration = Duration::from_millis(300);
/// How long verbs has to itself. Nothing tells a peer that is slow from one that it cannot reach.
const VERBS_ROUND: Duration = Duration::from_secs(3);

const REMEDY: &str =
    "check that it runs, and that UCX_NET_DEVICES, routes and firewalls let the two meet";
const RAISE_LIMITS: &str = "raise the limits on descriptors and memory";

#[derive(Default)]
pub struct Dialler {
    /// The sessions whose first lane is awaited.
    awaited: RefCell<HashSet<u64>>,
    yield_until: Cell<Option<Instant>>,
    paths: RefCell<HashMap<u64, Path>>,
}

impl Dialler {
    pub fn remember(&self, path: Path) -> u64 {
        self.paths.borrow_mut().insert(path.key(), path);
        path.key()
    }

    pub fn note_result(&self, call: &Call) {
        self.awaited.borrow_mut().remove(&call.session);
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
        || has_network_to(station, remote)
}

fn has_network_to(station: &Station, remote: &Address) -> bool {
    verbs::first_device_to(station, remote).is_some()
        || !paths::attempts(station, remote).is_empty()
}

pub fn start(host: &Host, remote: &Arc<Address>, call: Call, path: Option<u64>) {
    if serial::dial(&host.station, remote, call) {
        return;
    }
    let (station, remote, job) =
        (host.station.clone(), remote.clone(), host.station.job(call.session));
    if let Some(key) = path {
        if let Some(&path) = host.dialler.paths.borrow().get(&key)
            && let Some(attempt) = path.attempt(&remote)
        {
            host.station.service.spawn(job, async move || {
                let again = redial::on_tcp(station.clone(), remote, call, path, attempt);
                station.redials.run_alone(call, key, again).await
            });
        } else if host.hub.has_departed(remote.worker) {
            give_up(&station, &remote, call, true, "it has ended".into());
        } else {
            host.station.service.spawn(job, async move || {
                let again = verbs::redial(station.clone(), remote, call, key);
                station.redials.run_alone(call, key, again).await
            });
        }
    } else if remote.worker == station.address.worker {
        if let Err(error) = shm::handshake::dial_self(&station, &remote, call) {
            give_up(&station, &remote, call, false, error.to_string());
        }
    } else {
        host.dialler.awaited.borrow_mut().insert(call.session);
        host.dialler.yield_until.set(Some(Instant::now() + YIELD_FOR));
        // The queue has a slot for each of the backend's tasks.
        _ = host.tasks.add(Task { name: YIELD_TASK, run: give_way });
        host.station.service.spawn(job, move || dial(station, remote, call));
    }
}

pub fn give_up(station: &Station, remote: &Arc<Address>, call: Call, gone: bool, reason: String) {
    station.post(Event::Unreachable { remote: remote.clone(), call, gone, reason });
}

fn is_either_short(error: &io::Error) -> bool {
    os::is_shortage(error) || error.kind() == PEER_IS_SHORT
}

/// Tries again while either side is merely short of descriptors, memory or room for callers.
async fn insist(dial: impl AsyncFn() -> io::Result<()>) -> io::Result<()> {
    let mut deadline = None;
    loop {
        match dial().await {
            Err(error) if os::must_wait(&error) => {}
            Err(error)
                if (is_either_short(&error) || os::socket::is_hang_up(&error))
                    && Instant::now()
                        < *deadline.get_or_insert(Instant::now() + CONNECT_PATIENCE) => {}
            result => return result,
        }
        reactor::sleep(Duration::from_millis(20)).await;
    }
}

type Failures = RefCell<Vec<(String, io::Error)>>;

/// How far a dial over the networks has come.
struct Progress {
    started: Instant,
    limit: Duration,
    by_verbs: Cell<bool>,
    by_tcp: Cell<bool>,
    is_refused: Cell<bool>,
    answering: Answering,
}

impl Progress {
    fn new(station: &Station) -> Progress {
        let (by_verbs, by_tcp, is_refused, answering) = Default::default();
        let (started, limit) = (Instant::now(), dial_limit(&station.config));
        Progress { started, limit, by_verbs, by_tcp, is_refused, answering }
    }

    fn is_linked(&self) -> bool {
        self.by_verbs.get() || self.by_tcp.get()
    }

    /// Whether to give up on a path that is silent. It is waited for only while all of them are.
    fn is_over(&self) -> bool {
        let has_answer = self.is_linked() || self.is_refused.get();
        self.started.elapsed() >= if has_answer { CONNECT_PATIENCE } else { self.limit }
    }

    /// Tells the core for as long as no host answers. It never ends.
    async fn report_silence(&self, station: &Station, remote: &Address, call: Call) {
        reactor::sleep(CONNECT_PATIENCE).await;
        let mut has_warned = false;
        loop {
            if !self.is_linked() && !self.is_refused.get() && !self.answering.is_any() {
                if !std::mem::replace(&mut has_warned, true) {
                    let peer = route::describe(remote);
                    log!(Warn, "cannot reach {peer} so far: no address of it answers; {REMEDY}");
                }
                station.remind(Event::DialOverdue(remote.worker, call));
            }
            reactor::sleep(REMIND_EVERY).await;
        }
    }
}

/// A callee that is short of something is waited for without end, unless a network leads to it.
async fn dial_neighbour(
    station: &Arc<Station>,
    remote: &Arc<Address>,
    call: Call,
) -> io::Result<()> {
    let mut has_warned = false;
    loop {
        match insist(async || shm::handshake::dial(station, remote, call).await).await {
            Err(error) if error.kind() == PEER_IS_SHORT && !has_network_to(station, remote) => {
                if !std::mem::replace(&mut has_warned, true) {
                    let peer = route::describe(remote);
                    log!(Warn, "cannot reach {peer} so far: {error}; {RAISE_LIMITS}");
                }
            }
            result => return result,
        }
    }
}

fn warn_of_detour(remote: &Address, error: &io::Error) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    // The handshake has warned of memory that cannot be shared.
    if error.kind() != ErrorKind::Unsupported && !HAS_WARNED.swap(true, Relaxed) {
        let peer = route::describe(remote);
        let remedy =
            if is_either_short(error) { RAISE_LIMITS } else { "check that both run as one user" };
        log!(
            Warn,
            "cannot share memory with {peer}, so the slower network is used: {error}; {remedy}"
        );
    }
}

async fn dial(station: Arc<Station>, remote: Arc<Address>, call: Call) {
    let failures = Failures::default();
    let is_neighbour = station.shares_memory_with(&remote);
    if is_neighbour {
        match dial_neighbour(&station, &remote, call).await {
            Ok(()) => return,
            Err(error) => failures.borrow_mut().push(("shared memory".to_owned(), error)),
        }
    }
    let (progress, verbs_is_over) = (Progress::new(&station), Cell::new(false));
    let by_verbs = &progress.by_verbs;
    let try_verbs = async {
        let failed = verbs::dial(&station, &remote, call, &|| progress.is_over(), by_verbs).await;
        failures.borrow_mut().extend(failed);
        verbs_is_over.set(true);
    };
    let try_tcp = async {
        let turn = Instant::now() + VERBS_ROUND;
        while !by_verbs.get() && !verbs_is_over.get() && Instant::now() < turn {
            reactor::pause(&[], 0, Some(turn)).await;
        }
        if call.failover || !by_verbs.get() {
            dial_tcp(&station, &remote, call, &progress, &failures).await;
        }
    };
    let (try_verbs, try_tcp) = (pin!(try_verbs), pin!(try_tcp));
    let both: [Pin<&mut dyn Future<Output = ()>>; 2] = [try_verbs, try_tcp];
    race(reactor::join_all(both), progress.report_silence(&station, &remote, call)).await;
    if !progress.is_linked() {
        let failures = failures.take();
        let gone = failures.iter().any(|(_, error)| error.kind() == ErrorKind::ConnectionRefused);
        let remedy = if failures.iter().any(|(_, error)| is_either_short(error)) {
            RAISE_LIMITS
        } else {
            REMEDY
        };
        let causes: String =
            failures.iter().map(|(way, error)| format!("{way}: {error}; ")).collect();
        give_up(&station, &remote, call, gone, causes + remedy);
    } else if is_neighbour {
        warn_of_detour(&remote, &failures.borrow()[0].1);
    }
}

async fn dial_tcp(
    station: &Arc<Station>,
    remote: &Arc<Address>,
    call: Call,
    progress: &Progress,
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
        if attempt.round == first_round || !progress.by_tcp.get() {
            let from = attempt.from.map(|ip| (ip, 0).into());
            let once = async || {
                let stream =
                    connect_patiently(station, from, attempt.to, || progress.is_over()).await?;
                tcp::handshake::call_on(stream, station, remote, call, false, &progress.answering)
                    .await
            };
            match insist(once).await {
                Ok(()) => progress.by_tcp.set(true),
                Err(error) => {
                    if error.kind() == ErrorKind::ConnectionRefused {
                        progress.is_refused.set(true);
                    }
                    failures.borrow_mut().push((attempt.to.to_string(), error));
                }
            }
        }
        unfinished.borrow_mut().retain(|other| other.to != attempt.to);
    };
    reactor::join_all(attempts.iter().map(make)).await;
}
