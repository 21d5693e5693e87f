//! Workers, with what only the C API knows of them.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use ferrolane::internal::{Worker, WorkerParams, sleep, worker};
use ferrolane_core::{Ref, Result, Status};

use super::context::Shared;
use super::{Address, listener};
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, field};
use crate::ucp::lock::with_worker;
use crate::ucp::worker::CommonParams;

/// No fast path needs these.
#[derive(Default)]
pub(super) struct Extras {
    pub thread_mode: ucs_thread_mode_t,
    pub has_callers_epoll: bool,
    /// The addresses of its listeners, which end with it.
    pub listeners: Vec<usize>,
}

static EXTRAS: Mutex<BTreeMap<usize, Extras>> = Mutex::new(BTreeMap::new());

pub(super) fn extras<R>(worker: &Worker, visit: impl FnOnce(&mut Extras) -> R) -> R {
    let mut all = EXTRAS.lock().unwrap_or_else(PoisonError::into_inner);
    visit(all.entry(core::ptr::from_ref(worker).addr()).or_default())
}

pub fn create(
    context: &Shared,
    common: CommonParams,
    params: &ucp_worker_params_t,
) -> Result<Ref<Worker>> {
    let CommonParams { thread_mode, name, am_alignment } = common;
    let events = field!(params.events, UCP_WORKER_PARAM_FIELD_EVENTS).unwrap_or(0);
    let user_data = field!(params.user_data, UCP_WORKER_PARAM_FIELD_USER_DATA).unwrap_or_default();
    let params = WorkerParams {
        multi: thread_mode == UCS_THREAD_MODE_MULTI,
        name,
        am_alignment,
        client_id: field!(params.client_id, UCP_WORKER_PARAM_FIELD_CLIENT_ID).unwrap_or(0),
        event_fd: field!(params.event_fd, UCP_WORKER_PARAM_FIELD_EVENT_FD),
        event_data: user_data.expose_provenance() as u64,
        edge_triggered: events & UCP_WAKEUP_EDGE != 0,
    };
    let has_callers_epoll = params.event_fd.is_some();
    // SAFETY: the C API forbids the use of a handle after the call that releases it.
    let worker = unsafe { worker::create(context, params) }?;
    extras(&worker, |extras| {
        *extras = Extras { thread_mode, has_callers_epoll, listeners: vec![] }
    });
    Ok(worker)
}

/// # Safety
/// The caller gives up the worker and all that belongs to it.
pub unsafe fn destroy(worker: Ref<Worker>) {
    let address = worker.as_raw().addr().get();
    let extras = EXTRAS.lock().unwrap_or_else(PoisonError::into_inner).remove(&address);
    // SAFETY: the program has given up the worker, and so its listeners too.
    unsafe {
        for left in extras.into_iter().flat_map(|extras| extras.listeners) {
            listener::free(left);
        }
        worker::destroy(worker);
    }
}

pub fn address(worker: &Worker, net_only: bool) -> Address {
    worker.platform.address(net_only)
}

pub fn thread_mode(worker: &Worker) -> ucs_thread_mode_t {
    extras(worker, |extras| extras.thread_mode)
}

pub fn descriptor(api: ApiFn, worker: &Worker) -> Result<c_int> {
    if extras(worker, |extras| extras.has_callers_epoll) {
        let why = format_args!("the worker was made with an event_fd; wait on that one");
        return Err(api.refuse(Status::UNSUPPORTED, why));
    }
    with_worker(worker, || Ok(sleep::descriptor(worker)))
}
