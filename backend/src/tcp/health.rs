//! The service thread's care for a TCP lane: it ends bursts, and judges whether the path still works.
//!
//! Only what the peer's kernel fails to answer counts against a path. A peer that is stopped, busy
//! or has a full window still answers, and is never given up.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ferrolane_core::LaneEvent;

use super::connection::Connection;
use crate::service::reactor;
use crate::station::{Event, Station};
use crate::sys::socket;

/// The longest that the end of a burst waits, if its worker does not call progress.
const UNCORK_EVERY: Duration = Duration::from_millis(2);
const IDLE_UNCORKS: u32 = 50;

struct Limits {
    look_every: Duration,
    broken_after: Duration,
}

/// The fields of `tcp_info` that matter here.
struct Vitals {
    retransmits: u8,
    probes: u8,
    since_last_ack: Duration,
    round_trip: Duration,
    window_is_open: bool,
}

impl Vitals {
    fn of(connection: &Connection) -> Option<Vitals> {
        const SINCE_LAST_ACK: usize = 14;
        const ROUND_TRIP: usize = 17;
        const SEND_WINDOW: usize = 57;
        let mut words = [[0; 4]; SEND_WINDOW + 1];
        socket::get_option(
            connection.fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            words.as_flattened_mut(),
        )
        .ok()?;
        let word = |index: usize| u64::from(u32::from_ne_bytes(words[index]));
        Some(Vitals {
            retransmits: words[0][2],
            probes: words[0][3],
            since_last_ack: Duration::from_millis(word(SINCE_LAST_ACK)),
            round_trip: Duration::from_micros(word(ROUND_TRIP)),
            window_is_open: word(SEND_WINDOW) != 0,
        })
    }

    /// A kernel limits how often it answers probes of a full window, so one or two prove nothing.
    fn is_unanswered(&self) -> bool {
        if self.window_is_open {
            self.retransmits > 0 || self.probes > 0
        } else {
            self.retransmits.max(self.probes) > 2
        }
    }
}

#[derive(Default)]
struct Judge {
    unanswered_since: Option<Instant>,
    suspect: bool,
}

impl Judge {
    fn look(&mut self, vitals: &Vitals, limits: &Limits, now: Instant) -> Option<LaneEvent> {
        let answered_since = |since: Instant| vitals.since_last_ack < now - since;
        if !vitals.is_unanswered() || self.unanswered_since.is_some_and(answered_since) {
            self.unanswered_since = None;
            return std::mem::take(&mut self.suspect).then_some(LaneEvent::Heard);
        }
        let silence = now - *self.unanswered_since.get_or_insert(now);
        if silence >= limits.broken_after.max(4 * vitals.round_trip) {
            return Some(LaneEvent::Broken);
        }
        (!silence.is_zero() && !std::mem::replace(&mut self.suspect, true))
            .then_some(LaneEvent::Silent)
    }
}

pub async fn watch(
    station: Arc<Station>,
    connection: Arc<Connection>,
    serial: u64,
    failover: bool,
) {
    let limits = if failover {
        Some(Limits {
            look_every: Duration::from_millis(100),
            broken_after: Duration::from_millis(300),
        })
    } else {
        let limits = |interval: Duration| Limits {
            look_every: (interval / 5).max(Duration::from_millis(100)),
            broken_after: (interval.saturating_mul(9) / 5).max(Duration::from_millis(500)),
        };
        station.config.keepalive_interval.map(limits)
    };
    let (mut judge, mut next_look, mut idle_uncorks) = (Judge::default(), Instant::now(), 0);
    loop {
        let now = Instant::now();
        if let Some(limits) = limits.as_ref().filter(|_| now >= next_look) {
            next_look = now + limits.look_every;
            match Vitals::of(&connection).and_then(|vitals| judge.look(&vitals, limits, now)) {
                Some(LaneEvent::Broken) => break,
                Some(event) => station.post(Event::Health(serial, event)),
                None => {}
            }
        }
        let bursting = connection.timer_runs.load(SeqCst);
        let deadline =
            if bursting { Some(now + UNCORK_EVERY) } else { limits.as_ref().map(|_| next_look) };
        reactor::pause(&[], 0, deadline).await;
        if bursting {
            idle_uncorks = if connection.uncork() { 0 } else { idle_uncorks + 1 };
            if idle_uncorks >= IDLE_UNCORKS {
                idle_uncorks = 0;
                connection.timer_runs.store(false, SeqCst);
                connection.uncork();
            }
        }
    }
    // The worker still reads what has arrived, and then meets the end.
    connection.timed_out.store(true, SeqCst);
    socket::shut_down(connection.fd(), libc::SHUT_RD);
    if failover {
        station.post(Event::Health(serial, LaneEvent::Broken));
    }
}
