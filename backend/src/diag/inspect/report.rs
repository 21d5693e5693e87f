//! A worker as JSON. `docs/tools.md` describes the fields.

use std::fmt::Display;
use std::sync::Arc;

use ferrolane_core::inspect::{At, Inspector, PeerInspector, RequestView, Wait};
use ferrolane_core::{Endpoint, Status};

use super::snapshot::Snapshot;
use crate::transport::WorkerShared;
use crate::transport::dispatch::RANK_NAMES;
use crate::worker::Worker;
use crate::worker::host::Host;

/// Builds an object from `"name": value` pairs, whose values are JSON already.
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        format!("{{{}}}", [$(format!("\"{}\":{}", $name, $value)),*].join(","))
    };
}

fn text(value: impl Display) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", value.to_string().chars().map(escape).collect::<String>())
}

/// As a string, because many JSON readers round numbers of 64 bits.
fn hex(value: impl Into<Option<u64>>) -> String {
    value.into().map_or("null".into(), |value| format!("\"{value:#018x}\""))
}

/// The count of all the items, and the first `limit` of them.
fn list<T>(mut all: impl Iterator<Item = T>, limit: usize, show: impl Fn(T) -> String) -> String {
    let items: Vec<_> = all.by_ref().take(limit).map(show).collect();
    object!("count": items.len() + all.count(), "items": format_args!("[{}]", items.join(",")))
}

fn by_name<T>(
    pairs: impl Iterator<Item = (&'static str, T)>,
    show: impl Fn(T) -> String,
) -> String {
    let members: Vec<_> =
        pairs.map(|(name, value)| format!("\"{name}\":{}", show(value))).collect();
    format!("{{{}}}", members.join(","))
}

fn pending(request: RequestView, wait: Wait) -> String {
    object! {
        "operation": text(request.operation),
        "waits_for": text(if wait == Wait::Peer { "peer" } else { "turn" }),
        "tag": hex(request.tag),
        "length": request.length,
        "done": request.done,
    }
}

fn endpoint(inspector: &Inspector<Snapshot>, at: At<Endpoint<Host>>, limit: usize) -> String {
    let view = inspector.endpoint(at);
    let error = if view.status == Status::OK { "null".into() } else { text(view.status) };
    object! {
        "handle": hex(view.address as u64),
        "error": error,
        "closing": view.closing,
        "unread_stream_bytes": view.unread_stream_bytes,
        "pending": list(inspector.pending(at), limit, |(wait, at)| pending(inspector.request(at), wait)),
    }
}

fn peer(
    inspector: &Inspector<Snapshot>,
    peer: &PeerInspector<Snapshot, Host>,
    limit: usize,
) -> String {
    let view = peer.view();
    object! {
        "worker": hex(view.worker),
        "failover": view.failover,
        "throttles_us": view.throttles_us,
        "frames_sent": view.frames_sent,
        "frames_received": view.frames_received,
        "lanes": list(peer.lanes(), limit, |lane| object! {
            "transport": text(RANK_NAMES.get(usize::from(lane.rank)).unwrap_or(&"unknown")),
            "state": text(lane.state.map_or("unknown".into(), |state| format!("{state:?}").to_lowercase())),
        }),
        "endpoints": list(peer.endpoints(), limit, |at| endpoint(inspector, at, limit)),
        "receiving": list(peer.receives(), limit, |at| pending(inspector.request(at), Wait::Peer)),
    }
}

pub struct Target {
    pub worker: At<Worker>,
    pub name: String,
    pub shared: Arc<WorkerShared>,
    pub unread_events: Box<dyn Fn() -> usize + Send + Sync>,
}

impl Target {
    /// The members that stay as they are while a worker is stuck.
    pub fn state(&self, snapshot: &Snapshot, limit: usize) -> String {
        let inspector = Inspector(snapshot);
        let posted = list(inspector.posted(self.worker), limit, |at| {
            let receive = inspector.request(at);
            object!("tag": hex(receive.tag), "mask": hex(receive.mask), "length": receive.length)
        });
        let unexpected = list(
            inspector.unexpected(self.worker),
            limit,
            |message| object!("tag": hex(message.tag), "length": message.length, "arrived": message.arrived),
        );
        // The worker rotates this list as it runs.
        let mut peers: Vec<_> = inspector
            .peers(self.worker)
            .map(|one| (one.view().worker, one.view().failover, one))
            .collect();
        peers.sort_by_key(|&(worker, failover, _)| (worker, failover));
        let peers = list(peers.iter(), limit, |(_, _, one)| peer(&inspector, one, limit));
        let complete = !snapshot.is_late();
        format!(
            "\"complete\":{complete},\"posted\":{posted},\"unexpected\":{unexpected},\"peers\":{peers}"
        )
    }

    pub fn whole(&self, snapshot: &Snapshot, activity: &str, steady: bool, state: &str) -> String {
        let view = Inspector(snapshot).worker(self.worker);
        let head = object! {
            "id": hex(self.shared.address.worker),
            "name": text(&self.name),
            "transports": text(&self.shared.config.transports.text),
            "activity": text(activity),
            "progress_calls": view.progress_calls,
            "unread_events": (self.unread_events)(),
            "frames_received": by_name(RANK_NAMES.into_iter().zip(view.frames), |count| count.to_string()),
            "unexpected_bytes": view.unexpected_bytes,
            "unexpected_budget": view.unexpected_budget,
            "pools": by_name(view.pools.into_iter(), |pool| object!("in_use": pool.in_use, "slots": pool.slots)),
            "steady": steady,
        };
        format!("{},{state}}}", &head[..head.len() - 1])
    }
}
