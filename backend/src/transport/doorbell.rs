//! A worker's doorbell: a shared page on which a sender sets the bit of an armed link that has a
//! new frame. It also says whether the worker sleeps, and so needs its eventfd signalled.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use crate::os::events::EventFd;
use crate::os::memory::Mapping;
use crate::os::shared::Shared;

/// Links whose ids are equal modulo this share a bit.
pub const BITS: u64 = 64 * 64;

#[repr(C)]
struct Page {
    /// Which of the words have a bit set.
    summary: AtomicU64,
    sleeping: AtomicU32,
    /// Set before any peer maps the page, and never changed.
    may_sleep: AtomicU32,
    words: [AtomicU64; 64],
}

pub struct Doorbell {
    mapping: Mapping,
    /// Ends the owner's sleep. A peer keeps this descriptor only if the owner may sleep.
    waker: Option<EventFd>,
    /// What local peers map. Only the owner keeps it.
    memory: Shared,
}

impl Doorbell {
    pub fn create(may_sleep: bool) -> io::Result<Doorbell> {
        let (memory, mapping) =
            Shared::create_or_private(c"ferrolane-doorbell", size_of::<Page>())?;
        let doorbell = Doorbell { mapping, waker: Some(EventFd::new()?), memory };
        doorbell.page().may_sleep.store(may_sleep.into(), Relaxed);
        Ok(doorbell)
    }

    pub fn open(memory: &Shared, waker: OwnedFd) -> io::Result<Doorbell> {
        let mapping = memory.map(size_of::<Page>(), true)?;
        let mut doorbell = Doorbell { mapping, waker: None, memory: Shared::Private };
        doorbell.waker = doorbell.may_sleep().then_some(EventFd(waker));
        Ok(doorbell)
    }

    pub fn memory(&self) -> &Shared {
        &self.memory
    }

    pub fn waker(&self) -> &EventFd {
        self.waker.as_ref().expect("a worker's own doorbell has a waker")
    }

    #[inline]
    fn page(&self) -> &Page {
        // SAFETY: the mapping is long enough, and any bytes are valid atomics.
        unsafe { self.mapping.start().cast().as_ref() }
    }

    pub fn may_sleep(&self) -> bool {
        self.page().may_sleep.load(Relaxed) != 0
    }

    pub fn ring(&self, bit: u64) {
        let word = bit % BITS / 64;
        self.page().words[word as usize].fetch_or(1 << (bit % 64), SeqCst);
        self.page().summary.fetch_or(1 << word, SeqCst);
        self.wake();
    }

    /// Ends the owner's sleep, if it is asleep or about to be.
    #[inline]
    pub fn wake(&self) {
        let sleeping = &self.page().sleeping;
        if sleeping.load(SeqCst) != 0
            && sleeping.swap(0, SeqCst) != 0
            && let Some(waker) = &self.waker
        {
            waker.signal();
        }
    }

    pub fn is_sleeping(&self) -> bool {
        self.page().sleeping.load(SeqCst) != 0
    }

    pub fn set_sleeping(&self, sleeping: bool) {
        self.page().sleeping.store(sleeping.into(), SeqCst);
    }

    #[inline]
    pub fn has_rung(&self) -> bool {
        self.page().summary.load(SeqCst) != 0
    }

    /// Clears the bits that are set, and passes on each.
    pub fn take_bits(&self, mut on_bit: impl FnMut(u64)) {
        for word in set_bits(self.page().summary.swap(0, SeqCst)) {
            let bits = self.page().words[word as usize].swap(0, SeqCst);
            for bit in set_bits(bits) {
                on_bit(word * 64 + bit);
            }
        }
    }
}

fn set_bits(word: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros().into())
}
