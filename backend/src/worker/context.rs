//! A context: the settings, the registered memory, the devices and the service thread that its
//! workers share.
#![allow(unsafe_code)]

use std::sync::Arc;

pub use ferrolane_core::Features;
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Extension, Result, Status};

use crate::config::Config;
use crate::memory::Registry;
use crate::memory::region::{self, RegionOwner};
use crate::os::process;
use crate::transport::dispatch::{AllDevices, Registrations};
use crate::transport::{ContextShared, Resource};
use crate::{log, service};

pub type Region = region::Region<Context>;

pub struct Context {
    pub(super) shared: Arc<ContextShared>,
    features: Features,
    pub(super) request_extension: Extension,
    pub(super) host: u64,
    pid: u32,
    devices: Arc<AllDevices>,
    thread: Option<service::Thread>,
}

impl Context {
    pub fn new(
        config: Config,
        features: Features,
        request_extension: Extension,
    ) -> Result<Arc<Context>> {
        let host =
            process::host_id().map_err(|error| log::failure("identify this host", &error))?;
        let memory = Registry::new(process::random(), config.transports.shm)
            .map_err(|error| log::failure("create the key table", &error))?;
        let thread = service::Thread::start()
            .map_err(|error| log::failure("start the service thread", &error))?;
        let (service, outages) = (thread.service.clone(), Default::default());
        let shared = Arc::new(ContextShared { config, memory, outages, service });
        let devices = Arc::new(AllDevices::discover(&shared)?);
        check_devices(&shared.config, &devices)?;
        let (pid, thread) = (std::process::id(), Some(thread));
        Ok(Arc::new(Context { shared, features, request_extension, host, pid, devices, thread }))
    }

    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    pub fn collective_tuning(&self) -> ferrolane_core::coll::Tuning {
        self.config().collectives
    }

    pub fn features(&self) -> Features {
        self.features
    }

    pub fn resources(&self) -> Vec<Resource> {
        self.devices.resources()
    }

    pub(super) fn id(&self) -> u64 {
        self.shared.memory.context_id()
    }

    pub(super) fn devices(&self) -> &AllDevices {
        &self.devices
    }

    /// A forked child shares its parent's sockets and rings, so it must leave them as they are.
    pub(super) fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }
}

fn check_devices(config: &Config, devices: &AllDevices) -> Result {
    let resources = devices.resources();
    for name in config.net_devices.named() {
        // The name of an RDMA device stands for all of its ports.
        let is_named = |found: &Resource| {
            found.device == *name || found.device.split(':').next() == Some(name)
        };
        if devices.expects_device(name) && !resources.iter().any(is_named) {
            log!(
                Warn,
                "network device '{name}' is not up, or has no address; check UCX_NET_DEVICES"
            );
        }
    }
    if resources.is_empty() {
        log!(
            Error,
            "UCX_TLS='{}' leaves no usable transport; add sm, self or tcp, and check UCX_NET_DEVICES",
            config.transports.text
        );
        return Err(Status::NO_DEVICE);
    }
    Ok(())
}

impl RegionOwner for Context {
    type Registrations = Registrations;

    fn registry(&self) -> &Registry {
        &self.shared.memory
    }

    unsafe fn register(&self, memory: *mut [u8], rights: Rights) -> Registrations {
        // SAFETY: `AllDevices::register` has the same contract as this function.
        unsafe { self.devices.register(memory, rights) }
    }

    fn add_rkeys(registrations: &Registrations, key: PackedKey) -> PackedKey {
        registrations.add_to(key)
    }

    fn revoke_writes(&self, slot: u32) {
        self.devices.local().revoke_writes(slot);
    }

    fn is_inherited(&self) -> bool {
        Context::is_inherited(self)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The thread does not exist in this process, and the devices are still the parent's.
            std::mem::forget((self.thread.take(), self.devices.clone()));
        }
    }
}
