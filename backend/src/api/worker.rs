//! Workers: making one, progress, and sleep.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::engine::Engine;
use super::error::explained;
use super::{Address, Context, Result};
use crate::internal::{WorkerParams, worker};
use crate::transport::doorbell::Doorbell;

/// One thread's place to send from and receive at.
///
/// Operations advance only while the thread calls [`progress`](Self::progress) or waits for a
/// request. Dropping the worker drops its handlers; the rest of it lasts until its endpoints,
/// requests and messages have gone too. What has not left by then is not sent.
///
/// A worker and all that comes from it stay on their thread. Make one for each thread.
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<ferrolane::Worker>();
/// ```
/// ```compile_fail,E0277
/// fn shareable<T: Sync>() {}
/// shareable::<ferrolane::Worker>();
/// ```
pub struct Worker {
    pub(super) engine: Rc<Engine>,
    wake_flag: Arc<WakeFlag>,
}

super::opaque_debug!(Worker);

/// Records a wake-up, since `Request::wait` may consume the doorbell's signal before `sleep` sees
/// it.
struct WakeFlag {
    is_set: AtomicBool,
    doorbell: Arc<Doorbell>,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, SeqCst);
        self.doorbell.waker().signal();
    }
}

impl Worker {
    /// A worker that peers can reach at once.
    pub fn new(context: &Context) -> Result<Worker> {
        // SAFETY: each `Ref` lies in an object of this API, which owns it and frees it once.
        let create = || unsafe { worker::create(&context.0, WorkerParams::default()) };
        let core = explained("making a worker", create)?;
        let wake_flag =
            WakeFlag { is_set: false.into(), doorbell: core.platform.shared().doorbell.clone() };
        // SAFETY: the worker is new.
        Ok(Worker { engine: unsafe { Engine::new(core) }, wake_flag: wake_flag.into() })
    }

    /// What peers need for [`connect`](Self::connect).
    pub fn address(&self) -> Address {
        Address(self.engine.core.platform.address(false))
    }

    /// Handles what has arrived, sends what was waiting and runs handlers, without blocking.
    /// Returns whether there was anything to do.
    ///
    /// A handler's panic passes through to the caller, and the worker stays usable.
    #[inline]
    pub fn progress(&self) -> bool {
        self.engine.progress()
    }

    /// Sleeps until progress has work, the [`waker`](Self::waker) is used or the time is up. It may
    /// return earlier. A put or atomic from the same host does not end the sleep.
    pub fn sleep(&self, timeout: Option<Duration>) {
        if self.arm() {
            self.engine.block(timeout);
            self.wake_flag.is_set.swap(false, SeqCst);
        }
    }

    /// Prepares for a sleep in the program's own event loop. After `true`, the worker's
    /// [descriptor](Self::as_fd) turns readable as soon as there is work. After `false`, make
    /// progress and try again.
    #[must_use]
    pub fn arm(&self) -> bool {
        self.engine.arm() & !self.wake_flag.is_set.swap(false, SeqCst)
    }

    /// Ends the worker's present or next [`sleep`](Self::sleep), from any thread.
    pub fn waker(&self) -> Waker {
        self.wake_flag.clone().into()
    }
}

impl AsFd for Worker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.engine.core.platform.epoll().0.as_fd()
    }
}

impl Drop for Worker {
    /// A handler that holds an endpoint would otherwise keep the engine alive for ever.
    fn drop(&mut self) {
        drop(self.engine.handlers.take());
        self.engine.pending.drop_failure_handlers();
    }
}
