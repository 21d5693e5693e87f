//! The one place where a worker's lock is taken.

use crate::platform::Worker;

/// Runs `body` with the worker locked, if it is in `UCS_THREAD_MODE_MULTI`. The lock is recursive,
/// since callbacks run under it and may call the library.
#[inline(always)]
pub(crate) fn with_worker<R>(worker: &Worker, body: impl FnOnce() -> R) -> R {
    let _guard = worker.platform.lock.enter();
    body()
}

/// Whether a call must go through `with_worker`. Only the fast paths ask, to skip it otherwise.
#[inline(always)]
pub(crate) fn needs_lock(worker: &Worker) -> bool {
    worker.platform.lock.is_multi()
}
