//! A frame that stays in the ring while later ones come and go.
#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use super::{LINE, Shared, Storage, lines_for};

const COUNT_BITS: u32 = 12;

/// The lines of a pinned frame.
#[derive(Clone, Copy)]
pub struct Pin {
    pub first: u32,
    pub count: u32,
}

impl Pin {
    pub(super) fn word(self) -> u32 {
        self.first << COUNT_BITS | self.count
    }

    /// A word that names no lines of the ring is no pin.
    pub(super) fn of(word: u32, lines: u32) -> Option<Pin> {
        let pin = Pin { first: word >> COUNT_BITS, count: word % (1 << COUNT_BITS) };
        (pin.count > 0 && pin.first + pin.count <= lines).then_some(pin)
    }
}

/// What the reader of a [`Pinnable`] ring tells its writer.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    pub consumed: AtomicU32,
    pub pin: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct Pinnable(Shared);

impl Pinnable {
    /// # Safety
    /// As for `Shared::new`.
    pub unsafe fn new(start: NonNull<u8>, bytes: usize, counters: NonNull<Counters>) -> Self {
        // SAFETY: the caller's memory is as `Shared::new` requires, and `consumed` is the first of
        // the counters.
        Pinnable(unsafe { Shared::new(start, bytes, counters.cast()) })
    }

    fn counters(&self) -> &Counters {
        // SAFETY: `new` made the pointer from one to all of the counters.
        unsafe { self.0.consumed.cast().as_ref() }
    }

    /// Whether frames of up to `longest` bytes always get past a pin. One may have to step over the
    /// pin and the ring's end, each with the lines before it, while a quarter is still unreported.
    pub fn suits_pins(&self, longest: usize) -> bool {
        let taken = lines_for(longest + LINE);
        taken < 1 << COUNT_BITS && 4 * taken <= self.lines() / 4 * 3
    }

    /// The lines of a frame, if it lies in this ring.
    pub fn locate(&self, frame: NonNull<[u8]>) -> Option<Pin> {
        let offset = frame.addr().get().wrapping_sub(self.0.start.addr().get());
        (offset < self.lines() as usize * LINE).then(|| Pin {
            first: (offset / LINE) as u32,
            count: (offset % LINE + frame.len()).div_ceil(LINE) as u32,
        })
    }
}

impl Storage for Pinnable {
    const CAN_PIN: bool = true;

    #[inline]
    fn lines(&self) -> u32 {
        self.0.lines()
    }

    #[inline]
    fn load_header(&self, line: u32, order: Ordering) -> u32 {
        self.0.load_header(line, order)
    }

    #[inline]
    fn store_header(&self, line: u32, header: u32, order: Ordering) {
        self.0.store_header(line, header, order);
    }

    #[inline]
    fn load_consumed(&self, order: Ordering) -> u32 {
        self.0.load_consumed(order)
    }

    #[inline]
    fn store_consumed(&self, position: u32, order: Ordering) {
        self.0.store_consumed(position, order);
    }

    #[inline]
    fn body(&self, line: u32) -> NonNull<u8> {
        self.0.body(line)
    }

    #[inline]
    fn load_pin(&self, order: Ordering) -> u32 {
        self.counters().pin.load(order)
    }

    #[inline]
    fn store_pin(&self, pin: u32, order: Ordering) {
        self.counters().pin.store(pin, order);
    }
}
