//! The caller's memory, in each of the shapes that a datatype can give it.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr::NonNull;

use crate::link::{copy, copy_arrived};
use crate::{Platform, Result, Status};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Segment {
    pub start: *mut u8,
    pub length: usize,
}

pub type Pack = unsafe extern "C" fn(*mut c_void, usize, *mut c_void, usize) -> usize;
pub type Unpack = unsafe extern "C" fn(*mut c_void, usize, *const c_void, usize) -> Status;
pub type Finish = unsafe extern "C" fn(*mut c_void);

#[derive(Clone, Copy)]
enum Shape {
    Contiguous(*mut u8),
    /// `current` starts at offset `passed`, and `first` is there to go back to.
    Segments {
        first: *const Segment,
        current: *const Segment,
        passed: usize,
    },
    Packed {
        state: *mut c_void,
        pack: Pack,
        finish: Finish,
    },
    Unpacked {
        state: *mut c_void,
        unpack: Unpack,
        finish: Finish,
    },
}

/// Every constructor's promise holds until the operation that got the buffer has ended.
#[derive(Clone, Copy)]
pub struct Buffer {
    shape: Shape,
    pub(crate) length: usize,
}

impl Buffer {
    pub const EMPTY: Buffer = Buffer { shape: Shape::Contiguous(core::ptr::null_mut()), length: 0 };

    /// # Safety
    /// `length` bytes at `start` are readable for a send and writable for a receive.
    #[inline]
    pub unsafe fn contiguous(start: *mut u8, length: usize) -> Buffer {
        Buffer { shape: Shape::Contiguous(start), length }
    }

    /// # Safety
    /// The list stays as it is, and each segment is valid as for `contiguous`.
    pub unsafe fn segments(list: &[Segment]) -> Result<Buffer> {
        let length = list.iter().try_fold(0, |sum: usize, segment| sum.checked_add(segment.length));
        let shape = match list {
            [] => return Ok(Buffer::EMPTY),
            [only] => Shape::Contiguous(only.start),
            _ => Shape::Segments { first: list.as_ptr(), current: list.as_ptr(), passed: 0 },
        };
        Ok(Buffer { shape, length: length.ok_or(Status::INVALID_PARAM)? })
    }

    /// # Safety
    /// Both functions accept `state`. The operation calls `finish` once, even if it is refused.
    pub unsafe fn packed(state: *mut c_void, length: usize, pack: Pack, finish: Finish) -> Buffer {
        Buffer { shape: Shape::Packed { state, pack, finish }, length }
    }

    /// # Safety
    /// As for `packed`.
    pub unsafe fn unpacked(
        state: *mut c_void,
        length: usize,
        unpack: Unpack,
        finish: Finish,
    ) -> Buffer {
        Buffer { shape: Shape::Unpacked { state, unpack, finish }, length }
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// Whether using the buffer runs the caller's code.
    #[inline]
    pub(crate) fn is_generic(&self) -> bool {
        matches!(self.shape, Shape::Packed { .. } | Shape::Unpacked { .. })
    }

    #[inline]
    pub(crate) fn start(&self) -> Option<*mut u8> {
        if let Shape::Contiguous(start) = self.shape { Some(start) } else { None }
    }

    /// The bytes of a contiguous buffer for a send.
    #[inline]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        let start = NonNull::new(self.start()?).unwrap_or(NonNull::dangling());
        // SAFETY: promised to the constructor.
        Some(unsafe { core::slice::from_raw_parts(start.as_ptr(), self.length) })
    }

    /// The longest contiguous run at `offset`. Generic buffers have none.
    #[inline]
    pub(crate) fn run_at(&mut self, offset: usize) -> Option<NonNull<[u8]>> {
        let left = self.length.checked_sub(offset).filter(|&left| left > 0)?;
        let (start, length) = match &mut self.shape {
            Shape::Contiguous(start) => (start.wrapping_add(offset), left),
            Shape::Segments { first, current, passed } => {
                if offset < *passed {
                    (*current, *passed) = (*first, 0);
                }
                loop {
                    // SAFETY: `offset` is below the sum of the lengths, so the list has not ended.
                    let segment = unsafe { current.read() };
                    let inside = offset - *passed;
                    if inside < segment.length {
                        break (segment.start.wrapping_add(inside), segment.length - inside);
                    }
                    (*current, *passed) = (current.wrapping_add(1), *passed + segment.length);
                }
            }
            Shape::Packed { .. } | Shape::Unpacked { .. } => return None,
        };
        Some(NonNull::slice_from_raw_parts(NonNull::new(start)?, length))
    }

    /// Fills `to` from `offset` on, and returns how much. Only a generic buffer stops short.
    pub(crate) fn pack(&mut self, offset: usize, to: &mut [u8]) -> usize {
        if let Shape::Packed { state, pack, .. } = self.shape {
            // SAFETY: promised to the constructor.
            return unsafe { pack(state, offset, to.as_mut_ptr().cast(), to.len()) }.min(to.len());
        }
        let mut done = 0;
        while let Some(run) = self.run_at(offset + done).filter(|_| done < to.len()) {
            let length = run.len().min(to.len() - done);
            // SAFETY: the run is readable, as promised to the constructor.
            copy(&mut to[done..], &unsafe { run.as_ref() }[..length]);
            done += length;
        }
        done
    }

    /// Stores `from` at `offset`. What does not fit is an error, and nothing is stored then.
    #[inline(always)]
    pub(crate) fn unpack<P: Platform>(&mut self, offset: usize, from: &[u8]) -> Result {
        if offset > self.length || from.len() > self.length - offset {
            return Err(Status::MESSAGE_TRUNCATED);
        }
        match self.shape {
            _ if from.is_empty() => {}
            Shape::Contiguous(start) => {
                // SAFETY: the range is inside the buffer, which is writable.
                let to = unsafe { core::slice::from_raw_parts_mut(start.add(offset), from.len()) };
                copy_arrived::<P>(to, from);
            }
            _ => return self.scatter(offset, from),
        }
        Ok(())
    }

    #[inline(never)]
    fn scatter(&mut self, mut offset: usize, mut from: &[u8]) -> Result {
        if let Shape::Unpacked { state, unpack, .. } = self.shape {
            // SAFETY: promised to the constructor.
            let status = unsafe { unpack(state, offset, from.as_ptr().cast(), from.len()) };
            return status.result().map_err(|status| Status::final_from(status.0));
        }
        while !from.is_empty() {
            let mut run = self.run_at(offset).ok_or(Status::INVALID_PARAM)?;
            let (now, later) = from.split_at(run.len().min(from.len()));
            // SAFETY: the run is writable, as promised to the constructor.
            copy(unsafe { run.as_mut() }, now);
            (offset, from) = (offset + now.len(), later);
        }
        Ok(())
    }

    /// Ends the use of a buffer. Operations do this themselves.
    #[inline]
    pub fn finish(self) {
        if let Shape::Packed { state, finish, .. } | Shape::Unpacked { state, finish, .. } =
            self.shape
        {
            // SAFETY: promised to the constructor.
            unsafe { finish(state) };
        }
    }
}
