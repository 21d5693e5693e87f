//! Registered buffers for what a worker sends through one port, and for short reads.

use std::cell::RefCell;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use super::BUFFER;
use super::ibv::{Device, Pinned};

const COUNT: usize = 64;

pub type Slot = NonNull<u8>;

pub struct Slots {
    memory: Pinned,
    free: RefCell<Vec<Slot>>,
}

impl Slots {
    pub fn new(device: &Arc<Device>) -> io::Result<Slots> {
        let memory = Pinned::new(device, COUNT * BUFFER + size_of::<u32>())?;
        let free = RefCell::new((0..COUNT).map(|index| memory.at(index * BUFFER)).collect());
        Ok(Slots { memory, free })
    }

    pub fn key(&self) -> u32 {
        self.memory.registration.local_key
    }

    /// A word for reads whose result nobody wants.
    pub fn sink(&self) -> NonNull<u8> {
        self.memory.at(COUNT * BUFFER)
    }

    /// Whether a connection that holds this many may take another. It always leaves some, since a
    /// dead peer's slots come back only when the adapter gives up.
    #[inline]
    pub fn can_spare(&self, held: usize) -> bool {
        held < 2 * self.free.borrow().len()
    }

    pub fn take(&self) -> Option<Slot> {
        self.free.borrow_mut().pop()
    }

    pub fn give(&self, slot: Slot) {
        self.free.borrow_mut().push(slot);
    }

    /// While this holds, every send that keeps a slot must be signalled. Otherwise idle lanes could
    /// hold all slots and never hear that they are free.
    pub fn are_scarce(&self) -> bool {
        self.free.borrow().len() < COUNT / 2
    }
}
