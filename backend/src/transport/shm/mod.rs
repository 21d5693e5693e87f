//! Shared memory: a ring each way for every pair of workers on a host, and CMA for large messages.
//!
//! A worker's link to itself is the same, with one ring.

mod connect;
mod lines;
mod link;
mod regions;
mod revoke;
mod segment;
mod socket;
mod stores;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use ferrolane_core::Result;
use ferrolane_core::wire::{Address, SessionIds};

use self::connect::ShmConnector;
use self::link::Mapped;
pub use self::link::ShmLink;
pub use self::regions::{RegionMapper, map_region};
use self::revoke::LocalPeers;
use super::{ContextShared, Devices, LaneInfo, LinkSink, NewLane, Resource, Setup, Transport};
use crate::config::Ptracer;
use crate::os::{unix, yama};
use crate::service::acceptor;

fn lane_info(transports: &[&'static str]) -> Vec<LaneInfo> {
    let resource = |transport| Resource { transport, device: "memory".into() };
    transports
        .iter()
        .map(|&name| LaneInfo { resource: resource(name), latency: 0.15e-6, bandwidth: 10e9 })
        .collect()
}

pub struct ShmDevices {
    context: Arc<ContextShared>,
    peers: Arc<LocalPeers>,
    pub mapper: Arc<RegionMapper>,
}

impl ShmDevices {
    /// Returns once no local peer's write to the region in this slot can land.
    pub fn revoke_writes(&self, slot: u32) {
        self.peers.revoke_writes(slot);
    }
}

impl Devices for ShmDevices {
    fn discover(context: &Arc<ContextShared>) -> Result<ShmDevices> {
        let config = &context.config;
        if config.transports.shm && config.transports.cma {
            match config.ptracer {
                Ptracer::Off => {}
                Ptracer::Job => yama::allow_job(),
                Ptracer::Any => yama::allow_any(),
            }
        }
        Ok(ShmDevices { context: context.clone(), peers: Arc::default(), mapper: Arc::default() })
    }

    fn resources(&self) -> Vec<Resource> {
        let allowed = &self.context.config.transports;
        let all =
            [(allowed.own, "self"), (allowed.shm, "posix"), (allowed.shm && allowed.cma, "cma")];
        let names = all.into_iter().filter(|&(is_on, _)| is_on);
        names.map(|(_, transport)| Resource { transport, device: "memory".into() }).collect()
    }
}

pub enum Event {
    Connected(NewLane, Mapped),
    /// The peer on this link has gone.
    Ended(u64),
}

pub struct ShmTransport(Arc<ShmConnector>);

impl Transport for ShmTransport {
    type Devices = ShmDevices;
    type Connector = ShmConnector;
    type Link = ShmLink;
    type Event = Event;
    type Bound = Option<OwnedFd>;

    fn bind(devices: &ShmDevices, address: &mut Address) -> io::Result<Option<OwnedFd>> {
        address.shared_memory = devices.context.config.transports.shm;
        address.shared_memory.then(|| unix::listen(address.worker)).transpose()
    }

    fn start(Setup { devices, bound, worker, events, .. }: Setup<Self>) -> Result<Self> {
        let connector =
            Arc::new(ShmConnector { worker: worker.clone(), events, peers: devices.peers.clone() });
        if let Some(socket) = bound {
            let connector = connector.clone();
            let accept = move |socket| connector.clone().accept(socket);
            acceptor::spawn(&worker.service, worker.job(worker.next_id()), socket, accept);
        }
        Ok(ShmTransport(connector))
    }

    fn connector(&self) -> &Arc<ShmConnector> {
        &self.0
    }

    fn start_dial(&self, remote: &Arc<Address>, ids: SessionIds, path: Option<u64>) -> bool {
        let worker = &self.0.worker;
        let is_to_self = path.is_none() && remote.worker == worker.address.worker;
        if is_to_self && let Err(error) = self.0.dial_self(remote, ids) {
            worker.give_up(remote, ids, false, error.to_string());
        }
        is_to_self
    }

    fn on_event(&self, event: Event, sink: &impl LinkSink<ShmLink>) {
        match event {
            Event::Connected(lane, mapped) if !sink.reserve_lane() => self.0.postpone(lane, mapped),
            Event::Connected(lane, mapped) => {
                sink.attach(&lane, 0, ShmLink::new(mapped, &self.0.worker));
            }
            Event::Ended(id) => {
                sink.with_link(id, ShmLink::note_end);
                sink.wake(id);
            }
        }
    }

    fn begin_close(&self) {
        self.0.peers.shut_out(self.0.worker.address.worker);
    }
}
