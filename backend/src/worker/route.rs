//! What carries an endpoint's traffic, for those who ask.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use ferrolane_core::wire::Address;

use crate::internal::Endpoint;
use crate::transport::tcp::paths;
use crate::transport::verbs;

/// Names a peer for the log, as in "process 123 on node7 (10.0.0.2)". The log escapes its text.
pub(crate) fn describe(remote: &Address) -> impl Display {
    // The address of a board, or of whatever is on a serial line, has only the id.
    if remote.process == 0 {
        return format!("worker {:#x}", remote.worker);
    }
    let name = format!("process {} on {}", remote.process, host_of(remote));
    let mut ips = remote.interfaces.iter().map(|listed| paths::from_wire(listed).ip());
    match ips.find(|ip| !ip.is_loopback()) {
        Some(ip) => format!("{name} ({ip})"),
        None => name,
    }
}

pub(crate) fn host_of(remote: &Address) -> impl Display {
    String::from_utf8_lossy(&remote.host_name)
}

/// Callers keep these names for as long as they like.
fn permanent(name: &str) -> &'static CStr {
    static NAMES: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = CString::new(name).unwrap_or_default();
    names.get(name.as_c_str()).copied().unwrap_or_else(|| {
        let leaked = &*Box::leak(name.into_boxed_c_str());
        names.insert(leaked);
        leaked
    })
}

/// The transports and devices in use, or before there is a lane, those that are tried first.
pub fn transports(endpoint: &Endpoint) -> Vec<(&'static CStr, &'static CStr)> {
    let worker = endpoint.worker();
    let station = &worker.platform.station;
    let Some(remote) = endpoint.route() else { return Vec::new() };
    if remote.worker == station.address.worker {
        return vec![(c"self", c"memory")];
    }
    if let Some(device) = station.lines.device_to(&remote) {
        return vec![(c"serial", permanent(&device.path))];
    }
    let (mut local, mut attaches, mut addresses) = (false, false, Vec::new());
    let mut ports = BTreeSet::new();
    endpoint.for_each_link(|link| {
        ports.extend(link.verbs().map(|verbs| verbs.device()));
        local |= link.shm().is_some();
        attaches |= link.shm().is_some_and(|shm| shm.can_attach());
        addresses.extend(link.tcp().map(|tcp| Some(tcp.connection.path.local)));
    });
    if !local && addresses.is_empty() && ports.is_empty() {
        ports.extend(verbs::first_device_to(station, &remote));
        (local, attaches) = (station.shares_memory_with(&remote), station.config.transports.cma);
        let first = paths::attempts(station, &remote).first().map(|attempt| attempt.from);
        addresses.extend(first.filter(|_| ports.is_empty()));
    }
    if local {
        return [c"posix", c"cma"][..1 + usize::from(attaches)]
            .iter()
            .map(|&name| (name, c"memory"))
            .collect();
    }
    let device = |ip| {
        station
            .interfaces
            .iter()
            .find(|own| Some(own.ip) == ip)
            .map_or(c"any", |own| permanent(&own.name))
    };
    let devices: BTreeSet<_> = addresses.into_iter().map(device).collect();
    let ports = ports.iter().map(|port| (c"rc_verbs", permanent(port)));
    ports.chain(devices.into_iter().map(|device| (c"tcp", device))).collect()
}

/// The seconds that a message takes, by a model of each kind of lane. It is good for comparing.
pub fn estimate(endpoint: &Endpoint, bytes: usize) -> f64 {
    let first = transports(endpoint).first().map(|(transport, _)| transport.to_bytes());
    let (latency, bytes_per_second) = match first {
        None | Some(b"tcp") => (10e-6, 2e9),
        Some(b"serial") => {
            let worker = endpoint.worker();
            let station = &worker.platform.station;
            let baud = endpoint.route().and_then(|to| Some(station.lines.device_to(&to)?.baud));
            // Ten bits make a byte, and a fifth of the bytes is the packets' own.
            let speed = f64::from(baud.unwrap_or(1)) * 0.08;
            (32.0 / speed, speed)
        }
        Some(b"rc_verbs") => (1.5e-6, 10e9),
        Some(_) => (0.15e-6, 10e9),
    };
    latency + bytes as f64 / bytes_per_second
}
