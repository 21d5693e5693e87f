//! The side of a worker that the service thread sees: its address, and its mailbox.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrolane_core::callbacks::{Inlet, Task};
use ferrolane_core::wire::{Address, Call, Handshake};
use ferrolane_core::{LaneEvent, Status};

use crate::config::Config;
use crate::connect::client::Answered;
use crate::connect::listener::ConnectionRequest;
use crate::connect::redial::Redials;
use crate::internal::Worker;
use crate::memory::region::Allocations;
use crate::os::events::EventFd;
use crate::os::interfaces::Interface;
use crate::service::{Job, Service};
use crate::transport::outage::Outages;
use crate::transport::shm::doorbell::Doorbell;
use crate::transport::shm::keys::KeyTable;
use crate::transport::{serial, shm, tcp, verbs};
use crate::worker::mail;

const MOST_UNREAD: usize = 4096;

pub struct NewLane {
    /// Names the lane within this worker.
    pub serial: u64,
    pub token: u64,
    pub call: Call,
    pub dialled: bool,
    pub remote: Arc<Address>,
    pub _pending: Option<PendingLane>,
}

/// Counts the accepted connections that are not lanes yet, by the worker that dialled them.
#[derive(Clone, Default)]
pub struct PendingLanes(Arc<Mutex<BTreeMap<u64, usize>>>);

/// One such connection. It counts until it is dropped.
pub struct PendingLane(PendingLanes, u64);

impl PendingLanes {
    fn counts(&self) -> MutexGuard<'_, BTreeMap<u64, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, worker: u64) -> PendingLane {
        *self.counts().entry(worker).or_default() += 1;
        PendingLane(self.clone(), worker)
    }

    pub fn contains(&self, worker: u64) -> bool {
        self.counts().contains_key(&worker)
    }
}

impl Drop for PendingLane {
    fn drop(&mut self) {
        let mut counts = self.0.counts();
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1, count - 1);
        }
    }
}

pub enum Carrier {
    Shm(shm::link::Parts),
    Tcp(Arc<tcp::connection::Connection>),
    Serial(Arc<serial::Conversation>),
}

pub enum Event {
    Linked(NewLane, Carrier),
    /// The neighbour on this lane has gone.
    Ended(u64),
    Health(u64, LaneEvent),
    /// The lane has been silent for as long as an endpoint that handles errors waits.
    Overdue(u64),
    /// The same for a dial to this worker, and for the call of this channel to a listener.
    DialOverdue(u64, Call),
    CallOverdue(u64),
    /// `gone` says that the worker's host answered, and the worker is not there.
    Unreachable {
        remote: Arc<Address>,
        call: Call,
        gone: bool,
        reason: String,
    },
    Alarm,
    /// The worker's hub has something to look at.
    Verbs,
    Request {
        listener: u64,
        request: Box<ConnectionRequest>,
    },
    Answer {
        channel: u64,
        outcome: Result<Answered, Status>,
    },
}

pub struct Station {
    pub inlet: Inlet<Worker>,
    pub doorbell: Arc<Doorbell>,
    pub doorbell_file: crate::os::shared::Shared,
    pub address: Address,
    pub interfaces: Arc<[Interface]>,
    pub berths: verbs::Berths,
    pub lines: serial::Lines,
    pub config: Arc<Config>,
    pub keys: Arc<KeyTable>,
    pub allocations: Arc<Allocations>,
    pub outages: Arc<Outages>,
    pub redials: Redials,
    pub service: Service,
    pub mailbox: Mailbox,
}

#[derive(Default)]
pub struct Mailbox {
    events: Mutex<VecDeque<Event>>,
    last_serial: AtomicU64,
    pub pending_lanes: PendingLanes,
}

impl Station {
    pub fn post(&self, event: Event) {
        self.mailbox.events.lock().unwrap_or_else(PoisonError::into_inner).push_back(event);
        self.call_reader();
        self.doorbell.wake();
    }

    /// Has the next progress call read the events.
    pub fn call_reader(&self) {
        // One-shots of one name merge, so the inlet always has room for this one.
        _ = self.inlet.once(Task { name: mail::TASK, run: mail::read });
    }

    /// Posts an event that is repeated anyway, unless the worker is not reading its mail.
    pub fn remind(&self, event: Event) {
        if self.unread_events() < MOST_UNREAD {
            self.post(event);
        }
    }

    pub fn take_event(&self) -> Option<Event> {
        self.mailbox.events.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    pub fn unread_events(&self) -> usize {
        self.mailbox.events.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    /// A number that names nothing else of this worker, and is not zero.
    pub fn next_serial(&self) -> u64 {
        self.mailbox.last_serial.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn job(&self, number: u64) -> Job {
        Job { worker: self.address.worker, number }
    }

    pub fn waker(&self) -> &EventFd {
        self.doorbell.waker.as_ref().expect("a worker's own doorbell has a waker")
    }

    /// Whether a caller has presented this worker's secret.
    pub fn admits(&self, handshake: &Handshake) -> bool {
        let (Handshake::Hello { worker, secret, .. } | Handshake::Fetch { worker, secret, .. }) =
            *handshake
        else {
            return false;
        };
        (worker, secret) == (self.address.worker, self.address.secret)
    }

    pub fn shares_host_with(&self, remote: &Address) -> bool {
        remote.host == self.address.host
    }

    pub fn shares_memory_with(&self, remote: &Address) -> bool {
        self.shares_host_with(remote) && remote.shared_memory && self.address.shared_memory
    }
}
