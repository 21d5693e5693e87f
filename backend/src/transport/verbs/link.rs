//! A connection as the core's link.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::link::Rdma;
use ferrolane_core::link::{Caps, Link, RxEvent, RxFrame};
use ferrolane_core::link::{RdmaCaps, WorkRequest};
use ferrolane_core::wire::{Prefix, TransportKey, find_rkey};
use ferrolane_core::{Result, Status};

use super::connection::Connection;
use super::rail::Rail;
use super::slots::Slot;
use super::{PREFIX, rdma};
use crate::config::Config;
use crate::transport::{COMMON_FRAGMENT, LaneInfo, TransportLink};

pub struct VerbsLink {
    connection: Rc<Connection>,
    rail: Rc<Rail>,
    /// The room that was reserved and not committed.
    reserved: Cell<Option<Slot>>,
    caps: Caps,
}

impl VerbsLink {
    pub(super) fn new(connection: Rc<Connection>, rail: Rc<Rail>, config: &Config) -> VerbsLink {
        let caps = Caps {
            rank: 2,
            is_local: false,
            max_frag: COMMON_FRAGMENT,
            max_bulk_frag: COMMON_FRAGMENT,
            rndv_thresh: config.rndv_thresh_remote.unwrap_or(64 << 10),
            tag_rndv_thresh: usize::MAX,
            zcopy_thresh: 2 * COMMON_FRAGMENT,
            spin_limit: 2,
            max_reads: Caps::MAX_READS,
            can_pin: true,
        };
        VerbsLink { connection, rail, reserved: Cell::new(None), caps }
    }

    fn is_full(&self) -> bool {
        let (connection, rail) = (&self.connection, &self.rail);
        let has_slot = self.reserved.get().is_some() || connection.may_take_slot(rail);
        !connection.has_credit() || !connection.has_room(rail) || !has_slot
    }
}

// SAFETY: room is a send slot and a frame is a receive buffer, each behind a prefix of 4 bytes. The
// link keeps the rail that owns both.
unsafe impl Link for VerbsLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    /// Every frame that the link's `Caps` allow fits a slot.
    fn reserve(&self, _length: usize) -> Option<NonNull<u8>> {
        if self.is_full() {
            return None;
        }
        self.reserved.set(self.reserved.get().or_else(|| self.rail.slots.take()));
        // SAFETY: a slot is longer than its prefix.
        self.reserved.get().map(|slot| unsafe { slot.add(PREFIX) })
    }

    fn commit(&self, length: usize) {
        let Some(slot) = self.reserved.take() else { return };
        self.connection.take_credit();
        if !self.connection.send(&self.rail, slot, length, 0) {
            self.rail.slots.give(slot);
        }
    }

    /// Only completed sends count, since the NIC drops the others when the program ends.
    fn is_delivered(&self) -> bool {
        let connection = &self.connection;
        if connection.has_unsignalled() {
            connection.probe(&self.rail);
        }
        connection.end().is_some() || connection.posted().is_empty()
    }

    fn receive(&self) -> RxEvent {
        let Some(buffer) = self.connection.next_buffer() else {
            return self.connection.end().map_or(RxEvent::Nothing, RxEvent::End);
        };
        // SAFETY: a connection keeps only buffers that are longer than their prefix.
        let start = unsafe { buffer.cast::<u8>().add(PREFIX) };
        let bytes = NonNull::slice_from_raw_parts(start, buffer.len() - PREFIX);
        RxEvent::Frame(RxFrame { bytes, missing: 0 })
    }

    fn release(&self) {
        self.connection.release(&self.rail, 0);
    }

    fn release_except(&self, pinned: NonNull<[u8]>) {
        self.connection.release_except(&self.rail, pinned.addr().get() - PREFIX);
    }

    fn has_ended(&self) -> bool {
        self.connection.end().is_some()
    }

    /// The rail wakes the lane when it polls a frame.
    fn arm_rx(&self) -> bool {
        !self.connection.has_next_buffer() && self.connection.end().is_none()
    }

    /// Room comes only with a completion, and each of those wakes the worker.
    fn arm_tx(&self) -> bool {
        true
    }

    fn rdma(&self) -> Option<&impl Rdma> {
        Some(self)
    }
}

impl Rdma for VerbsLink {
    fn rdma_caps(&self) -> Option<RdmaCaps> {
        Some(RdmaCaps { port: self.rail.resources.index, is_full: self.is_full() })
    }

    fn rkey(&self, key: &TransportKey, for_atomic: bool) -> Option<u64> {
        if for_atomic && !self.rail.resources.port.has_atomics() {
            return None;
        }
        find_rkey(key, self.connection.theirs.port, for_atomic).map(u64::from)
    }

    unsafe fn post(&self, work: &WorkRequest) -> Result<usize> {
        // SAFETY: `rdma::start` has the same contract as this method.
        unsafe { rdma::start(&self.connection, &self.rail, work) }
    }

    fn begin_batch(&self) -> bool {
        self.connection.set_batching(true);
        true
    }

    fn end_batch(&self) {
        self.connection.set_batching(false);
        self.connection.post_chain(&self.rail);
    }
}

impl TransportLink for VerbsLink {
    fn info(&self) -> Vec<LaneInfo> {
        vec![self.rail.resources.port.lane_info()]
    }
}

impl Drop for VerbsLink {
    fn drop(&mut self) {
        if let Some(slot) = self.reserved.take() {
            self.rail.slots.give(slot);
        }
        let is_last = self.rail.is_closing();
        if !is_last && self.connection.health.is_lost() {
            // Old frames need not be repeated when the path is back.
            self.connection.fail(&self.rail, Status::ENDPOINT_TIMEOUT);
        }
        self.connection
            .close(&self.rail, if is_last { Prefix::WORKER_ENDS } else { Prefix::LANE_ENDS });
    }
}
