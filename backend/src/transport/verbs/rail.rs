//! A worker's connections on one port, and the queue on which all of them complete.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use ferrolane_core::Status;

use super::connection::{Connection, DEPTH, Posted};
use super::ibv::{Access, Completion, Registration};
use super::rdma::Report;
use super::resources::PortResources;
use super::slots::{Slot, Slots};
use super::stats::Stats;
use super::{health, ports};
use crate::log;
use crate::memory::cache::{Cache, Use, Wanted};
use crate::transport::outage::NamedPath;

/// Receive buffers are posted again in chains of this many, or before their credits are sent.
const REPOST_AT: usize = 16;
/// The most batches of completions in one poll.
const BATCHES: usize = 8;
/// One in this many of the CQ's entries for sends is kept for control messages and probes, and as
/// many again for the service thread's probes. A CQ overrun would end all connections.
const RESERVE_SHARE: usize = 8;
const MOST_ENDED: usize = 256;

pub struct Rail {
    /// By the number of their queue pair.
    connections: RefCell<BTreeMap<u32, Rc<Connection>>>,
    pub slots: Slots,
    to_repost: RefCell<Vec<NonNull<u8>>>,
    /// Whether `to_repost` has a buffer that held no frame, which no credit message would post.
    is_repost_due: Cell<bool>,
    /// Requests in all send queues. Each takes an entry of the completion queue if it fails.
    outstanding: Cell<usize>,
    most_outstanding: usize,
    reserve: usize,
    /// RDMA operations that the core has not been told of, with the slots that hold their results.
    finished: RefCell<VecDeque<(Report, Status, Option<Slot>)>>,
    /// Whether a connection has a control message for which there was no room.
    has_deferred_control: Cell<bool>,
    /// Whether a connection has become ready, or has failed.
    has_change: Cell<bool>,
    /// Whether the channel was ever armed. It may then fire at any later time.
    was_armed: Cell<bool>,
    outages_seen: Cell<u32>,
    /// Nothing is posted while the port is down, so that no QP uses up its retries.
    is_down: Cell<bool>,
    /// The last peers that have said that they end. They are not dialled again.
    ended_workers: RefCell<VecDeque<u64>>,
    /// Whether this worker ends.
    is_closing: Cell<bool>,
    pub stats: Stats,
    cache: Rc<Cache<Registration>>,
    pub resources: Arc<PortResources>,
}

impl Rail {
    pub fn new(
        resources: Arc<PortResources>,
        slots: Slots,
        cache: Rc<Cache<Registration>>,
    ) -> Rail {
        let for_sends = resources.completions.capacity / 2;
        let reserve = for_sends / RESERVE_SHARE;
        Rail {
            connections: RefCell::default(),
            slots,
            to_repost: RefCell::new(Vec::with_capacity(REPOST_AT)),
            is_repost_due: Cell::new(false),
            outstanding: Cell::new(0),
            most_outstanding: for_sends - 2 * reserve,
            reserve,
            finished: RefCell::new(VecDeque::with_capacity(2 * DEPTH)),
            has_deferred_control: Cell::new(false),
            has_change: Cell::new(false),
            was_armed: Cell::new(false),
            outages_seen: Cell::new(resources.port.outages.load(SeqCst)),
            is_down: Cell::new(false),
            ended_workers: RefCell::default(),
            is_closing: Cell::new(false),
            stats: Stats::default(),
            cache,
            resources,
        }
    }

    pub fn name(&self) -> String {
        self.resources.port.found.name()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.outstanding.get() < self.most_outstanding && !self.is_down.get()
    }

    pub fn has_spare_room(&self) -> bool {
        self.outstanding.get() < self.most_outstanding + self.reserve && !self.is_down.get()
    }

    /// While this is true, every work request is signalled, so that completions make room again.
    #[inline]
    pub fn is_half_full(&self) -> bool {
        self.outstanding.get() >= self.most_outstanding / 2
    }

    #[inline]
    pub fn has_connections(&self) -> bool {
        !self.connections.borrow().is_empty()
    }

    #[inline]
    pub fn find(&self, queue_pair: u32) -> Option<Rc<Connection>> {
        self.connections.borrow().get(&queue_pair).cloned()
    }

    pub fn remove(&self, connection: &Connection) {
        self.connections.borrow_mut().remove(&connection.pair.number);
    }

    pub fn outstanding(&self) -> usize {
        self.outstanding.get()
    }

    #[inline]
    pub fn note_posted(&self) {
        self.outstanding.set(self.outstanding.get() + 1);
    }

    /// Takes back what a work request held. An RDMA operation waits for `take_finished`.
    pub fn retire(&self, posted: Posted, status: Status) {
        self.outstanding.set(self.outstanding.get() - 1);
        if let Some(report) = posted.report {
            self.finished.borrow_mut().push_back((report, status, posted.slot));
        } else if let Some(slot) = posted.slot {
            self.slots.give(slot);
        }
    }

    #[inline]
    pub fn take_finished(&self) -> Option<(Report, Status, Option<Slot>)> {
        self.finished.borrow_mut().pop_front()
    }

    /// A connection has a control message for which there is no room yet.
    pub fn defer_control(&self) {
        self.has_deferred_control.set(true);
    }

    /// A connection has become ready, or has failed.
    pub fn note_change(&self) {
        self.has_change.set(true);
    }

    #[inline]
    pub fn take_change(&self) -> bool {
        self.has_change.take()
    }

    pub fn has_work(&self) -> bool {
        self.has_change.get() || !self.finished.borrow().is_empty()
    }

    /// Asks for an event on the next completion, and returns whether that worked. Without
    /// connections there is nothing to ask for.
    pub fn arm(&self) -> Option<bool> {
        let completions = &self.resources.completions;
        if self.was_armed.get() {
            completions.silence();
        }
        if !self.has_connections() {
            return None;
        }
        self.was_armed.set(true);
        Some(completions.arm())
    }

    /// How many idle probes each connection may have posted. If all fail, each takes a CQ entry.
    pub fn probes_per_connection(&self) -> usize {
        self.reserve / self.connections.borrow().len().max(1)
    }

    pub fn is_down(&self) -> bool {
        self.is_down.get()
    }

    /// Handles an outage of the port, or its end. Returns whether there was either to look for.
    pub fn update_port_state(&self) -> bool {
        let outages = self.resources.port.outages.load(SeqCst);
        if self.outages_seen.replace(outages) != outages {
            for connection in self.each() {
                health::on_outage(&connection, self);
            }
        } else if !self.is_down.get() {
            return false;
        }
        self.is_down.set(!self.resources.port.is_active());
        self.send_control();
        true
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.get()
    }

    pub fn begin_close(&self) {
        self.is_closing.set(true);
    }

    pub fn finish_close(&self) {
        self.connections.borrow_mut().clear();
        log!(Info, "work on {}: {}", self.name(), self.stats);
    }

    /// A registration from the cache, or a new one. Without one, the data must be copied.
    ///
    /// # Safety
    /// With `Use::Exposed`, peers that get the rkey may read the whole buffer.
    pub unsafe fn register(&self, wanted: Wanted) -> Option<Rc<Registration>> {
        let (length, is_exposed) = (wanted.part.len(), wanted.usage == Use::Exposed);
        let make = |memory, is_writable| {
            let mut access = Access::empty();
            access.set(Access::LOCAL_WRITE, is_writable);
            access.set(Access::REMOTE_READ, is_exposed);
            // SAFETY: only an exposed buffer gets remote access, which the caller allows.
            unsafe { Registration::new(&self.resources.port.found.device, memory, access) }
        };
        self.cache.register(wanted, make).unwrap_or_else(|error| {
            ports::warn_of_refusal(length, &error);
            None
        })
    }

    pub fn has_ended(&self, worker: u64) -> bool {
        self.ended_workers.borrow().contains(&worker)
    }

    pub fn path_to(&self, connection: &Connection) -> NamedPath {
        self.resources.port.path_to(&connection.lane.remote, connection.theirs.port)
    }

    pub fn note_ended(&self, worker: u64) {
        let mut ended_workers = self.ended_workers.borrow_mut();
        ended_workers.truncate(MOST_ENDED);
        ended_workers.push_front(worker);
    }

    /// Takes back a receive buffer that nobody reads any more, to post it with the next chain.
    #[inline]
    pub fn recycle(&self, buffer: NonNull<u8>) {
        self.to_repost.borrow_mut().push(buffer);
        if self.to_repost.borrow().len() >= REPOST_AT {
            self.repost();
        }
    }

    /// Like `recycle`, but for a buffer that took no credit. It is posted at the end of this poll,
    /// or a sender with credit could find the SRQ empty.
    pub fn recycle_at_once(&self, buffer: NonNull<u8>) {
        self.recycle(buffer);
        self.is_repost_due.set(true);
    }

    /// Returns false if the device has failed.
    pub fn repost(&self) -> bool {
        // SAFETY: `recycle` was given these buffers.
        unsafe { self.resources.receives.post(self.to_repost.borrow_mut().drain(..)) }.is_ok()
    }

    /// Takes over the connections that the service thread has made.
    pub fn take_new_connections(&self) {
        let new_connections = std::mem::take(&mut *self.resources.new_connections());
        for connection in new_connections.into_iter().map(Connection::new) {
            self.connections.borrow_mut().insert(connection.pair.number, connection.into());
            self.has_change.set(true);
        }
    }

    /// Walks the connections, which may change meanwhile.
    pub fn each(&self) -> impl Iterator<Item = Rc<Connection>> {
        let from =
            |number| self.connections.borrow().range(number..).next().map(|(_, c)| c.clone());
        std::iter::successors(from(0), move |last| from(last.pair.number + 1))
    }

    /// Polls the CQ, and wakes the links that have received something. No user code runs. Returns
    /// whether there were completions.
    #[inline]
    pub fn poll(&self, wake: impl Fn(u64)) -> bool {
        let mut count = 0;
        let mut handle = |done| {
            count += 1;
            self.on_completion(done, &wake);
        };
        for _ in 0..BATCHES {
            if !self.resources.completions.poll(&mut handle) {
                break;
            }
        }
        if count > 0 {
            self.stats.note_poll(count);
            if self.is_repost_due.take() {
                self.repost();
            }
            self.send_control();
        }
        count > 0
    }

    /// Sends the credits and disconnect messages that had to wait for room.
    pub fn send_control(&self) {
        if self.has_deferred_control.take() {
            for connection in self.connections.borrow().values() {
                connection.send_control(self);
            }
        }
    }

    fn on_completion(&self, done: Completion, wake: impl Fn(u64)) {
        let connection = self.find(done.queue_pair).or_else(|| {
            self.take_new_connections();
            self.find(done.queue_pair)
        });
        let buffer = NonNull::new(std::ptr::with_exposed_provenance_mut(done.id as usize));
        let is_receive = done.id & 1 == 0;
        match (connection, if is_receive { buffer } else { None }) {
            (Some(connection), Some(buffer)) => {
                if connection.on_receive(self, buffer, done) {
                    wake(connection.lane.id);
                }
            }
            (Some(connection), None) => connection.on_sent(self, done),
            (None, Some(buffer)) => self.recycle_at_once(buffer),
            (None, None) => {}
        }
    }
}
