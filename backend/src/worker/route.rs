//! Reports which transports and devices an endpoint uses.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use ferrolane_core::link::Link;

use super::Endpoint;
use crate::os::locked;
use crate::transport::{LaneInfo, TransportLink};

/// Interns a name, since C callers keep the pointer for as long as they like.
fn permanent(name: &str) -> &'static CStr {
    static NAMES: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let mut names = locked(&NAMES);
    let name = CString::new(name).unwrap_or_default();
    names.get(name.as_c_str()).copied().unwrap_or_else(|| {
        let leaked = &*Box::leak(name.into_boxed_c_str());
        names.insert(leaked);
        leaked
    })
}

/// The resources in use, the preferred first. Before there is a lane, those that are tried first.
fn lanes(endpoint: &Endpoint) -> Vec<LaneInfo> {
    let Some(remote) = endpoint.route() else { return Vec::new() };
    let mut all = Vec::new();
    endpoint
        .for_each_link(|link| all.extend(link.info().into_iter().map(|info| (*link.caps(), info))));
    if all.iter().any(|(caps, _)| caps.is_local) {
        all.retain(|(caps, _)| caps.is_local);
    }
    all.sort_by_cached_key(|(caps, info)| (caps.rank, info.resource.device.clone()));
    let mut lanes: Vec<LaneInfo> = Vec::new();
    for (_, info) in all {
        if lanes.iter().all(|known| known.resource != info.resource) {
            lanes.push(info);
        }
    }
    if lanes.is_empty() {
        return endpoint.worker().platform.transports.preview(&remote).unwrap_or_default();
    }
    lanes
}

/// The names of each transport and device, for `ucp_ep_query`.
pub fn transports(endpoint: &Endpoint) -> Vec<(&'static CStr, &'static CStr)> {
    let names =
        |info: &LaneInfo| (permanent(info.resource.transport), permanent(&info.resource.device));
    lanes(endpoint).iter().map(names).collect()
}

/// The seconds that a message takes, by a model of the preferred lane. It is good for comparing.
pub fn estimate(endpoint: &Endpoint, bytes: usize) -> f64 {
    // A client that has no reply yet is taken to use TCP.
    let model = lanes(endpoint).first().map(|lane| (lane.latency, lane.bandwidth));
    let (latency, bandwidth) = model.unwrap_or((10e-6, 2e9));
    latency + bytes as f64 / bandwidth
}
