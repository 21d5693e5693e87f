//! A worker's queues on one port, which it shares with the service thread.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use ferrolane_core::wire::{self, Address, QpInfo};

use super::ibv::{Access, CompletionQueue, QueuePair, Registration};
use super::ports::{self, Port, Ports};
use super::receives::{MOST_BUFFERS, Receives, Share};
use super::slots::Slots;
use super::wireup::WireupQp;
use crate::log;
use crate::os::locked;
use crate::os::memory::Mapping;
use crate::service::Job;
use crate::transport::NewLane;

/// A connected queue pair, on its way to the worker.
pub struct NewConnection {
    pub pair: Arc<QueuePair>,
    pub share: Share,
    pub theirs: QpInfo,
    pub lane: NewLane,
}

pub struct PortResources {
    pub port: Arc<Port>,
    /// The port's index in the context, and also in the worker's address.
    pub index: u8,
    pub wireup: WireupQp,
    pub completions: Arc<CompletionQueue>,
    new_connections: Mutex<Vec<NewConnection>>,
    pub receives: Arc<Receives>,
    /// The dials that wait for an answer, by token, each with the job to wake.
    dials: Mutex<HashMap<u64, (Job, Option<QpInfo>)>>,
    pub epoch: Registration,
}

impl PortResources {
    fn open(port: &Arc<Port>, index: u8, epoch: &Epoch) -> io::Result<(Arc<PortResources>, Slots)> {
        let device = &port.found.device;
        // Half of the entries are for receives, and half for sends.
        let completions = Arc::new(CompletionQueue::new(device, 2 * MOST_BUFFERS)?);
        let words = std::ptr::slice_from_raw_parts_mut(epoch.0.start().as_ptr(), Epoch::SIZE);
        // Without write access, the kernel might pin the shared zero page instead of ours.
        let access = Access::REMOTE_READ | Access::LOCAL_WRITE;
        let resources = PortResources {
            port: port.clone(),
            index,
            wireup: WireupQp::open(device, port.found.home())?,
            receives: Receives::new(device, completions.capacity / 2)?,
            completions,
            new_connections: Mutex::default(),
            dials: Mutex::default(),
            // SAFETY: the page holds only the epoch, which is for peers to read, and the replies to
            // probes.
            epoch: unsafe { Registration::new(device, words, access) }?,
        };
        Ok((resources.into(), Slots::new(device)?))
    }

    pub fn new_connections(&self) -> MutexGuard<'_, Vec<NewConnection>> {
        locked(&self.new_connections)
    }

    pub fn dials(&self) -> MutexGuard<'_, HashMap<u64, (Job, Option<QpInfo>)>> {
        locked(&self.dials)
    }
}

/// Counts how often a worker has invalidated its exposed buffers. Peers read it after an RDMA read.
/// The rest of its page takes the peers' epochs, when the service thread reads them as probes.
pub struct Epoch(Mapping);

impl Epoch {
    const SIZE: usize = 4096;

    pub fn replies(&self) -> &[AtomicU32] {
        let count = Epoch::SIZE / size_of::<u32>();
        // SAFETY: the mapping is aligned and that long, and any bytes are valid atomics.
        let words = unsafe { std::slice::from_raw_parts(self.0.start().cast().as_ptr(), count) };
        &words[1..]
    }

    fn word(&self) -> &AtomicU32 {
        // SAFETY: a mapping is aligned, and any bytes are a valid atomic.
        unsafe { self.0.start().cast().as_ref() }
    }

    pub fn address(&self) -> u64 {
        self.0.start().as_ptr().expose_provenance() as u64
    }

    pub fn get(&self) -> u32 {
        u32::from_le(self.word().load(Ordering::Relaxed))
    }

    pub fn raise(&self) {
        self.word().store(self.get().wrapping_add(1).to_le(), Ordering::SeqCst);
    }
}

/// A worker's resources on every port of its context, or on none.
#[derive(Default)]
pub struct Opened {
    pub ports: Vec<(Arc<PortResources>, Slots)>,
    pub epoch: Option<Arc<Epoch>>,
}

/// Lists the ports in the address. A worker that cannot open all of them does without verbs.
pub fn open(ports: &Ports, address: &mut Address) -> Opened {
    if ports.all.is_empty() {
        return Opened::default();
    }
    let open_all = || {
        let epoch = Arc::new(Epoch(Mapping::private(Epoch::SIZE)?));
        let each =
            ports.all.iter().zip(0..).map(|(port, at)| PortResources::open(port, at, &epoch));
        Ok(Opened { ports: each.collect::<io::Result<_>>()?, epoch: Some(epoch) })
    };
    let opened = open_all().unwrap_or_else(|error: io::Error| {
        log!(Warn, "this worker cannot use verbs: {error}{}", ports::remedy(&error));
        Opened::default()
    });
    address.ports.extend(opened.ports.iter().map(|(resources, _)| {
        let found = &resources.port.found;
        let lid = if found.is_ethernet() { 0 } else { found.attributes.lid };
        let mtu = found.attributes.active_mtu as u8;
        let (needs_gid, wireup_qp) = (found.needs_gid(), resources.wireup.number());
        wire::Port { gid: found.gid, lid, needs_gid, wireup_qp, mtu }
    }));
    opened
}
