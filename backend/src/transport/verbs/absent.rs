//! What the rest of the backend sees of verbs in a build without it: a host with no adapter.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use ferrolane_core::Result;
use ferrolane_core::adapter::{Reach, Work};
use ferrolane_core::link::Arrival;
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{Address, Call, Grants};

use crate::config::Config;
use crate::internal::Worker;
use crate::log;
use crate::os::events::Epoll;
use crate::service::{Job, Service};
use crate::transport::outage::Outages;
use crate::transport::patience::Linger;
use crate::transport::station::Station;

#[derive(Default)]
pub struct Ports;

impl Ports {
    pub fn find(config: &Config) -> Ports {
        if config.transports.verbs && std::path::Path::new("/dev/infiniband").exists() {
            log!(
                Warn,
                "this host has an RDMA adapter, but this build has no verbs; see docs/verbs.md"
            );
        }
        Ports
    }

    pub fn names(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn watch(&self, _: &Service, _: &Arc<Outages>) {}

    pub unsafe fn expose(&self, _: &Config, _: *mut [u8], _: Rights) -> Exposure {
        Exposure { atomic_ports: 0 }
    }
}

pub struct Exposure {
    pub atomic_ports: u8,
}

impl Exposure {
    pub fn grants(&self) -> Grants {
        Grants::default()
    }
}

pub struct Berths;

impl Berths {
    pub fn open(_: &Ports, _: &mut Address) -> (Berths, Hub) {
        (Berths, Hub)
    }

    pub fn serve(_: &Arc<Station>, _: &Ports, _: Job) {}
}

pub struct Hub;

impl Hub {
    pub fn install(&self, _: &Config, _: &Epoll) -> io::Result<()> {
        Ok(())
    }

    pub fn lend(&self, _: u64, _: u64, _: u8, _: &[u8]) -> (Grants, u32) {
        Default::default()
    }

    pub fn take_back(&self, _: u64, _: u64) {}

    pub fn end_session(&self, _: u64) {}

    pub fn recall_loans(&self) {}

    pub fn has_departed(&self, _: u64) -> bool {
        false
    }

    pub fn prepare_to_sleep(&self, _: &Worker) -> bool {
        true
    }

    pub fn close(&self, _: &mut Linger, destroy: impl FnOnce()) {
        destroy();
    }
}

pub enum VerbsLink {}

/// Methods that nobody can call, since there is no such link.
macro_rules! never {
    ($($(#[$safety:ident])? $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        impl VerbsLink {
            $(pub $($safety)? fn $name(&self, $(_: $argument),*) $(-> $result)? {
                match *self {}
            })*
        }
    };
}

never! {
    device() -> String;
    reserve(usize) -> Option<NonNull<u8>>;
    commit(usize);
    begin_batch();
    end_batch();
    is_delivered() -> bool;
    next() -> Arrival;
    release();
    release_except(NonNull<[u8]>);
    has_ended() -> bool;
    rest() -> bool;
    await_room() -> bool;
    reach() -> Reach;
    #[unsafe] start(&Work) -> Result<usize>;
}

pub fn first_device_to(_: &Station, _: &Address) -> Option<String> {
    None
}

pub async fn dial(
    _: &Station,
    _: &Arc<Address>,
    _: Call,
    _: &dyn Fn() -> bool,
    _: &Cell<bool>,
) -> Vec<(String, io::Error)> {
    Vec::new()
}

pub async fn redial(_: Arc<Station>, _: Arc<Address>, _: Call, _: u64) {}

pub fn on_news(_: &Worker) {}

pub fn wait_out(_: &Worker, _: u64, _: bool) {}
