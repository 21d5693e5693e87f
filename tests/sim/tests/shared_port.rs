//! The port over shared memory, between cores whose caches are not coherent.
//!
//! A core runs only while it has work or its doorbell has rung, and the other may run in the middle
//! of any of its hooks. Both restart at random, and their random numbers are nearly constant.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::ptr::NonNull;

use ferrolane_core::Status;
use ferrolane_core::bare::{CoreHooks, Port, PortState, SharedPort};
use ferrolane_core::link::RxEvent;
use ferrolane_sim::Rng;
use ferrolane_sim::caches::Caches;

const FRAMES: u64 = 150;

#[derive(Clone, Copy, PartialEq)]
enum Hook {
    Ring,
    Clean,
    Invalidate,
}

/// One life of a port, from `open` to its end. Its number serves as the worker's id.
#[derive(Default)]
struct Life {
    sent: u64,
    received: u64,
    sender: Option<u64>,
    /// What the other side sent to it while it could know no better.
    owed: u64,
    was_cut_short: bool,
}

#[derive(Default)]
struct Core {
    port: RefCell<Option<SharedPort<Hooks>>>,
    life: Cell<u64>,
    is_running: Cell<bool>,
    is_opening: Cell<bool>,
    is_asleep: Cell<bool>,
    was_rung: Cell<bool>,
}

struct Chip {
    rng: Rng,
    caches: Caches,
    cores: [Core; 2],
    lives: RefCell<BTreeMap<u64, Life>>,
    missing: Option<Hook>,
}

#[derive(Clone, Copy)]
struct Hooks(&'static Chip, usize);

impl Hooks {
    fn maintain(&self, hook: Hook, range: NonNull<[u8]>, act: fn(&Caches, usize, usize)) {
        let Hooks(chip, core) = *self;
        for line in chip.caches.lines(core, range) {
            chip.caches.evict_any(core, &chip.rng);
            if chip.rng.one_in(6) {
                chip.step(1 - core);
            }
            if chip.missing != Some(hook) {
                act(&chip.caches, core, line);
            }
        }
    }
}

impl CoreHooks for Hooks {
    fn wake_other(&self) {
        let other = &self.0.cores[1 - self.1];
        other.was_rung.set(other.was_rung.get() || self.0.missing != Some(Hook::Ring));
    }

    fn clean(&self, lines: NonNull<[u8]>) {
        self.maintain(Hook::Clean, lines, Caches::clean);
    }

    fn invalidate(&self, lines: NonNull<[u8]>) {
        self.maintain(Hook::Invalidate, lines, Caches::invalidate);
    }
}

fn frame(sender: u64, number: u64, longest: usize) -> Vec<u8> {
    let rng = Rng::new(sender << 32 | number);
    let length = rng.below(rng.pick(&[40, longest - 7]));
    // These are the top bytes of slot headers.
    let rest = (0..length).map(|_| rng.pick(&[0xa5, 0xd9, 0, number as u8]));
    sender.to_le_bytes().into_iter().chain(rest).collect()
}

impl Chip {
    fn life<R>(&self, number: u64, visit: impl FnOnce(&mut Life) -> R) -> R {
        visit(self.lives.borrow_mut().entry(number).or_default())
    }

    fn open(&self, core: usize, port: &SharedPort<Hooks>) {
        let (this, life) = (&self.cores[core], self.lives.borrow().len() as u64 + 1);
        self.life(life, |_| ());
        this.life.set(life);
        this.is_opening.set(true);
        port.open(life, self.rng.below(2) as u32);
        this.is_opening.set(false);
    }

    fn restart(&'static self, core: usize) {
        let this = &self.cores[core];
        this.is_running.set(true);
        if let Some(port) = this.port.take() {
            self.life(this.life.get(), |life| life.was_cut_short = true);
            if self.rng.one_in(2) {
                port.close();
            }
        }
        self.caches.reset(core);
        // SAFETY: the view is this core's alone.
        let port = unsafe { SharedPort::new(self.caches.view(core), core == 1, Hooks(self, core)) };
        self.open(core, this.port.borrow_mut().insert(port.unwrap()));
        this.is_asleep.set(false);
        this.is_running.set(false);
    }

    fn step(&self, core: usize) {
        let this = &self.cores[core];
        if this.is_running.get() || this.is_asleep.get() && !this.was_rung.get() {
            return;
        }
        this.is_running.set(true);
        this.was_rung.set(false);
        this.is_asleep.set(this.port.borrow().as_ref().is_none_or(|port| !self.work(core, port)));
        this.is_running.set(false);
    }

    /// Returns whether there may be more to do.
    fn work(&self, core: usize, port: &SharedPort<Hooks>) -> bool {
        let own = self.cores[core].life.get();
        let PortState::Connected { worker, longest_frame } = port.poll(0) else { return false };
        match port.receive() {
            RxEvent::Frame(lent) => {
                // SAFETY: the frame is on loan.
                let bytes = unsafe { lent.bytes.as_ref() }.to_vec();
                self.life(own, |life| {
                    let first = u64::from_le_bytes(*bytes.first_chunk().unwrap());
                    let sender = *life.sender.get_or_insert(first);
                    assert_eq!(bytes, frame(sender, life.received, longest_frame));
                    life.received += 1;
                });
                port.release();
            }
            RxEvent::End(status) => {
                assert_eq!(status, Status::CONNECTION_RESET);
                self.open(core, port);
            }
            RxEvent::Nothing => {
                let sent = self.life(own, |life| life.sent);
                let bytes = frame(own, sent, longest_frame);
                let room = (sent < FRAMES).then(|| port.reserve(bytes.len())).flatten();
                let Some(room) = room else {
                    return !port.arm_rx() || sent < FRAMES && !port.arm_tx();
                };
                // SAFETY: that much was reserved.
                unsafe { room.as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
                port.commit(bytes.len());
                self.life(own, |life| life.sent += 1);
                if !self.cores[1 - core].is_opening.get() {
                    self.life(worker, |life| life.owed = sent + 1);
                }
            }
        }
        true
    }
}

fn chip(seed: u64, missing: Option<Hook>) -> &'static Chip {
    let rng = Rng::new(seed);
    let caches = Caches::new(2 * (64 + rng.pick(&[512, 1024, 8192])), &rng);
    let (cores, lives) = Default::default();
    Box::leak(Box::new(Chip { rng, caches, cores, lives, missing }))
}

fn run(seed: u64, missing: Option<Hook>) {
    let chip = chip(seed, missing);
    let rng = &chip.rng;
    for _ in 0..rng.below(30) {
        chip.restart(rng.below(2));
        (0..rng.below(rng.pick(&[3, 8, 100]))).for_each(|_| chip.step(rng.below(2)));
    }
    (0..2).filter(|&core| chip.cores[core].life.get() == 0).for_each(|core| chip.restart(core));
    (0..40 * FRAMES).for_each(|_| chip.step(rng.below(2)));
    for core in &chip.cores {
        assert!(core.is_asleep.get(), "seed {seed}: a core never rests");
        assert_eq!(chip.life(core.life.get(), |life| life.received), FRAMES, "seed {seed}");
    }
    for life in chip.lives.borrow().values().filter(|life| !life.was_cut_short) {
        assert_eq!(life.received, life.owed, "seed {seed}: frames before an end were lost");
    }
}

#[test]
fn every_frame_arrives_through_restarts_and_stale_caches() {
    (0..150).for_each(|seed| run(seed, None));
}

#[test]
fn the_model_notices_each_hook_that_is_missing() {
    for hook in [Hook::Ring, Hook::Clean, Hook::Invalidate] {
        assert!((0..10).any(|seed| catch_unwind(|| run(seed, Some(hook))).is_err()));
    }
}

#[test]
fn sides_of_different_sizes_refuse_each_other() {
    let chip = (0..).map(|seed| chip(seed, None)).find(|chip| chip.caches.view(0).len() > 2000);
    let chip = chip.unwrap();
    let ports = [(0, 1152), (1, 2176)].map(|(core, size)| {
        let region = NonNull::slice_from_raw_parts(chip.caches.view(core).cast(), size);
        // SAFETY: the view is this core's alone.
        unsafe { SharedPort::new(region, core == 1, Hooks(chip, core)) }.unwrap()
    });
    ports.iter().for_each(|port| port.open(2, 1));
    let states = [0, 1, 0, 1].map(|core| ports[core].poll(0));
    assert_eq!(states[2..], [PortState::Refused(Status::UNREACHABLE); 2]);
}
