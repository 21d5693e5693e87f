//! What all handles of a worker share. The core's worker ends with the last of them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ferrolane_core::Ref;

use super::active_message::{self, Handler};
use super::endpoint;
use super::pending::{Event, Pending};
use super::request::Orphans;
use crate::internal::Worker as CoreWorker;
use crate::internal::worker;
use crate::os::events;
use crate::worker::sleep;

/// A wait goes to sleep after this many idle progress calls in a row.
const SPIN_LIMIT: u32 = 4096;

pub(super) struct Engine {
    pub core: Ref<CoreWorker>,
    pub pending: Rc<Pending>,
    pub handlers: RefCell<HashMap<u16, Handler>>,
    pub orphans: Orphans,
    /// Borrowed while a handler runs. Unlike a flag, the borrow also ends if the handler panics.
    in_handler: RefCell<()>,
}

impl Engine {
    /// # Safety
    /// The worker came from `worker::create`, and nothing else will end it.
    pub unsafe fn new(core: Ref<CoreWorker>) -> Rc<Engine> {
        let (pending, handlers, orphans, in_handler) = Default::default();
        Rc::new(Engine { core, pending, handlers, orphans, in_handler })
    }

    #[inline]
    pub fn progress(self: &Rc<Self>) -> bool {
        let worked = self.core.progress() > 0;
        if worked {
            self.orphans.free_oldest();
        }
        (self.pending.len() > 0 && self.run_handlers()) | worked
    }

    /// Events that come meanwhile wait for the next call, so that a flood cannot hold the caller.
    fn run_handlers(self: &Rc<Self>) -> bool {
        let Ok(_running) = self.in_handler.try_borrow_mut() else { return false };
        for event in std::iter::from_fn(|| self.pending.pop()).take(self.pending.len()) {
            match event {
                Event::Message(incoming) => active_message::dispatch(self, incoming),
                Event::Failure(connection, status) => endpoint::report(self, &connection, status),
            }
        }
        true
    }

    /// Returns whether the worker may sleep on its descriptor.
    pub fn arm(&self) -> bool {
        let has_handlers_due = self.pending.len() > 0 && self.in_handler.try_borrow().is_ok();
        !has_handlers_due && sleep::arm(&self.core).is_ok()
    }

    /// It may return early, after a signal or if the kernel lacks memory.
    pub fn block(&self, timeout: Option<Duration>) {
        _ = events::wait_readable(sleep::descriptor(&self.core), timeout);
    }

    /// Makes progress, and sleeps when there is none. Returns false if the deadline came first.
    pub fn run_until(self: &Rc<Self>, deadline: Option<Instant>, done: impl Fn() -> bool) -> bool {
        let mut idle = 0_u32;
        while !done() {
            idle = if self.progress() { 0 } else { idle.saturating_add(1) };
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return done();
            }
            if idle > SPIN_LIMIT && !done() && self.arm() {
                self.block(left);
            }
        }
        true
    }
}

impl Drop for Engine {
    /// The fields are dropped after the worker, and with them the buffers of unfinished operations.
    fn drop(&mut self) {
        // SAFETY: `new` requires a worker from `worker::create` that nothing else ends. Every call
        // on the worker, and every holder of one of its objects, holds the engine.
        unsafe { worker::destroy(self.core) };
    }
}
