//! The state that a worker or a context shares with the service thread and with its transports.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::net::Ipv6Addr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ferrolane_core::wire::{Address, SessionIds};

use super::dial::Redials;
use super::doorbell::Doorbell;
use super::outage::Outages;
use crate::config::Config;
use crate::memory::Registry;
use crate::os::locked;
use crate::service::{Job, Service};

/// The parts of a context that transports use.
pub struct ContextShared {
    pub config: Config,
    pub memory: Registry,
    pub outages: Outages,
    pub service: Service,
}

/// The parts of a worker that any thread may use. It derefs to its context's.
pub struct WorkerShared {
    pub address: Address,
    pub doorbell: Arc<Doorbell>,
    /// Whether several threads may call the worker at once.
    pub is_multi: bool,
    pub redials: Redials,
    context: Arc<ContextShared>,
    unreachable: EventSender<Unreachable>,
    pending_lanes: Arc<PendingCounts>,
    last_id: AtomicU64,
}

impl std::ops::Deref for WorkerShared {
    type Target = ContextShared;

    #[inline]
    fn deref(&self) -> &ContextShared {
        &self.context
    }
}

impl WorkerShared {
    pub fn new(
        context: Arc<ContextShared>,
        address: Address,
        doorbell: Arc<Doorbell>,
        is_multi: bool,
        unreachable: EventSender<Unreachable>,
    ) -> WorkerShared {
        let (redials, pending_lanes, last_id) = Default::default();
        WorkerShared {
            address,
            doorbell,
            is_multi,
            redials,
            context,
            unreachable,
            pending_lanes,
            last_id,
        }
    }

    /// A number that is not zero, and names nothing else of this worker.
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Names this worker's tasks for a link, a session or a listener.
    pub fn job(&self, number: u64) -> Job {
        Job { worker: self.address.worker, number }
    }

    /// Runs a task on the service thread, until it ends or the job with this number is cancelled.
    pub fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        number: u64,
        start: impl FnOnce() -> F + Send + 'static,
    ) {
        self.service.spawn(self.job(number), start);
    }

    pub fn cancel(&self, number: u64) {
        self.service.cancel(self.job(number));
    }

    /// Reports that a dial has failed. `gone` says that the peer's host answered, without the peer.
    pub fn give_up(&self, remote: &Arc<Address>, ids: SessionIds, gone: bool, reason: String) {
        self.unreachable.post(Unreachable { remote: remote.clone(), ids, gone, reason });
    }

    /// Reports that the peer is gone, for a dial that goes on trying and so will report it again.
    pub fn remind_gone(&self, remote: &Arc<Address>, ids: SessionIds, reason: String) {
        self.unreachable.remind(Unreachable { remote: remote.clone(), ids, gone: true, reason });
    }

    /// Whether a connection from this worker has been accepted, and is not a lane yet.
    pub fn has_pending_lane(&self, worker: u64) -> bool {
        locked(&self.pending_lanes).contains_key(&worker)
    }

    pub fn shares_host_with(&self, remote: &Address) -> bool {
        remote.host == self.address.host
    }

    pub fn shares_memory_with(&self, remote: &Address) -> bool {
        self.shares_host_with(remote) && remote.shared_memory && self.address.shared_memory
    }
}

/// A dial that has failed.
pub struct Unreachable {
    pub remote: Arc<Address>,
    pub ids: SessionIds,
    pub gone: bool,
    pub reason: String,
}

/// Posts events to a worker from any thread. All senders of a worker feed one queue, in order.
pub struct EventSender<E>(Arc<dyn Fn(E, bool) + Send + Sync>);

impl<E> Clone for EventSender<E> {
    fn clone(&self) -> Self {
        EventSender(self.0.clone())
    }
}

impl<E: 'static> EventSender<E> {
    /// `send` is also told whether it may drop the event.
    pub fn new(send: impl Fn(E, bool) + Send + Sync + 'static) -> Self {
        EventSender(Arc::new(send))
    }

    /// A sender for one variant of `E`.
    pub fn map<F: 'static>(&self, wrap: fn(F) -> E) -> EventSender<F> {
        let send = self.0.clone();
        EventSender::new(move |event, may_drop| send(wrap(event), may_drop))
    }

    pub fn post(&self, event: E) {
        self.0(event, false);
    }

    /// Posts an event that will be repeated. It is dropped if the worker is not calling progress.
    pub fn remind(&self, event: E) {
        self.0(event, true);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Dialled,
    Accepted,
    /// A fixed link, which neither end dials.
    Wired,
}

/// A connection that has finished its handshake, and is to become a lane.
pub struct NewLane {
    /// Names the link within this worker. It also selects the link's bit on the doorbell.
    pub id: u64,
    /// Names the link at both ends.
    pub token: u64,
    pub ids: SessionIds,
    pub origin: Origin,
    pub remote: Arc<Address>,
    pending: Cell<Option<Pending>>,
}

impl NewLane {
    pub fn new(
        worker: &WorkerShared,
        origin: Origin,
        remote: Arc<Address>,
        ids: SessionIds,
        token: u64,
    ) -> NewLane {
        let pending = (origin == Origin::Accepted).then(|| Pending::new(worker, remote.worker));
        NewLane { id: worker.next_id(), token, ids, origin, remote, pending: pending.into() }
    }

    /// Takes the connection out of [`WorkerShared::has_pending_lane`], as dropping it does.
    pub fn end_pending(&self) {
        self.pending.set(None);
    }
}

/// The number of accepted connections that are not lanes yet, by the worker that dialled them.
type PendingCounts = Mutex<BTreeMap<u64, usize>>;

struct Pending(Arc<PendingCounts>, u64);

impl Pending {
    fn new(worker: &WorkerShared, remote: u64) -> Pending {
        *locked(&worker.pending_lanes).entry(remote).or_default() += 1;
        Pending(worker.pending_lanes.clone(), remote)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let mut counts = locked(&self.0);
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1, count - 1);
        }
    }
}

/// Names a peer for the log, as in "process 123 on node7 (10.0.0.2)". The log escapes its text.
pub fn describe(remote: &Address) -> impl Display + use<> {
    // The address of a microcontroller, or of whatever is on a serial line, has only the id.
    if remote.process == 0 {
        return format!("worker {:#x}", remote.worker);
    }
    let name =
        format!("process {} on {}", remote.process, String::from_utf8_lossy(&remote.host_name));
    let mut ips =
        remote.interfaces.iter().map(|listed| Ipv6Addr::from_bits(listed.ip).to_canonical());
    match ips.find(|ip| !ip.is_loopback()) {
        Some(ip) => format!("{name} ({ip})"),
        None => name,
    }
}

/// Logs a system error that keeps a worker from being created.
pub fn cannot_start(error: io::Error) -> ferrolane_core::Status {
    crate::log::failure("create a worker", &error)
}
