//! Serial devices: each is a line to one other worker, which the service thread drives.
//!
//! The core knows that worker by the number of its line, so an endpoint can be made before the other
//! end is up, and the same address leads to whoever is there after a restart.

mod device;
mod driver;
mod link;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Call, link_worker};
use ferrolane_core::{Result, Status};

use self::device::Device;
pub use self::link::{Conversation, SerialLink};
use crate::config::SerialDevice;
use crate::connect::dial;
use crate::log;
use crate::service::reactor;
use crate::transport::station::{NewLane, Station};
use crate::worker::context::Context;

/// How long an endpoint to a worker's own address waits to learn which line leads to it.
const INTRODUCTIONS: Duration = Duration::from_secs(3);

struct Line {
    device: SerialDevice,
    /// The worker at the other end, or zero between conversations.
    met: AtomicU64,
    /// How many of its conversations have become lanes for its endpoints.
    links: AtomicU64,
    /// The lane's serial of the last conversation that has ended, now and at the last `dial`.
    ended: AtomicU64,
    bygone: AtomicU64,
}

/// A worker's lines, and its claim on the context's devices.
pub struct Lines(Box<[Line]>, Option<Arc<AtomicBool>>);

impl Drop for Lines {
    fn drop(&mut self) {
        self.1.iter().for_each(|claimed| claimed.store(false, SeqCst));
    }
}

impl Lines {
    /// Only one worker of a context has lines: the first, for as long as it lasts.
    pub fn claim(context: &Context) -> Lines {
        let claim = context.lines_claimed.clone().filter(|claimed| !claimed.swap(true, SeqCst));
        let devices = context.config.usable_serial_devices().iter().filter(|_| claim.is_some());
        let line = |device: &SerialDevice| Line {
            device: device.clone(),
            met: 0.into(),
            links: 0.into(),
            ended: u64::MAX.into(),
            bygone: u64::MAX.into(),
        };
        Lines(devices.map(line).collect(), claim)
    }

    /// The address of whoever is at the other end of a line.
    pub fn address(&self, index: usize) -> Option<Address> {
        (index < self.0.len()).then(|| Address { worker: link_worker(index), ..Address::default() })
    }

    fn index_of(&self, remote: &Address) -> Option<usize> {
        (0..self.0.len()).find(|&index| link_worker(index) == remote.worker)
    }

    /// The device that a line's address stands for.
    pub fn device_to(&self, remote: &Address) -> Option<&SerialDevice> {
        self.index_of(remote).map(|index| &self.0[index].device)
    }

    /// Takes up a conversation. One that had ended before the line's endpoints were made gets a peer
    /// of its own, so that its messages are delivered and its end does not fail them.
    pub fn take_up(&self, lane: &mut NewLane) {
        let Some(index) = self.index_of(&lane.remote) else { return };
        if self.0[index].bygone.load(SeqCst) == lane.serial {
            let worker = link_worker(self.0.len() + index);
            lane.remote = Address { worker, ..Address::default() }.into();
        } else {
            self.0[index].links.fetch_add(1, SeqCst);
        }
    }

    /// The address of the line on which `worker` has introduced itself.
    pub fn find(&self, worker: u64) -> Option<Address> {
        let deadline = Instant::now() + INTRODUCTIONS;
        loop {
            let met: Vec<_> = self.0.iter().map(|line| line.met.load(SeqCst)).collect();
            let found = met.iter().position(|&met| met != 0 && met == worker | 1);
            if found.is_some() || !met.contains(&0) || Instant::now() >= deadline {
                return self.address(found?);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Opens the worker's devices. One that is absent or in use is waited for.
pub fn start(station: &Arc<Station>) -> Result {
    let open = |line: &Line| {
        Device::open(&line.device).map_err(|error| {
            let path = &line.device.path;
            log!(Error, "cannot use {path}: {error}; check it, and FERROLANE_SERIAL_DEVICES");
            Status::NO_DEVICE
        })
    };
    let devices: Vec<_> = station.lines.0.iter().map(open).collect::<Result<_>>()?;
    for (index, device) in devices.into_iter().enumerate() {
        let (own, job) = (station.clone(), station.job(station.next_serial()));
        station.service.spawn(job, move || driver::run(own, job, index, device));
    }
    Ok(())
}

/// A line calls by itself, so this only notes the moment, and sets a time for giving up. Returns
/// false for other routes.
pub fn dial(station: &Arc<Station>, remote: &Arc<Address>, call: Call) -> bool {
    let Some(index) = station.lines.index_of(remote) else { return false };
    let line = &station.lines.0[index];
    line.bygone.store(line.ended.load(SeqCst), SeqCst);
    if let Some(limit) = station.config.serial_silence {
        let (own, remote) = (station.clone(), remote.clone());
        let links = line.links.load(SeqCst);
        station.service.spawn(station.job(call.session), async move || {
            let line = &own.lines.0[index];
            // Whoever was met may be bygone, and then is no answer.
            while line.links.load(SeqCst) == links {
                reactor::sleep(limit.max(Duration::from_millis(1))).await;
                if line.met.load(SeqCst) == 0 {
                    let reason = format!("nobody answers on {}; check the other end", line.device);
                    return dial::give_up(&own, &remote, call, false, reason);
                }
            }
        });
    }
    true
}
