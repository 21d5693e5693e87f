//! Creating and destroying a worker.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use ferrolane_core::wire::{Address, HOST_NAME_TEXT, TRANSPORTS_TEXT};
use ferrolane_core::{Features, Millis, Owned, Ref, Result, Settings, Status};

use super::Worker;
use super::context::Context;
use super::events::{Event, EventQueue};
use super::host::Host;
use super::lane_map::LaneMap;
use super::lock::WorkerLock;
use crate::log;
use crate::log::usage_marker;
use crate::os::events::{EDGE, Epoll, READABLE};
use crate::os::memory::Heap;
use crate::os::process;
use crate::transport::dispatch::{RANK_NAMES, Transports};
use crate::transport::doorbell::Doorbell;
use crate::transport::linger::{CHECK_EVERY, Linger};
use crate::transport::{TransportLink, WorkerShared, cannot_start};

const BLOCK_CACHE: usize = 8 << 20;
/// The waker's token in the worker's epoll set. No link has this id.
const WAKER: u64 = 0;

#[derive(Default)]
pub struct WorkerParams {
    /// Whether several threads may call at once.
    pub multi: bool,
    pub name: String,
    /// A power of two, or zero for no demand.
    pub am_alignment: usize,
    pub client_id: u64,
    /// The program's epoll descriptor, on which events are reported with `event_data`.
    pub event_fd: Option<RawFd>,
    pub event_data: u64,
    pub edge_triggered: bool,
}

/// # Safety
/// No `Ref` or handle from the worker is used after its object is freed, as for `Worker::new`.
pub unsafe fn create(context: &Arc<Context>, params: WorkerParams) -> Result<Ref<Worker>> {
    if context.is_inherited() {
        log!(Error, "a forked child cannot use its parent's context; call ucp_init in the child");
        return Err(Status::INVALID_PARAM);
    }
    let id = process::random() & !1;
    // SAFETY: the caller takes on the same rule.
    let worker = unsafe { build(context, id, params) };
    match worker {
        Ok(_) => usage_marker::record(usage_marker::WORKER_STARTED),
        Err(_) => cancel_tasks(context, id),
    }
    worker
}

/// # Safety
/// As for `create`.
unsafe fn build(context: &Arc<Context>, id: u64, params: WorkerParams) -> Result<Ref<Worker>> {
    let am_alignment =
        params.am_alignment.max(1).checked_next_power_of_two().ok_or(Status::INVALID_PARAM)?;
    let (config, mut address) = (context.config(), new_address(context, id));
    let bound = context.devices().bind(&mut address).map_err(cannot_start)?;
    let may_sleep = context.features().contains(Features::WAKEUP);
    let doorbell = Arc::new(Doorbell::create(may_sleep).map_err(cannot_start)?);
    let epoll = Rc::new(open_epoll(&doorbell, &params).map_err(cannot_start)?);
    let events = Arc::new(EventQueue::new(doorbell.clone()));
    let sender = events.sender();
    let shared = Arc::new(WorkerShared::new(
        context.shared.clone(),
        address,
        doorbell.clone(),
        params.multi,
        sender.map(Event::Unreachable),
    ));
    let transports = Transports::start(
        context.devices(),
        bound,
        &shared,
        &sender.map(Event::Transport),
        &epoll,
    )?;
    let host = Host {
        lock: WorkerLock::new(params.multi),
        features: context.features(),
        tasks: Default::default(),
        doorbell,
        events,
        lanes: Rc::new(LaneMap::new(shared.clone())),
        shared,
        epoll,
        transports: transports.into(),
        connect_events: sender.map(Event::Connect),
        dials: Default::default(),
        listeners: Default::default(),
        alarm: Default::default(),
        started: Instant::now(),
        client_id: params.client_id,
        event_fd: params.event_fd,
        name: params.name,
        context: context.clone(),
    };
    let settings = Settings {
        id: host.shared.address.worker,
        source: &Heap,
        request_extension: context.request_extension,
        am_alignment,
        unexpected_budget: config.unexpected_budget,
        unexpected_limit: config.unexpected_limit,
        block_cache: BLOCK_CACHE,
        failover: config.failover,
        failover_grace: config.failover_grace.as_millis() as Millis,
        silence_limit: config.silence_limit.as_millis() as Millis,
        checks_statuses: !config.exit_on_loss,
        stripes: config.max_rndv_rails,
    };
    // SAFETY: the backend forgets a lane with its link, and the caller answers for all else.
    Ok(unsafe { Worker::new(host, settings) }?.into_ref())
}

/// The address, before the transports have added their parts.
fn new_address(context: &Context, id: u64) -> Address {
    Address {
        worker: id,
        secret: u128::from(process::random()) << 64 | u128::from(process::random()),
        context: context.id(),
        host: context.host,
        user: process::user().into(),
        process: std::process::id().into(),
        host_name: log::host_name().bytes().take(HOST_NAME_TEXT).collect(),
        transports: context.config().transports.text.bytes().take(TRANSPORTS_TEXT).collect(),
        ..Address::default()
    }
}

fn open_epoll(doorbell: &Doorbell, params: &WorkerParams) -> io::Result<Epoll> {
    let epoll = Epoll::new()?;
    epoll.add(doorbell.waker().0.as_raw_fd(), READABLE, WAKER)?;
    if let Some(theirs) = params.event_fd {
        let wanted = if params.edge_triggered { READABLE | EDGE } else { READABLE };
        epoll.add_to(theirs, wanted, params.event_data)?;
    }
    Ok(epoll)
}

/// Ends all that is outstanding, without callbacks.
///
/// # Safety
/// The worker came from `create`, no call on it is running, and nothing of it is used again.
pub unsafe fn destroy(worker: Ref<Worker>) {
    let host = &worker.platform;
    if host.context.is_inherited() {
        return;
    }
    let traffic =
        RANK_NAMES.iter().zip(worker.traffic()).map(|(name, frames)| format!(" {name}={frames}"));
    log!(Info, "worker {} ends; traffic:{}", host.name, traffic.collect::<String>());
    usage_marker::worker_ends(worker.payload_frames() > 0);
    let mut linger = Linger::start();
    drain_links(&host.lanes, &mut linger);
    if let Some(theirs) = host.event_fd {
        host.epoll.remove_from(theirs);
    }
    let (context, id) = (host.context.clone(), host.shared.address.worker);
    let transports = host.transports.clone();
    transports.begin_close();
    // SAFETY: `create` made the reference from an `Owned` on the heap, and the caller gives it up.
    let worker = unsafe { Owned::from_ref(worker, &Heap) };
    // Until its queue pairs are gone, a NIC may still write into memory of the worker's own.
    worker.drop_after(|| transports.finish_close(&mut linger));
    cancel_tasks(&context, id);
}

/// Waits for the links to empty, which also makes room for the worker's disconnect frames.
fn drain_links(lanes: &LaneMap, linger: &mut Linger) {
    let lanes = lanes.all();
    let links = lanes.iter().filter_map(|lane| lane.link());
    let mut waiting: Vec<_> = links.filter_map(|link| Some((link, link.drain()?))).collect();
    while !waiting.is_empty() && !linger.is_over() {
        std::thread::sleep(CHECK_EVERY);
        waiting.retain_mut(|(link, before)| {
            let Some(now) = link.drain() else { return false };
            if std::mem::replace(before, now) != now {
                linger.note_progress();
            }
            true
        });
    }
    for (link, _) in waiting {
        link.drain_timed_out();
    }
}

/// Returns once the worker's tasks on the service thread have closed their descriptors.
fn cancel_tasks(context: &Context, id: u64) {
    context.shared.service.cancel_worker(id);
    context.shared.service.sync();
}
