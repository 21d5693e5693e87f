//! A port over memory that two cores share: a line of signs and a ring for each side.
//!
//! Each line is written by one side only, and no word is changed by a locked instruction, so the
//! two caches need not be coherent. The region may hold anything at the start.
//!
//! A side that opens shows a new name. Once the other has echoed it, nobody reads its old ring, so
//! it clears that and says that it is ready. When both are, they are connected, until a name changes.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use super::{Port, Standing};
use crate::link::{RxEvent, RxFrame};
use crate::shm::ring::{self, LINE, Reader, Shared, Storage, Writer};
use crate::wire::VERSION;
use crate::{Millis, Status};

const SMALLEST_RING: usize = 512;
const LARGEST_RING: usize = 1 << 22;

/// What it takes on this board for the other core to see a change. Ranges are whole lines.
pub trait Coupling: Copy {
    /// Ends the other core's sleep.
    fn ring(&self);
    /// Writes what this core's cache holds of the range to memory.
    fn clean(&self, lines: NonNull<[u8]>);
    /// Makes this core's cache forget the range.
    fn invalidate(&self, lines: NonNull<[u8]>);
}

#[repr(C, align(64))]
struct Signs {
    /// Zero while the side has no worker.
    name: AtomicU32,
    /// The last name that it saw on the other side, and the last for which it cleared its ring.
    heard: AtomicU32,
    ready: AtomicU32,
    /// The wire's version and the ring's size.
    terms: AtomicU32,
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

fn load(coupling: &impl Coupling, word: &AtomicU32) -> u32 {
    coupling.invalidate(lines_of(NonNull::from(word).cast(), 1));
    word.load(Ordering::Acquire)
}

fn store(coupling: &impl Coupling, word: &AtomicU32, value: u32) {
    word.store(value, Ordering::Release);
    coupling.clean(lines_of(NonNull::from(word).cast(), 1));
}

/// A ring whose marks and counter go through to memory.
#[derive(Clone, Copy)]
struct Uncached<C>(Shared, C);

impl<C: Coupling> Storage for Uncached<C> {
    fn lines(&self) -> u32 {
        self.0.lines()
    }

    fn load_mark(&self, line: u32, _: Ordering) -> u32 {
        load(&self.1, self.0.mark(line))
    }

    fn store_mark(&self, line: u32, mark: u32, _: Ordering) {
        store(&self.1, self.0.mark(line), mark);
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
    Calling,
    Ready,
    Connected { worker: u64 },
}

pub struct SharedPort<C> {
    ours: &'static Signs,
    theirs: &'static Signs,
    inbound: Shared,
    outbound: Shared,
    coupling: C,
    ends: UnsafeCell<Ends<C>>,
    room: Cell<NonNull<u8>>,
    name: Cell<u32>,
    heard: Cell<u32>,
    stage: Cell<Stage>,
}

impl<C: Coupling> SharedPort<C> {
    /// The rings are the largest that fit. There is no port if the region is misaligned or small.
    ///
    /// # Safety
    /// While the port lives, only it and the one on the other side use the region.
    pub unsafe fn new(region: NonNull<[u8]>, is_second: bool, coupling: C) -> Option<Self> {
        let half = (region.len() / 2).checked_sub(LINE).filter(|&half| half >= SMALLEST_RING)?;
        let bytes = 1 << half.min(LARGEST_RING).ilog2();
        let signs = Some(region.cast::<Signs>()).filter(|signs| signs.is_aligned())?;
        let (this, other) = (usize::from(is_second), usize::from(!is_second));
        // SAFETY: the region has room for both lines of signs, and behind them for both rings.
        let (ours, theirs, inbound, outbound) = unsafe {
            let (ours, theirs) = (signs.add(this).as_ref(), signs.add(other).as_ref());
            let ring = |writer: usize, reader: &Signs| {
                let start = signs.add(2).cast::<u8>().add(writer * bytes);
                Shared::new(start, bytes, (&reader.consumed).into())
            };
            (ours, theirs, ring(other, ours), ring(this, theirs))
        };
        Some(SharedPort {
            ours,
            theirs,
            inbound,
            outbound,
            coupling,
            ends: UnsafeCell::new(Self::new_ends(inbound, outbound, coupling)),
            room: Cell::new(NonNull::dangling()),
            name: Cell::new(0),
            heard: Cell::new(0),
            stage: Cell::new(Stage::Calling),
        })
    }

    pub fn longest_frame(&self) -> usize {
        ring::longest_frame(self.outbound.lines() as usize * LINE)
    }

    fn new_ends(from: Shared, to: Shared, coupling: C) -> Ends<C> {
        (Reader::new(Uncached(from, coupling)), Writer::new(Uncached(to, coupling)))
    }

    fn reader(&self) -> &Reader<Uncached<C>> {
        // SAFETY: only `open` writes here, and no borrow outlasts a method.
        unsafe { &(*self.ends.get()).0 }
    }

    fn writer(&self) -> &Writer<Uncached<C>> {
        // SAFETY: as for `reader`.
        unsafe { &(*self.ends.get()).1 }
    }

    fn load(&self, word: &AtomicU32) -> u32 {
        load(&self.coupling, word)
    }

    fn store(&self, word: &AtomicU32, value: u32) {
        store(&self.coupling, word, value);
    }

    fn announce(&self, word: &AtomicU32, value: u32) {
        self.store(word, value);
        self.coupling.ring();
    }

    fn terms(&self) -> u32 {
        self.outbound.lines() << 8 | u32::from(VERSION)
    }

    fn their_worker(&self) -> u64 {
        let [low, high] = &self.theirs.worker;
        u64::from(self.load(high)) << 32 | u64::from(self.load(low))
    }

    fn has_ended(&self) -> bool {
        self.load(&self.theirs.name) != self.heard.get()
    }

    /// A side that was connected may have sent and ended since. It leaves `ready` as it was, and that
    /// is read after the name, so its frames are not missed.
    fn connects(&self) -> bool {
        let connects =
            self.stage.get() == Stage::Ready && self.load(&self.theirs.ready) == self.name.get();
        if connects {
            self.stage.set(Stage::Connected { worker: self.their_worker() });
        }
        connects
    }

    fn shake_hands(&self) -> Result<(), Status> {
        let name = self.load(&self.theirs.name);
        if self.connects() || name == 0 {
            return Ok(());
        }
        if self.heard.replace(name) != name {
            self.stage.set(Stage::Calling);
            self.announce(&self.ours.heard, name);
        }
        if self.stage.get() == Stage::Calling && self.load(&self.theirs.heard) == self.name.get() {
            if self.load(&self.theirs.terms) != self.terms() {
                return Err(Status::UNREACHABLE);
            }
            (0..self.outbound.lines()).for_each(|line| self.store(self.outbound.mark(line), 0));
            self.store(&self.ours.consumed, 0);
            self.stage.set(Stage::Ready);
            self.announce(&self.ours.ready, name);
            self.connects();
        }
        Ok(())
    }
}

// SAFETY: room and frames lie in the rings, behind their marks.
unsafe impl<C: Coupling> Port for SharedPort<C> {
    fn open(&self, worker: u64, random: u32) {
        // SAFETY: no borrow of them outlasts a method.
        unsafe { *self.ends.get() = Self::new_ends(self.inbound, self.outbound, self.coupling) };
        // However poor the random number, the other side must not take the name for an earlier one.
        let (ours, theirs) = (self.ours, self.theirs);
        let used = [0, self.load(&ours.name), self.load(&theirs.heard), self.load(&theirs.ready)];
        let mut name = random;
        while used.contains(&name) {
            name = name.wrapping_add(1);
        }
        self.name.set(name);
        self.heard.set(0);
        self.stage.set(Stage::Calling);
        self.store(&ours.terms, self.terms());
        self.store(&ours.worker[0], worker as u32);
        self.store(&ours.worker[1], (worker >> 32) as u32);
        self.announce(&ours.name, name);
    }

    fn close(&self) {
        self.announce(&self.ours.name, 0);
    }

    fn poll(&self, _: Millis) -> Standing {
        if !matches!(self.stage.get(), Stage::Connected { .. })
            && let Err(status) = self.shake_hands()
        {
            return Standing::Refused(status);
        }
        let Stage::Connected { worker } = self.stage.get() else { return Standing::Waiting };
        Standing::Connected { worker, longest_frame: self.longest_frame() }
    }

    fn other_worker(&self) -> Option<u64> {
        Some(if self.load(&self.theirs.name) == 0 { 0 } else { self.their_worker() })
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.writer().reserve(length).inspect(|&room| self.room.set(room))
    }

    fn commit(&self, length: usize) {
        self.coupling.clean(lines_of(self.room.get(), length));
        self.writer().commit(length);
        self.coupling.ring();
    }

    fn receive(&self) -> RxEvent {
        // What was sent before the end is in the ring once the end is seen.
        let has_ended = self.has_ended();
        match self.reader().read() {
            Ok(Some(bytes)) => {
                self.coupling.invalidate(lines_of(bytes.cast(), bytes.len()));
                RxEvent::Frame(RxFrame { bytes, missing: 0 })
            }
            Ok(None) if has_ended => RxEvent::End(Status::CONNECTION_RESET),
            Ok(None) => RxEvent::Nothing,
            Err(ring::Damaged) => RxEvent::End(Status::IO_ERROR),
        }
    }

    fn release(&self) {
        if self.reader().release() {
            self.coupling.ring();
        }
    }

    fn arm_rx(&self) -> bool {
        self.reader().is_empty() && !self.has_ended()
    }

    fn arm_tx(&self) -> bool {
        !self.writer().has_new_room()
    }
}
