//! A worker's rails: their part in progress, in sleep, and in the worker's end.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::Task;
use ferrolane_core::wire::{Grants, Prefix};
use ferrolane_core::{Status, peer};

use super::berth::{Berths, Epoch};
use super::cache::Cache;
use super::connection::{Connection, Stage};
use super::health::{self, Verdict};
use super::link::VerbsLink;
use super::loans::Loans;
use super::paths::Path;
use super::rail::Rail;
use super::slots::Slots;
use super::ticker::Ticker;
use super::work;
use crate::config::Config;
use crate::internal::Worker;
use crate::log;
use crate::os::events::{Epoll, READABLE};
use crate::transport::link::{Kind, Transport};
use crate::transport::patience::{Linger, warn_of_loss};
use crate::worker::{mail, route};

/// The name of the progress task that runs while there are connections.
const TASK: usize = 4;
/// The token of every completion channel in the worker's epoll set. No lane has it.
const CHANNEL: u64 = u64::MAX;
/// How long an aborted request waits for a live peer's adapter, and then for our own.
const PATIENCE: Duration = Duration::from_secs(4);
const FLUSH_TIME: Duration = Duration::from_millis(500);
/// How long a worker that ends waits for its farewells to be acknowledged.
const FAREWELL_TIME: Duration = Duration::from_millis(20);
/// Enough polls to empty a full completion queue.
const DEEPEST_POLL: usize = 128;

#[derive(Default)]
pub struct Hub {
    rails: Vec<Rc<Rail>>,
    loans: Loans,
    cache: Rc<Cache>,
    epoch: Option<Arc<Epoch>>,
    /// It runs while there are connections.
    ticker: Ticker,
    /// Whether completions were taken outside progress, which may have made room for a sender.
    is_stirred: Cell<bool>,
}

impl Hub {
    pub(super) fn new(berths: &Berths, slots: Vec<Slots>) -> Hub {
        let cache = Rc::<Cache>::default();
        let rail = |(berth, slots)| Rc::new(Rail::new(berth, slots, cache.clone()));
        let rails = berths.all.iter().cloned().zip(slots).map(rail).collect();
        Hub { rails, cache, epoch: berths.epoch.clone(), ..Hub::default() }
    }

    pub fn install(&self, config: &Config, epoll: &Epoll) -> io::Result<()> {
        self.cache.limit.set(config.registration_cache);
        let mut channels = self.rails.iter().map(|rail| rail.berth.completions.fd());
        channels.try_for_each(|fd| epoll.add(fd, READABLE, CHANNEL))
    }

    pub fn lend(&self, session: u64, send: u64, ports: u8, bytes: &[u8]) -> (Grants, u32) {
        let grants = self.loans.lend(&self.rails, (session, send), ports, bytes);
        (grants, self.epoch.as_ref().map_or(0, |epoch| epoch.get()))
    }

    pub fn take_back(&self, session: u64, send: u64) {
        self.loans.take_back((session, send));
    }

    pub fn end_session(&self, session: u64) {
        self.loans.end_session(session);
    }

    pub fn recall_loans(&self) {
        self.epoch.as_ref().inspect(|epoch| epoch.raise());
    }

    /// Whether that worker has said that it ends.
    pub fn has_departed(&self, worker: u64) -> bool {
        self.rails.iter().any(|rail| rail.departures.borrow().contains(&worker))
    }

    /// Returns false if progress has work.
    pub fn prepare_to_sleep(&self, worker: &Worker) -> bool {
        let is_quiet = |rail: &Rc<Rail>| {
            let completions = &rail.berth.completions;
            if rail.was_armed.get() {
                completions.silence();
            }
            if rail.connections.borrow().is_empty() {
                return true;
            }
            rail.was_armed.set(true);
            let is_armed = completions.arm();
            self.is_stirred.set(rail.poll(Some(worker)) || self.is_stirred.get());
            is_armed && !rail.needs_review.get() && rail.finished.borrow().is_empty()
        };
        let may_sleep = self.rails.iter().all(is_quiet) && !self.is_stirred.get();
        if may_sleep && self.ticker.is_running() {
            self.cache.purge();
            self.ticker.begin_vigil(&self.rails, &worker.platform.station);
        }
        may_sleep
    }

    /// Ends the worker with `destroy`, and waits while peers take its frames.
    pub fn close(&self, linger: &mut Linger, destroy: impl FnOnce()) {
        self.rails.iter().for_each(|rail| rail.is_closing.set(true));
        self.ticker.end_vigil(&self.rails);
        self.recall_loans();
        destroy();
        let all = |test: fn(&Connection) -> bool| {
            self.rails.iter().all(|rail| {
                rail.poll(None);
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
        wait_until(FAREWELL_TIME, || all(is_done));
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
            warn_of_loss(route::describe(&first.origin.remote), stalled.count());
        }
        for rail in &self.rails {
            rail.connections.borrow_mut().clear();
            log!(Info, "work on {}: {}", rail.name(), rail.tally);
        }
    }
}

fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_done() {
        if started.elapsed() > patience {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// Returns once the adapter has finished with the buffer of the works that have this ticket.
pub fn wait_out(worker: &Worker, ticket: u64, is_patient: bool) {
    let hub = &worker.platform.hub;
    // Works that pass through a slot never touch the buffer. A rendezvous waits for those too: its
    // FIN could overtake them on another rail, and a read with a revoked rkey breaks the lane.
    let is_busy = |connection: &Connection| {
        connection.posted.borrow().iter().any(|posted| {
            posted.report.is_some_and(|report| {
                report.ticket == ticket && (posted.registration.is_some() || report.is_long_read)
            })
        })
    };
    for rail in &hub.rails {
        for connection in rail.each().filter(|connection| is_busy(connection)) {
            hub.is_stirred.set(true);
            connection.post_chain(rail);
            let is_done = || {
                rail.poll(Some(worker));
                !is_busy(&connection)
            };
            if !is_patient || !wait_until(PATIENCE, is_done) {
                connection.fail(rail, Status::ENDPOINT_TIMEOUT);
                if !wait_until(FLUSH_TIME, is_done) {
                    connection.abandon(rail);
                }
            }
        }
    }
}

fn poll(worker: &Worker) -> u32 {
    let hub = &worker.platform.hub;
    hub.is_stirred.set(false);
    hub.ticker.end_vigil(&hub.rails);
    let mut events = 0;
    for rail in hub.rails.iter().filter(|rail| !rail.connections.borrow().is_empty()) {
        rail.poll(Some(worker));
        if rail.needs_review.take() {
            events += review(worker, rail);
        }
        events += work::report(rail, worker);
    }
    events
}

/// Makes lanes of the connections that are ready, and reports those that have failed.
#[cold]
fn review(worker: &Worker, rail: &Rc<Rail>) -> u32 {
    for connection in rail.each() {
        if connection.stage.get() == Stage::Ready && !worker.reserve_lane() {
            // The peer may have sent on it, so it waits for memory.
            rail.needs_review.set(true);
        } else if connection.stage.get() == Stage::Ready {
            connection.stage.set(Stage::Linked);
            let (own, new) = (&worker.platform.station.address, &connection.origin);
            let path = Path { local: rail.berth.index, remote: connection.theirs.port };
            let link = Transport::Verbs(VerbsLink::new(connection.clone(), rail.clone()).into());
            let key = path.key(own, &new.remote);
            connection.lane.set(mail::attach(worker, new, link, Kind::Verbs, key));
            connection.settle(rail);
        }
        if let Some(lane) = connection.lane.get().filter(|_| connection.is_shut.get()) {
            worker.wake(lane);
        }
    }
    1
}

/// The service thread has made a connection, a port has gone down, or a tick is due.
pub fn on_news(worker: &Worker) {
    let (host, hub) = (&worker.platform, &worker.platform.hub);
    hub.ticker.end_vigil(&hub.rails);
    let is_tick = hub.ticker.take_tick();
    for rail in &hub.rails {
        rail.adopt();
        rail.poll(Some(worker));
        let outages = rail.berth.port.outages.load(Ordering::SeqCst);
        let is_new = rail.outages_seen.replace(outages) != outages;
        if is_new {
            rail.each().for_each(|connection| health::on_outage(&connection, rail));
        }
        if is_new || rail.is_down.get() {
            rail.is_down.set(!rail.berth.port.is_active());
            hub.is_stirred.set(true);
            rail.settle();
        }
        if is_tick {
            tick(worker, rail);
        }
        work::report(rail, worker);
    }
    if is_tick {
        hub.cache.purge();
    }
    if hub.rails.iter().all(|rail| rail.connections.borrow().is_empty()) {
        hub.ticker.stop(&host.station);
        return host.tasks.remove(TASK);
    }
    if !hub.ticker.is_running() {
        // The queue has a slot for each of the backend's tasks.
        _ = host.tasks.add(Task { name: TASK, run: poll });
        hub.ticker.start(&host.station);
    }
}

fn tick(worker: &Worker, rail: &Rail) {
    // Completions that wait behind many others must not count as missing, nor go with their pair.
    _ = (0..DEEPEST_POLL).all(|_| rail.poll(Some(worker)));
    for connection in rail.each() {
        match health::on_tick(&connection, rail, &worker.platform.station) {
            Verdict::Keep => {}
            Verdict::Tell(event) => {
                _ = connection.lane.get().map(|lane| peer::lane_event(lane, event))
            }
            Verdict::Overdue => _ = connection.lane.get().map(peer::overdue),
            Verdict::Destroy => {
                connection.leave(rail, 0);
                rail.connections.borrow_mut().remove(&connection.pair.number);
            }
        }
    }
}
