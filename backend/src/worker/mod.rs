//! Making and ending a worker.
#![allow(unsafe_code)]

pub mod alarm;
pub mod context;
pub mod endpoint;
pub mod host;
pub mod key;
pub mod lock;
pub mod mail;
pub mod route;
pub mod sleep;
pub mod switchboard;
pub mod teardown;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use ferrolane_core::wire::{Address, HOST_NAME_TEXT, TRANSPORTS_TEXT};
use ferrolane_core::{Millis, Owned, Ref, Result, Settings, Status};

use crate::internal::{Context, Features, Host, Worker};
use crate::log;
use crate::os::events::{EDGE, Epoll, READABLE};
use crate::os::memory::Heap;
use crate::os::{process, unix};
use crate::service::door;
use crate::transport::link::Kind;
use crate::transport::patience::Linger;
use crate::transport::shm::doorbell::Doorbell;
use crate::transport::station::Station;
use crate::transport::{serial, shm, tcp, verbs};
use crate::worker::lock::WorkerLock;
use crate::worker::switchboard::Switchboard;

const BLOCK_CACHE: usize = 8 << 20;
/// The waker's token in the worker's epoll set. No lane has it.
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

struct Doors {
    local: Option<OwnedFd>,
    tcp: Vec<OwnedFd>,
}

pub fn create(context: &Arc<Context>, params: WorkerParams) -> Result<Ref<Worker>> {
    if context.is_inherited() {
        log!(Error, "a forked child cannot use its parent's context; call ucp_init in the child");
        return Err(Status::INVALID_PARAM);
    }
    let am_alignment =
        params.am_alignment.max(1).checked_next_power_of_two().ok_or(Status::INVALID_PARAM)?;
    let (host, doors) =
        build(context, params).map_err(|error| log::failure("create a worker", &error))?;
    let (config, station) = (&context.config, host.station.clone());
    let settings = Settings {
        id: station.address.worker,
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
    let worker = Worker::new(host, settings)?;
    let job = station.job(station.next_serial());
    crate::diag::inspect::serve(&worker, job);
    crate::diag::witness::record(crate::diag::witness::WORKER_STARTED);
    if let Some(socket) = doors.local {
        let station = station.clone();
        let receive = move |caller| shm::handshake::receive(station.clone(), caller);
        context.service.spawn(job, move || door::serve(job, socket, receive));
    }
    for socket in doors.tcp {
        let station = station.clone();
        let receive = move |caller| tcp::handshake::receive(station.clone(), caller);
        context.service.spawn(job, move || door::serve(job, socket, receive));
    }
    verbs::Berths::serve(&station, &context.ports, job);
    let worker = worker.into_ref();
    // SAFETY: nobody else has seen the worker.
    serial::start(&station).inspect_err(|_| unsafe { destroy(worker) })?;
    Ok(worker)
}

fn open_doors(context: &Context) -> io::Result<(Address, Doors)> {
    let config = &context.config;
    let mut address = Address {
        worker: process::random() & !1,
        secret: u128::from(process::random()) << 64 | u128::from(process::random()),
        context: context.id,
        host: context.host,
        user: process::user().into(),
        process: std::process::id().into(),
        shared_memory: config.transports.shm,
        host_name: log::host_name().bytes().take(HOST_NAME_TEXT).collect(),
        transports: config.transports.text.bytes().take(TRANSPORTS_TEXT).collect(),
        ..Address::default()
    };
    let local = config.transports.shm.then(|| unix::listen(address.worker)).transpose()?;
    let mut doors = Doors { local, tcp: Vec::new() };
    for interface in context.interfaces.iter() {
        match tcp::paths::listen_on(config, interface) {
            Ok((socket, listed)) => {
                doors.tcp.push(socket);
                address.interfaces.extend([listed]);
            }
            // The address has gone since the context was made, or is not confirmed yet.
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                log!(Diag, "cannot listen on {}: {error}", interface.ip);
            }
            Err(error) => return Err(error),
        }
    }
    Ok((address, doors))
}

fn build(context: &Arc<Context>, params: WorkerParams) -> io::Result<(Host, Doors)> {
    let (mut address, doors) = open_doors(context)?;
    let (berths, hub) = verbs::Berths::open(&context.ports, &mut address);
    let (doorbell, doorbell_file) =
        Doorbell::create(context.features().contains(Features::WAKEUP))?;
    let station = Arc::new(Station {
        inlet: Default::default(),
        doorbell: doorbell.into(),
        doorbell_file,
        address,
        interfaces: context.interfaces.clone(),
        berths,
        lines: serial::Lines::claim(context),
        config: context.config.clone(),
        keys: context.keys.clone(),
        allocations: context.allocations.clone(),
        outages: context.outages.clone(),
        redials: Default::default(),
        service: context.service.clone(),
        mailbox: Default::default(),
    });
    let epoll = Epoll::new()?;
    epoll.add(station.waker().0.as_raw_fd(), READABLE, WAKER)?;
    hub.install(&context.config, &epoll)?;
    if let Some(theirs) = params.event_fd {
        let wanted = if params.edge_triggered { READABLE | EDGE } else { READABLE };
        epoll.add_to(theirs, wanted, params.event_data)?;
    }
    let host = Host {
        lock: WorkerLock::new(params.multi),
        features: context.features(),
        tasks: Default::default(),
        doorbell: station.doorbell.clone(),
        switchboard: Rc::new(Switchboard::new(epoll, station.clone())),
        station,
        hub: hub.into(),
        dialler: Default::default(),
        listeners: Default::default(),
        alarm: Default::default(),
        started: Instant::now(),
        client_id: params.client_id,
        event_fd: params.event_fd,
        name: params.name,
        context: context.clone(),
    };
    Ok((host, doors))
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
        Kind::NAMES.iter().zip(worker.traffic()).map(|(name, frames)| format!(" {name}={frames}"));
    log!(Info, "worker {} ends; traffic:{}", host.name, traffic.collect::<String>());
    crate::diag::witness::worker_ends(&worker);
    let mut linger = Linger::start();
    teardown::drain_links(&host.switchboard, &mut linger);
    host.station.allocations.shut_out_neighbours(host.station.address.worker);
    if let Some(theirs) = host.event_fd {
        host.switchboard.epoll.remove_from(theirs);
    }
    let (station, _context) = (host.station.clone(), host.context.clone());
    let (hub, switchboard) = (host.hub.clone(), host.switchboard.clone());
    switchboard.begin_closing();
    // SAFETY: promised by the caller.
    hub.close(&mut linger, || drop(unsafe { Owned::from_ref(worker, &Heap) }));
    teardown::drain_sockets(switchboard.take_leftovers(), &mut linger);
    station.service.cancel_worker(station.address.worker);
    station.service.settle();
}
