//! A link whose NIC reads and writes the peer's memory without the peer's CPU.
//!
//! A work request completes later, and may fail. The platform tells `rdma::on_completion`.
#![allow(unsafe_code)]

use super::Never;
use crate::wire::TransportKey;
use crate::{Result, Status};

#[derive(Clone, Copy, Debug)]
pub struct RdmaCaps {
    /// The index of the link's port in this worker's address.
    pub port: u8,
    /// Whether a frame would have to wait now.
    pub is_full: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkOpcode {
    Read,
    Write,
    /// The two atomics act on 8 bytes, and fetch the old value.
    Add(u64),
    CompareSwap {
        expected: u64,
        replacement: u64,
    },
    /// Fetches the peer's epoch: 4 bytes that `Platform::invalidate_exposed` raises.
    ReadEpoch,
}

#[derive(Clone, Copy)]
pub struct WorkRequest {
    /// The id of the request that this is a part of.
    pub request: u64,
    pub opcode: WorkOpcode,
    /// The request's whole buffer, which is worth registering at once.
    pub buffer: *mut [u8],
    /// The part of the buffer that is wanted now. The link may take less.
    pub offset: usize,
    pub length: usize,
    /// The peer's address for the byte at `offset`, and what `Rdma::rkey` gave for it.
    pub remote: u64,
    pub rkey: u64,
}

pub struct WorkCompletion<'a> {
    pub request: u64,
    pub status: Status,
    pub offset: usize,
    /// What was fetched, unless it went straight into the buffer.
    pub bytes: &'a [u8],
}

pub trait Rdma {
    /// `None` while the link cannot do RDMA.
    fn rdma_caps(&self) -> Option<RdmaCaps>;

    /// This link's rkey in a peer's key. `None` if the link cannot reach that memory, or not with
    /// an atomic. The key's bytes are untrusted.
    fn rkey(&self, key: &TransportKey, for_atomic: bool) -> Option<u64>;

    /// Posts a work request, and returns how many bytes of the buffer that covers. `NO_RESOURCE`
    /// means that the send queue is full.
    ///
    /// # Safety
    /// The buffer stays valid until the completion is reported, or `Platform::wait_for_rdma`
    /// returns.
    unsafe fn post(&self, work: &WorkRequest) -> Result<usize>;

    /// Several frames or work requests may follow. Returns whether the link defers them until
    /// `end_batch`, which comes before the core returns or runs a completion callback.
    fn begin_batch(&self) -> bool;

    fn end_batch(&self);
}

impl Rdma for Never {
    fn rdma_caps(&self) -> Option<RdmaCaps> {
        match *self {}
    }

    fn rkey(&self, _: &TransportKey, _: bool) -> Option<u64> {
        match *self {}
    }

    unsafe fn post(&self, _: &WorkRequest) -> Result<usize> {
        match *self {}
    }

    fn begin_batch(&self) -> bool {
        match *self {}
    }

    fn end_batch(&self) {}
}
