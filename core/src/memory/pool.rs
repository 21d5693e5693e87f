//! Pools of objects that never move.
//!
//! A slot that has held a `T` holds a valid `T` until the pool is dropped, so a stale [`Ref`] reads
//! an old or a new object, never freed memory. Objects change through `Cell`s only.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ffi::c_void;
use core::iter::successors;
use core::ops::Deref;
use core::ptr::NonNull;

use super::Source;
use crate::{Result, Status};

/// A pointer to an object of a worker. It must not outlive that worker.
pub struct Ref<T>(NonNull<T>);

impl<T> Ref<T> {
    /// # Safety
    /// The object stays valid and in place for as long as any copy of the result is used.
    #[inline]
    pub unsafe fn from_raw(object: NonNull<T>) -> Self {
        Ref(object)
    }

    #[inline]
    pub fn as_raw(self) -> NonNull<T> {
        self.0
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: promised by whoever made the reference.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

impl<T> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Bytes of the caller's that follow each object and survive its reuse.
#[derive(Clone, Copy, Default)]
pub struct Extension {
    size: usize,
    init: Option<unsafe extern "C" fn(*mut c_void)>,
    cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Extension {
    /// # Safety
    /// Both functions accept the address of `size` writable bytes. Each runs once per slot.
    pub unsafe fn new(
        size: usize,
        init: Option<unsafe extern "C" fn(*mut c_void)>,
        cleanup: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Self {
        Extension { size, init, cleanup }
    }
}

pub(crate) struct Chunk {
    pub older: Option<NonNull<Chunk>>,
    layout: Layout,
    pub slots: usize,
    pub used: usize,
}

type FreeLink<T> = Option<NonNull<T>>;

const ALIGNMENT: usize = 16;
const CHUNK_HEADER: usize = size_of::<Chunk>().next_multiple_of(ALIGNMENT);
const LARGEST_CHUNK: usize = 64 << 10;

pub(crate) struct Pool<T> {
    pub free: Cell<FreeLink<T>>,
    pub newest: Cell<Option<NonNull<Chunk>>>,
    is_fixed: Cell<bool>,
    extension: Extension,
    source: &'static dyn Source,
}

impl<T> Pool<T> {
    /// A slot is a free-list link, the object, and the aligned extension right behind it.
    const OBJECT_END: usize = (size_of::<u64>() + size_of::<T>()).next_multiple_of(ALIGNMENT);

    pub fn new(source: &'static dyn Source, extension: Extension) -> Self {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        let (free, newest) = (Cell::new(None), Cell::new(None));
        Pool { free, newest, is_fixed: Cell::new(false), extension, source }
    }

    /// Gives a new pool all the slots that it will ever have.
    pub fn fix(&self, slots: usize) -> Result {
        self.is_fixed.set(true);
        self.stride().and_then(|stride| self.add_chunk(slots, stride)).ok_or(Status::NO_MEMORY)?;
        Ok(())
    }

    /// What `fix` takes from the source, if an extension has `extra` bytes.
    pub const fn fixed_size(slots: usize, extra: usize) -> usize {
        CHUNK_HEADER + slots * (Self::OBJECT_END + extra.next_multiple_of(ALIGNMENT))
    }

    #[inline(always)]
    pub fn take(&self, make: impl FnOnce() -> T) -> Result<Ref<T>> {
        let Some(object) = self.free.get() else { return self.take_fresh(make()) };
        // SAFETY: a free slot has a link and a valid object, which nobody has borrowed.
        unsafe {
            self.free.set(Self::link(object).read());
            *object.as_ptr() = make();
        }
        Ok(Ref(object))
    }

    /// `object` came from this pool, and is given once per `take`.
    #[inline]
    pub fn give(&self, object: Ref<T>) {
        // SAFETY: every object of a pool has a link before it.
        unsafe { Self::link(object.0).write(self.free.replace(Some(object.0))) };
    }

    /// How many objects are taken. It walks the pool, so that taking need not count.
    pub fn in_use(&self) -> usize {
        // SAFETY: chunks live as long as the pool, and a free slot has a link.
        unsafe {
            let chunks = successors(self.newest.get(), |chunk| chunk.as_ref().older);
            let free = successors(self.free.get(), |&object| Self::link(object).read());
            chunks.map(|chunk| chunk.as_ref().used).sum::<usize>() - free.count()
        }
    }

    /// Returns whether the next `take` is sure to succeed.
    pub fn reserve(&self) -> bool {
        self.has_free() || self.stride().and_then(|stride| self.chunk_with_room(stride)).is_some()
    }

    pub fn has_free(&self) -> bool {
        self.free.get().is_some()
    }

    #[inline]
    unsafe fn link(object: NonNull<T>) -> NonNull<FreeLink<T>> {
        // SAFETY: the caller passes an object in a slot.
        unsafe { object.cast::<FreeLink<T>>().sub(1) }
    }

    fn stride(&self) -> Option<usize> {
        self.extension.size.checked_next_multiple_of(ALIGNMENT)?.checked_add(Self::OBJECT_END)
    }

    unsafe fn object_at(chunk: NonNull<Chunk>, index: usize, stride: usize) -> NonNull<T> {
        let offset = CHUNK_HEADER + index * stride + Self::OBJECT_END - size_of::<T>();
        // SAFETY: the caller passes an index below the chunk's slot count.
        unsafe { chunk.byte_add(offset).cast() }
    }

    #[cold]
    fn take_fresh(&self, value: T) -> Result<Ref<T>> {
        let stride = self.stride().ok_or(Status::NO_MEMORY)?;
        let chunk = self.chunk_with_room(stride).ok_or(Status::NO_MEMORY)?.as_ptr();
        // SAFETY: the chunk is ours and has an unused slot. The pool is consistent before `init`,
        // which may take from it again.
        unsafe {
            let object = Self::object_at(NonNull::new_unchecked(chunk), (*chunk).used, stride);
            (*chunk).used += 1;
            object.write(value);
            if let Some(init) = self.extension.init {
                init(object.add(1).as_ptr().cast());
            }
            Ok(Ref(object))
        }
    }

    fn chunk_with_room(&self, stride: usize) -> Option<NonNull<Chunk>> {
        let older = self.newest.get();
        // SAFETY: chunks live as long as the pool.
        let (used, slots) =
            older.map_or((0, 0), |c| unsafe { (c.as_ref().used, c.as_ref().slots) });
        if used < slots {
            return older;
        }
        if self.is_fixed.get() {
            return None;
        }
        self.add_chunk((2 * slots).min(LARGEST_CHUNK / stride).max(1), stride)
    }

    fn add_chunk(&self, slots: usize, stride: usize) -> Option<NonNull<Chunk>> {
        let older = self.newest.get();
        let size = slots.checked_mul(stride)?.checked_add(CHUNK_HEADER)?;
        let layout = Layout::from_size_align(size, ALIGNMENT).ok()?;
        let chunk = self.source.take(layout)?.cast::<Chunk>();
        // SAFETY: the chunk starts with room for its header.
        unsafe { chunk.write(Chunk { older, layout, slots, used: 0 }) };
        self.newest.set(Some(chunk));
        Some(chunk)
    }
}

impl<T> Drop for Pool<T> {
    fn drop(&mut self) {
        let Some(stride) = self.stride() else { return };
        while let Some(chunk) = self.newest.get() {
            // SAFETY: the chunk is ours, and its first `used` slots hold objects.
            unsafe {
                let Chunk { older, layout, used, .. } = chunk.read();
                self.newest.set(older);
                for object in (0..used).map(|index| Self::object_at(chunk, index, stride)) {
                    if let Some(cleanup) = self.extension.cleanup {
                        cleanup(object.add(1).as_ptr().cast());
                    }
                    object.drop_in_place();
                }
                self.source.give(chunk.cast(), layout);
            }
        }
    }
}
