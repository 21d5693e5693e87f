//! The shared receive queue (SRQ) of a worker on one port, and its buffers.
//!
//! Each connection has a share of the buffers: its window of frames, and a few for control
//! messages. The SRQ holds as many buffers as all shares together, so a sender with a credit never
//! finds it empty. Shares start small, and grow only for connections that ran out of credits.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard};

use ferrolane_core::wire::LONGEST_HEADER;

use super::ibv::{Device, Pinned, ReceiveQueue};
use super::{BUFFER, PREFIX};
use crate::os::locked;
use crate::transport::COMMON_FRAGMENT;

pub const WIDEST_WINDOW: usize = 128;
const FIRST_WINDOW: usize = 16;
const NARROWEST_WINDOW: usize = 8;
/// Three credit messages and a disconnect message can be under way at once.
const CONTROL_BUFFERS: usize = 4;
/// Once shares add up to this, new windows are narrow and none grows.
const SOFT_LIMIT: usize = 2048;
pub const MOST_BUFFERS: usize = 8192;
/// A buffer's lkey is stored behind the room for a frame, so its address is enough to post it.
const ROOM: usize = BUFFER - size_of::<u32>();
const _: () = assert!(PREFIX + LONGEST_HEADER + COMMON_FRAGMENT <= ROOM);

#[derive(Default)]
struct Pool {
    chunks: Vec<Pinned>,
    buffers: usize,
    reserved: usize,
}

pub struct Receives {
    pub queue: Arc<ReceiveQueue>,
    pool: Mutex<Pool>,
    device: Arc<Device>,
}

/// A connection's share of the buffers.
pub struct Share {
    receives: Arc<Receives>,
    pub window: usize,
}

impl Receives {
    pub fn new(device: &Arc<Device>, most: usize) -> io::Result<Arc<Receives>> {
        let queue = ReceiveQueue::new(device, most)?.into();
        Ok(Receives { queue, pool: Mutex::default(), device: device.clone() }.into())
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        locked(&self.pool)
    }

    /// Posts buffers for `more`. Beyond the SRQ's capacity shares overlap, and RNR retries cover
    /// the rest.
    fn reserve(&self, pool: &mut Pool, more: usize) -> io::Result<()> {
        let missing = (pool.reserved + more).min(self.queue.capacity).saturating_sub(pool.buffers);
        if missing > 0 {
            let chunk = Pinned::new(&self.device, missing * BUFFER)?;
            let buffers: Vec<_> = (0..missing).map(|index| chunk.at(index * BUFFER)).collect();
            let key = chunk.registration.local_key;
            pool.chunks.push(chunk);
            pool.buffers += missing;
            // SAFETY: the buffers are new, aligned and that long.
            unsafe {
                for buffer in &buffers {
                    buffer.add(ROOM).cast().write(key);
                }
                self.post(buffers.into_iter())?;
            }
        }
        pool.reserved += more;
        Ok(())
    }

    pub fn share(self: &Arc<Self>) -> io::Result<Share> {
        let mut pool = self.pool();
        let window = if pool.reserved < SOFT_LIMIT { FIRST_WINDOW } else { NARROWEST_WINDOW };
        self.reserve(&mut pool, window + CONTROL_BUFFERS)?;
        Ok(Share { receives: self.clone(), window })
    }

    /// # Safety
    /// The buffers are from this queue's completions, and nobody reads them any more.
    pub unsafe fn post(&self, buffers: impl Iterator<Item = NonNull<u8>>) -> io::Result<()> {
        // SAFETY: the buffers are this queue's and unused, and `reserve` wrote an lkey behind each.
        unsafe { self.queue.post(buffers.map(|at| (at, at.add(ROOM).cast().read())), ROOM) }
    }
}

impl Share {
    /// Doubles the window if there is memory for that, and returns by how much it grew.
    pub fn widen(&mut self) -> usize {
        let more = self.window;
        if 2 * more > WIDEST_WINDOW {
            return 0;
        }
        let mut pool = self.receives.pool();
        if pool.reserved + more > SOFT_LIMIT || self.receives.reserve(&mut pool, more).is_err() {
            return 0;
        }
        self.window += more;
        more
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.receives.pool().reserved -= self.window + CONTROL_BUFFERS;
    }
}
