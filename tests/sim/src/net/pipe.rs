//! One direction of a connection: frames that take time to arrive, in a limited space.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use ferrolane_core::Millis;
use ferrolane_core::shm::ControlBlock;

use crate::solo::Frame;
use crate::world::World;

pub struct Pipe {
    travelling: RefCell<VecDeque<(Millis, Frame)>>,
    capacity: usize,
    used: Cell<usize>,
    latency: usize,
    last_due: Cell<Millis>,
    is_cut: Cell<bool>,
    has_lost_frames: Cell<bool>,
    /// When the reader can tell that no more will come.
    ends_at: Cell<Option<Millis>>,
    /// Whether the reader has made room since the writer last found none.
    pub has_new_room: Cell<bool>,
    /// The writer's.
    pub board: ControlBlock,
}

impl Pipe {
    pub fn new(capacity: usize, latency: usize, opens_at: Millis) -> Pipe {
        Pipe {
            travelling: RefCell::default(),
            capacity,
            used: Cell::new(0),
            latency,
            last_due: Cell::new(opens_at),
            is_cut: Cell::new(false),
            has_lost_frames: Cell::new(false),
            ends_at: Cell::new(None),
            has_new_room: Cell::new(false),
            board: ControlBlock::default(),
        }
    }

    pub fn admits(&self, length: usize) -> bool {
        assert!(length <= self.capacity, "a frame of {length} bytes exceeds the profile");
        let fits = self.used.get() + length <= self.capacity;
        self.has_new_room.set(self.has_new_room.get() && fits);
        fits
    }

    pub fn write(&self, w: &World, frame: Frame) {
        self.used.set(self.used.get() + frame.len());
        if self.is_cut.get() {
            return self.has_lost_frames.set(true);
        }
        let due = self.last_due.get().max(w.now.get() + w.rng.below(self.latency + 1) as u64);
        self.last_due.set(due);
        self.travelling.borrow_mut().push_back((due, frame));
    }

    pub fn read(&self, now: Millis) -> Option<Frame> {
        let mut travelling = self.travelling.borrow_mut();
        travelling.front().filter(|(due, _)| *due <= now)?;
        travelling.pop_front().map(|(_, frame)| frame)
    }

    pub fn free(&self, length: usize) {
        self.used.set(self.used.get() - length);
        self.has_new_room.set(true);
    }

    /// When the reader has something to find: a frame or the end.
    pub fn next_news(&self) -> Option<Millis> {
        self.travelling.borrow().front().map(|(due, _)| *due).or(self.ends_at.get())
    }

    pub fn is_delivered(&self, now: Millis) -> bool {
        !self.has_lost_frames.get() && self.last_due.get() <= now
    }

    pub fn lose_what_travels(&self, now: Millis) {
        self.is_cut.set(true);
        self.has_lost_frames.set(!self.is_delivered(now));
        self.travelling.borrow_mut().retain(|(due, _)| *due <= now);
    }

    pub fn cut(&self, now: Millis, noticed: Option<Millis>) {
        self.lose_what_travels(now);
        self.ends_at.set(self.ends_at.get().or(noticed));
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.get()
    }

    pub fn close(&self, now: Millis) {
        if !self.is_cut.get() {
            self.ends_at.set(Some(self.last_due.get().max(now)));
        }
    }
}
