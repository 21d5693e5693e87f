//! The buffers that all lanes of a worker on one port receive into.
//!
//! Each lane has a share: its window of frames, and a few for bare prefixes. The queue holds as many
//! buffers as all shares together, so a sender with a credit never finds it empty. Shares start
//! small and grow only for lanes that ran out of credits.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrolane_core::wire::LONGEST_HEADER;

use super::ibv::{Device, Pinned, ReceiveQueue};
use super::{BUFFER, PREFIX};
use crate::transport::COMMON_FRAGMENT;

pub const WIDEST_WINDOW: usize = 128;
const FIRST_WINDOW: usize = 16;
const NARROWEST_WINDOW: usize = 8;
/// Three grants of credit can be on their way, and a farewell.
const BARE_PREFIXES: usize = 4;
/// Once shares add up to this, new windows are narrow and none grows.
const PLENTY: usize = 2048;
pub const MOST_BUFFERS: usize = 8192;
/// A buffer's key lies behind the room for a frame, so that its address is enough to post it.
const ROOM: usize = BUFFER - size_of::<u32>();
const _: () = assert!(PREFIX + LONGEST_HEADER + COMMON_FRAGMENT <= ROOM);

#[derive(Default)]
struct Stock {
    chunks: Vec<Pinned>,
    buffers: usize,
    promised: usize,
}

pub struct Receives {
    pub queue: Arc<ReceiveQueue>,
    stock: Mutex<Stock>,
    device: Arc<Device>,
}

/// A lane's claim on buffers.
pub struct Share {
    receives: Arc<Receives>,
    pub window: usize,
}

impl Receives {
    pub fn new(device: &Arc<Device>, most: usize) -> io::Result<Arc<Receives>> {
        let queue = ReceiveQueue::new(device, most)?.into();
        Ok(Receives { queue, stock: Mutex::default(), device: device.clone() }.into())
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Beyond the queue's capacity shares overlap, and the adapters retry if it ever runs empty.
    fn promise(&self, stock: &mut Stock, more: usize) -> io::Result<()> {
        let missing =
            (stock.promised + more).min(self.queue.capacity).saturating_sub(stock.buffers);
        if missing > 0 {
            let chunk = Pinned::new(&self.device, missing * BUFFER)?;
            let buffers: Vec<_> = (0..missing).map(|index| chunk.at(index * BUFFER)).collect();
            let key = chunk.registration.local_key;
            stock.chunks.push(chunk);
            stock.buffers += missing;
            // SAFETY: the buffers are new, aligned and that long.
            unsafe {
                buffers.iter().for_each(|buffer| buffer.add(ROOM).cast().write(key));
                self.post(buffers.into_iter())?;
            }
        }
        stock.promised += more;
        Ok(())
    }

    pub fn share(self: &Arc<Self>) -> io::Result<Share> {
        let mut stock = self.stock();
        let window = if stock.promised < PLENTY { FIRST_WINDOW } else { NARROWEST_WINDOW };
        self.promise(&mut stock, window + BARE_PREFIXES)?;
        Ok(Share { receives: self.clone(), window })
    }

    /// # Safety
    /// The buffers are from this queue's completions, and nobody reads them any more.
    pub unsafe fn post(&self, buffers: impl Iterator<Item = NonNull<u8>>) -> io::Result<()> {
        // SAFETY: promised by the caller, and `promise` wrote the keys.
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
        let mut stock = self.receives.stock();
        if stock.promised + more > PLENTY || self.receives.promise(&mut stock, more).is_err() {
            return 0;
        }
        self.window += more;
        more
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.receives.stock().promised -= self.window + BARE_PREFIXES;
    }
}
