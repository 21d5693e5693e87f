//! Pools of objects that never move.
//!
//! A slot that has held a `T` holds a valid `T` until the pool is dropped. The C API relies on that
//! to tolerate a request that is freed twice.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::iter::successors;
use core::ptr::NonNull;

use super::callout::Extension;
use super::peek::{At, LONGEST_WALK, Peek, field};
use super::{Ref, Result, Source, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolView {
    pub in_use: usize,
    pub slots: usize,
}

struct Chunk {
    older: Option<NonNull<Chunk>>,
    layout: Layout,
    slots: usize,
    used: usize,
}

type FreeLink<T> = Option<NonNull<T>>;

const ALIGNMENT: usize = 16;
const CHUNK_HEADER: usize = size_of::<Chunk>().next_multiple_of(ALIGNMENT);
const LARGEST_CHUNK: usize = 64 << 10;

pub(crate) struct Pool<T> {
    free: Cell<FreeLink<T>>,
    newest: Cell<Option<NonNull<Chunk>>>,
    is_fixed: Cell<bool>,
    extension: Extension,
    source: &'static dyn Source,
}

impl<T> Pool<T> {
    /// A slot has a word for the free list or the generation, then the object, then the extension.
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
        // SAFETY: a free slot has a link and a valid object, which `give` requires to be unused.
        unsafe {
            self.free.set(Self::link(object).read());
            *object.as_ptr() = make();
            Ok(Ref::renew(object))
        }
    }

    /// # Safety
    /// `object` came from `take` on this pool, and is not given twice. Its slot may be
    /// overwritten by the next `take`, so no borrow of it lasts until then.
    #[inline]
    pub unsafe fn give(&self, object: Ref<T>) {
        object.assert_live();
        // SAFETY: every object of a pool has a link before it.
        unsafe { Self::link(object.as_raw()).write(self.free.replace(Some(object.as_raw()))) };
    }

    /// The use of another thread's pool.
    pub fn inspect(pool: At<Self>, memory: &impl Peek) -> PoolView {
        let older = |&chunk: &At<Chunk>| field!(chunk, Chunk, older).pointer(memory);
        let (mut used, mut slots) = (0_usize, 0_usize);
        for chunk in
            successors(field!(pool, Self, newest).pointer(memory), older).take(LONGEST_WALK)
        {
            used = used.saturating_add(field!(chunk, Chunk, used).get(memory));
            slots = slots.saturating_add(field!(chunk, Chunk, slots).get(memory));
        }
        let next = |object: &At<T>| {
            object.offset::<usize>(size_of::<usize>().wrapping_neg()).pointer(memory)
        };
        let free = successors(field!(pool, Self, free).pointer(memory), next);
        PoolView { in_use: used - free.take(used.min(16 * LONGEST_WALK)).count(), slots }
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

    /// # Safety
    /// The object is in a slot.
    #[inline]
    unsafe fn link(object: NonNull<T>) -> NonNull<FreeLink<T>> {
        // SAFETY: a slot has a word before its object.
        unsafe { object.cast::<FreeLink<T>>().sub(1) }
    }

    fn stride(&self) -> Option<usize> {
        self.extension.size.checked_next_multiple_of(ALIGNMENT)?.checked_add(Self::OBJECT_END)
    }

    /// # Safety
    /// `index` is below the chunk's count of slots.
    unsafe fn object_at(chunk: NonNull<Chunk>, index: usize, stride: usize) -> NonNull<T> {
        let offset = CHUNK_HEADER + index * stride + Self::OBJECT_END - size_of::<T>();
        // SAFETY: a chunk has room for every slot below its count.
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
            self.extension.init(object.add(1).as_ptr().cast());
            Ok(Ref::renew(object))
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
                    self.extension.clean_up(object.add(1).as_ptr().cast());
                    object.drop_in_place();
                }
                self.source.give(chunk.cast(), layout);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use core::ffi::c_void;
    use core::sync::atomic::{AtomicUsize, Ordering};
    use std::rc::Rc;
    use std::vec::Vec;

    use super::{Extension, Pool, Ref, Status};
    use crate::base::testing::{for_seeds, heap};

    #[test]
    fn a_pool_keeps_objects_apart_and_drops_each_once() {
        for_seeds(10, |below| {
            let (heap, shared) = (heap(), Rc::new(()));
            let (pool, mut taken) = (Pool::new(heap, Extension::default()), Vec::new());
            for number in 0..3000_usize {
                heap.is_dry.set(below(3) == 0);
                if below(5) < 2 && !taken.is_empty() {
                    let (object, number): (Ref<(usize, Rc<()>)>, _) =
                        taken.swap_remove(below(taken.len()));
                    assert_eq!(object.0, number);
                    // SAFETY: the object is from this pool, and this was the last copy.
                    unsafe { pool.give(object) };
                    continue;
                }
                let had_free = pool.has_free();
                match pool.take(|| (number, shared.clone())) {
                    Ok(object) => taken.push((object, number)),
                    Err(status) => {
                        assert!(status == Status::NO_MEMORY && heap.is_dry.get() && !had_free)
                    }
                }
            }
            assert_eq!(pool.in_use(), taken.len());
            drop(pool);
            assert_eq!((heap.chunks.get(), Rc::strong_count(&shared)), (0, 1));
        });
    }

    #[test]
    fn an_extension_is_set_up_once_and_survives_reuse() {
        static LIVE: AtomicUsize = AtomicUsize::new(0);
        const SIZE: usize = 40;
        unsafe extern "C" fn init(extension: *mut c_void) {
            LIVE.fetch_add(1, Ordering::Relaxed);
            // SAFETY: the pool passes that many bytes.
            unsafe { extension.write_bytes(7, SIZE) };
        }
        extern "C" fn cleanup(_: *mut c_void) {
            LIVE.fetch_sub(1, Ordering::Relaxed);
        }
        // SAFETY: the functions keep within the size.
        let pool = Pool::new(heap(), unsafe { Extension::new(SIZE, Some(init), Some(cleanup)) });
        for _ in 0..2 {
            let objects: Vec<_> = (0..50).map(|_| pool.take(|| [u64::MAX; 3]).unwrap()).collect();
            for object in objects {
                // SAFETY: the extension follows its object.
                let extension = unsafe { object.as_raw().add(1).cast::<[u8; SIZE]>().as_ref() };
                assert_eq!((extension, extension.as_ptr().addr() % 16), (&[7; SIZE], 0));
                assert_eq!(*object, [u64::MAX; 3]);
                // SAFETY: the object is from this pool, and this was the last copy.
                unsafe { pool.give(object) };
            }
            assert_eq!(LIVE.load(Ordering::Relaxed), 50);
        }
        drop(pool);
        assert_eq!(LIVE.load(Ordering::Relaxed), 0);
    }

    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "only a debug build has generations")]
    fn a_freed_ref_panics_even_after_its_slot_is_reused() {
        let pool = Pool::new(heap(), Extension::default());
        let panics = |object: Ref<u64>| {
            let read = std::panic::catch_unwind(core::panic::AssertUnwindSafe(|| *object));
            read.is_err_and(|text| {
                text.downcast_ref() == Some(&std::string::String::from("a freed u64 is used"))
            })
        };
        let old = pool.take(|| 1).unwrap();
        assert!(!panics(old));
        // SAFETY: the object is from this pool. Its later uses panic before they read it.
        unsafe { pool.give(old) };
        assert!(panics(old));
        let new = pool.take(|| 2).unwrap();
        assert!(new == old && panics(old) && *new == 2);
    }
}
