//! A ring of frames with one writer and one reader, in memory that the two share.
//!
//! A frame starts on a cache line with a 32-bit mark, which holds its length and the parity of the
//! lap. The reader polls that mark alone, so a small message costs one line. Neither side trusts
//! what the other stored: a wrong value is an error or a stall, never an access out of bounds.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

pub const LINE: usize = 64;
const MARK: usize = size_of::<u32>();

const LENGTH_BITS: u32 = 24;
const LENGTH_MASK: u32 = (1 << LENGTH_BITS) - 1;
/// The top of the length field counts the words between the mark and the frame.
const SHIFT_AT: u32 = 21;
const WORD: usize = 8;
/// Lines left free behind a frame of middling length. The reader's processor fetches ahead, and
/// would take away the lines of the next frame while that is being written.
const GAP: u32 = 15;
const GAP_UNTIL: u32 = 128;
/// While the reader keeps up, a lap ends after this many lines, so that little memory is touched.
const SHORT_LAP: u32 = 4096;
/// The least room in a new lap. It holds the longest eager message.
const NEW_ROOM: u32 = 3072;
/// The reader reports at least this often.
const STRETCH: u32 = 512;
/// Long frames are written fastest to lines that have left the reader's cache. Their lap doubles
/// after this many rounds, which have paid for the new pages.
const ROUNDS: u32 = 64;
/// The length that sends the reader to the start of the next lap.
const SKIP: u32 = LENGTH_MASK;

/// The memory of a ring. The model checker supplies its own.
pub trait Storage {
    /// A power of two, at least 8.
    fn lines(&self) -> u32;
    fn load_mark(&self, line: u32, order: Ordering) -> u32;
    fn store_mark(&self, line: u32, mark: u32, order: Ordering);
    fn load_consumed(&self, order: Ordering) -> u32;
    fn store_consumed(&self, position: u32, order: Ordering);
    /// The bytes behind a line's mark.
    fn body(&self, line: u32) -> NonNull<u8>;
}

/// Zeroed lines, and a counter on a line of its own.
#[derive(Clone, Copy)]
pub struct Shared {
    start: NonNull<u8>,
    lines: u32,
    consumed: NonNull<AtomicU32>,
}

impl Shared {
    /// # Safety
    /// `bytes` is a power of two of at least 512. That many bytes at `start`, which is aligned to
    /// a line, and the counter stay mapped while the ring is used.
    pub unsafe fn new(start: NonNull<u8>, bytes: usize, consumed: NonNull<AtomicU32>) -> Self {
        Shared { start, lines: (bytes / LINE) as u32, consumed }
    }

    #[inline]
    fn line(&self, line: u32) -> NonNull<u8> {
        // SAFETY: the index is reduced to the ring's size.
        unsafe { self.start.add((line & (self.lines - 1)) as usize * LINE) }
    }

    #[inline]
    pub(crate) fn mark(&self, line: u32) -> &AtomicU32 {
        // SAFETY: a line is aligned and mapped.
        unsafe { self.line(line).cast().as_ref() }
    }

    #[inline]
    pub(crate) fn consumed(&self) -> &AtomicU32 {
        // SAFETY: promised to `new`.
        unsafe { self.consumed.as_ref() }
    }
}

impl Storage for Shared {
    #[inline]
    fn lines(&self) -> u32 {
        self.lines
    }

    #[inline]
    fn load_mark(&self, line: u32, order: Ordering) -> u32 {
        self.mark(line).load(order)
    }

    #[inline]
    fn store_mark(&self, line: u32, mark: u32, order: Ordering) {
        self.mark(line).store(mark, order);
    }

    #[inline]
    fn load_consumed(&self, order: Ordering) -> u32 {
        self.consumed().load(order)
    }

    #[inline]
    fn store_consumed(&self, position: u32, order: Ordering) {
        self.consumed().store(position, order);
    }

    #[inline]
    fn body(&self, line: u32) -> NonNull<u8> {
        // SAFETY: a line is longer than its mark.
        unsafe { self.line(line).add(MARK) }
    }
}

/// The longest frame of a ring of `bytes` bytes. A quarter of the ring may be read but not yet
/// reported, and as much again may be skipped at its end.
pub const fn longest_frame(bytes: usize) -> usize {
    let lines = if bytes / 4 < 1 << 20 { bytes / 4 / LINE } else { (1 << 20) / LINE };
    let gap = GAP as usize;
    let filled = match lines {
        _ if lines <= gap || lines >= GAP_UNTIL as usize => lines,
        // A frame this short has no gap behind it.
        _ if lines <= 2 * gap => gap,
        _ => lines - gap,
    };
    filled * LINE - MARK
}

#[inline]
pub fn lines_for(length: usize) -> u32 {
    let lines = (length.wrapping_add(MARK + LINE - 1) / LINE) as u32;
    if lines <= GAP { lines } else { lines.max(lines.saturating_add(GAP).min(GAP_UNTIL)) }
}

/// Positions count lines from the start and wrap at 2^32. Both stamps are rare in data.
#[inline]
fn stamp(position: u32, lines: u32) -> u32 {
    if position & lines == 0 { 0xa5 << LENGTH_BITS } else { 0xd9 << LENGTH_BITS }
}

pub struct Writer<S> {
    storage: S,
    position: Cell<u32>,
    /// The position that may not be reached, as of the last look at the reader.
    limit: Cell<u32>,
    /// The limit when a frame last found no room.
    refused_at: Cell<u32>,
    /// Frames may reach up to here before a new lap is considered.
    horizon: Cell<u32>,
    /// The length of a lap of long frames, and how often it has been run.
    long_lap: Cell<(u32, u32)>,
    /// No lap ends early before this position.
    promised: Cell<Option<u32>>,
    /// For how many more lines the ring may hold payload, or a skipped mark, where a mark goes next.
    untidy: Cell<u32>,
    /// A position whose mark was cleared beforehand.
    cleared: Cell<u32>,
}

impl<S: Storage> Writer<S> {
    pub fn new(storage: S) -> Self {
        Writer {
            position: Cell::new(0),
            limit: Cell::new(storage.lines()),
            refused_at: Cell::new(storage.lines()),
            horizon: Cell::new(storage.lines().min(SHORT_LAP)),
            long_lap: Cell::new((SHORT_LAP, 0)),
            promised: Cell::new(None),
            untidy: Cell::new(0),
            cleared: Cell::new(0),
            storage,
        }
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
        if needed > lines / 4 || skipped + needed >= self.free_lines() {
            self.refused_at.set(self.limit.get());
            return None;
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

    /// Starts a new lap for `needed` lines, if this one has its length and the new one has room.
    fn end_lap_if_long_enough(&self, needed: u32) {
        // A board's ring is smaller than any lap.
        if cfg!(target_os = "none") {
            return;
        }
        let (position, until_end) = (self.position.get(), self.until_end());
        let (used, (long_lap, rounds)) = (self.storage.lines() - until_end, self.long_lap.get());
        self.promised.set(self.promised.get().filter(|end| end.wrapping_sub(position) as i32 > 0));
        if used.saturating_add(needed) <= if needed <= GAP { SHORT_LAP } else { long_lap }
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
        if needed > GAP {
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

    fn free_lines(&self) -> u32 {
        let limit =
            self.storage.load_consumed(Ordering::Acquire).wrapping_add(self.storage.lines());
        self.limit.set(limit);
        limit.wrapping_sub(self.position.get())
    }

    /// Whether the reader has made room since a frame was refused, or since this was last asked.
    pub fn has_new_room(&self) -> bool {
        self.free_lines();
        self.refused_at.replace(self.limit.get()) != self.limit.get()
    }

    /// Publishes the first `length` bytes of what was reserved.
    #[inline(always)]
    pub fn commit(&self, length: usize) {
        // More may have been written than is sent.
        self.cleared.set(self.position.get());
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
        // Old bytes must not pass for the next mark. Touching that line only if they might, and
        // writing it only if they would, keeps a cache miss away from short messages.
        let is_untidy = advance > 1 || self.untidy.get() > 0;
        if is_untidy
            && self.cleared.get() != next
            && self.storage.load_mark(next, Ordering::Relaxed) & !LENGTH_MASK == stamp(next, lines)
        {
            self.storage.store_mark(next, 0, Ordering::Relaxed);
        }
        self.storage.store_mark(position, stamp(position, lines) | length, Ordering::Release);
        self.position.set(next);
        if is_untidy {
            self.untidy.set(if advance > 1 { lines } else { self.untidy.get() - 1 });
            self.clear_behind_next(advance);
        }
    }

    /// If the next frame takes as many lines as the last, it then need not look behind itself.
    #[inline(always)]
    fn clear_behind_next(&self, lines: u32) {
        let next = self.position.get();
        let is_worth_it = cfg!(not(target_os = "none"))
            && lines <= GAP
            && lines < self.limit.get().wrapping_sub(next);
        self.cleared.set(if is_worth_it { next.wrapping_add(lines) } else { next });
        if is_worth_it {
            self.storage.store_mark(self.cleared.get(), 0, Ordering::Relaxed);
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

/// The writer stored a mark that no frame can have.
#[derive(Debug, PartialEq)]
pub struct Damaged;

pub struct Reader<S> {
    storage: S,
    position: Cell<u32>,
    reported: Cell<u32>,
}

impl<S: Storage> Reader<S> {
    pub fn new(storage: S) -> Self {
        Reader { storage, position: Cell::new(0), reported: Cell::new(0) }
    }

    /// The length in the next mark, or more than any length if there is no frame.
    #[inline(always)]
    fn next_length(&self) -> u32 {
        let position = self.position.get();
        self.storage.load_mark(position, Ordering::Acquire) ^ stamp(position, self.storage.lines())
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.next_length() > LENGTH_MASK
    }

    /// Lends the next frame until `release`.
    #[inline(always)]
    pub fn read(&self) -> Result<Option<NonNull<[u8]>>, Damaged> {
        let lines = self.storage.lines();
        let mut length = self.next_length();
        if length == SKIP {
            self.position.set((self.position.get() | (lines - 1)).wrapping_add(1));
            length = self.next_length();
        }
        if length > LENGTH_MASK {
            return Ok(None);
        }
        // Deciding by a branch lets the processor go on to the next frame before this one has come.
        if length <= (LINE - MARK) as u32 {
            let position = self.position.replace(self.position.get().wrapping_add(1));
            return Ok(Some(NonNull::slice_from_raw_parts(
                self.storage.body(position),
                length as usize,
            )));
        }
        let (shift, length) =
            ((length >> SHIFT_AT) as usize * WORD, length as usize % (1 << SHIFT_AT));
        let (position, taken) = (self.position.get(), lines_for(shift + length));
        if taken > lines - (position & (lines - 1)) {
            return Err(Damaged);
        }
        self.position.set(position.wrapping_add(taken));
        // SAFETY: the shift is less than a line's body.
        let start = unsafe { self.storage.body(position).add(shift) };
        Ok(Some(NonNull::slice_from_raw_parts(start, length)))
    }

    /// Ends the loan of every frame read so far. Returns whether the writer was told.
    #[inline(always)]
    pub fn release(&self) -> bool {
        let position = self.position.get();
        let due =
            position.wrapping_sub(self.reported.get()) >= STRETCH.min(self.storage.lines() / 4);
        if due {
            self.reported.set(position);
            self.storage.store_consumed(position, Ordering::Release);
        }
        due
    }
}
