//! Serial devices: each is a line to one other worker, which the service thread drives.
//!
//! The core knows that worker by the number of its line, so an endpoint can be made before the other
//! end is up, and the same address leads to whoever is there after a restart.

mod device;
mod driver;
mod link;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, SessionIds, link_worker};
use ferrolane_core::{Result, Status};

use self::device::Device;
use self::link::{Connection, SerialLink};
use super::{
    Connector, ContextShared, Devices, EventSender, LaneInfo, LinkSink, NewLane, Resource, Setup,
    Transport, WorkerShared,
};
use crate::config::SerialDevice;
use crate::log;
use crate::service::reactor;

/// How long an endpoint to a worker's own address waits to learn which line leads to that worker.
const INTRODUCTION_TIMEOUT: Duration = Duration::from_secs(3);

fn resource(device: &SerialDevice) -> Resource {
    Resource { transport: "serial", device: device.path.clone() }
}

fn lane_info(device: &SerialDevice) -> LaneInfo {
    // A byte takes ten bits, and a fifth of the bytes is packet overhead.
    let bandwidth = f64::from(device.baud) * 0.08;
    LaneInfo { resource: resource(device), latency: 32.0 / bandwidth, bandwidth }
}

pub struct SerialDevices {
    all: Vec<SerialDevice>,
    /// Only one worker of a context has the devices: the first, for as long as it lasts.
    is_claimed: Arc<AtomicBool>,
}

impl Devices for SerialDevices {
    fn discover(context: &Arc<ContextShared>) -> Result<SerialDevices> {
        Ok(SerialDevices {
            all: context.config.usable_serial_devices().into(),
            is_claimed: Arc::default(),
        })
    }

    fn resources(&self) -> Vec<Resource> {
        self.all.iter().map(resource).collect()
    }
}

struct Line {
    device: SerialDevice,
    /// The worker at the other end, or zero between connections.
    remote_worker: AtomicU64,
    /// How many of the line's connections have become lanes for its endpoints.
    links: AtomicU64,
    /// The link id of the last connection that has ended.
    ended: AtomicU64,
    /// The value of `ended` at the last dial.
    ended_before_dial: AtomicU64,
}

/// A worker's lines.
pub struct Lines {
    all: Box<[Line]>,
    worker: Arc<WorkerShared>,
    events: EventSender<Connected>,
    claim: Option<Arc<AtomicBool>>,
}

pub struct Connected(NewLane, Arc<Connection>);

impl Drop for Lines {
    fn drop(&mut self) {
        if let Some(is_claimed) = &self.claim {
            is_claimed.store(false, SeqCst);
        }
    }
}

impl Connector for Lines {
    fn preview(&self, remote: &Address) -> Vec<LaneInfo> {
        self.device_to(remote).map(lane_info).into_iter().collect()
    }
}

impl Lines {
    /// The address of whoever is at the other end of a line.
    pub fn address(&self, index: usize) -> Option<Address> {
        (index < self.all.len())
            .then(|| Address { worker: link_worker(index), ..Address::default() })
    }

    fn index_of(&self, remote: &Address) -> Option<usize> {
        (0..self.all.len()).find(|&index| link_worker(index) == remote.worker)
    }

    /// The device that a line's address stands for.
    pub fn device_to(&self, remote: &Address) -> Option<&SerialDevice> {
        self.index_of(remote).map(|index| &self.all[index].device)
    }

    /// The address of the line on which `worker` has introduced itself.
    pub fn find(&self, worker: u64) -> Option<Address> {
        let deadline = Instant::now() + INTRODUCTION_TIMEOUT;
        loop {
            let seen: Vec<_> =
                self.all.iter().map(|line| line.remote_worker.load(SeqCst)).collect();
            let found = seen.iter().position(|&seen| seen != 0 && seen == worker | 1);
            if found.is_some() || !seen.contains(&0) || Instant::now() >= deadline {
                return self.address(found?);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

pub struct SerialTransport(Arc<Lines>);

impl Transport for SerialTransport {
    type Devices = SerialDevices;
    type Connector = Lines;
    type Link = SerialLink;
    type Event = Connected;
    type Bound = ();

    fn bind(_: &SerialDevices, _: &mut Address) -> io::Result<()> {
        Ok(())
    }

    /// Opens the devices. One that is absent or in use is waited for.
    fn start(Setup { devices, worker, events, .. }: Setup<Self>) -> Result<Self> {
        let is_first = !devices.is_claimed.swap(true, SeqCst);
        let line = |device: &SerialDevice| Line {
            device: device.clone(),
            remote_worker: 0.into(),
            links: 0.into(),
            ended: u64::MAX.into(),
            ended_before_dial: u64::MAX.into(),
        };
        let all = if is_first { devices.all.iter().map(line).collect() } else { Box::default() };
        let claim = is_first.then(|| devices.is_claimed.clone());
        let lines = Arc::new(Lines { all, worker: worker.clone(), events, claim });
        let open = |line: &Line| {
            Device::open(&line.device).map_err(|error| {
                let path = &line.device.path;
                log!(Error, "cannot use {path}: {error}; check it, and FERROLANE_SERIAL_DEVICES");
                Status::NO_DEVICE
            })
        };
        let opened: Vec<_> = lines.all.iter().map(open).collect::<Result<_>>()?;
        for (index, device) in opened.into_iter().enumerate() {
            let (lines, job) = (lines.clone(), worker.job(worker.next_id()));
            worker.service.spawn(job, move || driver::run(lines, job, index, device));
        }
        Ok(SerialTransport(lines))
    }

    fn connector(&self) -> &Arc<Lines> {
        &self.0
    }

    /// A line connects by itself, so this only notes the moment and starts a timeout.
    fn start_dial(&self, remote: &Arc<Address>, ids: SessionIds, _path: Option<u64>) -> bool {
        let Some(index) = self.0.index_of(remote) else { return false };
        let line = &self.0.all[index];
        line.ended_before_dial.store(line.ended.load(SeqCst), SeqCst);
        if let Some(limit) = self.0.worker.config.serial_silence {
            let (lines, remote, links) = (self.0.clone(), remote.clone(), line.links.load(SeqCst));
            self.0.worker.spawn(ids.session, async move || {
                let line = &lines.all[index];
                // A connection that ended before this dial is no answer to it.
                while line.links.load(SeqCst) == links {
                    reactor::sleep(limit.max(Duration::from_millis(1))).await;
                    if line.remote_worker.load(SeqCst) == 0 {
                        let reason =
                            format!("nobody answers on {}; check the other end", line.device);
                        return lines.worker.give_up(&remote, ids, false, reason);
                    }
                }
            });
        }
        true
    }

    /// A connection that ended before the line's endpoints were made gets a peer of its own. Its
    /// messages are then delivered, and its end does not fail those endpoints.
    fn on_event(&self, Connected(mut lane, shared): Connected, sink: &impl LinkSink<SerialLink>) {
        let index = self.0.index_of(&lane.remote).expect("a driver posts the address of its line");
        let line = &self.0.all[index];
        if line.ended_before_dial.load(SeqCst) == lane.id {
            let worker = link_worker(self.0.all.len() + index);
            lane.remote = Address { worker, ..Address::default() }.into();
        } else {
            line.links.fetch_add(1, SeqCst);
        }
        sink.attach(&lane, 0, SerialLink::new(shared, line.device.clone()));
    }
}
