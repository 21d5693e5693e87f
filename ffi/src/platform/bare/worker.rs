//! Workers, and the firmware as the core sees it.

use core::ffi::c_int;
use core::fmt;
use core::sync::atomic::AtomicBool;

use ferrolane_core::bare::Board;
use ferrolane_core::regions::Regions;
use ferrolane_core::{Features, Level, Owned, Ref, Result, Status};

use super::board::Setup;
use super::context::Shared;
use super::name::Name;
use super::{Address, Endpoint, Host, Worker, children, endpoint, log, report};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;
use crate::ucp::worker::CommonParams;

/// One thread is in the library at a time, so there is nothing to lock.
pub struct Lock;

#[must_use]
pub struct Guard;

impl Lock {
    pub fn is_multi(&self) -> bool {
        false
    }

    pub fn enter(&self) -> Guard {
        Guard
    }

    pub fn back_off(&self) {}
}

impl Drop for Guard {
    fn drop(&mut self) {}
}

pub struct Firmware {
    pub lock: Lock,
    pub features: Features,
    pub name: Name,
    pub(super) setup: &'static Setup,
    pub(super) is_signalled: AtomicBool,
    thread_mode: ucs_thread_mode_t,
}

impl Board for Firmware {
    type EndpointData = endpoint::Data;

    fn milliseconds(&self) -> u32 {
        self.setup.milliseconds()
    }

    fn random(&self) -> u32 {
        self.setup.random()
    }

    fn wake(&self) {
        let board = &self.setup.board;
        // SAFETY: the hook gets its own argument.
        board.wake.inspect(|hook| unsafe { hook(board.arg) });
    }

    fn regions(&self) -> &Regions {
        &self.setup.regions
    }

    #[inline(always)]
    fn log(&self, level: Level, text: fmt::Arguments<'_>) {
        report::write(&self.setup.board, level, text);
    }

    fn endpoint_failed(endpoint: Ref<Endpoint>, status: Status) {
        endpoint::failed(endpoint, status);
    }
}

pub fn create(
    context: &Shared,
    common: CommonParams,
    _: &ucp_worker_params_t,
) -> Result<Ref<Worker>> {
    let (CommonParams { thread_mode, name, am_alignment }, setup) = (common, context.setup);
    let limits = &setup.board.limits;
    if thread_mode == UCS_THREAD_MODE_MULTI {
        log!(Error, "a board has no locks; ask for UCS_THREAD_MODE_SERIALIZED, and hold your own");
        return Err(Status::UNSUPPORTED);
    }
    if children::count_workers() == limits.workers() {
        log!(Error, "no more workers can be made; raise the limit `workers`");
        return Err(Status::EXCEEDS_LIMIT);
    }
    let (features, is_signalled) = (context.features, AtomicBool::new(false));
    let board = Firmware { lock: Lock, features, name, setup, is_signalled, thread_mode };
    // SAFETY: the C API forbids the use of a handle after the call that releases it.
    unsafe {
        Host::new_worker(board, setup.arena, &limits.of_worker(), context.extension, am_alignment)
    }
    .map(Owned::into_ref)
}

/// # Safety
/// The caller gives up the worker and all that belongs to it.
pub unsafe fn destroy(worker: Ref<Worker>) {
    // SAFETY: `create` made it from this source.
    drop(unsafe { Owned::from_ref(worker, worker.settings.source) });
}

pub fn address(worker: &Worker, _net_only: bool) -> Address {
    Address { worker: worker.settings.id }
}

pub fn thread_mode(worker: &Worker) -> ucs_thread_mode_t {
    worker.platform.thread_mode
}

pub fn descriptor(api: ApiFn, _: &Worker) -> Result<c_int> {
    let why = format_args!("a board has no descriptors; sleep with ucp_worker_wait");
    Err(api.refuse(Status::UNSUPPORTED, why))
}
