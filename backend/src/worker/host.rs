//! Linux as a platform for the core.

use std::fmt;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::CallbackQueue;
use ferrolane_core::regions::Regions;
use ferrolane_core::wire::{Address, SessionIds, TransportKey};
use ferrolane_core::{Cpu, EventSource, RawBytes, Stack};
use ferrolane_core::{Features, Level, Millis, Platform, Ref, Status};

use super::alarm::Alarm;
use super::context::Context;
use super::dials::{self, Dials};
use super::endpoint::EndpointData;
use super::events::EventQueue;
use super::lane_map::LaneMap;
use super::listener::Listeners;
use super::lock::WorkerLock;
use super::{Endpoint, Worker};
use crate::os::events::Epoll;
use crate::os::{copy, process};
use crate::transport::dispatch::{AnyLink, Transports};
use crate::transport::doorbell::Doorbell;
use crate::transport::{EventSender, WorkerShared, describe};
use crate::{connect, log};

/// A message this long would evict itself, and everything else, from the caches.
const NON_TEMPORAL_FROM: usize = 8 << 20;

pub struct Host {
    pub lock: WorkerLock,
    pub features: Features,
    pub(super) tasks: CallbackQueue<Worker>,
    pub(super) doorbell: Arc<Doorbell>,
    pub(super) events: Arc<EventQueue>,
    pub(super) shared: Arc<WorkerShared>,
    pub(super) lanes: Rc<LaneMap>,
    /// Holds the waker and the transports' descriptors. Programs sleep on it.
    pub(super) epoll: Rc<Epoll>,
    pub(super) transports: Rc<Transports>,
    pub(super) connect_events: EventSender<connect::Event>,
    pub(super) dials: Dials,
    pub(super) listeners: Listeners,
    pub(super) alarm: Alarm,
    pub(super) started: Instant,
    pub(super) client_id: u64,
    /// The program's own epoll descriptor, which holds ours.
    pub(super) event_fd: Option<RawFd>,
    pub name: String,
    pub context: Arc<Context>,
}

impl Host {
    pub(crate) fn shared(&self) -> &Arc<WorkerShared> {
        &self.shared
    }

    pub(crate) fn epoll(&self) -> &Epoll {
        &self.epoll
    }

    /// A function with which any thread can count the events that the worker has not read.
    pub(crate) fn unread_events(&self) -> impl Fn() -> usize + Send + Sync + use<> {
        let events = self.events.clone();
        move || events.unread()
    }

    /// With `net_only`, the address offers no shared memory.
    pub fn address(&self, net_only: bool) -> Address {
        let own = &self.shared.address;
        Address { shared_memory: own.shared_memory && !net_only, ..own.clone() }
    }
}

/// A client has no address for its server until the listener has answered.
fn name_of(peer: Option<&Arc<Address>>) -> String {
    peer.map_or("a listener".into(), |remote| describe(remote).to_string())
}

impl Platform for Host {
    type Link = AnyLink;
    type Route = Arc<Address>;
    type EndpointData = EndpointData;

    const GROWS_POOLS: bool = true;
    const DIALS: bool = true;
    const FAILOVER: bool = true;
    const FLOW_CONTROL: bool = true;
    const TRACKS_LOSS: bool = true;
    const MATCH_INDEXES: bool = true;
    const FAST_PATHS: bool = true;
    const CMA: bool = true;
    const RDMA: bool = true;
    const DIRECT_IO: bool = true;
    const COLLECTIVES: bool = true;

    fn dial(&self, route: &Arc<Address>, ids: SessionIds, path: Option<u64>) {
        dials::start(self, route, ids, path);
    }

    fn cancel_dial(&self, session: u64) {
        self.shared.cancel(session);
        self.transports.rdma().end_session(session);
    }

    fn has_pending_lane(&self, id: u64) -> bool {
        self.shared.has_pending_lane(id)
    }

    fn endpoint_failed(&self, endpoint: Ref<Endpoint>, status: Status, lost_requests: bool) {
        let handler = endpoint.data.on_failure.borrow().clone();
        match handler {
            Some(handler) => handler(endpoint, status),
            // A peer that has ended is nothing unusual. Any other failure may cost completed sends.
            None if lost_requests || status != Status::CONNECTION_RESET => log!(
                Error,
                "the endpoint to {} failed with operations in flight: {status}; to handle this, \
                 create it with UCP_ERR_HANDLING_MODE_PEER and an error callback",
                name_of(endpoint.route().as_ref())
            ),
            None => log!(
                Diag,
                "the endpoint to {} lost its peer: {status}",
                name_of(endpoint.route().as_ref())
            ),
        }
    }

    fn data_lost(&self, remote: Option<&Arc<Address>>, cause: Status, is_fatal: bool) {
        let peer = name_of(remote);
        if !is_fatal {
            return log!(
                Error,
                "data from {peer} did not arrive: {cause}; its request fails, and a tag or \
                 active-message receive ends as truncated"
            );
        }
        log!(
            Fatal,
            "{peer} is gone in the middle of a transfer: {cause}; this process exits, since its \
             endpoint has no error callback; set FERROLANE_EXIT_ON_LOSS=n if the program checks \
             every status"
        );
        process::exit_immediately();
    }

    fn has_error_callback(endpoint: &Endpoint) -> bool {
        endpoint.data.on_failure.borrow().is_some()
    }

    #[inline]
    fn regions(&self) -> &Regions {
        &self.shared.memory.keys.regions
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    fn nanoseconds(&self) -> Option<u64> {
        Some(self.started.elapsed().as_nanos() as u64)
    }

    fn set_alarm(&self, at: Millis) {
        self.alarm.set(self, self.started + Duration::from_millis(at));
    }

    #[inline]
    fn wake_worker(&self) {
        self.doorbell.wake();
    }

    fn expose(&self, session: u64, send: u64, ports: u8, bytes: &[u8]) -> (TransportKey, u32) {
        self.transports.rdma().expose(session, send, ports, bytes)
    }

    fn unexpose(&self, session: u64, send: u64) {
        self.transports.rdma().unexpose(session, send);
    }

    fn invalidate_exposed(&self) {
        self.transports.rdma().invalidate_exposed();
    }

    fn wait_for_rdma(stack: &Stack<Self>, request: u64, may_wait: bool) {
        stack.platform.transports.rdma().wait_for_rdma(request, may_wait, &*stack.worker());
    }

    fn random(&self) -> u64 {
        process::random()
    }

    fn log(&self, level: Level, text: fmt::Arguments<'_>) {
        if log::enabled(level) {
            log::write(level, text);
        }
    }
}

impl EventSource for Host {
    #[inline(always)]
    fn has_events(&self) -> bool {
        self.doorbell.has_rung() || self.tasks.has_work(&self.events.tasks)
    }

    #[inline(always)]
    fn poll(worker: &Worker) -> u32 {
        let host = &worker.platform;
        if host.doorbell.has_rung() {
            host.lanes.wake_rung(worker);
        }
        host.tasks.dispatch(&host.events.tasks, worker)
    }
}

impl Cpu for Host {
    #[inline(always)]
    fn copy_arrived(to: &mut [u8], from: RawBytes<'_>) {
        copy::foreign(to, from);
    }

    #[inline]
    fn copy_large(to: &mut [u8], from: RawBytes<'_>, total: usize) -> bool {
        total >= NON_TEMPORAL_FROM && copy::non_temporal(to, from)
    }
}
