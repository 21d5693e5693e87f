//! The caller's memory, in each of the shapes that a datatype can give it.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr::NonNull;

use super::callout::{self, Callouts, Notify, Pack, Unpack};
use super::peek::{At, Peek, field};
use super::{Cpu, RawBytes, Result, Status, copy};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Segment {
    pub start: *mut u8,
    pub length: usize,
}

/// Where a buffer lies. The CPU copies only through the `host_` methods, which depend on this.
#[derive(Clone, Copy, PartialEq)]
enum MemoryType {
    Host,
}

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
        finish: Notify,
    },
    Unpacked {
        state: *mut c_void,
        unpack: Unpack,
        finish: Notify,
    },
}

/// Every constructor's promise holds until the operation that got the buffer has ended.
#[derive(Clone, Copy)]
pub struct Buffer {
    shape: Shape,
    memory: MemoryType,
    length: usize,
}

impl Buffer {
    pub const EMPTY: Buffer = Buffer::host(Shape::Contiguous(core::ptr::null_mut()), 0);

    #[inline(always)]
    const fn host(shape: Shape, length: usize) -> Buffer {
        Buffer { shape, memory: MemoryType::Host, length }
    }

    /// # Safety
    /// `length` bytes at `start` are readable for a send and writable for a receive.
    #[inline]
    pub unsafe fn contiguous(start: *mut u8, length: usize) -> Buffer {
        Buffer::host(Shape::Contiguous(start), length)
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
        Ok(Buffer::host(shape, length.ok_or(Status::INVALID_PARAM)?))
    }

    /// # Safety
    /// Both functions accept `state`. The operation calls `finish` once, even if it is refused.
    pub unsafe fn packed(state: *mut c_void, length: usize, pack: Pack, finish: Notify) -> Buffer {
        Buffer::host(Shape::Packed { state, pack, finish }, length)
    }

    /// # Safety
    /// As for `packed`.
    pub unsafe fn unpacked(
        state: *mut c_void,
        length: usize,
        unpack: Unpack,
        finish: Notify,
    ) -> Buffer {
        Buffer::host(Shape::Unpacked { state, unpack, finish }, length)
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

    /// The address of a contiguous buffer that the CPU may copy.
    #[inline]
    pub(crate) fn host_start(&self) -> Option<*mut u8> {
        match (self.shape, self.memory) {
            (Shape::Contiguous(start), MemoryType::Host) => Some(start),
            _ => None,
        }
    }

    /// The bytes of such a buffer, for a send.
    #[inline]
    pub(crate) fn host_bytes(&self) -> Option<&[u8]> {
        let start = NonNull::new(self.host_start()?).unwrap_or(NonNull::dangling());
        // SAFETY: `contiguous` requires this many readable bytes while the operation runs.
        Some(unsafe { core::slice::from_raw_parts(start.as_ptr(), self.length) })
    }

    /// The longest contiguous run at `offset`. Generic buffers have none.
    #[inline]
    pub(crate) fn host_run_at(&mut self, offset: usize) -> Option<NonNull<[u8]>> {
        let MemoryType::Host = self.memory;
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
    pub(crate) fn pack(&mut self, callouts: &Callouts, offset: usize, to: &mut [u8]) -> usize {
        if let Shape::Packed { state, pack, .. } = self.shape {
            // SAFETY: `packed` requires the function to accept this state.
            return unsafe { callouts.pack(pack, state, offset, to) };
        }
        let mut done = 0;
        while done < to.len()
            && let Some(run) = self.host_run_at(offset + done)
        {
            let length = run.len().min(to.len() - done);
            // SAFETY: the run is part of a send's buffer, which its constructor requires to be
            // readable.
            copy(&mut to[done..], &unsafe { run.as_ref() }[..length]);
            done += length;
        }
        done
    }

    /// Stores `from` at `offset` if the buffer is contiguous and has room. Returns whether it has.
    #[inline(always)]
    pub(crate) fn host_store<C: Cpu>(&self, offset: usize, from: RawBytes<'_>) -> bool {
        let Some(start) = self.host_start() else { return false };
        if !self.has_room(offset, from.len()) {
            return false;
        }
        if !from.is_empty() {
            // SAFETY: the range is inside a receive's buffer, which `contiguous` requires to be
            // writable.
            from.receive_into::<C>(unsafe {
                core::slice::from_raw_parts_mut(start.add(offset), from.len())
            });
        }
        true
    }

    #[inline(always)]
    fn has_room(&self, offset: usize, length: usize) -> bool {
        offset <= self.length && length <= self.length - offset
    }

    /// Stores `from` at `offset`. What does not fit is an error, and nothing is stored then.
    #[inline(never)]
    pub(crate) fn unpack<C: Cpu>(
        &mut self,
        callouts: &Callouts,
        mut offset: usize,
        mut from: RawBytes<'_>,
    ) -> Result {
        if !self.has_room(offset, from.len()) {
            return Err(Status::MESSAGE_TRUNCATED);
        }
        while !from.is_empty() {
            if let Shape::Unpacked { state, unpack, .. } = self.shape {
                // SAFETY: `unpacked` requires the function to accept this state.
                return unsafe { callouts.unpack(unpack, state, offset, from) };
            }
            let mut run = self.host_run_at(offset).ok_or(Status::INVALID_PARAM)?;
            let (now, later) = from.split_at(run.len());
            // SAFETY: the run is part of a receive's buffer, which its constructor requires to be
            // writable.
            now.receive_into::<C>(unsafe { run.as_mut() });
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
            // SAFETY: the constructor requires the function to accept this state, once.
            unsafe { callout::finish_datatype(finish, state) };
        }
    }

    pub(crate) fn inspect_length(buffer: At<Buffer>, memory: &impl Peek) -> usize {
        field!(buffer, Buffer, length).get(memory)
    }
}
