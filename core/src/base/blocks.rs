//! Blocks: a header of type `H` with room for bytes behind it.
//!
//! They come in four sizes to each doubling, so a message takes little more than its own length.
//! Free ones are cached up to a limit. The word before a block's data points back at the block,
//! since the program holds only the data.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

use super::peek::{At, Peek, field};
use super::{Buffer, Cpu, Hook, Hooked, IS_HOST, List, RawBytes, Ref, Result, Source, Status};

/// The hook for the allocator's own lists. The user has hook 0, and on a host also hook 2.
const OWNED: usize = 1;
const HOOKS: usize = 2 + IS_HOST as usize;

const SMALLEST_BITS: u32 = 8;
/// Firmware has one size to each doubling, which its arena can reuse best.
const STEP_BITS: u32 = if IS_HOST { 2 } else { 0 };
/// Up to 1 MiB.
const CLASSES: usize = (12 << STEP_BITS) + 1;
const BACK_POINTER: usize = size_of::<usize>();
/// The room for the generation, before the block.
const PREFIX: usize = if cfg!(debug_assertions) { size_of::<u64>() } else { 0 };

/// In a debug build, the length of a free block.
const FREED: usize = usize::MAX;

pub struct Block<H> {
    hooks: [Hook<Self>; HOOKS],
    data: Cell<NonNull<u8>>,
    filled: Cell<usize>,
    size: usize,
    header: H,
}

impl<H> Hooked for Block<H> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<H> Deref for Block<H> {
    type Target = H;

    #[inline(always)]
    fn deref(&self) -> &H {
        &self.header
    }
}

impl<H> Block<H> {
    /// # Safety
    /// `data` was handed out for a block of this type, which has not been freed.
    pub unsafe fn from_data(data: NonNull<u8>) -> Ref<Self> {
        // SAFETY: `expose` wrote the block's address there.
        unsafe { Ref::from_slot(data.sub(BACK_POINTER).cast::<NonNull<Self>>().read_unaligned()) }
    }

    /// The address of the data, for a program that will hand it back.
    pub(crate) fn expose(block: Ref<Self>) -> NonNull<u8> {
        let data = block.data.get();
        // SAFETY: a block has room for the pointer before its data, and bytes that were skipped
        // since then are not needed again.
        unsafe { data.sub(BACK_POINTER).cast::<NonNull<Self>>().write_unaligned(block.as_raw()) };
        data
    }

    /// The memory that the block takes, with its header.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// What was appended and not skipped.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: `append` wrote that many bytes there.
        unsafe { core::slice::from_raw_parts(self.data.get().as_ptr(), self.filled.get()) }
    }

    /// Returns false if the block has no room for all of `bytes`.
    #[inline]
    pub(crate) fn append<C: Cpu>(&self, bytes: RawBytes<'_>) -> bool {
        if bytes.len() > self.room() {
            return false;
        }
        // SAFETY: the block has room behind the filled part, which is all that is ever borrowed.
        bytes.receive_into::<C>(unsafe {
            core::slice::from_raw_parts_mut(
                self.data.get().add(self.filled.get()).as_ptr(),
                bytes.len(),
            )
        });
        self.filled.set(self.filled.get() + bytes.len());
        true
    }

    #[inline]
    fn room(&self) -> usize {
        let used = self.data.get().addr().get() - core::ptr::from_ref(self).addr();
        self.size - used - self.filled.get()
    }

    /// The first `length` bytes of an empty block as a receive's buffer. They count as filled.
    ///
    /// # Safety
    /// The block is read only after that receive has succeeded, and freed only after it has ended.
    pub(crate) unsafe fn as_buffer(&self, length: usize) -> Buffer {
        assert!(length <= self.room());
        self.filled.set(length);
        // SAFETY: the block has that much room, and outlives the receive.
        unsafe { Buffer::contiguous(self.data.get().as_ptr(), length) }
    }

    pub(crate) fn skip(&self, length: usize) {
        let length = length.min(self.filled.get());
        // SAFETY: the new start is within the filled part.
        self.data.set(unsafe { self.data.get().add(length) });
        self.filled.set(self.filled.get() - length);
    }

    pub(crate) fn hooks_at(block: At<Self>) -> At<[Hook<Self>; HOOKS]> {
        field!(block, Self, hooks)
    }

    /// The header of another thread's block, and how many bytes it holds.
    pub(crate) fn inspect(block: At<Self>, memory: &impl Peek) -> (At<H>, usize) {
        (field!(block, Self, header), field!(block, Self, filled).get(memory))
    }
}

pub(crate) struct Blocks<H> {
    free: [List<Block<H>, OWNED>; CLASSES],
    /// So that blocks which the program never released go with the worker.
    live: List<Block<H>, OWNED>,
    cache_room: Cell<usize>,
    source: &'static dyn Source,
}

impl<H> Blocks<H> {
    const OVERHEAD: usize = size_of::<Block<H>>() + BACK_POINTER;

    /// Keeps up to `cache` bytes of free blocks.
    pub fn new(source: &'static dyn Source, cache: usize) -> Self {
        const { assert!(!core::mem::needs_drop::<H>()) };
        let free = [const { List::new() }; CLASSES];
        Blocks { free, live: List::new(), cache_room: Cell::new(cache), source }
    }

    /// The class of the smallest block of at least this size, and that block's size if it has one.
    #[inline]
    fn class_of(size: usize) -> (usize, usize) {
        let last = size.max(1 << SMALLEST_BITS) - 1;
        let shift = last.ilog2() - STEP_BITS;
        let steps = (last >> shift) + 1;
        let class = ((shift + STEP_BITS + 1 - SMALLEST_BITS) << STEP_BITS) as usize + steps
            - (2 << STEP_BITS);
        (class, if class < CLASSES { steps << shift } else { size })
    }

    fn layout(size: usize) -> Option<Layout> {
        Layout::from_size_align(size.checked_add(PREFIX)?, align_of::<Block<H>>()).ok()
    }

    /// The most memory that `take` needs for this room and alignment.
    pub fn most_size(room: usize, alignment: usize) -> Option<usize> {
        let needed = room.checked_add(Self::OVERHEAD + alignment.max(8) - 1)?;
        needed.max(1 << SMALLEST_BITS).checked_next_power_of_two()
    }

    /// An empty block with `room` bytes for data, at an address aligned as asked.
    #[inline]
    pub fn take(
        &self,
        room: usize,
        alignment: usize,
        header: impl FnOnce() -> H,
    ) -> Result<Ref<Block<H>>> {
        // A block and its header are both multiples of a pointer's size.
        let padding = alignment.saturating_sub(BACK_POINTER);
        let needed = room.checked_add(Self::OVERHEAD + padding).ok_or(Status::NO_MEMORY)?;
        let (class, size) = Self::class_of(needed);
        let place = match self.free.get(class).and_then(List::last) {
            Some(cached) => {
                self.free[class].remove(cached);
                self.cache_room.set(self.cache_room.get() + size);
                cached.as_raw()
            }
            None => {
                let chunk = Self::layout(size).and_then(|layout| self.source.take(layout));
                // SAFETY: the layout includes the prefix.
                unsafe { chunk.ok_or(Status::NO_MEMORY)?.add(PREFIX).cast() }
            }
        };
        // SAFETY: nobody else has the place, which has room for the header, the padding and the
        // data.
        let block = unsafe {
            let data = place.cast::<u8>().add(Self::OVERHEAD);
            place.write(Block {
                hooks: [const { Hook::new() }; HOOKS],
                data: Cell::new(data.add(data.addr().get().wrapping_neg() & (alignment - 1))),
                filled: Cell::new(0),
                size,
                header: header(),
            });
            Ref::renew(place)
        };
        self.live.push(block);
        Ok(block)
    }

    pub fn in_use(&self) -> usize {
        self.live.iter().count()
    }

    /// # Safety
    /// The block came from `take`, and is not used again.
    #[inline]
    pub unsafe fn give(&self, block: Ref<Block<H>>) {
        debug_assert!(!block.hook(0).is_linked(), "a block is freed while it is in a queue");
        debug_assert!(block.filled.replace(FREED) != FREED, "a block is freed twice");
        self.live.remove(block);
        // SAFETY: the caller has handed the block back.
        let block = unsafe { Ref::renew(block.as_raw()) };
        let room = self.cache_room.get().checked_sub(block.size);
        match (self.free.get(Self::class_of(block.size).0), room) {
            (Some(free), Some(room)) => {
                self.cache_room.set(room);
                free.push(block);
            }
            // SAFETY: the block is on no list, and not used again.
            _ => unsafe { self.deallocate(block) },
        }
    }

    /// # Safety
    /// The block came from `take`, and is not used again.
    unsafe fn deallocate(&self, block: Ref<Block<H>>) {
        if let Some(layout) = Self::layout(block.size) {
            // SAFETY: `take` got the chunk with this layout, and put the block behind the prefix.
            unsafe { self.source.give(block.as_raw().cast::<u8>().sub(PREFIX), layout) };
        }
    }
}

impl<H> Drop for Blocks<H> {
    fn drop(&mut self) {
        for list in self.free.iter().chain([&self.live]) {
            while let Some(block) = list.pop() {
                // SAFETY: no block outlives its allocator.
                unsafe { self.deallocate(block) };
            }
        }
    }
}
