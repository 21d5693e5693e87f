//! Single values and slices that own their chunk.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::{Ref, Source};
use crate::{Result, Status};

pub(crate) struct Array<T: Copy> {
    items: NonNull<[T]>,
    source: &'static dyn Source,
}

impl<T: Copy> Array<T> {
    pub fn empty(source: &'static dyn Source) -> Self {
        Array { items: NonNull::slice_from_raw_parts(NonNull::dangling(), 0), source }
    }

    pub fn filled(source: &'static dyn Source, length: usize, value: T) -> Result<Self> {
        let layout = Layout::array::<T>(length).map_err(|_| Status::NO_MEMORY)?;
        let start = source.take(layout).ok_or(Status::NO_MEMORY)?.cast::<T>();
        for index in 0..length {
            // SAFETY: the chunk has room for `length` items.
            unsafe { start.add(index).write(value) };
        }
        Ok(Array { items: NonNull::slice_from_raw_parts(start, length), source })
    }

    pub fn source(&self) -> &'static dyn Source {
        self.source
    }
}

impl<T: Copy> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the items are initialised and owned by `self`.
        unsafe { self.items.as_ref() }
    }
}

impl<T: Copy> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the items are initialised and owned by `self`.
        unsafe { self.items.as_mut() }
    }
}

impl<T: Copy> Drop for Array<T> {
    fn drop(&mut self) {
        if !self.is_empty() {
            // SAFETY: `filled` took the chunk with this layout.
            unsafe { self.source.give(self.items.cast(), Layout::for_value(&**self)) };
        }
    }
}

/// A value that never moves, so that its parts may point at it.
pub struct Owned<T> {
    value: NonNull<T>,
    source: &'static dyn Source,
}

impl<T> Owned<T> {
    pub(crate) fn new(source: &'static dyn Source, make: impl FnOnce() -> T) -> Result<Self> {
        let place = source.take(Layout::new::<T>()).ok_or(Status::NO_MEMORY)?.cast::<T>();
        // SAFETY: the chunk fits a `T`.
        unsafe { place.write(make()) };
        Ok(Owned { value: place, source })
    }

    /// Gives up ownership, for a C handle.
    pub fn into_ref(self) -> Ref<T> {
        // SAFETY: the value now lives until `from_ref` takes it back.
        unsafe { Ref::from_raw(core::mem::ManuallyDrop::new(self).value) }
    }

    /// # Safety
    /// `value` came from `into_ref` on a value of this source, and is taken back once.
    pub unsafe fn from_ref(value: Ref<T>, source: &'static dyn Source) -> Self {
        Owned { value: value.as_raw(), source }
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value lives until `drop`.
        unsafe { self.value.as_ref() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` took the chunk with this layout and wrote the value.
        unsafe {
            self.value.drop_in_place();
            self.source.give(self.value.cast(), Layout::new::<T>());
        }
    }
}
