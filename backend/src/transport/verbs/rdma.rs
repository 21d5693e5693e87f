//! RDMA reads, writes and atomics.
//!
//! A long operation uses the user's buffer directly. A short one, or one whose buffer cannot be
//! registered, uses a slot as a bounce buffer.
#![allow(unsafe_code)]

use ferrolane_core::link::{WorkCompletion, WorkOpcode, WorkRequest};
use ferrolane_core::{Result, Status};

use super::BUFFER;
use super::connection::{Connection, Posted};
use super::ibv::Send;
use super::link::VerbsLink;
use super::rail::Rail;
use crate::memory::cache::{Use, Wanted};
use crate::transport::LinkSink;

/// Frames share the send queue, so no work request may hold them up for long.
const MAX_WR_BYTES: usize = 1 << 20;
/// Enough to keep a NIC busy, and little enough that a faster rail takes more of a message.
const MOST_BYTES_IN_FLIGHT: usize = 4 * MAX_WR_BYTES;

/// What the core is told when an RDMA operation completes.
#[derive(Clone, Copy)]
pub struct Report {
    pub request: u64,
    offset: usize,
    length: u32,
    /// Whether that many bytes are brought back in the slot.
    fetches: bool,
    /// Whether it is part of a read that is longer than a slot, as every rendezvous is.
    pub is_long_read: bool,
}

/// # Safety
/// As for `Rdma::post`.
pub unsafe fn start(connection: &Connection, rail: &Rail, work: &WorkRequest) -> Result<usize> {
    let WorkRequest { request, opcode, buffer, offset, remote, .. } = *work;
    let key = work.rkey as u32;
    if let Some(status) = connection.end() {
        return Err(status);
    }
    let in_flight = || -> usize {
        let posted = connection.posted();
        posted.iter().filter_map(|posted| posted.report).map(|report| report.length as usize).sum()
    };
    if !connection.has_room(rail) || work.length > BUFFER && in_flight() >= MOST_BYTES_IN_FLIGHT {
        return Err(Status::NO_RESOURCE);
    }
    let (send, length) = match opcode {
        WorkOpcode::Read | WorkOpcode::Write => {
            let longest =
                MAX_WR_BYTES.min(rail.resources.port.found.attributes.max_msg_sz as usize);
            (Send::transfer(opcode == WorkOpcode::Write, remote, key), work.length.min(longest))
        }
        WorkOpcode::Add(operand) => (Send::atomic(remote, key, operand, None), size_of::<u64>()),
        WorkOpcode::CompareSwap { expected, replacement } => {
            (Send::atomic(remote, key, expected, Some(replacement)), size_of::<u64>())
        }
        WorkOpcode::ReadEpoch => (read_epoch(connection), size_of::<u32>()),
    };
    let (place, is_write) = (buffer.cast::<u8>().wrapping_add(offset), opcode == WorkOpcode::Write);
    let is_long_read = opcode == WorkOpcode::Read && buffer.len() > BUFFER;
    let report = |length, fetches| {
        Some(Report { request, offset, length: length as u32, fetches, is_long_read })
    };
    let part = std::ptr::slice_from_raw_parts_mut(place, length);
    let usage = if is_write { Use::Source } else { Use::Sink };
    let wanted = Wanted { device: rail.resources.index, request, whole: buffer, part, usage };
    // SAFETY: neither use opens the memory to peers.
    let register = || unsafe { rail.register(wanted) };
    let (send, length, keeps) = if let Some(made) = (length > BUFFER).then(register).flatten() {
        let send = send.bytes(place, length, Some(made.local_key));
        (
            send,
            length,
            Posted { registration: Some(made), report: report(length, false), ..Posted::default() },
        )
    } else if is_write && length <= connection.pair.inline {
        let keeps = Posted { report: report(length, false), ..Posted::default() };
        (send.bytes(place, length, None), length, keeps)
    } else {
        let slot = connection.may_take_slot(rail).then(|| rail.slots.take()).flatten();
        let (slot, length) = (slot.ok_or(Status::NO_RESOURCE)?, length.min(BUFFER));
        if is_write {
            // SAFETY: `length` is at most a slot's size, and lies within the request's buffer.
            unsafe { slot.as_ptr().copy_from_nonoverlapping(place, length) };
        }
        let keeps =
            Posted { slot: Some(slot), report: report(length, !is_write), ..Posted::default() };
        (send.bytes(slot.as_ptr(), length, Some(rail.slots.key())), length, keeps)
    };
    // A NIC acknowledges a write before it reaches memory, so later traffic through another NIC
    // could overtake it. A read behind the write is answered only once the write is visible. Short
    // writes need none, since they stay on the rail that carries the frames.
    let needs_read = is_write && buffer.len() > BUFFER && connection.lane.remote.ports.len() > 1;
    // SAFETY: the caller keeps its buffer, and `keeps` the rest until the last request completes.
    unsafe {
        let last = if needs_read {
            connection.post(rail, send, Posted::default(), false);
            let (sink, key) = (rail.slots.sink().as_ptr(), rail.slots.key());
            read_epoch(connection).bytes(sink, size_of::<u32>(), Some(key))
        } else {
            send
        };
        connection.post(rail, last, keeps, true);
    }
    Ok(length.min(work.length))
}

fn read_epoch(connection: &Connection) -> Send {
    Send::transfer(false, connection.theirs.epoch_address, connection.theirs.epoch_key)
}

/// Reports the completed RDMA operations to the core, which may run user code.
pub fn report(rail: &Rail, sink: &impl LinkSink<VerbsLink>) -> u32 {
    let mut count = 0;
    while let Some((report, status, slot)) = rail.take_finished() {
        let fetched = slot.filter(|_| report.fetches && status == Status::OK);
        // SAFETY: the NIC has written that many bytes, and the slot is ours until it is given back.
        let bytes = fetched.map_or(&[][..], |slot| unsafe {
            std::slice::from_raw_parts(slot.as_ptr(), report.length as usize)
        });
        let Report { request, offset, .. } = report;
        sink.complete_rdma(&WorkCompletion { request, status, offset, bytes });
        if let Some(slot) = slot {
            rail.slots.give(slot);
            rail.send_control();
        }
        count += 1;
    }
    count
}
