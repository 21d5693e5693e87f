//! Sleeping until a worker has something to do.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU8, Ordering};

use ferrolane_core::Status;

use super::api_fn::ApiFn;
use super::lock::with_worker;
use crate::abi::*;
use crate::platform::{Features, sleep, worker, yield_now};

/// How often `ucp_worker_wait_mem` reads its address: for some microseconds.
const POLLS: u32 = 128;

/// Gives a descriptor that turns readable when an armed worker has something to do. The worker owns
/// it. One that was made with an `event_fd` has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_get_efd(worker: ucp_worker_h, fd: *mut c_int) -> ucs_status_t {
    ApiFn("ucp_worker_get_efd").status(|api| {
        // SAFETY: both are null or valid.
        let (worker, fd) =
            unsafe { (api.worker_with(worker, Features::WAKEUP)?, api.output(fd, "fd")?) };
        *fd = worker::descriptor(api, &worker)?;
        Ok(())
    })
}

/// Prepares for a sleep on the worker's descriptor. On `UCS_ERR_BUSY`, make progress and try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_arm(worker: ucp_worker_h) -> ucs_status_t {
    ApiFn("ucp_worker_arm").status(|api| {
        // SAFETY: it is null or live.
        let worker = unsafe { api.worker_with(worker, Features::WAKEUP) }?;
        with_worker(&worker, || sleep::arm(&worker))
    })
}

/// Sleeps until the worker has something to do or is signalled. Other threads may use it meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_wait(worker: ucp_worker_h) -> ucs_status_t {
    ApiFn("ucp_worker_wait").status(|api| {
        // SAFETY: it is null or live.
        let worker = unsafe { api.worker_with(worker, Features::WAKEUP) }?;
        match with_worker(&worker, || sleep::arm(&worker)) {
            Ok(()) => sleep::block(&worker),
            Err(Status::BUSY) => Ok(()),
            failed => failed,
        }
    })
}

/// Ends the worker's present or next sleep. Any thread may call it, in any thread mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_signal(worker: ucp_worker_h) -> ucs_status_t {
    ApiFn("ucp_worker_signal").status(|api| {
        // SAFETY: it is null or live.
        let worker = unsafe { api.worker_with(worker, Features::WAKEUP) }?;
        sleep::signal(&worker)
    })
}

/// Pauses a loop that polls `address`. It may return before anything has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_wait_mem(worker: ucp_worker_h, address: *mut c_void) {
    ApiFn("ucp_worker_wait_mem").or_default(|api| {
        // SAFETY: both are null or valid.
        let (_, byte) =
            unsafe { (api.object(worker)?, api.input(address.cast::<AtomicU8>(), "address")?) };
        // A local peer's put is a plain store, which could not end a sleep.
        let before = byte.load(Ordering::Acquire);
        let is_unchanged = |_| {
            core::hint::spin_loop();
            byte.load(Ordering::Acquire) == before
        };
        if (0..POLLS).all(is_unchanged) {
            yield_now();
        }
        Ok(())
    })
}
