//! Sleeping until a worker has something to do.

use core::sync::atomic::Ordering;

use ferrolane_core::bare::Board;
use ferrolane_core::{Result, Status};

use super::{Host, Worker};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;

/// `BUSY` means that progress has work now, or that the worker was signalled.
pub fn arm(worker: &Worker) -> Result {
    let is_signalled = worker.platform.is_signalled.swap(false, Ordering::SeqCst);
    if !is_signalled && Host::prepare_to_sleep(worker) { Ok(()) } else { Err(Status::BUSY) }
}

fn limit(worker: &Worker) -> u32 {
    worker.platform.sleep_limit().and_then(|limit| limit.try_into().ok()).unwrap_or(u32::MAX)
}

pub fn block(worker: &Worker) -> Result {
    let board = &worker.platform.setup.board;
    // SAFETY: the hook gets its own argument.
    board.sleep.inspect(|hook| unsafe { hook(board.arg, limit(worker)) });
    Ok(())
}

/// An interrupt may call this.
pub fn signal(worker: &Worker) -> Result {
    worker.platform.is_signalled.store(true, Ordering::SeqCst);
    worker.platform.wake();
    Ok(())
}

/// For a firmware that sleeps by itself after `ucp_worker_arm`: the milliseconds until progress is
/// due even if no link stirs, or `UINT32_MAX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_worker_sleep_limit(worker: ucp_worker_h) -> u32 {
    ApiFn("ferrolane_worker_sleep_limit").or_default(|api| {
        // SAFETY: it is null or live.
        unsafe { api.object(worker) }.map(|worker| limit(&worker))
    })
}
