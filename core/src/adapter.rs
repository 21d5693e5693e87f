//! The seam to a network adapter, which reads and writes a peer's memory while the peer is idle.
//!
//! Such work ends later, and may fail. The platform reports each end with [`on_finished`].

use crate::Status;
pub use crate::protocol::offload::on_finished;

/// What the adapter behind a link can reach.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// The index of the port at this end, and at the other, in each worker's address.
    pub local: u8,
    pub remote: u8,
    pub atomics: bool,
    /// Whether a frame would have to wait now.
    pub is_full: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Read,
    Write,
    /// This and the next work on 8 bytes, and bring back the old value.
    Add(u64),
    CompareSwap {
        expected: u64,
        replacement: u64,
    },
    /// Brings back the 4 bytes that count the peer's calls of `Platform::recall_loans`.
    ReadEpoch,
}

#[derive(Clone, Copy)]
pub struct Work {
    /// Names the work in its report.
    pub ticket: u64,
    pub action: Action,
    /// The request's whole buffer, which is worth registering in one piece.
    pub buffer: *mut [u8],
    /// The part of the buffer that is wanted now. The link may take less.
    pub offset: usize,
    pub length: usize,
    /// The peer's address for the byte at `offset`, and the key to it.
    pub remote: u64,
    pub key: u32,
}

pub struct Finished<'a> {
    pub ticket: u64,
    pub status: Status,
    pub offset: usize,
    /// What was fetched, unless it went straight into the buffer.
    pub bytes: &'a [u8],
}
