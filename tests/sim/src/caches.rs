//! Memory that two cores reach through write-back caches which know nothing of each other.
//!
//! Each core works on a copy of its own. Lines move when a hook says so, and also at random: a dirty
//! one may be evicted at any moment, and a clean one fetched again.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;

use crate::rng::Rng;

/// That of a Cortex-M7, so a line of the ring is two of these.
const LINE: usize = 32;
type Line = [u8; LINE];

pub struct Caches {
    memory: RefCell<Vec<Line>>,
    copies: [Box<[Cell<Line>]>; 2],
    /// What each copy held when its lines last moved, to tell which are dirty.
    settled: [RefCell<Vec<Line>>; 2],
}

impl Caches {
    /// The memory and both caches start with rubbish of their own.
    pub fn new(bytes: usize, rng: &Rng) -> Caches {
        let rubbish = |lines| -> Vec<Line> {
            (0..lines).map(|_| std::array::from_fn(|_| rng.pick(&[0, 0xa5, 0xd9, 7]))).collect()
        };
        let caches = Caches {
            memory: rubbish(bytes / LINE).into(),
            copies: [0, 1].map(|_| vec![Cell::default(); bytes / LINE + 2].into()),
            settled: [0, 1].map(|_| rubbish(bytes / LINE).into()),
        };
        for core in [0, 1] {
            for (index, &line) in caches.settled[core].borrow().iter().enumerate() {
                caches.line(core, index).set(line);
            }
        }
        caches
    }

    /// The memory as a core sees it, at a multiple of 64.
    pub fn view(&self, core: usize) -> NonNull<[u8]> {
        let start = NonNull::from(&*self.copies[core]).cast::<u8>();
        // SAFETY: the copy has two lines more than the memory.
        let aligned = unsafe { start.add(start.align_offset(2 * LINE)) };
        NonNull::slice_from_raw_parts(aligned, self.memory.borrow().len() * LINE)
    }

    fn line(&self, core: usize, index: usize) -> &Cell<Line> {
        assert!(index < self.memory.borrow().len());
        // SAFETY: the view has that line, and lies in cells.
        unsafe { self.view(core).cast::<Cell<Line>>().add(index).as_ref() }
    }

    /// The lines that a hook was given, which must be whole.
    pub fn lines(&self, core: usize, range: NonNull<[u8]>) -> Range<usize> {
        let offset = range.addr().get() - self.view(core).addr().get();
        assert_eq!((offset % 64, range.len() % 64), (0, 0));
        offset / LINE..(offset + range.len()) / LINE
    }

    fn is_dirty(&self, core: usize, index: usize) -> bool {
        self.line(core, index).get() != self.settled[core].borrow()[index]
    }

    pub fn clean(&self, core: usize, index: usize) {
        if self.is_dirty(core, index) {
            let line = self.line(core, index).get();
            self.memory.borrow_mut()[index] = line;
            self.settled[core].borrow_mut()[index] = line;
        }
    }

    /// What the core has written there and not cleaned is lost.
    pub fn invalidate(&self, core: usize, index: usize) {
        let line = self.memory.borrow()[index];
        self.line(core, index).set(line);
        self.settled[core].borrow_mut()[index] = line;
    }

    pub fn evict_any(&self, core: usize, rng: &Rng) {
        let index = rng.below(self.memory.borrow().len());
        self.clean(core, index);
        self.invalidate(core, index);
    }

    /// A reset empties the cache.
    pub fn reset(&self, core: usize) {
        let lines = self.memory.borrow().len();
        (0..lines).for_each(|index| self.invalidate(core, index));
    }
}
