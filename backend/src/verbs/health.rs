//! The timer that judges a connection when no completion does.
//!
//! It counts ticks that the worker has handled, and not time, so a program that does not call
//! progress for an hour finds its lanes as they were.

use std::cell::Cell;
use std::time::Duration;

use ferrolane_core::{LaneEvent, Status};

use super::connection::{Connection, Stage};
use super::rail::Rail;
use crate::config::Config;

pub const TICK: Duration = Duration::from_secs(1);
/// After this many ticks without a completion that is due, a lane gets no more large messages.
const SUSPECT_AFTER: u32 = 2;
/// The adapter gives up sooner, unless it has lost track of the request with its port.
const BROKEN_AFTER: u32 = 10;
/// By then the adapter has completed every receive that a shut pair had taken.
const DESTROY_AFTER: u32 = 2;

#[derive(Default)]
pub struct Health {
    has_heard: Cell<bool>,
    idle_ticks: Cell<u32>,
    completed: Cell<u64>,
    stuck_ticks: Cell<u32>,
}

impl Health {
    #[inline]
    pub fn note_life(&self) {
        self.has_heard.set(true);
    }

    pub fn restart(&self) {
        self.stuck_ticks.set(0);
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

pub fn on_tick(connection: &Connection, rail: &Rail, config: &Config) -> Verdict {
    let (health, stage) = (&connection.health, connection.stage.get());
    if connection.is_shut.get() {
        if count(&health.stuck_ticks, true) < DESTROY_AFTER {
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
    let probe_after = config.keepalive_interval.map(|interval| interval / 2);
    let probe_after = if connection.origin.call.failover { Some(TICK) } else { probe_after };
    let has_left = matches!(stage, Stage::Leaving(_) | Stage::Left);
    if stuck >= BROKEN_AFTER || has_left && !is_waiting && idle >= DESTROY_AFTER {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    } else if stage == Stage::Linked {
        let is_quiet = !is_waiting && probe_after.is_some_and(|time| TICK * (idle + 1) > time);
        if is_quiet || connection.unsignalled.get() > 0 {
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
    if connection.origin.call.failover {
        connection.fail(rail, Status::ENDPOINT_TIMEOUT);
    } else if connection.stage.get() == Stage::Linked {
        connection.probe(rail);
    }
}
