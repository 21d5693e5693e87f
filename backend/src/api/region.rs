//! Memory that peers may access. They may write it at any time, so programs get only atomics.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use ferrolane_core::regions::Rights;

use super::error::explained;
use super::{Context, Error, Result};
use crate::os::memory::Placement;
use crate::worker::context;

const WORD: usize = size_of::<AtomicU64>();

/// What the holder of a region's key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Get.
    Read,
    /// Get, put and atomics.
    ReadWrite,
}

/// Registered memory, which peers reach through its [key](Self::key) and any worker of its context.
///
/// Dropping it ends the key, and cuts short a copy that is under way. It hands out no `&[u8]`,
/// since a peer may write at any time:
///
/// ```compile_fail,E0308
/// fn bytes(region: &ferrolane::Region) -> &[u8] { region }
/// ```
///
/// Puts and gets are plain copies, even those that a thread of this process carries out. One that
/// overlaps another thread's access to the same bytes, where either writes, may see or leave torn
/// data, and is a data race in Rust's memory model. So are concurrent atomics of different widths
/// on one word. Order them by a flush and then a message or an atomic.
pub struct Region(context::Region);

super::opaque_debug!(Region);

impl Region {
    /// Allocates and registers `length` bytes, all zero.
    pub fn new(context: &Context, length: usize, access: Access) -> Result<Region> {
        let rights = if access == Access::Read { Rights::READ } else { Rights::all() };
        let allocate =
            || context::Region::allocate(&context.0, length, Placement::default(), rights);
        explained("making a region", allocate).map(Region)
    }

    /// The bytes to pass to a peer, for [`open_key`](super::Endpoint::open_key) or
    /// `ucp_ep_rkey_unpack`.
    pub fn key(&self) -> Vec<u8> {
        self.0.key().pack().to_vec()
    }

    /// The remote address of its first byte, which a C peer needs beside the key.
    pub fn address(&self) -> u64 {
        self.0.address().addr() as u64
    }

    /// Its length in bytes.
    pub fn length(&self) -> usize {
        self.0.length()
    }

    /// The memory itself, rounded up to whole words.
    pub fn words(&self) -> &[AtomicU64] {
        if self.length() == 0 {
            return &[];
        }
        // SAFETY: the region keeps whole pages mapped, and any bytes are valid atomics.
        unsafe { std::slice::from_raw_parts(self.0.address().cast(), self.length().div_ceil(WORD)) }
    }

    /// Copies out the bytes at `offset`. A put that is under way may show in some and not others.
    pub fn read(&self, offset: usize, mut to: &mut [u8]) -> Result<()> {
        for (word, part) in self.parts("reading a region", offset, to.len())? {
            let here;
            (here, to) = to.split_at_mut(part.len());
            here.copy_from_slice(&word.load(Acquire).to_ne_bytes()[part]);
        }
        Ok(())
    }

    /// Copies bytes in at `offset`.
    pub fn write(&self, offset: usize, mut from: &[u8]) -> Result<()> {
        for (word, part) in self.parts("writing a region", offset, from.len())? {
            let here;
            (here, from) = from.split_at(part.len());
            let merged = |old: u64| {
                let mut bytes = old.to_ne_bytes();
                bytes[part.clone()].copy_from_slice(here);
                u64::from_ne_bytes(bytes)
            };
            if here.len() == WORD {
                word.store(merged(0), Release);
            } else {
                _ = word.fetch_update(AcqRel, Acquire, |old| Some(merged(old)));
            }
        }
        Ok(())
    }

    /// Each word that a range touches, with the range's part of it.
    fn parts(
        &self,
        action: &'static str,
        offset: usize,
        length: usize,
    ) -> Result<impl Iterator<Item = (&AtomicU64, Range<usize>)>> {
        let size = self.length();
        let end = offset.checked_add(length).filter(|&end| end <= size).ok_or_else(|| {
            Error::invalid(action, format_args!("{length} bytes at {offset} do not fit in {size}"))
        })?;
        let words = self.words();
        Ok((offset / WORD..end.div_ceil(WORD)).map(move |index| {
            let start = index * WORD;
            (&words[index], offset.max(start) - start..(end - start).min(WORD))
        }))
    }
}
