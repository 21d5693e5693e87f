//! A context's ports: their asynchronous events, and the registration of regions on them.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv6Addr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Instant;

use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{self, MOST_PORTS, PackedKey};

use super::connect::{Attention, VerbsConnector};
use super::ibv::abi::{
    IBV_ATOMIC_GLOB, IBV_ATOMIC_NONE, IBV_EVENT_CQ_ERR, IBV_EVENT_DEVICE_FATAL,
    IBV_EVENT_LID_CHANGE, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_PORT_ERR, IBV_EVENT_SRQ_ERR,
    IBV_PORT_ACTIVE,
};
use super::ibv::{Access, Device, Registration, Route};
use super::selection::{self, Candidate};
use crate::config::{AtomicMode, Config};
use crate::log;
use crate::os::events::READABLE;
use crate::os::locked;
use crate::service::{Job, reactor};
use crate::transport::outage::NamedPath;
use crate::transport::{ContextShared, Devices, LaneInfo, Resource};

pub struct Port {
    pub found: Candidate,
    /// How often it has gone down, or may have lost completions.
    pub outages: AtomicU32,
    /// The paths on which it has had a lane.
    paths: Mutex<BTreeSet<NamedPath>>,
}

impl Port {
    /// The path to the port at this place in a peer's address.
    pub fn path_to(&self, peer: &wire::Address, port: u8) -> NamedPath {
        let gid = peer.ports.get(usize::from(port)).map_or(0, |port| port.gid);
        NamedPath::new(self.found.name(), Ipv6Addr::from_bits(gid).to_canonical(), peer)
    }

    pub fn lane_info(&self) -> LaneInfo {
        let resource = Resource { transport: "rc_verbs", device: self.found.name() };
        LaneInfo { resource, latency: 1.5e-6, bandwidth: 10e9 }
    }

    pub fn paths(&self) -> MutexGuard<'_, BTreeSet<NamedPath>> {
        locked(&self.paths)
    }

    pub fn route_to(&self, config: &Config, far: &wire::Port, flow: u32) -> io::Result<Route> {
        let found = &self.found;
        Ok(Route {
            port: found.number,
            gid_index: found.current_gid_index().ok_or(io::ErrorKind::NetworkDown)?,
            service_level: config.ib_service_level,
            traffic_class: config.ib_traffic_class,
            global: found.needs_gid() || far.needs_gid || (found.gid ^ far.gid) >> 64 != 0,
            gid: far.gid,
            lid: far.lid,
            flow,
        })
    }

    pub fn is_active(&self) -> bool {
        let port = self.found.device.port(self.found.number);
        port.is_ok_and(|port| port.state == IBV_PORT_ACTIVE)
    }

    fn has_moved(&self) -> bool {
        let port = self.found.device.port(self.found.number);
        port.is_ok_and(|port| port.lid != self.found.attributes.lid)
    }

    pub fn has_atomics(&self) -> bool {
        self.found.device.limits.atomic_cap != IBV_ATOMIC_NONE
    }
}

type Workers = Mutex<Vec<Weak<VerbsConnector>>>;

pub struct Ports {
    context: Arc<ContextShared>,
    pub(super) all: Vec<Arc<Port>>,
    workers: Arc<Workers>,
}

impl Devices for Ports {
    fn discover(context: &Arc<ContextShared>) -> ferrolane_core::Result<Ports> {
        let mut found = selection::usable_ports(&context.config);
        if found.len() > MOST_PORTS {
            log!(Diag, "verbs uses {MOST_PORTS} ports; choose others with UCX_NET_DEVICES");
            found.truncate(MOST_PORTS);
        }
        let all = found.into_iter().map(|found| {
            Port { found, outages: AtomicU32::new(0), paths: Mutex::default() }.into()
        });
        let ports = Ports { context: context.clone(), all: all.collect(), workers: Arc::default() };
        ports.watch();
        Ok(ports)
    }

    fn resources(&self) -> Vec<Resource> {
        self.all.iter().map(|port| port.lane_info().resource).collect()
    }

    fn expects_device(&self, name: &str) -> bool {
        self.context.config.transports.verbs && name.contains(':')
    }
}

impl Ports {
    /// Has the service thread take each device's events, for as long as it runs.
    fn watch(&self) {
        let mut devices: Vec<_> = self.all.iter().map(|port| &port.found.device).collect();
        devices.sort_by_key(|device| &device.name);
        devices.dedup_by_key(|device| Arc::as_ptr(device));
        for ports in devices.into_iter().map(|device| self.ports_of(device)) {
            // No worker has an odd id.
            let (job, workers) = (Job { worker: 1, number: 0 }, self.workers.clone());
            let context = self.context.clone();
            self.context.service.spawn(job, move || take_events(ports, workers, context));
        }
    }

    fn ports_of(&self, device: &Arc<Device>) -> Vec<Arc<Port>> {
        self.all.iter().filter(|port| Arc::ptr_eq(&port.found.device, device)).cloned().collect()
    }

    pub(super) fn subscribe(&self, verbs: &Arc<VerbsConnector>) {
        let mut workers = locked(&self.workers);
        if workers.len() == workers.capacity() {
            workers.retain(|known| known.strong_count() > 0);
        }
        workers.push(Arc::downgrade(verbs));
    }

    /// Registers a region on every port. Where that fails, peers use messages instead of RDMA.
    ///
    /// # Safety
    /// Peers may access the memory as `rights` allow until the result is dropped.
    pub unsafe fn register(&self, memory: *mut [u8], rights: Rights) -> Registrations {
        let mut made = Registrations::default();
        if memory.is_empty() {
            return made;
        }
        for (index, port) in self.all.iter().enumerate() {
            // A NIC's atomics are atomic against the CPU and other NICs only with
            // `IBV_ATOMIC_GLOB`.
            let global = port.found.device.limits.atomic_cap == IBV_ATOMIC_GLOB;
            let atomics = rights.is_all()
                && match self.context.config.atomic_mode {
                    AtomicMode::Cpu => false,
                    AtomicMode::Guess => global,
                    AtomicMode::Device => global || index == 0 && port.has_atomics(),
                };
            let mut access = Access::empty();
            access.set(Access::REMOTE_READ, rights.contains(Rights::READ));
            access.set(Access::REMOTE_WRITE | Access::LOCAL_WRITE, rights.contains(Rights::WRITE));
            access.set(Access::REMOTE_ATOMIC, atomics);
            // SAFETY: `access` grants no more than `rights`, which the caller allows.
            let result = unsafe { Registration::new(&port.found.device, memory, access) };
            made.atomic_ports |= u8::from(atomics && result.is_ok()) << index;
            made.by_port[index] =
                result.inspect_err(|error| warn_of_refusal(memory.len(), error)).ok();
        }
        made
    }
}

/// A region's registrations, by port.
#[derive(Default)]
pub struct Registrations {
    by_port: [Option<Registration>; MOST_PORTS],
    atomic_ports: u8,
}

impl Registrations {
    /// Adds the remote keys to a region's packed key.
    pub fn add_to(&self, key: PackedKey) -> PackedKey {
        let rkeys = self.by_port.each_ref().map(|made| Some(made.as_ref()?.remote_key));
        let transport_key = wire::pack_rkeys(rkeys, self.atomic_ports);
        PackedKey { nic_atomics: self.atomic_ports != 0, transport_key, ..key }
    }
}

/// The remedy for a failure that the limit on locked memory may have caused.
pub fn remedy(error: &io::Error) -> &'static str {
    let is_limit = matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM));
    if is_limit { "; raise the limit on locked memory with ulimit -l" } else { "" }
}

/// Logs a failed registration. Only the first is a warning, since the data is copied instead.
pub fn warn_of_refusal(length: usize, error: &io::Error) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    let remedy = remedy(error);
    let text = format_args!("cannot register {length} bytes, so they are copied: {error}{remedy}");
    if !remedy.is_empty() && !WARNED.swap(true, Ordering::Relaxed) {
        log!(Warn, "{text}");
    } else {
        log!(Debug, "{text}");
    }
}

/// Handles a device's asynchronous events. It ignores those of QPs, which fail their next probe
/// anyway.
async fn take_events(ports: Vec<Arc<Port>>, workers: Arc<Workers>, context: Arc<ContextShared>) {
    let outages = &context.outages;
    let device = ports[0].found.device.clone();
    loop {
        while let Some((kind, number)) = device.next_event() {
            let is_fatal = kind == IBV_EVENT_DEVICE_FATAL;
            let has_lost_queue = kind == IBV_EVENT_CQ_ERR || kind == IBV_EVENT_SRQ_ERR;
            if is_fatal || has_lost_queue {
                let name = &device.name;
                log!(Error, "{name} has failed with ibv_event_type {kind}; see the kernel's log");
            }
            let is_about = |port: &Port, wanted: u32| kind == wanted && port.found.number == number;
            if ports.iter().any(|port| is_about(port, IBV_EVENT_LID_CHANGE) && port.has_moved()) {
                let name = &device.name;
                log!(Warn, "{name}:{number} has a new LID, so only new contexts are reached there");
            }
            let is_down = |port: &&Arc<Port>| {
                is_fatal || has_lost_queue || is_about(port, IBV_EVENT_PORT_ERR)
            };
            for port in ports.iter().filter(is_down) {
                log!(Diag, "{} has gone down", port.found.name());
                for path in port.paths().iter() {
                    outages.lost(path, Instant::now());
                }
                port.outages.fetch_add(1, Ordering::SeqCst);
                for verbs in locked(&workers).iter().filter_map(Weak::upgrade) {
                    verbs.events.post(Attention);
                }
            }
            for port in ports.iter().filter(|port| is_about(port, IBV_EVENT_PORT_ACTIVE)) {
                for path in port.paths().iter() {
                    outages.works(path);
                }
            }
            if is_fatal {
                return;
            }
        }
        reactor::pause(&[device.event_fd()], READABLE, None).await;
    }
}
