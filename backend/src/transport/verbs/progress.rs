//! Verbs on the worker's thread: it polls the completion queues, makes links, and closes them.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Prefix, RKeys, SessionIds};
use ferrolane_core::{Result, Status};

use super::cache::Cache;
use super::connect::{self, Attention, VerbsConnector};
use super::connection::{Connection, Stage};
use super::health::{self, Verdict};
use super::link::VerbsLink;
use super::loans::Loans;
use super::paths::{self, Path};
use super::ports::Ports;
use super::rail::Rail;
use super::resources::{self, Opened};
use super::ticker::Ticker;
use super::work;
use crate::log;
use crate::os::events::READABLE;
use crate::transport::dial::spawn_redial;
use crate::transport::linger::{Linger, warn_of_loss};
use crate::transport::{LinkSink, Setup, Transport, cannot_start, describe};

/// The token of every completion channel in the worker's epoll set. No link has this id.
const CHANNEL: u64 = u64::MAX;
/// How long an aborted request waits for a live peer's NIC to finish its work requests.
const ABORT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long it then waits for the local NIC to flush them.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a worker that ends waits for its disconnect messages to be acknowledged.
const DISCONNECT_TIMEOUT: Duration = Duration::from_millis(20);
/// Enough polls to empty a full completion queue.
const DEEPEST_POLL: usize = 128;

pub struct VerbsTransport {
    rails: Vec<Rc<Rail>>,
    loans: Loans,
    cache: Rc<Cache>,
    /// It runs while there are connections.
    ticker: Ticker,
    /// Whether completions were taken outside progress, which may have made room for a sender.
    needs_progress: Cell<bool>,
    connector: Arc<VerbsConnector>,
}

impl Transport for VerbsTransport {
    type Devices = Ports;
    type Connector = VerbsConnector;
    type Link = VerbsLink;
    type Event = Attention;
    type Bound = Opened;

    fn bind(ports: &Ports, address: &mut Address) -> io::Result<Opened> {
        Ok(resources::open(ports, address))
    }

    fn start(Setup { devices, bound, worker, events, epoll }: Setup<Self>) -> Result<Self> {
        let ports = bound.ports.iter().map(|(resources, _)| resources.clone()).collect();
        let connector =
            Arc::new(VerbsConnector { worker: worker.clone(), events, ports, epoch: bound.epoch });
        let (cache, mut rails) =
            (Rc::new(Cache::new(worker.config.registration_cache)), Vec::new());
        for (resources, slots) in bound.ports {
            epoll.add(resources.completions.fd(), READABLE, CHANNEL).map_err(cannot_start)?;
            rails.push(Rc::new(Rail::new(resources.clone(), slots, cache.clone())));
            let connector = connector.clone();
            worker.spawn(worker.next_id(), move || connect::serve(connector, resources));
        }
        if !rails.is_empty() {
            devices.subscribe(&connector);
        }
        let (loans, ticker, needs_progress) = Default::default();
        Ok(VerbsTransport { rails, loans, cache, ticker, needs_progress, connector })
    }

    fn connector(&self) -> &Arc<VerbsConnector> {
        &self.connector
    }

    fn start_dial(&self, remote: &Arc<Address>, call: SessionIds, key: Option<u64>) -> bool {
        let (Some(key), worker) = (key, &self.connector.worker) else { return false };
        let mut candidates = paths::candidates(&worker.address, remote).into_iter();
        let Some(path) = candidates.find(|path| path.key(&worker.address, remote) == key) else {
            return false;
        };
        if self.rails.iter().any(|rail| rail.departures.borrow().contains(&remote.worker)) {
            worker.give_up(remote, call, true, "it has ended".into());
        } else {
            let (connector, remote) = (self.connector.clone(), remote.clone());
            spawn_redial(worker, call, key, move || connect::redial(connector, remote, call, path));
        }
        true
    }

    fn on_event(&self, _: Attention, sink: &impl LinkSink<VerbsLink>) {
        self.ticker.end_vigil(&self.rails);
        let is_tick = self.ticker.take_tick();
        for rail in &self.rails {
            rail.adopt();
            rail.poll(|id| sink.wake(id));
            let outages = rail.resources.port.outages.load(Ordering::SeqCst);
            let is_new = rail.outages_seen.replace(outages) != outages;
            if is_new {
                for connection in rail.each() {
                    health::on_outage(&connection, rail);
                }
            }
            if is_new || rail.is_down.get() {
                rail.is_down.set(!rail.resources.port.is_active());
                self.needs_progress.set(true);
                rail.settle();
            }
            if is_tick {
                self.tick(rail, sink);
            }
            work::report(rail, sink);
        }
        if is_tick {
            self.cache.purge();
        }
        if self.rails.iter().all(|rail| rail.connections.borrow().is_empty()) {
            self.ticker.stop(&self.connector);
            sink.set_polled(false);
        } else if !self.ticker.is_running() {
            sink.set_polled(true);
            self.ticker.start(&self.connector);
        }
    }

    fn poll(&self, sink: &impl LinkSink<VerbsLink>) -> u32 {
        self.needs_progress.set(false);
        self.ticker.end_vigil(&self.rails);
        let mut events = 0;
        for rail in self.rails.iter().filter(|rail| !rail.connections.borrow().is_empty()) {
            rail.poll(|id| sink.wake(id));
            if rail.needs_review.take() {
                self.review(rail, sink);
                events += 1;
            }
            events += work::report(rail, sink);
        }
        events
    }

    fn arm(&self, sink: &impl LinkSink<VerbsLink>) -> bool {
        let is_idle = |rail: &Rc<Rail>| {
            let completions = &rail.resources.completions;
            if rail.was_armed.get() {
                completions.silence();
            }
            if rail.connections.borrow().is_empty() {
                return true;
            }
            rail.was_armed.set(true);
            let is_armed = completions.arm();
            if rail.poll(|id| sink.wake(id)) {
                self.needs_progress.set(true);
            }
            is_armed && !rail.needs_review.get() && rail.finished.borrow().is_empty()
        };
        let may_sleep = self.rails.iter().all(is_idle) && !self.needs_progress.get();
        if may_sleep && self.ticker.is_running() {
            self.cache.purge();
            self.ticker.begin_vigil(&self.rails, &self.connector, |id| sink.has_error_handling(id));
        }
        may_sleep
    }

    fn begin_close(&self) {
        for rail in &self.rails {
            rail.is_closing.set(true);
        }
        self.ticker.end_vigil(&self.rails);
        self.invalidate_exposed();
    }

    fn finish_close(&self, linger: &mut Linger) {
        let all = |test: fn(&Connection) -> bool| {
            self.rails.iter().all(|rail| {
                rail.poll(|_| {});
                rail.connections.borrow().values().all(|connection| test(connection))
            })
        };
        for rail in &self.rails {
            rail.adopt();
            let ready = rail.each().filter(|one| one.stage.get() == Stage::Ready);
            ready.for_each(|one| one.leave(rail, Prefix::WORKER_ENDS));
        }
        let is_done = |one: &Connection| one.is_finished() || one.stage.get() == Stage::Unconfirmed;
        // A peer that has gone acknowledges no farewell, so that alone is not worth a long wait.
        wait_until(DISCONNECT_TIMEOUT, || all(is_done));
        let has_no_frames = |one: &Connection| {
            let farewells = usize::from(one.stage.get() == Stage::Left);
            one.end.get().is_some() || one.posted.borrow().len() <= farewells
        };
        let outstanding = || self.rails.iter().map(|rail| rail.outstanding.get()).sum::<usize>();
        let mut before = outstanding();
        while !all(has_no_frames) && !linger.is_over() {
            if std::mem::replace(&mut before, outstanding()) > before {
                linger.note_progress();
            }
            std::thread::yield_now();
        }
        let connections = self.rails.iter().flat_map(|rail| rail.each());
        let mut stalled = connections.filter(|one| !has_no_frames(one) && one.holds_frames());
        if let Some(first) = stalled.next() {
            warn_of_loss(describe(&first.origin.remote), stalled.count());
        }
        for rail in &self.rails {
            rail.connections.borrow_mut().clear();
            log!(Info, "work on {}: {}", rail.name(), rail.stats);
        }
    }
}

fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_done() {
        if started.elapsed() > timeout {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

impl VerbsTransport {
    /// Registers a send buffer for remote read. Returns its remote keys, and the current epoch.
    pub fn expose(&self, session: u64, send: u64, ports: u8, bytes: &[u8]) -> (RKeys, u32) {
        let rkeys = self.loans.lend(&self.rails, (session, send), ports, bytes);
        (rkeys, self.connector.epoch.as_ref().map_or(0, |epoch| epoch.get()))
    }

    pub fn unexpose(&self, session: u64, send: u64) {
        self.loans.take_back((session, send));
    }

    pub fn end_session(&self, session: u64) {
        self.loans.end_session(session);
    }

    pub fn invalidate_exposed(&self) {
        if let Some(epoch) = &self.connector.epoch {
            epoch.raise();
        }
    }

    /// Returns once the NIC has finished with the buffer of the work requests that have this ticket.
    pub fn wait_for_rdma(&self, ticket: u64, may_wait: bool, sink: &impl LinkSink<VerbsLink>) {
        // A work request that goes through a slot never touches the user's buffer. A rendezvous waits
        // for those too: its FIN could overtake them on another rail, and a read with a revoked rkey
        // breaks the lane.
        let is_busy = |connection: &Connection| {
            connection.posted.borrow().iter().any(|posted| {
                posted.report.is_some_and(|report| {
                    report.ticket == ticket
                        && (posted.registration.is_some() || report.is_long_read)
                })
            })
        };
        for rail in &self.rails {
            for connection in rail.each().filter(|connection| is_busy(connection)) {
                self.needs_progress.set(true);
                connection.post_chain(rail);
                let is_done = || {
                    rail.poll(|id| sink.wake(id));
                    !is_busy(&connection)
                };
                if !may_wait || !wait_until(ABORT_TIMEOUT, is_done) {
                    connection.fail(rail, Status::ENDPOINT_TIMEOUT);
                    if !wait_until(FLUSH_TIMEOUT, is_done) {
                        connection.abandon(rail);
                    }
                }
            }
        }
    }

    /// Makes links of the connections that are ready, and wakes the lanes of those that have failed.
    #[cold]
    fn review(&self, rail: &Rc<Rail>, sink: &impl LinkSink<VerbsLink>) {
        let worker = &self.connector.worker;
        for connection in rail.each() {
            let lane = &connection.origin;
            if connection.stage.get() == Stage::Ready && !sink.reserve_lane() {
                rail.needs_review.set(true);
            } else if connection.stage.get() == Stage::Ready {
                connection.stage.set(Stage::Linked);
                let path = Path { local: rail.resources.index, remote: connection.theirs.port };
                let link = VerbsLink::new(connection.clone(), rail.clone(), &worker.config);
                sink.attach(lane, path.key(&worker.address, &lane.remote), link);
                connection.settle(rail);
            }
            if connection.is_shut.get() {
                sink.wake(lane.id);
            }
        }
    }

    fn tick(&self, rail: &Rail, sink: &impl LinkSink<VerbsLink>) {
        // A completion that waits behind many others must not count as missing, or outlive its QP.
        for _ in 0..DEEPEST_POLL {
            if !rail.poll(|id| sink.wake(id)) {
                break;
            }
        }
        for connection in rail.each() {
            let id = connection.origin.id;
            match health::on_tick(
                &connection,
                rail,
                sink.has_error_handling(id),
                &self.connector.worker,
            ) {
                Verdict::Keep => {}
                Verdict::Tell(event) => sink.report_health(id, event),
                Verdict::Overdue => sink.report_overdue(id),
                Verdict::Destroy => {
                    connection.leave(rail, 0);
                    rail.connections.borrow_mut().remove(&connection.pair.number);
                }
            }
        }
    }
}
