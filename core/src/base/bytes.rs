//! Received bytes, and the copies that move them.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::IS_HOST;

/// Bytes that another process can write at any time, such as a frame in shared memory.
///
/// A `&[u8]` would promise the compiler that they stay the same, so they are only ever copied.
#[derive(Clone, Copy)]
pub struct RawBytes<'a>(NonNull<[u8]>, PhantomData<&'a [u8]>);

impl<'a> From<&'a [u8]> for RawBytes<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        RawBytes(bytes.into(), PhantomData)
    }
}

impl<'a> RawBytes<'a> {
    pub const EMPTY: RawBytes<'static> =
        RawBytes(NonNull::slice_from_raw_parts(NonNull::dangling(), 0), PhantomData);

    /// # Safety
    /// The bytes are readable whenever the result is used.
    #[inline(always)]
    pub unsafe fn new(bytes: NonNull<[u8]>) -> Self {
        RawBytes(bytes, PhantomData)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn as_raw(self) -> NonNull<[u8]> {
        self.0
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *const u8 {
        self.0.cast().as_ptr()
    }

    /// The first `length` bytes, or all if there are fewer, and the rest.
    #[inline(always)]
    pub fn split_at(self, length: usize) -> (Self, Self) {
        let (start, length) = (self.0.cast::<u8>(), length.min(self.len()));
        let part = |at, length| RawBytes(NonNull::slice_from_raw_parts(at, length), PhantomData);
        // SAFETY: `length` is at most that of the bytes.
        (part(start, length), part(unsafe { start.add(length) }, self.len() - length))
    }

    /// A copy of the first `N` bytes. The read is not volatile, which would take them one by one.
    #[inline(always)]
    pub fn first_chunk<const N: usize>(self) -> Option<[u8; N]> {
        // SAFETY: that many bytes are readable, and an array of bytes needs no alignment.
        (self.len() >= N).then(|| unsafe { self.0.cast::<[u8; N]>().read() })
    }

    /// Copies all of the bytes to the start of `to`.
    #[inline(always)]
    pub fn copy_to(self, to: &mut [u8]) {
        let to = to[..self.len()].as_mut_ptr();
        // SAFETY: both have this length, and nothing aliases a `&mut`.
        unsafe { to.copy_from_nonoverlapping(self.as_ptr(), self.len()) };
    }

    /// `copy_to` for a payload that has arrived, without a call for the shortest ones.
    #[inline(always)]
    pub(crate) fn receive_into<C: Cpu>(self, to: &mut [u8]) {
        if !self.copy_if_short(to) {
            C::copy_arrived(&mut to[..self.len()], self);
        }
    }

    #[inline(always)]
    fn copy_if_short(self, to: &mut [u8]) -> bool {
        let length = self.len();
        let to = &mut to[..length];
        macro_rules! both_ends {
            ($size:literal) => {{
                self.split_at($size).0.copy_to(to);
                self.split_at(length - $size)
                    .1
                    .split_at($size)
                    .0
                    .copy_to(&mut to[length - $size..]);
            }};
        }
        match length {
            // Firmware has no room for so much code.
            _ if !IS_HOST => return false,
            8..=16 => both_ends!(8),
            65.. => return false,
            // Open ranges show the compiler that a bounded length never needs the call.
            33.. => both_ends!(32),
            17.. => both_ends!(16),
            4.. => both_ends!(4),
            2.. => both_ends!(2),
            1 => self.split_at(1).0.copy_to(to),
            0 => {}
        }
        true
    }
}

/// `copy_from_slice` to the start of `to`, without a call for the shortest messages.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    if !RawBytes::from(from).copy_if_short(to) {
        RawBytes::from(from).copy_to(to);
    }
}

/// What a platform can do faster with its processor's own instructions.
pub trait Cpu {
    /// Copies a payload, which may lie in another core's cache. Both have the same length.
    #[inline(always)]
    fn copy_arrived(to: &mut [u8], from: RawBytes<'_>) {
        from.copy_to(to);
    }

    /// Copies part of a message of `total` bytes, if one of that length has a faster way.
    fn copy_large(_to: &mut [u8], _from: RawBytes<'_>, _total: usize) -> bool {
        false
    }
}

/// Stores an aligned word in one piece, because programs poll such words. It declines all else.
///
/// # Safety
/// `to` has room for the bytes.
#[inline(always)]
pub(crate) unsafe fn store_word(to: *mut u8, bytes: RawBytes<'_>) -> bool {
    // SAFETY: `to` has room for the bytes, and the alignment is checked.
    unsafe {
        match (bytes.len(), bytes.first_chunk(), bytes.first_chunk()) {
            (8, Some(word), _) if to.cast::<u64>().is_aligned() => {
                to.cast::<u64>().write_volatile(u64::from_ne_bytes(word))
            }
            (4, _, Some(word)) if to.cast::<u32>().is_aligned() => {
                to.cast::<u32>().write_volatile(u32::from_ne_bytes(word))
            }
            _ => return false,
        }
    }
    true
}
