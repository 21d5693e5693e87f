//! A machine's RDMA NIC: its registrations, queue pairs and completion queue.
//!
//! It follows `backend/src/verbs`. Port `n` of every NIC lies on path `n`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use ferrolane_core::link::WorkCompletion;
use ferrolane_core::rdma;
use ferrolane_core::wire::{TransportKey, pack_rkeys};
use ferrolane_core::{Millis, Status, Worker};

use super::Machine;
use super::queue_pair::QueuePair;
use crate::Rng;
use crate::world::{World, trace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    /// A mapped region, for put, get and atomics.
    Region,
    /// The buffer of a send whose RTS carries the rkeys. Peers may only read it.
    Send { session: u64, send: u64 },
    /// A send buffer of a session that has ended, which the registration cache keeps readable.
    Cached,
    /// The rkeys are revoked, but a correct peer cannot have known.
    Withdrawn,
    /// The rkeys are revoked because the receiver has sent FIN or RTR.
    Returned,
}

struct Registration {
    memory: Range<u64>,
    ports: u8,
    usage: Use,
}

pub(super) struct Completion {
    pub ticket: u64,
    pub status: Status,
    pub offset: usize,
    /// What the work request fetched into a bounce buffer.
    pub bytes: Vec<u8>,
}

pub struct Nic {
    /// Never shrinks, so that no rkey is reused. An rkey holds its index and its port.
    registrations: RefCell<Vec<Registration>>,
    /// A queue pair outlives its link until its work requests have completed.
    pub(super) queue_pairs: RefCell<Vec<Rc<QueuePair>>>,
    pub(super) completions: RefCell<VecDeque<Completion>>,
    pub(super) epoch: Cell<u32>,
    pub(super) has_atomics: bool,
    caches_registrations: bool,
}

impl Nic {
    pub fn new(rng: &Rng) -> Nic {
        Nic {
            registrations: RefCell::default(),
            queue_pairs: RefCell::default(),
            completions: RefCell::default(),
            epoch: Cell::new(0),
            has_atomics: !rng.one_in(5),
            caches_registrations: rng.one_in(2),
        }
    }

    /// Like a real registration, it may fail on any port.
    fn register(
        &self,
        w: &World,
        memory: &[u8],
        ports: u8,
        atomic_ports: u8,
        usage: Use,
    ) -> TransportKey {
        let ports = if w.rng.one_in(8) { ports & w.rng.word() as u8 } else { ports };
        if ports == 0 {
            return TransportKey::EMPTY;
        }
        let start = memory.as_ptr().addr() as u64;
        let mut registrations = self.registrations.borrow_mut();
        registrations.push(Registration {
            memory: start..start + memory.len() as u64,
            ports,
            usage,
        });
        let number = registrations.len() as u32;
        let rkey = |port: usize| (ports >> port & 1 == 1).then_some(number << 8 | port as u32);
        pack_rkeys(std::array::from_fn(rkey), atomic_ports)
    }

    pub fn register_region(&self, w: &World, memory: &[u8], atomic_ports: u8) -> TransportKey {
        self.register(w, memory, u8::MAX, atomic_ports, Use::Region)
    }

    pub fn deregister_region(&self, memory: &[u8]) {
        let start = memory.as_ptr().addr() as u64;
        self.revoke(Use::Withdrawn, |it| it.usage == Use::Region && it.memory.start == start);
    }

    pub(super) fn lend(
        &self,
        w: &World,
        usage: Use,
        ports: u8,
        bytes: &[u8],
    ) -> (TransportKey, u32) {
        (self.register(w, bytes, ports, 0, usage), self.epoch.get())
    }

    pub(super) fn take_back(&self, usage: Use) {
        self.revoke(Use::Returned, |it| it.usage == usage);
    }

    pub(super) fn end_session(&self, ended: u64) {
        let usage = if self.caches_registrations { Use::Cached } else { Use::Withdrawn };
        self.revoke(usage, |it| matches!(it.usage, Use::Send { session, .. } if session == ended));
    }

    fn revoke(&self, usage: Use, is_meant: impl Fn(&Registration) -> bool) {
        for registration in self.registrations.borrow_mut().iter_mut().filter(|it| is_meant(it)) {
            registration.usage = usage;
        }
    }

    /// What an rkey is for. An access that it never covered is a fault of the core.
    pub(super) fn look_up(&self, rkey: u32, port: u8, address: u64, length: usize) -> Use {
        let registrations = self.registrations.borrow();
        let Registration { memory, ports, usage } = &registrations[(rkey >> 8) as usize - 1];
        assert!(rkey as u8 == port && ports >> port & 1 == 1, "rkey {rkey:#x} is another port's");
        let is_inside = memory.start <= address && address + length as u64 <= memory.end;
        assert!(is_inside, "an access lies outside rkey {rkey:#x}");
        *usage
    }

    /// How many send buffers are registered for their receivers.
    pub fn lent_buffers(&self) -> usize {
        self.registrations.borrow().iter().filter(|it| matches!(it.usage, Use::Send { .. })).count()
    }

    /// Whether a work request may still read or write this local buffer.
    pub fn uses(&self, buffer: *const u8) -> bool {
        self.queue_pairs.borrow().iter().any(|pair| pair.uses(buffer))
    }

    pub fn has_open_batch(&self) -> bool {
        self.queue_pairs.borrow().iter().any(|pair| pair.is_batching())
    }

    /// Does what is due, whether or not any worker calls progress.
    pub(super) fn advance(&self, w: &World) {
        self.queue_pairs.borrow_mut().retain(|pair| {
            pair.advance(w);
            !pair.is_finished()
        });
    }

    pub(super) fn has_completions(&self) -> bool {
        !self.completions.borrow().is_empty()
    }

    pub(super) fn next_news(&self) -> Option<Millis> {
        if self.has_completions() {
            return Some(0);
        }
        self.queue_pairs.borrow().iter().filter_map(|pair| pair.next_due()).min()
    }

    /// Hands the completions to the core, which runs callbacks. Returns their number.
    pub(super) fn poll(&self, w: &World, worker: &Worker<Machine>) -> u32 {
        let mut count = 0;
        while let Some(completion) = { self.completions.borrow_mut().pop_front() } {
            let Completion { ticket, status, offset, bytes } = completion;
            trace!(w, "  {} polls work {ticket:x} at {offset}: {status}", worker.platform.index);
            rdma::on_completion(
                worker,
                &WorkCompletion { request: ticket, status, offset, bytes: &bytes },
            );
            count += 1;
        }
        count
    }

    /// Destroys the queue pairs with whatever they hold, as the end of the worker does.
    pub(super) fn shut_down(&self) {
        self.queue_pairs.take();
        self.completions.take();
    }
}
