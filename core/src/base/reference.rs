//! Pointers to objects that never move.
//!
//! In a debug build, the word before a pooled object or a block holds its generation, which changes
//! when the object is freed. A [`Ref`] remembers the generation and panics if it no longer matches.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::ops::Deref;
use core::ptr::NonNull;

use super::{Result, Source, Status};

/// A pointer to an object of a worker. It must not be used after that object has been freed.
#[repr(C)]
pub struct Ref<T> {
    object: NonNull<T>,
    /// Odd, unlike the link of a free slot. Zero for an object that has no generation.
    #[cfg(debug_assertions)]
    generation: usize,
}

impl<T> Ref<T> {
    /// # Safety
    /// The object stays valid and in place for as long as any copy of the result is used.
    #[inline]
    pub unsafe fn from_raw(object: NonNull<T>) -> Self {
        Ref {
            object,
            #[cfg(debug_assertions)]
            generation: 0,
        }
    }

    /// `from_raw` for a pooled object or a block, which keeps the check of its generation.
    ///
    /// # Safety
    /// As for `from_raw`, and the object came from a `Pool` or from `Blocks`.
    #[inline]
    pub(crate) unsafe fn from_slot(object: NonNull<T>) -> Self {
        Ref {
            object,
            // SAFETY: both allocators put a word before each object.
            #[cfg(debug_assertions)]
            generation: unsafe { object.cast::<usize>().sub(1).read() },
        }
    }

    /// Starts a new generation, so that older references to this place panic.
    ///
    /// # Safety
    /// As for `from_slot`, and the caller owns the slot.
    #[inline]
    pub(super) unsafe fn renew(object: NonNull<T>) -> Self {
        #[cfg(debug_assertions)]
        {
            use core::sync::atomic::{AtomicUsize, Ordering};
            static NEXT: AtomicUsize = AtomicUsize::new(1);
            // SAFETY: the word before the object is part of the caller's slot.
            unsafe { object.cast::<usize>().sub(1).write(NEXT.fetch_add(2, Ordering::Relaxed)) };
        }
        // SAFETY: the caller's object is in a slot.
        unsafe { Self::from_slot(object) }
    }

    #[inline]
    pub fn as_raw(self) -> NonNull<T> {
        self.object
    }

    #[inline(always)]
    pub(super) fn assert_live(&self) {
        #[cfg(debug_assertions)]
        if self.generation != 0 {
            // SAFETY: only `from_slot` sets a generation, and its object has a word before it.
            let current = unsafe { self.object.cast::<usize>().sub(1).read() };
            assert!(current == self.generation, "a freed {} is used", core::any::type_name::<T>());
        }
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.assert_live();
        // SAFETY: no `Ref` is used after its object is freed, which `Worker::new` requires.
        unsafe { self.object.as_ref() }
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
        self.object == other.object
    }
}

/// The last work of an object whose parts point back at it. `Drop` cannot do that work, since its
/// `&mut self` must not be aliased.
pub trait Shutdown {
    /// # Safety
    /// The object is dropped next, and no call on it is running.
    unsafe fn shut_down(&self);
}

/// A value that never moves, so that its parts may point at it.
pub struct Owned<T: Shutdown> {
    value: NonNull<T>,
    source: &'static dyn Source,
}

impl<T: Shutdown> Owned<T> {
    /// `make` is told where the value will be.
    pub(crate) fn new(
        source: &'static dyn Source,
        make: impl FnOnce(NonNull<T>) -> T,
    ) -> Result<Self> {
        let place = source.take(Layout::new::<T>()).ok_or(Status::NO_MEMORY)?.cast::<T>();
        // SAFETY: the chunk has the layout of a `T`.
        unsafe { place.write(make(place)) };
        // A pointer to a part can then be widened to the whole again.
        place.as_ptr().expose_provenance();
        Ok(Owned { value: place, source })
    }

    /// Drops the value, and runs `wait` after its shutdown, while its memory is still there.
    pub fn drop_after(self, wait: impl FnOnce()) {
        // SAFETY: the `Owned` is consumed, and not dropped.
        unsafe { core::mem::ManuallyDrop::new(self).end(wait) };
    }

    /// # Safety
    /// It is called once, and the value is not used afterwards.
    unsafe fn end(&self, wait: impl FnOnce()) {
        // SAFETY: `new` took the chunk with this layout. Its owner ends, so no call on it runs.
        unsafe {
            self.value.as_ref().shut_down();
            wait();
            self.value.drop_in_place();
            self.source.give(self.value.cast(), Layout::new::<T>());
        }
    }

    /// Gives up ownership, for a C handle.
    pub fn into_ref(self) -> Ref<T> {
        // SAFETY: nothing drops the value until `from_ref` takes it back.
        unsafe { Ref::from_raw(core::mem::ManuallyDrop::new(self).value) }
    }

    /// # Safety
    /// `value` came from `into_ref` on a value of this source, and is taken back once.
    pub unsafe fn from_ref(value: Ref<T>, source: &'static dyn Source) -> Self {
        Owned { value: value.as_raw(), source }
    }
}

impl<T: Shutdown> Deref for Owned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `new` wrote the value, which lives until `drop`.
        unsafe { self.value.as_ref() }
    }
}

impl<T: Shutdown> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `drop_after`, the only other caller, prevents this drop.
        unsafe { self.end(|| {}) };
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::{Owned, Shutdown};
    use crate::base::testing::heap;

    struct Value<'a>(&'a Cell<u32>);

    impl Shutdown for Value<'_> {
        unsafe fn shut_down(&self) {
            self.0.set(self.0.get() + 1);
        }
    }

    #[test]
    fn a_wait_comes_after_the_shutdown_and_before_the_memory_goes() {
        let (heap, shutdowns, seen) = (heap(), Cell::new(0), Cell::new(None));
        let owned = Owned::new(heap, |_| Value(&shutdowns)).unwrap();
        owned.drop_after(|| seen.set(Some((shutdowns.get(), heap.chunks.get()))));
        assert_eq!((seen.get(), shutdowns.get(), heap.chunks.get()), (Some((1, 1)), 1, 0));
    }
}
