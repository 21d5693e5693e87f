//! A worker's connections on one port, and the queue on which all of them complete.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::Status;

use super::cache::Cache;
use super::connection::{Connection, DEPTH};
use super::ibv::Completion;
use super::resources::PortResources;
use super::slots::{Slot, Slots};
use super::stats::Stats;
use super::work::Report;
use crate::transport::outage::NamedPath;

/// Receive buffers go back to the adapter in chains of this many, or before their credits leave.
const REPOST_AT: usize = 16;
/// The most batches of completions in one poll.
const BATCHES: usize = 8;
/// One in this many of the completion queue's entries for sends is kept for credits, probes and
/// farewells, and as many for the probes of the service thread. An overrun would end all lanes.
const RESERVE_SHARE: usize = 8;
const DEPARTURES: usize = 256;

pub struct Rail {
    /// By the number of their queue pair.
    pub connections: RefCell<BTreeMap<u32, Rc<Connection>>>,
    pub slots: Slots,
    spent: RefCell<Vec<NonNull<u8>>>,
    /// Whether a spent buffer held no frame, so that no credit waits for its return.
    is_repost_due: Cell<bool>,
    /// Requests in all send queues. Each takes an entry of the completion queue if it fails.
    pub outstanding: Cell<usize>,
    most_outstanding: usize,
    pub reserve: usize,
    /// Works whose end is still to be reported, with the slots that hold their results.
    pub finished: RefCell<VecDeque<(Report, Status, Option<Slot>)>>,
    /// Whether a connection has credits or a farewell for which there was no room.
    pub is_unsettled: Cell<bool>,
    /// Whether a connection has become ready, or has failed.
    pub needs_review: Cell<bool>,
    /// Whether the channel was ever armed. It may then fire at any later time.
    pub was_armed: Cell<bool>,
    pub outages_seen: Cell<u32>,
    /// Nothing is posted while the port is down, so that no pair uses up its retries.
    pub is_down: Cell<bool>,
    /// The last workers that said that they end.
    pub departures: RefCell<VecDeque<u64>>,
    /// Whether this worker ends.
    pub is_closing: Cell<bool>,
    pub stats: Stats,
    pub cache: Rc<Cache>,
    pub resources: Arc<PortResources>,
}

impl Rail {
    pub fn new(resources: Arc<PortResources>, slots: Slots, cache: Rc<Cache>) -> Rail {
        let for_sends = resources.completions.capacity / 2;
        let reserve = for_sends / RESERVE_SHARE;
        Rail {
            connections: RefCell::default(),
            slots,
            spent: RefCell::new(Vec::with_capacity(REPOST_AT)),
            is_repost_due: Cell::new(false),
            outstanding: Cell::new(0),
            most_outstanding: for_sends - 2 * reserve,
            reserve,
            finished: RefCell::new(VecDeque::with_capacity(2 * DEPTH)),
            is_unsettled: Cell::new(false),
            needs_review: Cell::new(false),
            was_armed: Cell::new(false),
            outages_seen: Cell::new(
                resources.port.outages.load(std::sync::atomic::Ordering::SeqCst),
            ),
            is_down: Cell::new(false),
            departures: RefCell::default(),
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

    /// While this holds every request is signalled, so that room comes back.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.outstanding.get() >= self.most_outstanding / 2
    }

    pub fn path_to(&self, connection: &Connection) -> NamedPath {
        self.resources.port.path_to(&connection.origin.remote, connection.theirs.port)
    }

    pub fn note_departure(&self, worker: u64) {
        let mut departures = self.departures.borrow_mut();
        departures.truncate(DEPARTURES);
        departures.push_front(worker);
    }

    /// Takes a receive buffer that nobody reads any more.
    #[inline]
    pub fn recycle(&self, buffer: NonNull<u8>) {
        self.spent.borrow_mut().push(buffer);
        if self.spent.borrow().len() >= REPOST_AT {
            self.repost();
        }
    }

    /// The same for a buffer that took no credit. Were it kept, senders would find too few.
    pub fn recycle_at_once(&self, buffer: NonNull<u8>) {
        self.recycle(buffer);
        self.is_repost_due.set(true);
    }

    /// Returns false if the device has failed.
    pub fn repost(&self) -> bool {
        // SAFETY: `recycle` was given these buffers.
        unsafe { self.resources.receives.post(self.spent.borrow_mut().drain(..)) }.is_ok()
    }

    /// Takes over the connections that the service thread has made.
    pub fn adopt(&self) {
        let arrivals = std::mem::take(&mut *self.resources.arrivals());
        for connection in arrivals.into_iter().map(Connection::new) {
            self.connections.borrow_mut().insert(connection.pair.number, connection.into());
            self.needs_review.set(true);
        }
    }

    /// Walks the connections, which may change meanwhile.
    pub fn each(&self) -> impl Iterator<Item = Rc<Connection>> {
        let from =
            |number| self.connections.borrow().range(number..).next().map(|(_, c)| c.clone());
        std::iter::successors(from(0), move |last| from(last.pair.number + 1))
    }

    /// Takes completions, and wakes the lanes that have news. None of the caller's code runs.
    /// Returns whether there were any.
    #[inline]
    pub fn poll(&self, wake: impl Fn(u64)) -> bool {
        let mut count = 0;
        let mut handle = |done| {
            count += 1;
            self.on_completion(done, &wake);
        };
        _ = (0..BATCHES).all(|_| self.resources.completions.poll(&mut handle));
        if count > 0 {
            self.stats.note_poll(count);
            if self.is_repost_due.take() {
                self.repost();
            }
            self.settle();
        }
        count > 0
    }

    /// Sends the credits and farewells that had to wait for room.
    pub fn settle(&self) {
        if self.is_unsettled.take() {
            self.connections.borrow().values().for_each(|connection| connection.settle(self));
        }
    }

    fn on_completion(&self, done: Completion, wake: impl Fn(u64)) {
        let find = || self.connections.borrow().get(&done.queue_pair).cloned();
        let connection = find().or_else(|| {
            self.adopt();
            find()
        });
        let buffer = NonNull::new(std::ptr::with_exposed_provenance_mut(done.id as usize));
        match (connection, buffer.filter(|_| done.id & 1 == 0)) {
            (Some(connection), Some(buffer)) => {
                if connection.on_receive(self, buffer, done) {
                    wake(connection.origin.id);
                }
            }
            (Some(connection), None) => connection.on_sent(self, done),
            (None, Some(buffer)) => self.recycle_at_once(buffer),
            (None, None) => {}
        }
    }
}
