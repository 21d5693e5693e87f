//! What a failed request, a port's outage and the timer mean for a connection.
//!
//! The timer counts ticks that the worker has handled, and not time, so a program that does not call
//! progress for an hour finds its lanes as they were.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ferrolane_core::{LaneEvent, Status};
use rdma_sys::ibv_wc_status::*;

use super::connection::{Connection, Stage};
use super::rail::Rail;
use crate::config::Config;
use crate::log;

pub const TICK: Duration = Duration::from_secs(1);
/// After this many ticks without a completion that is due, a lane gets no more large messages.
const SUSPECT_AFTER: u32 = 2;
/// The adapter gives up sooner, unless it has lost track of the request with its port.
const BROKEN_AFTER: u32 = 10;
/// By then the peer has heard the farewell, and sends no more.
const SHUT_AFTER: u32 = 2;
/// By then the adapter has completed every receive that a shut pair had taken.
const DRAIN_TIME: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Health {
    has_heard: Cell<bool>,
    idle_ticks: Cell<u32>,
    completed: Cell<u64>,
    stuck_ticks: Cell<u32>,
    has_seen_outage: Cell<bool>,
    shut_at: Cell<Option<Instant>>,
}

impl Health {
    #[inline]
    pub fn note_life(&self) {
        self.has_heard.set(true);
    }

    pub fn note_shut(&self) {
        self.shut_at.set(Some(Instant::now()));
    }
}

pub enum Verdict {
    Keep,
    Tell(LaneEvent),
    Destroy,
}

fn count(ticks: &Cell<u32>, goes_on: bool) -> u32 {
    ticks.set(if goes_on { ticks.get().saturating_add(1) } else { 0 });
    ticks.get()
}

/// How many ticks lie between the probes of an idle connection, if it is probed.
pub fn probe_interval(connection: &Connection, config: &Config) -> Option<u32> {
    let ticks = |interval: Duration| (interval.as_secs() / 2).clamp(1, u16::MAX.into()) as u32;
    if connection.origin.call.failover { Some(1) } else { config.keepalive_interval.map(ticks) }
}

pub fn on_tick(connection: &Connection, rail: &Rail, config: &Config) -> Verdict {
    let (health, stage) = (&connection.health, connection.stage.get());
    if let Some(shut_at) = health.shut_at.get() {
        if shut_at.elapsed() < DRAIN_TIME {
            return Verdict::Keep;
        }
        connection.abandon(rail);
        return if stage == Stage::Linked { Verdict::Keep } else { Verdict::Destroy };
    }
    let advanced =
        health.completed.replace(connection.completed.get()) != connection.completed.get();
    let is_waiting = !connection.posted.borrow().is_empty() || stage == Stage::Unconfirmed;
    let was_suspect = health.stuck_ticks.get() >= SUSPECT_AFTER;
    let stuck = count(&health.stuck_ticks, is_waiting && !advanced);
    let idle = count(&health.idle_ticks, !health.has_heard.take() && !advanced);
    let has_left = matches!(stage, Stage::Leaving(_) | Stage::Left);
    // On a sound port the adapter waits that long only for a live peer that has no buffer.
    let is_lost = || {
        stage != Stage::Linked
            || connection.origin.call.failover
            || health.has_seen_outage.get()
            || !rail.berth.port.is_active()
    };
    if stuck >= BROKEN_AFTER && is_lost() || has_left && !is_waiting && idle >= SHUT_AFTER {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    } else if stage == Stage::Linked {
        let is_due = probe_interval(connection, config).is_some_and(|ticks| idle >= ticks);
        if is_due && !is_waiting || connection.unsignalled.get() > 0 {
            connection.probe(rail);
        }
    }
    match (was_suspect, stuck >= SUSPECT_AFTER) {
        (false, true) => Verdict::Tell(LaneEvent::Silent),
        (true, false) => Verdict::Tell(LaneEvent::Heard),
        _ => Verdict::Keep,
    }
}

/// A lane with failover gives way at once. Any other is worth the adapter's retries.
pub fn on_outage(connection: &Connection, rail: &Rail) {
    connection.health.has_seen_outage.set(true);
    if connection.origin.call.failover {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    } else if connection.stage.get() == Stage::Linked {
        connection.probe(rail);
    }
}

/// Ends a connection on which a request has failed, and returns the status of that request.
#[cold]
pub fn on_error(connection: &Connection, rail: &Rail, error: Type) -> Status {
    let (port, peer) = (rail.name(), connection.origin.remote.worker);
    let status = match error {
        IBV_WC_WR_FLUSH_ERR => connection.end.get().unwrap_or(Status::CONNECTION_RESET),
        IBV_WC_RETRY_EXC_ERR => Status::ENDPOINT_TIMEOUT,
        IBV_WC_REM_ACCESS_ERR => Status::INVALID_ADDR,
        // Soft-RoCE reports a packet without a route as a fault of the queue pair.
        _ if !rail.berth.port.is_active() => Status::ENDPOINT_TIMEOUT,
        _ => Status::IO_ERROR,
    };
    match status {
        _ if connection.end.get().is_some() => {}
        Status::INVALID_ADDR => log!(
            Error,
            "worker {peer:#x} refused a remote access, which breaks the lane to it: the \
                 region is no longer mapped; flush before the target calls ucp_mem_unmap"
        ),
        Status::IO_ERROR => {
            log!(Error, "{port} failed a request to worker {peer:#x} with ibv_wc_status {error}")
        }
        _ => log!(Diag, "the connection from {port} to worker {peer:#x} has ended: {status}"),
    }
    connection
        .fail(rail, if status == Status::INVALID_ADDR { Status::CONNECTION_RESET } else { status });
    status
}
