//! Put, get and atomics. Each endpoint has a region of its own at its peer, and a copy of what that
//! must come to hold. Two accesses to one cell have a fence in between, so their order is certain.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Buffer, RemoteKey, Report, Started, Status, flush, rma};

use super::endpoints::{self, End};
use super::memory::Memory;
use super::op::{Kind, Op};
use crate::net::Node;
use crate::world::World;

const CELLS: usize = 3;

#[derive(Default)]
pub struct Window {
    region: OnceCell<Option<(Memory, RemoteKey)>>,
    expected: RefCell<Vec<u8>>,
    /// The last access to each cell, and whether a fence has followed it.
    last_access: [Cell<Option<(usize, bool)>>; CELLS],
    /// Whether an access failed, and so may or may not have taken effect.
    is_uncertain: Cell<bool>,
    /// Whether a NIC failed an atomic. One that fetches nothing has ended by then, and only the
    /// next flush tells of its failure.
    has_lost_atomic: Cell<bool>,
    is_unmapped: Cell<bool>,
}

fn register(w: &World, end: &End) -> Option<(Memory, RemoteKey)> {
    let regions = &w.nodes[end.remote].regions;
    let memory = Memory::new(end.remote, CELLS * 256 * w.plan.scale);
    let place = std::ptr::slice_from_raw_parts_mut(memory.start(), memory.len());
    // SAFETY: the model keeps the memory until the seed ends.
    let (slot, generation) =
        unsafe { regions.add(place, Rights::all(), w.rng.word() as u32) }.ok()?;
    let (base, length) = (memory.start().addr() as u64, memory.len() as u64);
    let mut packed =
        PackedKey { slot, generation, base, length, rights: 3, ..PackedKey::default() };
    let way = w.network.way(end.node, end.remote);
    if way.has_rdma() {
        let atomic_ports = w.rng.pick(&[0, 1, u8::MAX, u8::MAX]);
        packed.nic_atomics = atomic_ports != 0;
        packed.transport_key =
            w.nodes[end.remote].nic.register_region(w, memory.view(), atomic_ports);
    }
    let key = if way.caps.is_local && w.rng.one_in(2) {
        // SAFETY: as above, and so is the table kept.
        unsafe { RemoteKey::mapped(packed, memory.start(), &regions.slots()[slot as usize]) }
    } else {
        RemoteKey::new(packed)
    };
    end.window.expected.replace(memory.view().to_vec());
    Some((memory, key))
}

impl Window {
    pub fn is_unmapped(&self) -> bool {
        self.is_unmapped.get()
    }

    /// An access may have failed although its callback has yet to say so.
    fn is_certain(&self, w: &World) -> bool {
        let is_failing = |op: &Rc<Op>| {
            matches!(op.kind, Kind::Read | Kind::Write)
                && std::ptr::eq(&op.end().window, self)
                && op.is_outstanding()
                && op.report_so_far().is_some_and(|report| report.status.is_error())
        };
        !self.is_uncertain.get() && !w.model.ops.borrow().iter().any(is_failing)
    }

    /// The cells that nothing has touched since `flush` began hold what they should.
    pub fn check_applied(&self, w: &World, flush: &Op) {
        let Some(Some((memory, _))) = self.region.get().filter(|_| self.is_certain(w)) else {
            return;
        };
        let may_have_told = |other: &Rc<Op>| {
            matches!(other.kind, Kind::Flush | Kind::FlushWorker)
                && other.node == flush.node
                && other.end.as_ref().is_none_or(|end| std::ptr::eq(&end.window, self))
                && !other.has_succeeded()
                && !other.is_void.get()
        };
        if self.has_lost_atomic.get() && w.model.ops.borrow().iter().any(may_have_told) {
            return;
        }
        let (expected, size) = (self.expected.borrow(), memory.len() / CELLS);
        let cells = memory.view().chunks(size).zip(expected.chunks(size)).zip(&self.last_access);
        for ((found, expected), last) in cells {
            let is_settled = last.get().is_none_or(|(access, _)| access < flush.id);
            assert!(!is_settled || found == expected, "{flush:?} ended before {last:x?} applied");
        }
    }

    pub fn check_at_last(&self) {
        if let Some(Some((memory, _))) = self.region.get().filter(|_| self.is_unmapped()) {
            assert!(memory.is_painted(), "a region was written after its removal");
        }
    }
}

/// A NIC has failed an atomic on this address, which may or may not have taken effect.
pub fn note_lost_atomic(w: &World, address: u64) {
    for end in w.model.ends.borrow().iter() {
        if let Some(Some((_, key))) = end.window.region.get()
            && (key.packed.base..key.packed.base + key.packed.length).contains(&address)
        {
            end.window.has_lost_atomic.set(true);
        }
    }
}

fn fence(w: &World, node: &Node) {
    rma::fence_worker(&node.worker());
    for end in w.model.ends.borrow().iter().filter(|end| end.node == node.index) {
        for last in &end.window.last_access {
            last.set(last.get().map(|(access, _)| (access, true)));
        }
    }
}

pub fn access(w: &World, node: &Node) {
    let Some(end) = endpoints::pick(w, node) else { return };
    let window = &end.window;
    let Some((memory, key)) = window.region.get_or_init(|| register(w, &end)) else { return };
    let (cell, size) = (w.rng.below(CELLS), memory.len() / CELLS);
    // From inside the call that starts an access, it is not yet known whether that was accepted.
    if window.last_access[cell].get().is_some_and(|(id, _)| w.model.op(id).is_starting.get()) {
        return;
    }
    if window.last_access[cell].get().is_some_and(|(_, is_fenced)| !is_fenced) {
        fence(w, node);
    }
    let offset = cell * size + 8 * w.rng.below(2);
    let address = key.packed.base + offset as u64;
    let length = 1 + w.rng.below(w.rng.pick(&[8, size - 8]));
    let before = window.expected.borrow()[offset..][..length.max(8)].to_vec();
    let begin = |kind, length: usize| {
        let op = Op::add(w, node, Some(&end), length, |_| kind);
        op.bytes.replace(if kind == Kind::Read { before[..length].to_vec() } else { Vec::new() });
        (op.clone(), window.last_access[cell].replace(Some((op.id, false))))
    };
    let choice = w.rng.below(4);
    let (atomic, after) = any_atomic(w, &before);
    let (op, previous) = match choice {
        0 => begin(Kind::Write, length),
        1 => begin(Kind::Read, length),
        2 => begin(Kind::Write, 0),
        _ => begin(Kind::Read, atomic.width()),
    };
    let written = [op.content(), &[], &after, &after][choice];
    let is_accepted = op.start(w, |options| {
        let buffer = match choice {
            0 | 1 => op.memory.in_any_shape(&w.rng, choice == 0),
            2 => Buffer::EMPTY,
            _ => op.memory.contiguous(),
        };
        let (endpoint, is_fast) = (end.handle, op.tries_fast_path(w));
        let fast_path = match choice {
            0 if is_fast && rma::try_put(&endpoint, op.memory.view(), address, key) => "fast puts",
            0 => return rma::put(endpoint, buffer, address, key, options),
            1 if is_fast && rma::try_get(&endpoint, buffer, address, key) => "fast gets",
            1 => return rma::get(endpoint, buffer, address, key, options),
            _ if is_fast && try_atomic(&op, atomic, address, key) => "fast atomics",
            _ => return atomic::start(endpoint, atomic, address, key, buffer, options),
        };
        w.count(fast_path);
        Started::DONE
    });
    if is_accepted {
        window.expected.borrow_mut()[offset..][..written.len()].copy_from_slice(written);
    } else {
        window.last_access[cell].set(previous);
        // A direct copy may be denied after its first segment, and the message then be refused.
        let may_be_partial = choice == 0 && w.network.way(end.node, end.remote).caps.is_local;
        window.is_uncertain.set(window.is_uncertain.get() || may_be_partial);
    }
}

/// The fast path leaves it to its caller to store the old value.
fn try_atomic(op: &Op, atomic: Atomic, address: u64, key: &RemoteKey) -> bool {
    let Some(old) = atomic::try_apply(&op.end().handle, atomic, address, key) else { return false };
    match op.memory.len() {
        0 => {}
        4 => op.memory.store(0, &(old as u32).to_ne_bytes()),
        _ => op.memory.store(0, &old.to_ne_bytes()),
    }
    true
}

/// An atomic, and the bytes that it leaves in place of `before`.
fn any_atomic(w: &World, before: &[u8]) -> (Atomic, Vec<u8>) {
    use Opcode::{Add, And, CompareSwap, Or, Swap, Xor};
    let (opcode, wide) =
        (w.rng.pick(&[Add, Add, Xor, Swap, CompareSwap, And, Or]), w.rng.one_in(2));
    let (width, mask) = if wide { (8, u64::MAX) } else { (4, u32::MAX.into()) };
    let old = match before.first_chunk() {
        Some(&word) if wide => u64::from_ne_bytes(word),
        _ => before.first_chunk().map_or(0, |&word| u32::from_ne_bytes(word).into()),
    };
    let operand = if w.rng.one_in(3) { old } else { w.rng.word() & mask };
    let replacement = w.rng.word();
    let new = match opcode {
        Add => old.wrapping_add(operand),
        Swap => operand,
        CompareSwap if old == operand => replacement,
        CompareSwap => old,
        And => old & operand,
        Or => old | operand,
        Xor => old ^ operand,
    };
    let after =
        if width == 8 { new.to_ne_bytes().to_vec() } else { (new as u32).to_ne_bytes().to_vec() };
    (Atomic { opcode, wide, operand, replacement }, after)
}

pub fn check_access(w: &World, op: &Op, report: Report) {
    let window = &op.end().window;
    if report.status != Status::OK {
        window.is_uncertain.set(window.is_uncertain.get() || !op.is_void.get());
    } else if op.kind == Kind::Read && window.is_certain(w) && !window.has_lost_atomic.get() {
        assert!(op.memory.view() == *op.bytes.borrow(), "{op:?} read a wrong value");
    }
}

pub fn flush(w: &World, node: &Node) {
    let Some(end) = endpoints::pick(w, node) else { return };
    let op = Op::add(w, node, Some(&end), 0, |_| Kind::Flush);
    op.start(w, |options| {
        if op.tries_fast_path(w) && flush::try_endpoint(&end.handle) {
            w.count("fast flushes");
            return Started::DONE;
        }
        flush::endpoint(end.handle, options)
    });
}

pub fn flush_worker(w: &World, node: &Node) {
    let op = Op::add(w, node, None, 0, |_| Kind::FlushWorker);
    op.start(w, |options| flush::worker(&node.worker(), options));
}

pub fn check_flush(w: &World, flush: &Op) {
    if !flush.has_succeeded() {
        return;
    }
    let Some(end) = &flush.end else {
        let is_sound = |end: &&Rc<End>| end.node == flush.node && end.is_open() && !end.may_fail(w);
        let ends = w.model.ends.borrow();
        return ends.iter().filter(is_sound).for_each(|end| end.window.check_applied(w, flush));
    };
    w.count("flushes checked");
    end.window.check_applied(w, flush);
    if end.failover.get() && !w.network.way(end.node, end.remote).caps.is_local {
        let is_covered = |op: &&Rc<Op>| {
            op.end.as_ref().is_some_and(|its| its.id == end.id) && op.ended_before.get() <= flush.id
        };
        w.model.ops.borrow().iter().filter(is_covered).for_each(|op| op.is_secured.set(true));
    }
}

/// The target takes a region away, whatever is on its way there.
pub fn unmap(w: &World, node: &Node) {
    let is_mapped = |end: &Rc<End>| {
        let origin_copies = w.nodes[end.node].is_in_call();
        end.remote == node.index && !origin_copies && !end.window.is_unmapped()
    };
    let Some(end) = w.rng.find(&w.model.ends.borrow(), is_mapped) else { return };
    if let Some(Some((memory, key))) = end.window.region.get() {
        node.regions.remove(key.packed.slot, || ());
        node.nic.deregister_region(memory.view());
        memory.paint();
        end.window.is_unmapped.set(true);
        end.window.is_uncertain.set(true);
    }
}
