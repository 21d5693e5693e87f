//! The end that writes frames. It wraps before the end of a large ring if the reader keeps up.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use super::{JUMP, LENGTH_MASK, Pin, SHIFT_AT, SKIP, Storage, WORD, lines_for, phase_byte};

/// Frames of up to this many lines wrap at `EARLY_WRAP`.
const SHORT_FRAME: u32 = 15;
/// While the reader keeps up, the ring wraps after this many lines, so that little memory is
/// touched.
const EARLY_WRAP: u32 = 4096;
/// The least room that an early wrap must leave. It holds the longest eager message.
const NEW_ROOM: u32 = 3072;
/// If it grows, the wrap point of long frames doubles after this many wraps, which have amortised
/// the page faults.
const WRAPS_TO_GROW: u32 = 64;

pub struct Writer<S> {
    storage: S,
    position: Cell<u32>,
    /// The position that may not be reached, as of the last `poll_reader`.
    limit: Cell<u32>,
    /// The end of the free lines when a frame last found no room.
    refused_at: Cell<u32>,
    /// Frames may reach up to here before a wrap is considered.
    horizon: Cell<u32>,
    /// The line at which long frames wrap, and how often they have.
    long_wrap: Cell<(u32, u32)>,
    wrap_grows: bool,
    /// The ring does not wrap early before this position.
    promised: Cell<Option<u32>>,
    /// For how many more lines stale payload or a stale slot header may lie where the next goes.
    dirty: Cell<u32>,
}

impl<S: Storage> Writer<S> {
    pub fn new(storage: S) -> Self {
        Writer {
            position: Cell::new(0),
            limit: Cell::new(storage.lines()),
            refused_at: Cell::new(storage.lines()),
            horizon: Cell::new(storage.lines().min(EARLY_WRAP)),
            long_wrap: Cell::new((EARLY_WRAP, 0)),
            wrap_grows: true,
            promised: Cell::new(None),
            dirty: Cell::new(0),
            storage,
        }
    }

    /// Some processors write long frames fastest to lines that have left the reader's cache. On the
    /// others, a later wrap only evicts the program's data.
    pub fn with_growing_wrap(self, wrap_grows: bool) -> Self {
        Writer { wrap_grows, ..self }
    }

    /// Room for a frame of up to `length` bytes, which is at most [`longest_frame`].
    #[inline(always)]
    pub fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        match self.reserve_known(length) {
            None => self.make_room(lines_for(length)),
            room => room,
        }
    }

    /// The fast path of `reserve`. It declines if it would have to poll the reader or to wrap.
    #[inline(always)]
    pub fn reserve_known(&self, length: usize) -> Option<NonNull<u8>> {
        let (position, needed) = (self.position.get(), lines_for(length));
        (needed <= self.horizon.get().wrapping_sub(position)
            && needed < self.limit.get().wrapping_sub(position))
        .then(|| self.storage.body(position))
    }

    #[inline(always)]
    fn until_end(&self) -> u32 {
        self.storage.lines() - (self.position.get() & (self.storage.lines() - 1))
    }

    #[inline(never)]
    fn make_room(&self, needed: u32) -> Option<NonNull<u8>> {
        let lines = self.storage.lines();
        self.wrap_early(needed);
        let skipped = if needed > self.until_end() { self.until_end() } else { 0 };
        let (free, pin) = self.poll_reader();
        if let Some(pin) = pin
            && needed <= lines / 4
        {
            return self.make_room_around(pin, needed, free);
        }
        if needed > lines / 4 || skipped + needed >= free {
            return self.refuse(free);
        }
        if skipped > 0 {
            self.publish(SKIP, skipped);
        }
        let start = lines - self.until_end();
        let end = (start + needed).next_multiple_of(EARLY_WRAP).min(lines);
        // Only the first lines are written between any two wraps. Later ones may be of any age.
        if end > EARLY_WRAP {
            self.dirty.set(lines);
        }
        self.horizon.set(self.position.get().wrapping_add(end - start));
        Some(self.storage.body(self.position.get()))
    }

    fn refuse(&self, free: u32) -> Option<NonNull<u8>> {
        self.refused_at.set(self.position.get().wrapping_add(free));
        None
    }

    /// The jumps are made only if the frame fits behind them, since only a frame wakes the reader.
    #[cold]
    fn make_room_around(&self, pin: Pin, needed: u32, free: u32) -> Option<NonNull<u8>> {
        let (lines, position) = (self.storage.lines(), self.position.get());
        let jump_at = |position: u32| match position & (lines - 1) {
            line if line < pin.first + pin.count && pin.first < line + needed => {
                pin.first + pin.count - line
            }
            line if line + needed > lines => lines - line,
            _ => 0,
        };
        let first = jump_at(position);
        let second = jump_at(position.wrapping_add(first));
        let start = position.wrapping_add(first + second);
        if jump_at(start) > 0 || first + second + needed >= free {
            return self.refuse(free);
        }
        self.dirty.set(lines);
        for distance in [first, second].into_iter().filter(|&distance| distance > 0) {
            self.limit.set(self.position.get().wrapping_add(distance + 1));
            self.publish(JUMP | distance, distance);
        }
        // The line behind the frame is at worst the pin's first, whose slot header is not the
        // frame's.
        self.limit.set(start.wrapping_add(needed + 1));
        self.horizon.set(start.wrapping_add(needed));
        Some(self.storage.body(start))
    }

    /// Wraps early, if `needed` lines would pass the wrap point and the ring's start has room.
    fn wrap_early(&self, needed: u32) {
        // Firmware's rings are smaller than `EARLY_WRAP`.
        if cfg!(target_os = "none") {
            return;
        }
        let (position, until_end) = (self.position.get(), self.until_end());
        let (used, (long_wrap, wraps)) = (self.storage.lines() - until_end, self.long_wrap.get());
        self.promised.set(self.promised.get().filter(|end| end.wrapping_sub(position) as i32 > 0));
        if used.saturating_add(needed) <= if needed <= SHORT_FRAME { EARLY_WRAP } else { long_wrap }
            || self.promised.get().is_some()
            || self.free_lines() <= until_end.saturating_add(needed.max(NEW_ROOM))
        {
            return;
        }
        let dirty = self.dirty.get();
        self.publish(SKIP, until_end);
        self.horizon.set(self.position.get());
        if used >= EARLY_WRAP {
            self.dirty.set(dirty.saturating_sub(until_end));
        }
        if needed > SHORT_FRAME && self.wrap_grows {
            let longer = long_wrap.saturating_mul(2).max(used);
            self.long_wrap.set(if wraps < WRAPS_TO_GROW {
                (long_wrap, wraps + 1)
            } else {
                (longer, 0)
            });
        }
    }

    /// Makes sure, if it can, that the next frames find room, up to this many lines in all. They
    /// include as many as the longest of them takes, which may be skipped at the end of the ring.
    pub fn promise(&self, lines: u32) -> bool {
        self.promised.set(None);
        self.wrap_early(lines);
        let has_room = lines < self.free_lines();
        self.promised.set(has_room.then(|| self.position.get().wrapping_add(lines)));
        has_room
    }

    /// How many lines the reader has left free, and a pin that may lie among them.
    fn poll_reader(&self) -> (u32, Option<Pin>) {
        let (lines, position) = (self.storage.lines(), self.position.get());
        let end = self.storage.load_consumed(Ordering::Acquire).wrapping_add(lines);
        let pin = Pin::of(self.storage.load_pin(Ordering::Acquire), lines);
        // With a pin the free lines are not contiguous, so every frame takes the slow path.
        self.limit.set(if pin.is_some() { position.wrapping_add(1) } else { end });
        (end.wrapping_sub(position), pin)
    }

    /// The lines that may be used without regard to a pin.
    fn free_lines(&self) -> u32 {
        let (free, pin) = self.poll_reader();
        if pin.is_some() { 0 } else { free }
    }

    /// Whether the reader has made room since a frame was refused, or since this was last asked.
    pub fn has_new_room(&self) -> bool {
        let end = self.storage.load_consumed(Ordering::Acquire).wrapping_add(self.storage.lines());
        self.refused_at.replace(end) != end
    }

    /// Publishes the first `length` bytes of what was reserved.
    #[inline(always)]
    pub fn commit(&self, length: usize) {
        self.publish(length as u32, lines_for(length));
    }

    /// Publishes all that was written, as a frame that starts `shift` bytes into the room: a
    /// multiple of 8 below a line.
    #[inline(always)]
    pub fn commit_shifted(&self, shift: usize, length: usize) {
        self.publish(((shift / WORD) << SHIFT_AT | length) as u32, lines_for(shift + length));
    }

    #[inline(always)]
    fn publish(&self, length: u32, advance: u32) {
        let (position, lines) = (self.position.get(), self.storage.lines());
        let next = position.wrapping_add(advance);
        // The next line is read only if it may be dirty, which spares short messages a cache miss.
        let is_dirty = advance > 1 || self.dirty.get() > 0;
        if is_dirty {
            self.clear(next);
        }
        self.storage.store_header(
            position,
            phase_byte(position, lines) | length,
            Ordering::Release,
        );
        self.position.set(next);
        if is_dirty {
            self.dirty.set(if advance > 1 { lines } else { self.dirty.get() - 1 });
        }
    }

    /// Stale bytes must not pass for a slot header. They seldom would, so this reads first: a
    /// needless store slows streams.
    #[inline(always)]
    fn clear(&self, position: u32) {
        let found = self.storage.load_header(position, Ordering::Relaxed);
        if found & !LENGTH_MASK == phase_byte(position, self.storage.lines()) {
            self.storage.store_header(position, 0, Ordering::Relaxed);
        }
    }

    /// The line `distance` ahead of the next frame, if the reader is known to be done with it.
    #[inline]
    pub fn free_line_ahead(&self, distance: u32) -> Option<NonNull<u8>> {
        let position = self.position.get();
        (distance < self.limit.get().wrapping_sub(position))
            .then(|| self.storage.body(position.wrapping_add(distance)))
    }
}
