//! A port over memory that two cores share: a line of control words and a ring for each side.
//!
//! Each line is written by one side only, and no word is changed by a locked instruction, so the
//! two caches need not be coherent. The region may hold anything at the start.
//!
//! A side that opens publishes a new id. Once the other has echoed it, nobody reads its old ring,
//! so it clears that and sets `ready`. When both are ready they are connected, until an id changes.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use super::{Port, PortState};
use crate::link::{RxEvent, RxFrame};
use crate::shm::ring::{self, LINE, Reader, Shared, Storage, Writer};
use crate::wire::VERSION;
use crate::{Millis, Status};

const SMALLEST_RING: usize = 512;
const LARGEST_RING: usize = 1 << 22;

/// The firmware's hooks that make a change visible to the other core. Ranges are whole cache lines.
pub trait CoreHooks: Copy {
    /// Ends the other core's sleep.
    fn wake_other(&self);
    /// Writes what this core's cache holds of the range to memory.
    fn clean(&self, lines: NonNull<[u8]>);
    /// Makes this core's cache forget the range.
    fn invalidate(&self, lines: NonNull<[u8]>);
}

#[repr(C, align(64))]
struct ControlWords {
    /// Zero while the side has no worker.
    id: AtomicU32,
    /// The last id that it saw on the other side, and the last for which it cleared its ring.
    echoed: AtomicU32,
    ready: AtomicU32,
    /// The wire's version and the ring's size.
    format: AtomicU32,
    worker: [AtomicU32; 2],
    /// How far it has read the other side's ring.
    consumed: AtomicU32,
}

fn lines_of(start: NonNull<u8>, length: usize) -> NonNull<[u8]> {
    let before = start.addr().get() % LINE;
    // SAFETY: the region starts on a line, so this is inside it too.
    let first = unsafe { start.sub(before) };
    NonNull::slice_from_raw_parts(first, (before + length).next_multiple_of(LINE))
}

fn load(hooks: &impl CoreHooks, word: &AtomicU32) -> u32 {
    hooks.invalidate(lines_of(NonNull::from(word).cast(), 1));
    word.load(Ordering::Acquire)
}

fn store(hooks: &impl CoreHooks, word: &AtomicU32, value: u32) {
    word.store(value, Ordering::Release);
    hooks.clean(lines_of(NonNull::from(word).cast(), 1));
}

/// A ring whose slot headers and counter go through to memory.
#[derive(Clone, Copy)]
struct Uncached<C>(Shared, C);

impl<C: CoreHooks> Storage for Uncached<C> {
    fn lines(&self) -> u32 {
        self.0.lines()
    }

    fn load_header(&self, line: u32, _: Ordering) -> u32 {
        load(&self.1, self.0.header(line))
    }

    fn store_header(&self, line: u32, header: u32, _: Ordering) {
        store(&self.1, self.0.header(line), header);
    }

    fn load_consumed(&self, _: Ordering) -> u32 {
        load(&self.1, self.0.consumed())
    }

    fn store_consumed(&self, position: u32, _: Ordering) {
        store(&self.1, self.0.consumed(), position);
    }

    fn body(&self, line: u32) -> NonNull<u8> {
        self.0.body(line)
    }
}

type Ends<C> = (Reader<Uncached<C>>, Writer<Uncached<C>>);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Connecting,
    Ready,
    Connected { worker: u64 },
}

pub struct SharedPort<C> {
    ours: &'static ControlWords,
    theirs: &'static ControlWords,
    inbound: Shared,
    outbound: Shared,
    hooks: C,
    ends: UnsafeCell<Ends<C>>,
    room: Cell<NonNull<u8>>,
    id: Cell<u32>,
    echoed: Cell<u32>,
    stage: Cell<Stage>,
}

impl<C: CoreHooks> SharedPort<C> {
    /// The rings are the largest that fit. There is no port if the region is misaligned or small.
    ///
    /// # Safety
    /// While the port lives, only it and the one on the other side use the region.
    pub unsafe fn new(region: NonNull<[u8]>, is_second: bool, hooks: C) -> Option<Self> {
        let half = (region.len() / 2).checked_sub(LINE).filter(|&half| half >= SMALLEST_RING)?;
        let bytes = 1 << half.min(LARGEST_RING).ilog2();
        let control = region.cast::<ControlWords>();
        if !control.is_aligned() {
            return None;
        }
        let (this, other) = (usize::from(is_second), usize::from(!is_second));
        // SAFETY: the region has room for both control lines, and behind them for both rings.
        let (ours, theirs, inbound, outbound) = unsafe {
            let (ours, theirs) = (control.add(this).as_ref(), control.add(other).as_ref());
            let ring = |writer: usize, reader: &ControlWords| {
                let start = control.add(2).cast::<u8>().add(writer * bytes);
                Shared::new(start, bytes, (&reader.consumed).into())
            };
            (ours, theirs, ring(other, ours), ring(this, theirs))
        };
        Some(SharedPort {
            ours,
            theirs,
            inbound,
            outbound,
            hooks,
            ends: UnsafeCell::new(Self::new_ends(inbound, outbound, hooks)),
            room: Cell::new(NonNull::dangling()),
            id: Cell::new(0),
            echoed: Cell::new(0),
            stage: Cell::new(Stage::Connecting),
        })
    }

    pub fn longest_frame(&self) -> usize {
        ring::longest_frame(self.outbound.lines() as usize * LINE)
    }

    fn new_ends(from: Shared, to: Shared, hooks: C) -> Ends<C> {
        (Reader::new(Uncached(from, hooks)), Writer::new(Uncached(to, hooks)))
    }

    fn reader(&self) -> &Reader<Uncached<C>> {
        // SAFETY: only `open` writes here, and no borrow outlasts a method.
        unsafe { &(*self.ends.get()).0 }
    }

    fn writer(&self) -> &Writer<Uncached<C>> {
        // SAFETY: only `open` writes here, and no borrow outlasts a method.
        unsafe { &(*self.ends.get()).1 }
    }

    fn load(&self, word: &AtomicU32) -> u32 {
        load(&self.hooks, word)
    }

    fn store(&self, word: &AtomicU32, value: u32) {
        store(&self.hooks, word, value);
    }

    fn announce(&self, word: &AtomicU32, value: u32) {
        self.store(word, value);
        self.hooks.wake_other();
    }

    fn format(&self) -> u32 {
        self.outbound.lines() << 8 | u32::from(VERSION)
    }

    fn their_worker(&self) -> u64 {
        let [low, high] = &self.theirs.worker;
        u64::from(self.load(high)) << 32 | u64::from(self.load(low))
    }

    fn has_ended(&self) -> bool {
        self.load(&self.theirs.id) != self.echoed.get()
    }

    /// A side that was connected may have sent and ended since. It leaves `ready` as it was, and
    /// that is read after the id, so its frames are not missed.
    fn try_connect(&self) -> bool {
        let is_connected =
            self.stage.get() == Stage::Ready && self.load(&self.theirs.ready) == self.id.get();
        if is_connected {
            self.stage.set(Stage::Connected { worker: self.their_worker() });
        }
        is_connected
    }

    fn handshake(&self) -> Result<(), Status> {
        let id = self.load(&self.theirs.id);
        if self.try_connect() || id == 0 {
            return Ok(());
        }
        if self.echoed.replace(id) != id {
            self.stage.set(Stage::Connecting);
            self.announce(&self.ours.echoed, id);
        }
        if self.stage.get() == Stage::Connecting && self.load(&self.theirs.echoed) == self.id.get()
        {
            if self.load(&self.theirs.format) != self.format() {
                return Err(Status::UNREACHABLE);
            }
            for line in 0..self.outbound.lines() {
                self.store(self.outbound.header(line), 0);
            }
            self.store(&self.ours.consumed, 0);
            self.stage.set(Stage::Ready);
            self.announce(&self.ours.ready, id);
            self.try_connect();
        }
        Ok(())
    }
}

// SAFETY: room and frames lie in the rings, behind their slot headers.
unsafe impl<C: CoreHooks> Port for SharedPort<C> {
    fn open(&self, worker: u64, random: u32) {
        // SAFETY: no borrow of the reader or the writer outlasts a method.
        unsafe { *self.ends.get() = Self::new_ends(self.inbound, self.outbound, self.hooks) };
        // However poor the random number, the other side must not take the id for an earlier one.
        let (ours, theirs) = (self.ours, self.theirs);
        let used = [0, self.load(&ours.id), self.load(&theirs.echoed), self.load(&theirs.ready)];
        let mut id = random;
        while used.contains(&id) {
            id = id.wrapping_add(1);
        }
        self.id.set(id);
        self.echoed.set(0);
        self.stage.set(Stage::Connecting);
        self.store(&ours.format, self.format());
        self.store(&ours.worker[0], worker as u32);
        self.store(&ours.worker[1], (worker >> 32) as u32);
        self.announce(&ours.id, id);
    }

    fn close(&self) {
        self.announce(&self.ours.id, 0);
    }

    fn poll(&self, _: Millis) -> PortState {
        if !matches!(self.stage.get(), Stage::Connected { .. })
            && let Err(status) = self.handshake()
        {
            return PortState::Refused(status);
        }
        let Stage::Connected { worker } = self.stage.get() else { return PortState::Waiting };
        PortState::Connected { worker, longest_frame: self.longest_frame() }
    }

    fn other_worker(&self) -> Option<u64> {
        Some(if self.load(&self.theirs.id) == 0 { 0 } else { self.their_worker() })
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        let room = self.writer().reserve(length)?;
        self.room.set(room);
        Some(room)
    }

    fn commit(&self, length: usize) {
        self.hooks.clean(lines_of(self.room.get(), length));
        self.writer().commit(length);
        self.hooks.wake_other();
    }

    fn receive(&self) -> RxEvent {
        // What was sent before the end is in the ring once the end is seen.
        let has_ended = self.has_ended();
        match self.reader().read() {
            Ok(Some(bytes)) => {
                self.hooks.invalidate(lines_of(bytes.cast(), bytes.len()));
                RxEvent::Frame(RxFrame { bytes, missing: 0 })
            }
            Ok(None) if has_ended => RxEvent::End(Status::CONNECTION_RESET),
            Ok(None) => RxEvent::Nothing,
            Err(ring::Damaged) => RxEvent::End(Status::IO_ERROR),
        }
    }

    fn release(&self) {
        if self.reader().release() {
            self.hooks.wake_other();
        }
    }

    fn arm_rx(&self) -> bool {
        self.reader().is_empty() && !self.has_ended()
    }

    fn arm_tx(&self) -> bool {
        !self.writer().has_new_room()
    }
}
