//! The end that writes frames, and chooses where each lap ends.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use super::{JUMP, LENGTH_MASK, Pin, SHIFT_AT, SKIP, Storage, WORD, lines_for, stamp};

/// Frames of up to this many lines keep to short laps.
const SHORT_FRAME: u32 = 15;
/// While the reader keeps up, a lap ends after this many lines, so that little memory is touched.
const SHORT_LAP: u32 = 4096;
/// The least room in a new lap. It holds the longest eager message.
const NEW_ROOM: u32 = 3072;
/// Where laps of long frames grow, they double after this many rounds, which have paid for the
/// new pages.
const ROUNDS: u32 = 64;

pub struct Writer<S> {
    storage: S,
    position: Cell<u32>,
    /// The position that may not be reached, as of the last look at the reader.
    limit: Cell<u32>,
    /// The end of the free lines when a frame last found no room.
    refused_at: Cell<u32>,
    /// Frames may reach up to here before a new lap is considered.
    horizon: Cell<u32>,
    /// The length of a lap of long frames, and how often it has been run.
    long_lap: Cell<(u32, u32)>,
    laps_grow: bool,
    /// No lap ends early before this position.
    promised: Cell<Option<u32>>,
    /// For how many more lines the ring may hold payload, or a skipped mark, where a mark goes next.
    untidy: Cell<u32>,
}

impl<S: Storage> Writer<S> {
    pub fn new(storage: S) -> Self {
        Writer {
            position: Cell::new(0),
            limit: Cell::new(storage.lines()),
            refused_at: Cell::new(storage.lines()),
            horizon: Cell::new(storage.lines().min(SHORT_LAP)),
            long_lap: Cell::new((SHORT_LAP, 0)),
            laps_grow: true,
            promised: Cell::new(None),
            untidy: Cell::new(0),
            storage,
        }
    }

    /// Some processors write long frames fastest to lines that have left the reader's cache. On the
    /// others, a longer lap only displaces the program's data.
    pub fn with_growing_laps(self, laps_grow: bool) -> Self {
        Writer { laps_grow, ..self }
    }

    /// Room for a frame of up to `length` bytes, which is at most [`longest_frame`].
    #[inline(always)]
    pub fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        match self.reserve_known(length) {
            None => self.make_room(lines_for(length)),
            room => room,
        }
    }

    /// Like `reserve`, but only if that takes no look at the reader and no new lap.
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
        self.end_lap_if_long_enough(needed);
        let skipped = if needed > self.until_end() { self.until_end() } else { 0 };
        let (free, pin) = self.look();
        if let Some(pin) = pin.filter(|_| needed <= lines / 4) {
            return self.make_room_around(pin, needed, free);
        }
        if needed > lines / 4 || skipped + needed >= free {
            return self.refuse(free);
        }
        if skipped > 0 {
            self.publish(SKIP, skipped);
        }
        let start = lines - self.until_end();
        let end = (start + needed).next_multiple_of(SHORT_LAP).min(lines);
        // Only the first lines are written on every lap. The others may hold marks of any age.
        if end > SHORT_LAP {
            self.untidy.set(lines);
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
        self.untidy.set(lines);
        for distance in [first, second].into_iter().filter(|&distance| distance > 0) {
            self.limit.set(self.position.get().wrapping_add(distance + 1));
            self.publish(JUMP | distance, distance);
        }
        // The line behind the frame is at worst the pin's first, whose mark is not the frame's.
        self.limit.set(start.wrapping_add(needed + 1));
        self.horizon.set(start.wrapping_add(needed));
        Some(self.storage.body(start))
    }

    /// Starts a new lap for `needed` lines, if this one has its length and the new one has room.
    fn end_lap_if_long_enough(&self, needed: u32) {
        // A board's ring is smaller than any lap.
        if cfg!(target_os = "none") {
            return;
        }
        let (position, until_end) = (self.position.get(), self.until_end());
        let (used, (long_lap, rounds)) = (self.storage.lines() - until_end, self.long_lap.get());
        self.promised.set(self.promised.get().filter(|end| end.wrapping_sub(position) as i32 > 0));
        if used.saturating_add(needed) <= if needed <= SHORT_FRAME { SHORT_LAP } else { long_lap }
            || self.promised.get().is_some()
            || self.free_lines() <= until_end.saturating_add(needed.max(NEW_ROOM))
        {
            return;
        }
        let untidy = self.untidy.get();
        self.publish(SKIP, until_end);
        self.horizon.set(self.position.get());
        if used >= SHORT_LAP {
            self.untidy.set(untidy.saturating_sub(until_end));
        }
        if needed > SHORT_FRAME && self.laps_grow {
            let longer = long_lap.saturating_mul(2).max(used);
            self.long_lap.set(if rounds < ROUNDS { (long_lap, rounds + 1) } else { (longer, 0) });
        }
    }

    /// Makes sure, if it can, that the next frames find room, up to this many lines in all. They
    /// include as many as the longest of them takes, which may be skipped at the end of the ring.
    pub fn promise(&self, lines: u32) -> bool {
        self.promised.set(None);
        self.end_lap_if_long_enough(lines);
        let has_room = lines < self.free_lines();
        self.promised.set(has_room.then(|| self.position.get().wrapping_add(lines)));
        has_room
    }

    /// How many lines the reader has left free, and a pin that may lie among them.
    fn look(&self) -> (u32, Option<Pin>) {
        let (lines, position) = (self.storage.lines(), self.position.get());
        let end = self.storage.load_consumed(Ordering::Acquire).wrapping_add(lines);
        let pin = Pin::of(self.storage.load_pin(Ordering::Acquire), lines);
        // Beside a pin no room is known of, so each frame looks for its own.
        self.limit.set(if pin.is_some() { position.wrapping_add(1) } else { end });
        (end.wrapping_sub(position), pin)
    }

    /// The lines that may be used without regard to a pin.
    fn free_lines(&self) -> u32 {
        let (free, pin) = self.look();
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
        // Looking at the next line only if it may be untidy keeps a cache miss from short messages.
        let is_untidy = advance > 1 || self.untidy.get() > 0;
        if is_untidy {
            self.clear(next);
        }
        self.storage.store_mark(position, stamp(position, lines) | length, Ordering::Release);
        self.position.set(next);
        if is_untidy {
            self.untidy.set(if advance > 1 { lines } else { self.untidy.get() - 1 });
        }
    }

    /// Old bytes must not pass for a mark. They seldom would, and a needless store slows streams.
    #[inline(always)]
    fn clear(&self, position: u32) {
        let found = self.storage.load_mark(position, Ordering::Relaxed);
        if found & !LENGTH_MASK == stamp(position, self.storage.lines()) {
            self.storage.store_mark(position, 0, Ordering::Relaxed);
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
