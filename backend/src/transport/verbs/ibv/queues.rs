//! Completion queues and shared receive queues.

use std::io;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::RawFd;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use super::abi::*;
use super::{Device, made, succeeded};
use crate::os::set_nonblocking;

/// How many completions are taken, or receives posted, in one call.
const BATCH: usize = 16;

/// The fields that are valid even after an error.
#[derive(Clone, Copy)]
pub struct Completion {
    pub id: u64,
    pub status: u32,
    pub queue_pair: u32,
    /// Zero after an error.
    pub length: usize,
}

/// A completion queue, with the channel on which it wakes a sleeper.
pub struct CompletionQueue {
    pub(super) queue: *mut ibv_cq,
    channel: NonNull<ibv_comp_channel>,
    pub capacity: usize,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for CompletionQueue {}
// SAFETY: as above.
unsafe impl Sync for CompletionQueue {}

impl CompletionQueue {
    pub fn new(device: &Arc<Device>, wanted: usize) -> io::Result<CompletionQueue> {
        let (library, context) = (device.library, device.context.as_ptr());
        let capacity = wanted.min(device.limits.max_cqe as usize);
        // SAFETY: the context is open, and the channel is its own.
        unsafe {
            let channel = made((library.create_comp_channel)(context))?;
            let mut this =
                CompletionQueue { queue: null_mut(), channel, capacity, device: device.clone() };
            set_nonblocking(this.fd())?;
            let queue =
                (library.create_cq)(context, capacity as i32, null_mut(), channel.as_ptr(), 0);
            this.queue = made(queue)?.as_ptr();
            Ok(this)
        }
    }

    pub fn fd(&self) -> RawFd {
        // SAFETY: the channel is live.
        unsafe { (*self.channel.as_ptr()).fd }
    }

    /// Passes on one batch. Returns whether it was full, so that there may be more.
    #[inline]
    pub fn poll(&self, mut on_completion: impl FnMut(Completion)) -> bool {
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; BATCH];
        let (queue, list) = (self.queue, batch.as_mut_ptr().cast());
        // SAFETY: the queue and its context are live, and the list has room for a batch.
        let count = unsafe { ((*(*queue).context).ops.poll_cq)(queue, BATCH as i32, list) };
        for entry in batch[..count.max(0) as usize].iter().map(MaybeUninit::as_ptr) {
            // SAFETY: the provider has written these fields, and the length unless it failed.
            on_completion(unsafe {
                let status = (*entry).status;
                let failed = status != IBV_WC_SUCCESS;
                let is_receive = !failed && (*entry).opcode & IBV_WC_RECV != 0;
                let length = if is_receive { (*entry).byte_len as usize } else { 0 };
                Completion { id: (*entry).wr_id, status, queue_pair: (*entry).qp_num, length }
            });
        }
        count == BATCH as i32
    }

    /// Takes the channel's events, so that it is not readable.
    pub fn silence(&self) {
        let (library, mut queue, mut context) = (self.device.library, null_mut(), null_mut());
        // SAFETY: the channel is live, and each event is acknowledged as verbs demands.
        unsafe {
            while (library.get_cq_event)(self.channel.as_ptr(), &mut queue, &mut context) == 0 {
                (library.ack_cq_events)(queue, 1);
            }
        }
    }

    /// Has the next completion make the channel readable. Earlier ones must be polled after this.
    pub fn arm(&self) -> bool {
        // SAFETY: the queue and its context are live.
        unsafe { ((*(*self.queue).context).ops.req_notify_cq)(self.queue, 0) == 0 }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs have kept the queue until now.
        unsafe {
            if !self.queue.is_null() {
                (self.device.library.destroy_cq)(self.queue);
            }
            (self.device.library.destroy_comp_channel)(self.channel.as_ptr());
        }
    }
}

pub struct ReceiveQueue {
    pub(super) queue: NonNull<ibv_srq>,
    pub capacity: usize,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for ReceiveQueue {}
// SAFETY: as above.
unsafe impl Sync for ReceiveQueue {}

impl ReceiveQueue {
    pub fn new(device: &Arc<Device>, wanted: usize) -> io::Result<ReceiveQueue> {
        let capacity = wanted.min(device.limits.max_srq_wr as usize);
        // SAFETY: all zero is valid.
        let mut wish: ibv_srq_init_attr = unsafe { zeroed() };
        (wish.attr.max_wr, wish.attr.max_sge) = (capacity as u32, 1);
        // SAFETY: the domain is live.
        let queue = made(unsafe { (device.library.create_srq)(device.domain, &mut wish) })?;
        Ok(ReceiveQueue { queue, capacity, device: device.clone() })
    }

    /// Posts buffers with their keys, in chains. A buffer's address is its completion's id.
    ///
    /// # Safety
    /// Each buffer has room for `length` bytes, and is left alone until it completes.
    pub unsafe fn post(
        &self,
        buffers: impl Iterator<Item = (NonNull<u8>, u32)>,
        length: usize,
    ) -> io::Result<()> {
        let mut buffers = buffers.peekable();
        while buffers.peek().is_some() {
            // SAFETY: all zero is valid for both, the chain stays inside the arrays, and the
            // caller vouches for the buffers.
            unsafe {
                let mut storage: ([ibv_recv_wr; BATCH], [ibv_sge; BATCH]) = zeroed();
                let (chain, parts) = (storage.0.as_mut_ptr(), storage.1.as_mut_ptr());
                for (index, (buffer, lkey)) in buffers.by_ref().take(BATCH).enumerate() {
                    let (addr, sg_list) =
                        (buffer.as_ptr().expose_provenance() as u64, parts.add(index));
                    *sg_list = ibv_sge { addr, length: length as u32, lkey };
                    *chain.add(index) =
                        ibv_recv_wr { wr_id: addr, next: null_mut(), sg_list, num_sge: 1 };
                    if index > 0 {
                        (*chain.add(index - 1)).next = chain.add(index);
                    }
                }
                let queue = self.queue.as_ptr();
                succeeded(((*(*queue).context).ops.post_srq_recv)(queue, chain, &mut null_mut()))?;
            }
        }
        Ok(())
    }
}

impl Drop for ReceiveQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs have kept the queue until now.
        unsafe { (self.device.library.destroy_srq)(self.queue.as_ptr()) };
    }
}
