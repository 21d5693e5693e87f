//! A context: the settings, the registered memory and the service thread that its workers share.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use ferrolane_core::Features;
use ferrolane_core::{Extension, Result, Status};

use crate::config::{Config, Ptracer};
use crate::log;
use crate::memory::region::Allocations;
use crate::os::interfaces::Interface;
use crate::os::{self, process};
use crate::service::{self, Service};
use crate::transport::outage::Outages;
use crate::transport::shm::keys::KeyTable;
use crate::transport::shm::regions::Owners;
use crate::transport::{tcp, verbs};

/// A transport on a device, under UCX's names.
pub struct Resource {
    pub transport: &'static str,
    pub device: String,
}

pub struct Context {
    pub(crate) config: Arc<Config>,
    features: Features,
    pub(crate) request_extension: Extension,
    pub(crate) id: u64,
    pub(crate) host: u64,
    pid: u32,
    pub(crate) interfaces: Arc<[Interface]>,
    pub(crate) ports: verbs::Ports,
    pub(crate) keys: Arc<KeyTable>,
    pub(crate) allocations: Arc<Allocations>,
    pub(crate) owners: Arc<Owners>,
    pub(crate) outages: Arc<Outages>,
    /// Whether a worker has the serial devices, if there are any.
    pub(crate) lines_claimed: Option<Arc<AtomicBool>>,
    thread: Option<service::Thread>,
    pub(crate) service: Service,
}

impl Context {
    pub fn new(
        config: Config,
        features: Features,
        request_extension: Extension,
    ) -> Result<Arc<Context>> {
        let transports = &config.transports;
        let interfaces =
            if transports.tcp { tcp::paths::usable_interfaces(&config) } else { Ok(Vec::new()) };
        let interfaces =
            interfaces.map_err(|error| log::failure("list the network interfaces", &error))?;
        let ports = verbs::Ports::find(&config);
        let port_names = ports.names();
        let is_missing = |name: &&String| {
            let is_port = |port: &String| port == *name || port.split(':').next() == Some(name);
            let is_found = interfaces.iter().any(|found| found.name == **name)
                || port_names.iter().any(is_port);
            !is_found && if name.contains(':') { transports.verbs } else { transports.tcp }
        };
        for name in config.net_devices.named().iter().filter(is_missing) {
            log!(
                Warn,
                "network device '{name}' is not up, or has no address; check UCX_NET_DEVICES"
            );
        }
        let has_devices = !interfaces.is_empty()
            || !port_names.is_empty()
            || !config.usable_serial_devices().is_empty();
        if !transports.shm && !transports.own && !has_devices {
            log!(
                Error,
                "UCX_TLS='{}' leaves no usable transport; add sm, self or tcp, and check UCX_NET_DEVICES",
                transports.text
            );
            return Err(Status::NO_DEVICE);
        }
        if config.transports.shm && config.transports.cma {
            match config.ptracer {
                Ptracer::Off => {}
                Ptracer::Job => os::yama::allow_job(),
                Ptracer::Any => os::yama::allow_any(),
            }
        }
        let host =
            process::host_id().map_err(|error| log::failure("identify this host", &error))?;
        let keys = KeyTable::create(transports.shm)
            .map_err(|error| log::failure("create the key table", &error))?;
        let thread = service::Thread::start()
            .map_err(|error| log::failure("start the service thread", &error))?;
        let outages = Arc::default();
        ports.watch(&thread.service, &outages);
        Ok(Arc::new(Context {
            lines_claimed: config.usable_serial_devices().first().map(|_| Arc::default()),
            config: config.into(),
            features,
            request_extension,
            id: process::random(),
            host,
            pid: std::process::id(),
            interfaces: interfaces.into(),
            ports,
            keys: keys.into(),
            allocations: Arc::default(),
            owners: Arc::default(),
            outages,
            service: thread.service.clone(),
            thread: Some(thread),
        }))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn collective_tuning(&self) -> ferrolane_core::collective::Tuning {
        self.config.collectives
    }

    pub fn features(&self) -> Features {
        self.features
    }

    pub fn resources(&self) -> Vec<Resource> {
        let transports = &self.config.transports;
        let memory = [
            (transports.own, "self"),
            (transports.shm, "posix"),
            (transports.shm && transports.cma, "cma"),
        ];
        let memory =
            memory.into_iter().filter(|(on, _)| *on).map(|(_, transport)| (transport, "memory"));
        let mut named: Vec<_> = memory.collect();
        let ports = self.ports.names();
        named.extend(ports.iter().map(|port| ("rc_verbs", port.as_str())));
        for interface in self.interfaces.iter() {
            if !named.contains(&("tcp", &interface.name)) {
                named.push(("tcp", &interface.name));
            }
        }
        let lines = self.config.usable_serial_devices().iter();
        named.extend(lines.map(|device| ("serial", device.path.as_str())));
        named
            .into_iter()
            .map(|(transport, device)| Resource { transport, device: device.into() })
            .collect()
    }

    /// A forked child shares its parent's sockets and rings, so it must leave them as they are.
    pub(crate) fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_inherited() {
            _ = ManuallyDrop::new(self.thread.take());
            _ = ManuallyDrop::new(std::mem::take(&mut self.ports));
        }
    }
}
