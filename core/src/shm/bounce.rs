//! A bounce buffer: shared memory through which a polling local peer serves one put or get.
//!
//! The origin posts the operation and spins briefly. What the target has not copied by then, the
//! origin copies in another way, and the target will not touch it. So no byte is written twice, and
//! neither side waits long for one that is busy, stopped or dead.
#![allow(unsafe_code)]

use core::hint::spin_loop;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::base::{RawBytes, store_word};
use crate::shm::ring::LINE;

/// The states of the buffer. The bits below them count the bytes that the target has copied.
const FREE: u32 = 0;
const POSTED: u32 = 1 << 28;
const CLAIMED: u32 = 2 << 28;
/// The origin has given up before the claim. The buffer is free once the target has seen that.
const REVOKED: u32 = 3 << 28;
/// The origin has stopped waiting for a put, which the target must now finish.
const PENDING: u32 = 4 << 28;
const COUNT: u32 = POSTED - 1;

/// How many nanoseconds the target has for its claim, and either side for its next chunk.
const CLAIM_TIMEOUT: u64 = 2_000;
const COPY_TIMEOUT: u64 = 30_000;
/// Most waits are over before the clock is worth reading.
const SPINS: u32 = 32;

/// The bytes that a bounce buffer takes besides its data.
pub const OVERHEAD: usize = 4 * LINE;

#[repr(C)]
struct Head {
    state: AtomicU32,
    /// How many bytes of a put the origin has written.
    filled: AtomicU32,
}

/// The time in nanoseconds. If it gives `None`, a wait ends after `SPINS` tries.
pub trait Clock: Fn() -> Option<u64> + Copy {}
impl<F: Fn() -> Option<u64> + Copy> Clock for F {}

/// Returns false if `limit` nanoseconds pass first.
#[inline]
fn spin_until(limit: u64, clock: impl Clock, is_over: impl Fn() -> bool) -> bool {
    let spin = || {
        for _ in 0..SPINS {
            if is_over() {
                return true;
            }
            spin_loop();
        }
        false
    };
    if spin() {
        return true;
    }
    let Some(start) = clock() else { return false };
    while clock().is_some_and(|now| now - start < limit) {
        if spin() {
            return true;
        }
    }
    false
}

/// Enough chunks that both sides copy at once, and no more.
fn chunk_size(length: usize) -> usize {
    (length / 4).next_multiple_of(LINE).clamp(2 << 10, 8 << 10)
}

#[derive(Clone, Copy)]
pub struct BounceBuffer {
    start: NonNull<u8>,
    room: usize,
}

impl BounceBuffer {
    /// # Safety
    /// `OVERHEAD + room` bytes at `start` were zero at first, and stay mapped. `start` is aligned
    /// to a line, `room` is below 256 MiB, and one thread at a time acts for each side.
    pub unsafe fn new(start: NonNull<u8>, room: usize) -> BounceBuffer {
        BounceBuffer { start, room }
    }

    /// The longest put or get.
    pub fn room(&self) -> usize {
        self.room
    }

    #[inline]
    fn head(&self) -> &Head {
        // SAFETY: `new` requires mapped and aligned memory, and the head has only atomics.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline]
    fn state(&self) -> u32 {
        self.head().state.load(Acquire)
    }

    #[inline]
    fn transition(&self, from: u32, to: u32) -> bool {
        self.head().state.compare_exchange(from, to, AcqRel, Acquire).is_ok()
    }

    /// Short data shares the head's cache line. Longer data is aligned like the target's address.
    #[inline]
    fn data(&self, address: u64, length: usize) -> *mut u8 {
        let fits = length <= LINE - size_of::<Head>();
        let offset = if fits { size_of::<Head>() } else { 2 * LINE + address as usize % LINE };
        self.start.as_ptr().wrapping_add(offset)
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.state() & !COUNT == FREE
    }

    /// Whether a put has returned that the target is still storing.
    #[inline]
    pub fn is_put_pending(&self) -> bool {
        self.state() == PENDING
    }

    fn post(&self, call_target: impl FnOnce() -> bool) -> bool {
        self.head().state.store(POSTED, Release);
        let called = call_target();
        if !called {
            self.head().state.store(FREE, Relaxed);
        }
        called
    }

    fn is_claimed_soon(&self, clock: impl Clock) -> bool {
        spin_until(CLAIM_TIMEOUT, clock, || self.state() != POSTED)
            || !self.transition(POSTED, REVOKED)
    }

    /// Returns how many of the first bytes are stored, or will be once `is_put_pending` is false.
    /// The buffer must be free, and `call_target` asks the target for `serve_put`.
    pub fn put(
        &self,
        bytes: &[u8],
        address: u64,
        call_target: impl FnOnce() -> bool,
        clock: impl Clock,
    ) -> usize {
        assert!(bytes.len() <= self.room);
        let (data, mut filled) = (self.data(address, bytes.len()), 0);
        let mut fill = |chunk: &[u8]| {
            // SAFETY: the chunks add up to `bytes`, which fits the buffer.
            unsafe { data.add(filled).copy_from_nonoverlapping(chunk.as_ptr(), chunk.len()) };
            filled += chunk.len();
            self.head().filled.store(filled as u32, Release);
        };
        let mut chunks = bytes.chunks(chunk_size(bytes.len()));
        fill(chunks.next().unwrap_or_default());
        if !self.post(call_target) {
            return 0;
        }
        for chunk in chunks {
            fill(chunk);
        }
        if !self.is_claimed_soon(clock) {
            return 0;
        }
        if !spin_until(COPY_TIMEOUT, clock, || self.state() != CLAIMED)
            && self.transition(CLAIMED, PENDING)
        {
            return bytes.len();
        }
        ((self.state() & COUNT) as usize).min(bytes.len())
    }

    /// Returns how many of the first bytes it has fetched. The rest is as for `put`.
    ///
    /// # Safety
    /// `into` has room for `length` bytes.
    pub unsafe fn get(
        &self,
        (into, length): (*mut u8, usize),
        address: u64,
        call_target: impl FnOnce() -> bool,
        clock: impl Clock,
    ) -> usize {
        assert!(length <= self.room);
        if !self.post(call_target) || !self.is_claimed_soon(clock) {
            return 0;
        }
        let (data, mut done) = (self.data(address, length), 0);
        loop {
            spin_until(COPY_TIMEOUT, clock, || self.state() != CLAIMED | done as u32);
            let ready = ((self.state() & COUNT) as usize).min(length);
            if ready > done {
                // SAFETY: the range ends within `length`, which fits the buffer and the caller's
                // memory.
                unsafe { into.add(done).copy_from_nonoverlapping(data.add(done), ready - done) };
            }
            if ready <= done || ready == length {
                return ready.max(done);
            }
            done = ready;
        }
    }

    /// Leaves the operation to the origin.
    pub fn decline(&self) {
        self.head().state.store(FREE, Release);
    }

    fn claim(&self, length: usize) -> bool {
        let claimed = length <= self.room && self.transition(POSTED, CLAIMED);
        if !claimed {
            self.decline();
        }
        claimed
    }

    /// Returns whether the put was pending, so that the origin must be told of its end.
    ///
    /// # Safety
    /// `length` bytes at `place` are writable.
    pub unsafe fn serve_put(&self, place: *mut u8, length: usize, clock: impl Clock) -> bool {
        if !self.claim(length) {
            return false;
        }
        let (data, mut done) = (self.data(place.addr() as u64, length), 0);
        let filled = || (self.head().filled.load(Acquire) as usize).min(length);
        while done < length {
            if !spin_until(COPY_TIMEOUT, clock, || filled() > done)
                && self.transition(CLAIMED, done as u32)
            {
                return false;
            }
            // An origin sets `PENDING` only after its last chunk, so an honest one has more now.
            let Some(more) = filled().checked_sub(done).filter(|&more| more > 0) else { break };
            // SAFETY: the range ends within `length`, which fits the buffer and the caller's
            // memory.
            unsafe {
                let (to, from) = (place.add(done), data.add(done));
                let bytes = RawBytes::new(NonNull::slice_from_raw_parts(
                    NonNull::new_unchecked(from),
                    more,
                ));
                if !store_word(to, bytes) {
                    to.copy_from_nonoverlapping(from, more);
                }
            }
            done += more;
        }
        self.head().state.swap(FREE | done as u32, AcqRel) == PENDING
    }

    /// # Safety
    /// `length` bytes at `place` are readable.
    pub unsafe fn serve_get(&self, place: *const u8, length: usize) {
        if !self.claim(length) {
            return;
        }
        let (data, mut done) = (self.data(place.addr() as u64, length), 0);
        loop {
            let more = chunk_size(length).min(length - done);
            // SAFETY: the range ends within `length`, which fits the buffer and the caller's
            // memory.
            unsafe { data.add(done).copy_from_nonoverlapping(place.add(done), more) };
            done += more;
            let state = if done == length { FREE } else { CLAIMED };
            self.head().state.store(state | done as u32, Release);
            if done == length {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;
    use core::ptr::NonNull;
    use core::sync::atomic::{AtomicU32, Ordering};
    use std::boxed::Box;
    use std::sync::mpsc::channel;
    use std::time::Duration;
    use std::vec::Vec;
    use std::{thread, vec};

    use super::{BounceBuffer, OVERHEAD};
    use crate::base::testing::for_seeds;

    const ROOM: usize = 32 << 10;

    #[repr(align(64))]
    struct Memory(#[expect(dead_code)] [u8; OVERHEAD + ROOM]);

    fn memory() -> NonNull<u8> {
        NonNull::from(Box::leak(Box::new(Memory([0; OVERHEAD + ROOM])))).cast()
    }

    fn buffer(start: NonNull<u8>) -> BounceBuffer {
        // SAFETY: it is leaked memory of the right size.
        unsafe { BounceBuffer::new(start, ROOM) }
    }

    fn numbered(length: usize, first: usize) -> Vec<u8> {
        (first..first + length).map(|number| (number % 251) as u8 + 1).collect()
    }

    const NO_CLOCK: fn() -> Option<u64> = || None;

    #[test]
    fn a_put_that_nobody_claims_is_never_carried_out() {
        let (buffer, mut place) = (buffer(memory()), [0; 100]);
        assert_eq!(buffer.put(&[7; 100], place.as_ptr().addr() as u64, || true, NO_CLOCK), 0);
        assert!(!buffer.is_free(), "the target has yet to see the call");
        // SAFETY: the place is that long.
        unsafe { buffer.serve_put(place.as_mut_ptr(), 100, NO_CLOCK) };
        assert_eq!(place, [0; 100]);
        assert!(buffer.is_free());
    }

    #[test]
    fn a_target_that_outruns_the_origin_leaves_and_says_how_far_it_got() {
        let (buffer, bytes, mut place) = (buffer(memory()), numbered(ROOM, 0), vec![0; ROOM]);
        let start = place.as_mut_ptr();
        // SAFETY: the place is that long.
        let call = || unsafe {
            buffer.serve_put(start, ROOM, NO_CLOCK);
            true
        };
        assert_eq!(buffer.put(&bytes, start.addr() as u64, call, NO_CLOCK), ROOM / 4);
        assert_eq!(place[..ROOM / 4], bytes[..ROOM / 4]);
        assert!(place[ROOM / 4..].iter().all(|&byte| byte == 0));
        assert!(buffer.is_free());
    }

    #[test]
    fn a_target_that_is_held_up_finishes_the_put_after_the_origin_has_left() {
        let (start, bytes, mut place) = (memory(), numbered(ROOM, 0), vec![0_u8; ROOM]);
        let addresses = [start.as_ptr(), place.as_mut_ptr()].map(|it| it.expose_provenance());
        let ((tell_held, held), (resume, resumed)) = (channel(), channel::<()>());
        let mut target = None;
        let call = || {
            target = Some(thread::spawn(move || {
                let [start, place] = addresses.map(core::ptr::with_exposed_provenance_mut);
                let hold = || tell_held.send(()).ok().and(resumed.recv().ok()).and(None);
                // SAFETY: the place is that long, and outlives the thread.
                assert!(unsafe {
                    buffer(NonNull::new(start).unwrap()).serve_put(place, ROOM, hold)
                });
            }));
            held.recv().is_ok()
        };
        assert_eq!(buffer(start).put(&bytes, addresses[1] as u64, call, NO_CLOCK), ROOM);
        assert!(buffer(start).is_put_pending() && !buffer(start).is_free());
        drop(resume);
        target.unwrap().join().unwrap();
        assert!(!buffer(start).is_put_pending() && buffer(start).is_free());
        assert_eq!(place, bytes);
    }

    #[test]
    fn whatever_the_timing_the_two_sides_agree_on_what_was_done() {
        let (start, mut place) = (memory(), vec![0_u8; ROOM + 64]);
        let addresses = [start.as_ptr(), place.as_mut_ptr()].map(|it| it.expose_provenance());
        let ((call, calls), (tell_served, served)) = (channel::<(usize, usize, bool)>(), channel());
        let target = thread::spawn(move || {
            let [start, place] = addresses.map(core::ptr::with_exposed_provenance_mut::<u8>);
            let buffer = buffer(NonNull::new(start).unwrap());
            for (offset, length, put) in calls {
                // SAFETY: the range is inside the place, which outlives the thread.
                unsafe {
                    match put {
                        true => _ = buffer.serve_put(place.add(offset), length, NO_CLOCK),
                        false => buffer.serve_get(place.add(offset), length),
                    }
                }
                tell_served.send(()).unwrap();
            }
        });
        let complete = Cell::new(0);
        for_seeds(3, |below| {
            for round in 0..100 {
                let (offset, length) = (below(64), 1 + [below(70), below(ROOM)][below(2)]);
                let (put, before, mut local) =
                    (below(2) == 0, place.clone(), numbered(length, round));
                // It runs out after a few naps, or at once.
                let (now, step) = (Cell::new(0), [100, 1_000_000][below(2)]);
                let clock = || {
                    thread::sleep(Duration::from_micros(20));
                    Some(now.replace(now.get() + step))
                };
                let (address, ask) =
                    (addresses[1] + offset, || call.send((offset, length, put)).is_ok());
                let done = match put {
                    true => buffer(start).put(&local, address as u64, ask, clock),
                    // SAFETY: `local` is that long.
                    false => unsafe {
                        buffer(start).get((local.as_mut_ptr(), length), address as u64, ask, clock)
                    },
                };
                served.recv().unwrap();
                assert!(buffer(start).is_free());
                assert_eq!(place[offset..][..done], local[..done]);
                assert_eq!(place[..offset], before[..offset]);
                assert_eq!(place[offset + done..], before[offset + done..]);
                complete.set(complete.get() + usize::from(done == length));
            }
        });
        drop(call);
        target.join().unwrap();
        assert!(complete.get() > 0, "no put or get was served");
    }

    #[test]
    fn a_peer_that_scribbles_on_the_head_moves_no_copy_out_of_bounds() {
        for_seeds(5, |below| {
            for _ in 0..200 {
                let (start, mut place) = (memory(), [9; 300]);
                // SAFETY: the head is two aligned words.
                let head = unsafe { start.cast::<[AtomicU32; 2]>().as_ref() };
                let words = [0; 2].map(|_| (below(6) << 28 | [0, below(1 << 28)][below(2)]) as u32);
                let scribble = || {
                    for (at, word) in head.iter().zip(words) {
                        at.store(word, Ordering::Relaxed);
                    }
                    true
                };
                let inside = (place[100..].as_mut_ptr(), 100);
                // SAFETY: that range is inside the place.
                unsafe {
                    assert!(buffer(start).get(inside, 0, scribble, NO_CLOCK) <= 100);
                    assert!(buffer(start).put(&[1; 100], 0, scribble, NO_CLOCK) <= 100);
                    scribble();
                    buffer(start).serve_put(inside.0, 100, NO_CLOCK);
                }
                assert!(place[..100].iter().chain(&place[200..]).all(|&byte| byte == 9));
            }
        });
    }
}
