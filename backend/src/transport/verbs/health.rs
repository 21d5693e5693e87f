//! Detects failed connections, from completion errors, port events and a timer.
//!
//! The timer counts ticks that the worker has handled, and not time, so a program that does not call
//! progress for an hour finds its lanes as they were.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ferrolane_core::{LaneEvent, Status};

use super::connection::{Connection, Stage};
use super::ibv::abi::{IBV_WC_REM_ACCESS_ERR, IBV_WC_RETRY_EXC_ERR, IBV_WC_WR_FLUSH_ERR};
use super::rail::Rail;
use crate::config::Config;
use crate::log;
use crate::transport::WorkerShared;
use crate::transport::describe;
use crate::transport::dial::LONGEST_DIAL;

pub const TICK: Duration = Duration::from_secs(1);
/// After this many ticks without a completion that is due, a lane gets no more large messages.
const SUSPECT_AFTER: u32 = 2;
/// Within this many ticks the NIC has retransmitted a lost packet, so after them the path is lost.
const LOST_AFTER: u32 = 6;
/// Under failover the QP fails sooner by itself, unless the NIC lost the request with its port.
const BROKEN_AFTER: u32 = 10;
/// The same without failover. A NIC may take four times its ACK timeout for each retry.
const RETRIES_END: u32 = 130;
/// The longest that the dialling side repeats its `Hello`, and its NIC then the first message.
pub const CONFIRMED_WITHIN: u32 = LONGEST_DIAL.as_secs() as u32 + RETRIES_END;
/// After this many ticks the peer has got the disconnect message, and sends no more.
const SHUT_AFTER: u32 = 2;
/// Within this time the NIC has completed every SRQ buffer that a QP in the error state had taken.
const DRAIN_TIME: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Health {
    has_received: Cell<bool>,
    idle_ticks: Cell<u32>,
    completed: Cell<u64>,
    stuck_ticks: Cell<u32>,
    has_seen_outage: Cell<bool>,
    shut_at: Cell<Option<Instant>>,
}

impl Health {
    #[inline]
    pub fn note_received(&self) {
        self.has_received.set(true);
    }

    /// Counts ticks that the worker has slept through, in which nothing was received.
    pub fn note_idle(&self, ticks: u32) {
        self.idle_ticks.set(self.idle_ticks.get().saturating_add(ticks));
    }

    pub fn is_lost(&self) -> bool {
        self.stuck_ticks.get() >= LOST_AFTER
    }

    pub fn note_shut(&self) {
        self.shut_at.set(Some(Instant::now()));
    }
}

pub enum Action {
    Keep,
    Report(LaneEvent),
    Overdue,
    Destroy,
}

fn count(ticks: &Cell<u32>, goes_on: bool) -> u32 {
    ticks.set(if goes_on { ticks.get().saturating_add(1) } else { 0 });
    ticks.get()
}

fn ticks(time: Duration) -> u32 {
    time.as_secs().clamp(1, u16::MAX.into()) as u32
}

/// How many ticks lie between the probes of an idle connection, if it is probed.
///
/// A probe during a long outage breaks a QP that would otherwise have survived. So if no endpoint
/// handles errors, the peer is probed only once it has been silent for the whole limit.
pub fn probe_interval(
    connection: &Connection,
    has_error_handling: bool,
    config: &Config,
) -> Option<u32> {
    if connection.lane.ids.failover {
        return Some(1);
    }
    let interval = config.keepalive_interval?;
    Some(ticks(if has_error_handling { interval / 2 } else { config.silence_limit }))
}

/// After how many ticks without a completion the connection is given up, if ever.
fn stuck_limit(connection: &Connection, rail: &Rail, config: &Config) -> Option<u32> {
    let limit = ticks(config.silence_limit);
    match connection.stage() {
        _ if connection.lane.ids.failover => Some(BROKEN_AFTER),
        Stage::Unconfirmed => Some(CONFIRMED_WITHIN),
        Stage::Linked if rail.is_down() => Some(limit),
        // The NIC may have dropped what was posted before its port went down.
        Stage::Linked if connection.health.has_seen_outage.get() => Some(limit.max(RETRIES_END)),
        // On a working port, a request takes that long only through RNR retries, so the peer is
        // alive.
        Stage::Linked => None,
        _ => Some(RETRIES_END),
    }
}

pub fn on_tick(
    connection: &Connection,
    rail: &Rail,
    has_error_handling: bool,
    worker: &WorkerShared,
) -> Action {
    let config = &worker.config;
    let (health, stage) = (&connection.health, connection.stage());
    if let Some(shut_at) = health.shut_at.get() {
        if shut_at.elapsed() < DRAIN_TIME {
            return Action::Keep;
        }
        connection.abandon(rail);
        return if stage == Stage::Linked { Action::Keep } else { Action::Destroy };
    }
    let advanced = health.completed.replace(connection.completed()) != connection.completed();
    let is_waiting = !connection.posted().is_empty() || stage == Stage::Unconfirmed;
    let was_stuck = health.stuck_ticks.get();
    let stuck = count(&health.stuck_ticks, is_waiting && !advanced || rail.is_down());
    let idle = count(&health.idle_ticks, !health.has_received.take() && !advanced);
    let is_closed = matches!(stage, Stage::Disconnecting(_) | Stage::Disconnected);
    let is_lost = stuck_limit(connection, rail, config).is_some_and(|limit| stuck >= limit);
    let is_in_use = stage == Stage::Linked && connection.end().is_none();
    if is_in_use && stuck == LOST_AFTER {
        worker.outages.lost(&rail.path_to(connection), Instant::now() - TICK);
    } else if is_in_use && stuck == 0 && was_stuck >= LOST_AFTER {
        worker.outages.works(&rail.path_to(connection));
    }
    if is_lost || is_closed && !is_waiting && idle >= SHUT_AFTER {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    } else if stage == Stage::Linked {
        let is_due = probe_interval(connection, has_error_handling, config)
            .is_some_and(|ticks| idle >= ticks);
        if is_due && !is_waiting || connection.has_unsignalled() {
            connection.probe(rail);
        }
    }
    let overdue_after = config.keepalive_interval.map(|time| (2 * ticks(time)).max(LOST_AFTER));
    match (was_stuck >= SUSPECT_AFTER, stuck >= SUSPECT_AFTER) {
        (false, true) => Action::Report(LaneEvent::Silent),
        (true, false) => Action::Report(LaneEvent::Heard),
        _ if connection.lane.ids.failover => Action::Keep,
        _ if overdue_after.is_some_and(|ticks| stuck >= ticks) => Action::Overdue,
        _ => Action::Keep,
    }
}

/// Under failover a connection fails at once, so that traffic moves. Others wait for the port.
pub fn on_outage(connection: &Connection, rail: &Rail) {
    connection.health.has_seen_outage.set(true);
    if connection.lane.ids.failover {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    }
}

/// Ends a connection on which a request has failed, and returns the status of that request.
#[cold]
pub fn on_error(connection: &Connection, rail: &Rail, error: u32) -> Status {
    let (port, peer) = (rail.name(), describe(&connection.lane.remote));
    let status = match error {
        IBV_WC_WR_FLUSH_ERR => connection.end().unwrap_or(Status::CONNECTION_RESET),
        IBV_WC_RETRY_EXC_ERR => Status::ENDPOINT_TIMEOUT,
        IBV_WC_REM_ACCESS_ERR => Status::INVALID_ADDR,
        // Soft-RoCE reports a packet without a route as a fault of the queue pair.
        _ if !rail.resources.port.is_active() => Status::ENDPOINT_TIMEOUT,
        _ => Status::IO_ERROR,
    };
    match status {
        _ if connection.end().is_some() => {}
        Status::INVALID_ADDR => log!(
            Error,
            "{peer} refused a remote access, which breaks the lane to it: the \
                 region is no longer mapped; flush before the target calls ucp_mem_unmap"
        ),
        Status::IO_ERROR => {
            log!(Error, "{port} failed a request to {peer} with ibv_wc_status {error}")
        }
        _ => log!(Diag, "the connection from {port} to {peer} has ended: {status}"),
    }
    connection
        .fail(rail, if status == Status::INVALID_ADDR { Status::CONNECTION_RESET } else { status });
    status
}
