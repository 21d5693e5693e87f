//! Work requests for a send queue, alone and in chains.

use std::mem::zeroed;
use std::ptr::with_exposed_provenance;

use super::Destination;
use super::abi::*;
use super::queue_pair::QUEUE_KEY;

pub(super) const MOST_INLINE: usize = 256;
const LONGEST: usize = 16;
/// The NIC should be sending these while the next are copied.
const MOST_MESSAGE_BYTES: usize = 30 << 10;

/// A work request for the send queue.
pub struct Send(pub(super) ibv_send_wr, pub(super) ibv_sge);

impl Send {
    /// Without `bytes`, it is a message of no length.
    #[inline(always)]
    pub fn message() -> Send {
        // SAFETY: all zero is valid for both.
        let mut send = unsafe { Send(zeroed(), zeroed()) };
        send.0.opcode = IBV_WR_SEND;
        send
    }

    pub fn datagram(to: &Destination) -> Send {
        let mut send = Send::message();
        send.0.wr.ud =
            wr_ud { ah: to.handle.as_ptr(), remote_qpn: to.queue_pair, remote_qkey: QUEUE_KEY };
        send
    }

    pub fn transfer(is_write: bool, remote_addr: u64, rkey: u32) -> Send {
        let mut send = Send::message();
        send.0.opcode = if is_write { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ };
        send.0.wr.rdma = wr_rdma { remote_addr, rkey };
        send
    }

    /// A write of nothing, which the peer's NIC acknowledges without looking at a key.
    pub fn probe() -> Send {
        Send::transfer(true, 0, 0)
    }

    /// Adds `operand`, or with a `replacement` compares with it.
    pub fn atomic(remote_addr: u64, rkey: u32, operand: u64, replacement: Option<u64>) -> Send {
        let mut send = Send::message();
        send.0.opcode =
            replacement.map_or(IBV_WR_ATOMIC_FETCH_AND_ADD, |_| IBV_WR_ATOMIC_CMP_AND_SWP);
        send.0.wr.atomic =
            wr_atomic { remote_addr, compare_add: operand, swap: replacement.unwrap_or(0), rkey };
        send
    }

    /// Without a key, the bytes go inline: they are copied while the request is posted.
    #[inline(always)]
    pub fn bytes(mut self, start: *const u8, length: usize, key: Option<u32>) -> Send {
        let addr = start.expose_provenance() as u64;
        self.1 = ibv_sge { addr, length: length as u32, lkey: key.unwrap_or(0) };
        self.0.num_sge = 1;
        if key.is_none() {
            self.0.send_flags |= IBV_SEND_INLINE;
        }
        self
    }

    /// Only a `signalled` request completes unless it fails, and it then stands for earlier ones.
    #[inline(always)]
    pub fn named(mut self, id: u64, signalled: bool) -> Send {
        self.0.wr_id = id;
        if signalled {
            self.0.send_flags |= IBV_SEND_SIGNALED;
        }
        self
    }

    #[inline(always)]
    pub fn is_inline(&self) -> bool {
        self.0.send_flags & IBV_SEND_INLINE != 0
    }
}

/// Requests that wait to be posted together, which rings the NIC's doorbell once.
pub struct Chain {
    requests: Vec<Send>,
    /// The inline bytes of each, since their owner does not wait for the posting.
    inline: Vec<[u8; MOST_INLINE]>,
    message_bytes: usize,
}

impl Chain {
    pub fn new() -> Chain {
        let (requests, inline) = (Vec::with_capacity(LONGEST), vec![[0; MOST_INLINE]; LONGEST]);
        Chain { requests, inline, message_bytes: 0 }
    }

    /// Returns whether the chain must be posted now.
    ///
    /// # Safety
    /// Bytes that go inline can be read.
    #[inline]
    pub unsafe fn add(&mut self, mut send: Send) -> bool {
        let length = send.1.length as usize;
        if send.is_inline() {
            assert!(self.requests.len() < LONGEST && length <= MOST_INLINE);
            // SAFETY: the bytes are readable, and the room is that long. No reference to the other
            // rooms is made, as requests point to them.
            unsafe {
                let room = self.inline.as_mut_ptr().add(self.requests.len()).cast::<u8>();
                room.copy_from_nonoverlapping(
                    with_exposed_provenance(send.1.addr as usize),
                    length,
                );
                send.1.addr = room.expose_provenance() as u64;
            }
        }
        if send.0.opcode == IBV_WR_SEND {
            self.message_bytes += length;
        }
        self.requests.push(send);
        self.requests.len() == LONGEST || self.message_bytes >= MOST_MESSAGE_BYTES
    }

    /// Passes the requests to `post`, if there are any, and forgets them.
    #[inline]
    pub fn drain(&mut self, post: impl FnOnce(&mut [Send])) {
        if !self.requests.is_empty() {
            post(&mut self.requests);
            self.requests.clear();
            self.message_bytes = 0;
        }
    }
}
