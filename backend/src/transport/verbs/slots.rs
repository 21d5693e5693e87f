//! A rail's slots: registered buffers for sends, and for short RDMA operations.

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

    /// Whether a connection that holds this many slots may take another. Some are always left,
    /// since the slots of a dead peer come back only when its QP times out.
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

    /// While this is true, every send that keeps a slot must be signalled. Otherwise idle
    /// connections could hold all slots, with no completion to free them.
    pub fn are_scarce(&self) -> bool {
        self.free.borrow().len() < COUNT / 2
    }
}
