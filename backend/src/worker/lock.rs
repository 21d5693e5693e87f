//! The lock of a worker that several threads use at once.
//!
//! The lock is recursive, because callbacks call the library. It is not fair, since strict turns
//! would cost a context switch each when threads outnumber cores. But a thread that has waited too
//! long becomes the next owner, so a loop on progress starves nobody. Such a loop would still win
//! nearly every race, so it also backs off whenever it has found no work.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{hint, thread};

const NOBODY: usize = 0;
/// A waiter spins this often, which outlasts a typical call, and yields from then on.
const SPINS: u32 = 64;
/// After this many attempts the holder is evidently blocked, and waiters sleep between attempts.
const YIELDS: u32 = 2048;
/// How long an idle thread backs off: long enough for another core to take the lock.
const BACKOFF_SPINS: u32 = 32;
const SLEEP: Duration = Duration::from_micros(50);

pub struct WorkerLock {
    multi: bool,
    owner: AtomicUsize,
    next_owner: AtomicUsize,
    /// Whether a thread has had to wait since the last back-off.
    is_contended: AtomicBool,
    /// How often the owner has entered again. Nobody else touches it.
    depth: AtomicUsize,
}

#[must_use]
pub struct Guard<'a> {
    lock: &'a WorkerLock,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl WorkerLock {
    /// Unless it is `multi`, the lock does nothing.
    pub const fn new(multi: bool) -> WorkerLock {
        WorkerLock {
            multi,
            owner: AtomicUsize::new(NOBODY),
            next_owner: AtomicUsize::new(NOBODY),
            is_contended: AtomicBool::new(false),
            depth: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    pub fn is_multi(&self) -> bool {
        self.multi
    }

    #[inline(always)]
    pub fn enter(&self) -> Guard<'_> {
        if self.multi {
            self.acquire();
        }
        Guard { lock: self, stays_on_its_thread: PhantomData }
    }

    /// Pauses if others wait. It is for a thread that found no work, and will lock again at once.
    #[inline]
    pub fn back_off(&self) {
        if self.is_contended.load(Relaxed) {
            self.is_contended.store(false, Relaxed);
            for _ in 0..BACKOFF_SPINS {
                hint::spin_loop();
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn acquire(&self) {
        let thread = this_thread();
        // A load before the exchange would fetch the cache line twice from its last owner.
        match self.owner.compare_exchange(NOBODY, thread, Acquire, Relaxed) {
            Ok(_) if self.next_owner.load(Relaxed) == NOBODY => {}
            Ok(_) => {
                self.owner.store(NOBODY, Release);
                self.wait(thread);
            }
            Err(owner) if owner == thread => {
                self.depth.store(self.depth.load(Relaxed) + 1, Relaxed)
            }
            Err(_) => self.wait(thread),
        }
    }

    #[inline]
    fn try_acquire(&self, thread: usize) -> bool {
        self.owner.load(Relaxed) == NOBODY
            && [NOBODY, thread].contains(&self.next_owner.load(Relaxed))
            && self.owner.compare_exchange(NOBODY, thread, Acquire, Relaxed).is_ok()
    }

    #[inline(never)]
    fn wait(&self, thread: usize) {
        let (mut attempts, mut is_next) = (0_u32, false);
        self.is_contended.store(true, Relaxed);
        while !self.try_acquire(thread) {
            attempts = attempts.saturating_add(1);
            if attempts >= SPINS
                && !is_next
                && self.next_owner.compare_exchange(NOBODY, thread, Relaxed, Relaxed).is_ok()
            {
                // All others wait for the next owner, so it spins again, to be running when the
                // lock is free.
                (attempts, is_next) = (0, true);
            }
            match attempts {
                ..SPINS => hint::spin_loop(),
                SPINS..YIELDS => thread::yield_now(),
                _ => thread::sleep(SLEEP),
            }
        }
        if is_next {
            self.next_owner.store(NOBODY, Relaxed);
        }
    }

    #[cold]
    #[inline(never)]
    fn release(&self) {
        match self.depth.load(Relaxed) {
            0 => self.owner.store(NOBODY, Release),
            depth => self.depth.store(depth - 1, Relaxed),
        }
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.lock.multi {
            self.lock.release();
        }
    }
}

#[inline]
fn this_thread() -> usize {
    // SAFETY: it has no precondition. On Linux the result is an address, so it is not `NOBODY`.
    unsafe { libc::pthread_self() as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_held_until_the_outermost_guard_goes() {
        let lock = WorkerLock::new(true);
        let is_free = || lock.owner.load(Relaxed) == NOBODY;
        let outer = lock.enter();
        drop(lock.enter());
        assert!(!is_free());
        drop(outer);
        assert!(is_free());
    }

    #[test]
    fn an_idle_thread_backs_off_once_for_a_waiter() {
        let lock = WorkerLock::new(true);
        let held = lock.enter();
        assert!(!lock.is_contended.load(Relaxed));
        thread::scope(|scope| {
            scope.spawn(|| drop(lock.enter()));
            while lock.next_owner.load(Relaxed) == NOBODY {
                thread::yield_now();
            }
            drop(held);
        });
        assert!(lock.is_contended.load(Relaxed));
        lock.back_off();
        assert!(!lock.is_contended.load(Relaxed));
    }

    #[test]
    fn threads_exclude_each_other_and_get_past_one_that_never_pauses() {
        const THREADS: usize = 3;
        const ROUNDS: usize = 2000;
        let (lock, count, done) =
            (WorkerLock::new(true), AtomicUsize::new(0), AtomicBool::new(false));
        thread::scope(|outer| {
            outer.spawn(|| {
                while !done.load(Relaxed) {
                    let _guard = lock.enter();
                    count.store(hint::black_box(count.load(Relaxed)), Relaxed);
                }
            });
            thread::scope(|inner| {
                for _ in 0..THREADS {
                    inner.spawn(|| {
                        for _ in 0..ROUNDS {
                            let _guard = lock.enter();
                            count.store(count.load(Relaxed) + 1, Relaxed);
                        }
                    });
                }
            });
            done.store(true, Relaxed);
        });
        assert_eq!(count.into_inner(), THREADS * ROUNDS);
    }
}
