//! Verbs on the worker's thread: it polls the completion queues, makes links, and closes them.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Prefix, SessionIds, TransportKey};
use ferrolane_core::{Result, Status};

use super::connect::{self, Attention, VerbsConnector};
use super::connection::{Connection, Stage};
use super::exposed::Exposed;
use super::health::{self, Action};
use super::ibv::Registration;
use super::link::VerbsLink;
use super::paths::{self, Path};
use super::ports::Ports;
use super::rail::Rail;
use super::rdma;
use super::resources::{self, Opened};
use super::ticker::Ticker;
use crate::memory::cache::Cache;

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
    exposed: Exposed,
    cache: Rc<Cache<Registration>>,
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
        let (exposed, ticker, needs_progress) = Default::default();
        Ok(VerbsTransport { rails, exposed, cache, ticker, needs_progress, connector })
    }

    fn connector(&self) -> &Arc<VerbsConnector> {
        &self.connector
    }

    fn start_dial(&self, remote: &Arc<Address>, ids: SessionIds, key: Option<u64>) -> bool {
        let (Some(key), worker) = (key, &self.connector.worker) else { return false };
        let mut candidates = paths::candidates(&worker.address, remote).into_iter();
        let Some(path) = candidates.find(|path| path.key(&worker.address, remote) == key) else {
            return false;
        };
        if self.rails.iter().any(|rail| rail.has_ended(remote.worker)) {
            worker.give_up(remote, ids, true, "it has ended".into());
        } else {
            let (connector, remote) = (self.connector.clone(), remote.clone());
            spawn_redial(worker, ids, key, move || connect::redial(connector, remote, ids, path));
        }
        true
    }

    fn on_event(&self, _: Attention, sink: &impl LinkSink<VerbsLink>) {
        self.ticker.end_idle_probing(&self.rails);
        let is_tick = self.ticker.take_tick();
        for rail in &self.rails {
            rail.take_new_connections();
            rail.poll(|id| sink.wake(id));
            if rail.update_port_state() {
                self.needs_progress.set(true);
            }
            if is_tick {
                self.tick(rail, sink);
            }
            rdma::report(rail, sink);
        }
        if is_tick {
            self.cache.purge();
        }
        if self.rails.iter().all(|rail| !rail.has_connections()) {
            self.ticker.stop(&self.connector);
            sink.set_polled(false);
        } else if !self.ticker.is_running() {
            sink.set_polled(true);
            self.ticker.start(&self.connector);
        }
    }

    fn poll(&self, sink: &impl LinkSink<VerbsLink>) -> u32 {
        self.needs_progress.set(false);
        self.ticker.end_idle_probing(&self.rails);
        let mut events = 0;
        for rail in self.rails.iter().filter(|rail| rail.has_connections()) {
            rail.poll(|id| sink.wake(id));
            if rail.take_change() {
                self.update_links(rail, sink);
                events += 1;
            }
            events += rdma::report(rail, sink);
        }
        events
    }

    fn arm(&self, sink: &impl LinkSink<VerbsLink>) -> bool {
        let is_idle = |rail: &Rc<Rail>| {
            let Some(is_armed) = rail.arm() else { return true };
            if rail.poll(|id| sink.wake(id)) {
                self.needs_progress.set(true);
            }
            is_armed && !rail.has_work()
        };
        let may_sleep = self.rails.iter().all(is_idle) && !self.needs_progress.get();
        if may_sleep && self.ticker.is_running() {
            self.cache.purge();
            self.ticker
                .begin_idle_probing(&self.rails, &self.connector, |id| sink.has_error_handling(id));
        }
        may_sleep
    }

    fn begin_close(&self) {
        for rail in &self.rails {
            rail.begin_close();
        }
        self.ticker.end_idle_probing(&self.rails);
        self.invalidate_exposed();
    }

    fn finish_close(&self, linger: &mut Linger) {
        let all = |test: fn(&Connection) -> bool| {
            self.rails.iter().all(|rail| {
                rail.poll(|_| {});
                rail.each().all(|connection| test(&connection))
            })
        };
        for rail in &self.rails {
            rail.take_new_connections();
            for connection in rail.each().filter(|one| one.stage() == Stage::Ready) {
                connection.close(rail, Prefix::WORKER_ENDS);
            }
        }
        let is_done = |one: &Connection| one.is_finished() || one.stage() == Stage::Unconfirmed;
        // A peer that has gone never acknowledges the disconnect message, so this wait is short.
        wait_until(DISCONNECT_TIMEOUT, || all(is_done));
        let has_no_frames = |one: &Connection| {
            let disconnects = usize::from(one.stage() == Stage::Disconnected);
            one.end().is_some() || one.posted().len() <= disconnects
        };
        let outstanding = || self.rails.iter().map(|rail| rail.outstanding()).sum::<usize>();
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
            warn_of_loss(describe(&first.lane.remote), stalled.count());
        }
        for rail in &self.rails {
            rail.finish_close();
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
    pub fn expose(&self, session: u64, send: u64, ports: u8, bytes: &[u8]) -> (TransportKey, u32) {
        let key = self.exposed.add(&self.rails, (session, send), ports, bytes);
        (key, self.connector.epoch.as_ref().map_or(0, |epoch| epoch.get()))
    }

    pub fn unexpose(&self, session: u64, send: u64) {
        self.exposed.remove((session, send));
    }

    pub fn end_session(&self, session: u64) {
        self.exposed.end_session(session);
    }

    pub fn invalidate_exposed(&self) {
        if let Some(epoch) = &self.connector.epoch {
            epoch.raise();
        }
    }

    /// Returns once the NIC has finished with the buffer of this request's work requests.
    pub fn wait_for_rdma(&self, request: u64, may_wait: bool, sink: &impl LinkSink<VerbsLink>) {
        // A work request that goes through a slot never touches the user's buffer. A rendezvous waits
        // for those too: its FIN could overtake them on another rail, and a read with a revoked rkey
        // breaks the lane.
        let is_busy = |connection: &Connection| {
            connection.posted().iter().any(|posted| {
                posted.report.is_some_and(|report| {
                    report.request == request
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
    fn update_links(&self, rail: &Rc<Rail>, sink: &impl LinkSink<VerbsLink>) {
        let worker = &self.connector.worker;
        for connection in rail.each() {
            let lane = &connection.lane;
            if connection.stage() == Stage::Ready && !sink.reserve_lane() {
                rail.note_change();
            } else if connection.stage() == Stage::Ready {
                connection.set_linked();
                let path = Path { local: rail.resources.index, remote: connection.theirs.port };
                let link = VerbsLink::new(connection.clone(), rail.clone(), &worker.config);
                sink.attach(lane, path.key(&worker.address, &lane.remote), link);
                connection.send_control(rail);
            }
            if connection.is_shut() {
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
            let id = connection.lane.id;
            match health::on_tick(
                &connection,
                rail,
                sink.has_error_handling(id),
                &self.connector.worker,
            ) {
                Action::Keep => {}
                Action::Report(event) => sink.report_health(id, event),
                Action::Overdue => sink.report_overdue(id),
                Action::Destroy => {
                    connection.close(rail, 0);
                    rail.remove(&connection);
                }
            }
        }
    }
}
