//! The platform for a board with no operating system: one arena, a clock, and fixed links.
//!
//! A peer is known by the link that leads to it. Nothing is dialled: an endpoint queues its
//! operations until the other end is there, and fails when that end starts anew.
#![allow(unsafe_code)]

mod arena;
mod limits;
mod port;
mod serial;
mod shared;

use core::alloc::Layout;
use core::cell::Cell;
use core::fmt;
use core::ops::Deref;
use core::ptr::NonNull;

pub use arena::Arena;
pub use limits::Limits;
pub use port::{Connection, Port, PortState, add_port};
pub use serial::{SerialPort, Uart};
pub use shared::{CoreHooks, SharedPort};

use self::port::PortTable;
use crate::endpoint::{self, ErrorMode, Remote};
use crate::regions::Regions;
use crate::wire::SessionIds;
use crate::{
    Cpu, Endpoint, EventSource, Extension, Level, Millis, Owned, Platform, Ref, Result, Settings,
    Source, Status, Worker, log,
};

/// The longest header of an active message, which the shortest frame of any port takes.
pub const MAX_AM_HEADER: usize = 64;

/// What the firmware supplies.
pub trait Board: Sized + 'static {
    type EndpointData: Default;

    /// A millisecond clock that wraps at 2^32.
    fn milliseconds(&self) -> u32;
    fn random(&self) -> u32;
    /// Ends the present or the next sleep.
    fn wake(&self);
    fn regions(&self) -> &Regions;
    fn log(&self, level: Level, text: fmt::Arguments<'_>);
    fn endpoint_failed(endpoint: Ref<Endpoint<Bare<Self>>>, status: Status);
}

/// Extends the board's 32-bit clock to 64 bits, given an earlier time.
pub fn widen_time(milliseconds: u32, earlier: Millis) -> Millis {
    earlier + Millis::from(milliseconds.wrapping_sub(earlier as u32))
}

pub struct Bare<B: Board> {
    board: B,
    ports: PortTable<B>,
    clock: Cell<Millis>,
    alarm: Cell<Option<Millis>>,
    /// Whether a task may be asleep while another makes a call.
    is_armed: Cell<bool>,
    /// An arena of their own, so that a flood of messages starves nothing else.
    messages: &'static Arena,
    message_memory: (NonNull<u8>, Layout),
    source: &'static dyn Source,
}

impl<B: Board> Bare<B> {
    /// Takes all of the worker's pools from `source` at once. `am_alignment` is a power of two.
    ///
    /// # Safety
    /// As for `Worker::new`.
    pub unsafe fn new_worker(
        board: B,
        source: &'static dyn Source,
        limits: &Limits,
        request_extension: Extension,
        am_alignment: usize,
    ) -> Result<Owned<Worker<Self>>> {
        let size = limits.message_bytes + Arena::OVERHEAD;
        let layout = Layout::array::<u8>(size).map_err(|_| Status::NO_MEMORY)?;
        let memory = source.take(layout).ok_or(Status::NO_MEMORY)?;
        let platform = Bare {
            board,
            ports: PortTable::new(limits.links, source),
            clock: Cell::new(0),
            alarm: Cell::new(None),
            is_armed: Cell::new(false),
            // SAFETY: the platform keeps the chunk, and is the last part of its worker to go.
            messages: unsafe { Arena::within(NonNull::slice_from_raw_parts(memory, size)) },
            message_memory: (memory, layout),
            source,
        };
        let settings = Settings {
            // The top bit keeps it apart from the ids of links.
            id: (platform.random() | 1 << 63) & !1,
            source,
            request_extension,
            am_alignment,
            unexpected_budget: limits.message_bytes,
            unexpected_limit: limits.message_bytes,
            block_cache: 0,
            failover: false,
            failover_grace: 0,
            silence_limit: 0,
            checks_statuses: true,
            stripes: 1,
        };
        // SAFETY: this function requires of its caller what `Worker::new` does.
        let worker = unsafe { Worker::new(platform, settings) }?;
        limits.apply(&worker)?;
        Ok(worker)
    }

    /// Makes the next endpoint to a worker, or to whoever is at the other end of a link.
    pub fn connect(
        worker: &Worker<Self>,
        id: u64,
        handles_errors: bool,
    ) -> Result<Ref<Endpoint<Self>>> {
        let Some(id) = worker.platform.ports.leading_to(id) else {
            log!(worker, Error, "no link leads to worker {id:#x}; use the address of a link");
            return Err(Status::UNREACHABLE);
        };
        let mode = ErrorMode { handles_errors, failover: false };
        endpoint::connect(worker, &Remote { id, route: &() }, mode)
    }

    /// Returns false if progress has work. Otherwise the next work comes with a signal from a link,
    /// or at the end of `sleep_limit`.
    pub fn prepare_to_sleep(worker: &Worker<Self>) -> bool {
        let this = &worker.platform;
        let may_sleep = this.ports.poll(worker, this.now()) == 0
            && worker.prepare_to_sleep()
            && this.sleep_limit() != Some(0);
        this.is_armed.set(may_sleep);
        may_sleep
    }

    /// How many milliseconds may pass before progress is due.
    pub fn sleep_limit(&self) -> Option<Millis> {
        let deadline = self.ports.deadline().into_iter().chain(self.alarm.get()).min()?;
        Some(deadline.saturating_sub(self.now()))
    }
}

impl<B: Board> Deref for Bare<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.board
    }
}

impl<B: Board> Drop for Bare<B> {
    fn drop(&mut self) {
        // SAFETY: `new_worker` took the chunk, and the worker's messages have gone.
        unsafe { self.source.give(self.message_memory.0, self.message_memory.1) };
    }
}

impl<B: Board> Cpu for Bare<B> {}

impl<B: Board> EventSource for Bare<B> {
    fn poll(worker: &Worker<Self>) -> u32 {
        let (this, now) = (&worker.platform, worker.platform.now());
        if this.alarm.get().is_some_and(|at| at <= now) {
            this.alarm.set(None);
            worker.on_alarm();
        }
        this.ports.poll(worker, now)
    }
}

impl<B: Board> Platform for Bare<B> {
    type Link = Connection<B>;
    type Route = ();
    type EndpointData = B::EndpointData;

    fn message_source(&self) -> Option<&'static dyn Source> {
        Some(self.messages)
    }

    fn dial(&self, _: &(), _: SessionIds, _: Option<u64>) {}

    fn cancel_dial(&self, _: u64) {}

    fn endpoint_failed(&self, endpoint: Ref<Endpoint<Self>>, status: Status, _: bool) {
        B::endpoint_failed(endpoint, status);
    }

    fn regions(&self) -> &Regions {
        self.board.regions()
    }

    fn now(&self) -> Millis {
        self.clock.set(widen_time(self.board.milliseconds(), self.clock.get()));
        self.clock.get()
    }

    fn set_alarm(&self, at: Millis) {
        self.alarm.set(Some(at));
    }

    fn wake_worker(&self) {
        if self.is_armed.take() {
            self.board.wake();
        }
    }

    fn random(&self) -> u64 {
        u64::from(self.board.random()) << 32 | u64::from(self.board.random())
    }

    fn log(&self, level: Level, text: fmt::Arguments<'_>) {
        self.board.log(level, text);
    }
}
