//! A slice that owns its chunk.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::{Result, Source, Status};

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
