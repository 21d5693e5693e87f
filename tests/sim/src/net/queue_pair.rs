//! The RDMA side of a link: work requests that take effect later, and complete later still.
//!
//! Those of one queue pair keep their order, but none with its frames or with other queue pairs.
//! The first that fails breaks the connection, and the rest are flushed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use ferrolane_core::link::{RdmaCaps, WorkOpcode, WorkRequest};
use ferrolane_core::wire::{TransportKey, find_rkey};
use ferrolane_core::{Millis, Result, Status};

use super::link::Socket;
use super::nic::{Completion, Nic, Use};
use crate::Rng;
use crate::model::rma;
use crate::world::{World, trace};

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most work requests in a send queue.
    depth: usize,
    /// The most bytes in one work request.
    longest: usize,
    /// The size of a bounce buffer. Longer transfers try to register the caller's buffer.
    pub bounce: usize,
}

impl Limits {
    pub fn draw(scale: usize, rng: &Rng) -> Limits {
        Limits {
            depth: rng.pick(&[1, 3, 16]),
            longest: rng.pick(&[70, 200, 1000]) * scale,
            bounce: rng.pick(&[16, 48]) * scale,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// In a batch that has not been posted.
    Chained,
    ExecutesAt(Millis),
    CompletesAt(Millis),
}

struct Posted {
    work: WorkRequest,
    length: usize,
    /// Whether the NIC uses the caller's buffer, and not a bounce buffer.
    is_zero_copy: bool,
    /// The bytes on their way, in either direction.
    bytes: Vec<u8>,
    stage: Stage,
}

impl Posted {
    fn local(&self) -> *mut u8 {
        self.work.buffer.cast::<u8>().wrapping_add(self.work.offset)
    }

    /// The caller's bytes for a write.
    fn gather(&self) -> Vec<u8> {
        // SAFETY: `start` has checked the range, and the model keeps buffers until the seed ends.
        unsafe { std::slice::from_raw_parts(self.local(), self.length) }.to_vec()
    }
}

pub struct QueuePair {
    socket: Rc<Socket>,
    limits: Limits,
    latency: usize,
    queue: RefCell<VecDeque<Posted>>,
    is_batching: Cell<bool>,
    /// When the retries run out, once the peer has stopped acknowledging.
    times_out_at: Cell<Option<Millis>>,
    error: Cell<Option<Status>>,
}

impl QueuePair {
    pub(super) fn new(w: &World, socket: Rc<Socket>, limits: Limits, latency: usize) -> Rc<Self> {
        let pair = Rc::new(QueuePair {
            socket,
            limits,
            latency,
            queue: RefCell::default(),
            is_batching: Cell::new(false),
            times_out_at: Cell::new(None),
            error: Cell::new(None),
        });
        pair.nic(w).queue_pairs.borrow_mut().push(pair.clone());
        pair
    }

    fn nic<'a>(&self, w: &'a World) -> &'a Nic {
        &w.nodes[self.socket.local].nic
    }

    fn port(&self) -> u8 {
        self.socket.id.path as u8
    }

    fn after_delay(&self, w: &World) -> Millis {
        // Slow work requests are the ones that meet cancels, closes and cuts.
        let longest = if w.rng.one_in(5) { 40 } else { self.latency + 1 };
        w.now.get() + w.rng.below(longest + 1) as u64
    }

    /// Frames share the send queue.
    pub fn has_room(&self) -> bool {
        self.error.get().is_none() && self.queue.borrow().len() < self.limits.depth
    }

    pub fn caps(&self) -> RdmaCaps {
        RdmaCaps { port: self.port(), is_full: !self.has_room() || !self.socket.outgoing.admits(1) }
    }

    pub fn rkey(&self, w: &World, key: &TransportKey, for_atomic: bool) -> Option<u64> {
        if for_atomic && !self.nic(w).has_atomics {
            return None;
        }
        find_rkey(key, self.port(), for_atomic).map(u64::from)
    }

    pub fn start(&self, w: &World, work: &WorkRequest) -> Result<usize> {
        if let Some(status) = self.error.get() {
            return Err(status);
        }
        if !self.has_room() {
            w.count("full send queues");
            return Err(Status::NO_RESOURCE);
        }
        assert!(work.offset + work.length <= work.buffer.len(), "work exceeds its buffer");
        let is_zero_copy = work.length > self.limits.bounce && !w.rng.one_in(10);
        let length = match work.opcode {
            WorkOpcode::Read | WorkOpcode::Write if is_zero_copy => {
                work.length.min(self.limits.longest)
            }
            WorkOpcode::Read | WorkOpcode::Write => work.length.min(self.limits.bounce),
            WorkOpcode::Add(_) | WorkOpcode::CompareSwap { .. } => size_of::<u64>(),
            WorkOpcode::ReadEpoch => size_of::<u32>(),
        };
        let WorkRequest { request: ticket, opcode: action, offset, .. } = *work;
        let (from, to, port) = (self.socket.local, self.socket.remote, self.port());
        trace!(w, "  {from} > {to} port {port}: work {ticket:x}, {action:x?} {length} at {offset}");
        let has_a_part = |other: &Rc<QueuePair>| {
            other.port() != port && other.queue.borrow().iter().any(|it| it.work.request == ticket)
        };
        if self.nic(w).queue_pairs.borrow().iter().any(has_a_part) {
            w.count("work requests striped");
        }
        let stage = if self.is_batching.get() {
            Stage::Chained
        } else {
            Stage::ExecutesAt(self.after_delay(w))
        };
        let bytes = Vec::new();
        let mut request = Posted { work: *work, length, is_zero_copy, bytes, stage };
        if action == WorkOpcode::Write && !is_zero_copy {
            request.bytes = request.gather();
        }
        self.queue.borrow_mut().push_back(request);
        Ok(length.min(work.length))
    }

    pub fn begin_batch(&self) {
        self.is_batching.set(true);
    }

    pub fn end_batch(&self, w: &World) {
        self.is_batching.set(false);
        for request in self.queue.borrow_mut().iter_mut().filter(|it| it.stage == Stage::Chained) {
            w.count("work requests posted in batches");
            request.stage = Stage::ExecutesAt(self.after_delay(w));
        }
    }

    pub(super) fn is_batching(&self) -> bool {
        self.is_batching.get()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.socket.is_closed.get() && self.queue.borrow().is_empty()
    }

    pub(super) fn uses(&self, buffer: *const u8) -> bool {
        let queue = self.queue.borrow();
        queue.iter().any(|it| it.is_zero_copy && it.work.buffer.addr() == buffer.addr())
    }

    pub(super) fn next_due(&self) -> Option<Millis> {
        match self.queue.borrow().front()?.stage {
            Stage::Chained => None,
            Stage::ExecutesAt(due) | Stage::CompletesAt(due) => {
                Some(self.times_out_at.get().unwrap_or(due))
            }
        }
    }

    fn is_connected(&self, w: &World) -> bool {
        w.nodes[self.socket.remote].is_alive() && !self.socket.outgoing.is_cut()
    }

    pub(super) fn advance(&self, w: &World) {
        while self.next_due().is_some_and(|due| due <= w.now.get()) {
            if self.is_connected(w) {
                self.step(w);
            } else if self.times_out_at.get().is_some() {
                self.fail(w, Status::ENDPOINT_TIMEOUT);
            } else {
                self.times_out_at.set(Some(w.now.get() + w.rng.pick(&[0, 3, 60])));
            }
        }
    }

    /// Takes the oldest work request to its next stage.
    fn step(&self, w: &World) {
        let mut queue = self.queue.borrow_mut();
        let oldest = queue.front_mut().expect("a work request is outstanding");
        if matches!(oldest.stage, Stage::CompletesAt(_)) {
            let request = queue.pop_front().expect("it was just seen");
            self.complete(w, request, Status::OK);
        } else if self.execute(w, oldest) {
            oldest.stage = Stage::CompletesAt(self.after_delay(w));
        } else {
            drop(queue);
            w.count("remote access errors");
            self.fail(w, Status::INVALID_ADDR);
        }
    }

    /// The peer's NIC serves a work request. Returns false if the rkey has been revoked.
    fn execute(&self, w: &World, request: &mut Posted) -> bool {
        let WorkRequest { opcode: action, remote, rkey, .. } = request.work;
        let target = &w.nodes[self.socket.remote].nic;
        if action == WorkOpcode::ReadEpoch {
            w.count("RDMA reads of an epoch");
            request.bytes = target.epoch.get().to_le_bytes().to_vec();
            return true;
        }
        let usage = target.look_up(rkey as u32, self.port(), remote, request.length);
        assert_ne!(usage, Use::Returned, "a send buffer was read after its FIN or RTR");
        if usage == Use::Withdrawn {
            w.model.excuse(self.socket.local, self.socket.remote);
            return false;
        }
        assert!(usage == Use::Region || action == WorkOpcode::Read, "{action:?} on a send buffer");
        if action == WorkOpcode::Write && request.is_zero_copy {
            request.bytes = request.gather();
        }
        let place = std::ptr::with_exposed_provenance_mut(remote as usize);
        // SAFETY: `look_up` found the range inside a buffer, which the model keeps until the seed
        // ends. No other reference to it is alive.
        let memory: &mut [u8] = unsafe { std::slice::from_raw_parts_mut(place, request.length) };
        if action == WorkOpcode::Write {
            w.count(if request.is_zero_copy { "RDMA writes" } else { "RDMA writes, bounced" });
            memory.copy_from_slice(&std::mem::take(&mut request.bytes));
            return true;
        }
        request.bytes = memory.to_vec();
        if action == WorkOpcode::Read {
            w.count(match (usage, request.is_zero_copy) {
                (Use::Region, true) => "RDMA reads for a get",
                (Use::Region, false) => "RDMA reads for a get, bounced",
                (_, true) => "RDMA reads for a rendezvous",
                (_, false) => "RDMA reads for a rendezvous, bounced",
            });
        } else {
            assert!(self.nic(w).has_atomics && remote % 8 == 0, "the NIC lacks this atomic");
            apply_atomic(w, action, memory.try_into().expect("an atomic has 8 bytes"));
        }
        true
    }

    fn complete(&self, w: &World, mut request: Posted, status: Status) {
        let mut bytes = std::mem::take(&mut request.bytes);
        if status.is_error() {
            bytes.clear();
        } else if request.is_zero_copy {
            // SAFETY: the range was checked by `start`, and only a read has brought bytes back.
            unsafe { request.local().copy_from(bytes.as_ptr(), bytes.len()) };
            bytes.clear();
        }
        let WorkRequest { request: ticket, offset, .. } = request.work;
        let completion = Completion { ticket, status, offset, bytes };
        self.nic(w).completions.borrow_mut().push_back(completion);
    }

    /// Breaks the connection. The oldest work request gets `cause`, and the others are flushed.
    fn fail(&self, w: &World, cause: Status) {
        let (socket, now) = (&self.socket, w.now.get());
        trace!(w, "  {} > {} port {} fails: {cause}", socket.local, socket.remote, self.port());
        let error = if cause == Status::INVALID_ADDR { Status::CONNECTION_RESET } else { cause };
        self.error.set(Some(error));
        // A worker that has ended in good order has waited until its frames were acknowledged.
        if w.nodes[socket.remote].is_alive() {
            socket.incoming.cut(now, Some(now));
            socket.outgoing.cut(now, Some(now + w.rng.pick(&[0, 3, 60])));
        }
        for (index, request) in self.queue.take().into_iter().enumerate() {
            w.count(if index == 0 { "work requests failed" } else { "work requests flushed" });
            if matches!(request.work.opcode, WorkOpcode::Add(_) | WorkOpcode::CompareSwap { .. }) {
                rma::note_lost_atomic(w, request.work.remote);
            }
            self.complete(w, request, if index == 0 { cause } else { error });
        }
    }

    /// Returns once no work request with this ticket uses the caller's buffer, or is part of a
    /// read that is longer than a bounce buffer.
    pub(super) fn wait_for_rdma(&self, w: &World, ticket: u64, is_patient: bool) {
        let is_awaited = |Posted { work, is_zero_copy, .. }: &Posted| {
            let is_long_read =
                work.opcode == WorkOpcode::Read && work.buffer.len() > self.limits.bounce;
            work.request == ticket && (*is_zero_copy || is_long_read)
        };
        let is_busy = || self.queue.borrow().iter().any(is_awaited);
        if is_busy() {
            w.count("aborts that waited for the NIC");
        }
        while is_busy() {
            if is_patient && self.is_connected(w) {
                self.step(w);
            } else {
                self.fail(w, Status::ENDPOINT_TIMEOUT);
            }
        }
    }
}

fn apply_atomic(w: &World, action: WorkOpcode, word: &mut [u8; 8]) {
    let old = u64::from_ne_bytes(*word);
    let (what, new) = match action {
        WorkOpcode::Add(operand) => ("RDMA fetch-adds", old.wrapping_add(operand)),
        WorkOpcode::CompareSwap { expected, replacement } if expected == old => {
            ("RDMA compare-and-swaps", replacement)
        }
        WorkOpcode::CompareSwap { .. } => ("RDMA compare-and-swaps that missed", old),
        _ => unreachable!("{action:?} is no atomic"),
    };
    w.count(what);
    *word = new.to_ne_bytes();
}
