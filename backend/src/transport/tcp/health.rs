//! The service thread's care for a TCP lane: it ends bursts, and judges whether the path still works.
//!
//! Only what the peer's kernel fails to answer counts against a path. A peer that is stopped, busy
//! or has a full window still answers, and is never given up.

use std::net::Shutdown;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ferrolane_core::LaneEvent;

use super::connect::{Event, TcpConnector};
use super::connection::Connection;
use super::timers::{Timers, Vitals};
use crate::config::Config;
use crate::os::socket;
use crate::service::reactor;
use crate::transport::dial::REMIND_EVERY;

/// The longest that the end of a burst waits, if its worker does not call progress.
const UNCORK_EVERY: Duration = Duration::from_millis(2);
const IDLE_UNCORKS: u32 = 50;
const QUICKEST_LOOK: Duration = Duration::from_millis(100);
const LOOK_WITHOUT_KEEPALIVE: Duration = Duration::from_secs(5);
/// A shorter silence is a loss of packets, and gets no warning.
const WARN_AFTER: Duration = Duration::from_secs(3);
/// After this many unanswered probes, new data would leave the kernel too few. See `timers`.
const HOLD_BACK_FROM: u8 = 3;

#[derive(Clone, Copy)]
pub struct Limits {
    look_every: Duration,
    /// When endpoints that handle errors hear of a silence.
    overdue_after: Duration,
    broken_after: Duration,
}

impl Limits {
    pub fn new(config: &Config, failover: bool) -> Limits {
        let (look_every, overdue_after) = match config.keepalive_interval {
            _ if failover => (QUICKEST_LOOK, Duration::MAX),
            Some(interval) => (
                (interval / 5).max(QUICKEST_LOOK),
                (interval.saturating_mul(9) / 5).max(5 * QUICKEST_LOOK),
            ),
            None => (LOOK_WITHOUT_KEEPALIVE, Duration::MAX),
        };
        let broken_after = if failover { 3 * QUICKEST_LOOK } else { config.silence_limit };
        Limits { look_every, overdue_after, broken_after }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verdict {
    /// The connection has ended, which its reader learns from the socket.
    Ended,
    Answers,
    Silent,
    Overdue,
    Broken,
}

/// Follows one socket through its silences.
pub struct Judge {
    fd: RawFd,
    limits: Limits,
    unanswered_since: Option<Instant>,
    probes: u8,
    timers: Timers,
}

impl Judge {
    pub fn new(fd: RawFd, limits: Limits) -> Judge {
        Judge { fd, limits, unanswered_since: None, probes: 0, timers: Timers::DEFAULT }
    }

    pub fn pause(&self) -> Duration {
        let is_silent = self.unanswered_since.is_some();
        if is_silent {
            self.limits.look_every.min(REMIND_EVERY / 2)
        } else {
            self.limits.look_every
        }
    }

    pub fn look(&mut self, now: Instant) -> Verdict {
        let Some(vitals) = Vitals::of(self.fd) else { return Verdict::Answers };
        if vitals.has_ended {
            return Verdict::Ended;
        }
        // The kernel's counts have eight bits and may wrap, so only an answer ends a silence.
        self.unanswered_since = match self.unanswered_since {
            Some(since) => (vitals.since_last_ack >= now - since).then_some(since),
            None => vitals.is_unanswered().then_some(now),
        };
        let probes = if self.unanswered_since.is_some() { self.probes } else { 0 };
        self.probes = probes.max(vitals.probes);
        self.tune(Vitals { probes: self.probes, ..vitals });
        match self.unanswered_since.map(|since| now - since) {
            None | Some(Duration::ZERO) => Verdict::Answers,
            Some(silence) if silence < 4 * vitals.round_trip => Verdict::Silent,
            Some(silence) if silence >= self.limits.broken_after => Verdict::Broken,
            Some(silence) if silence >= self.limits.overdue_after => Verdict::Overdue,
            Some(_) => Verdict::Silent,
        }
    }

    fn tune(&mut self, vitals: Vitals) {
        let timers = Timers::wanted(&vitals, self.limits.look_every, self.limits.broken_after);
        if std::mem::replace(&mut self.timers, timers) != timers {
            timers.apply(self.fd);
        }
        if vitals.is_held_up() && vitals.window_is_open && self.unanswered_since.is_some() {
            // There was no route. Setting the option pushes, and costs none of the probes.
            _ = socket::set_nodelay(self.fd);
        }
    }
}

impl Drop for Judge {
    fn drop(&mut self) {
        if self.timers != Timers::DEFAULT {
            Timers::DEFAULT.apply(self.fd);
        }
    }
}

struct Watch {
    /// It uses the socket when it is dropped, so it comes first.
    judge: Judge,
    tcp: Arc<TcpConnector>,
    connection: Arc<Connection>,
    id: u64,
    failover: bool,
    verdict: Verdict,
}

impl Watch {
    /// Returns false when there is no more to learn. The path of a broken lane is still followed.
    fn look(&mut self, now: Instant) -> bool {
        let (connection, verdict) = (&self.connection, self.judge.look(now));
        let before = std::mem::replace(&mut self.verdict, verdict);
        let is_silent = verdict >= Verdict::Silent;
        connection.is_silent.store(is_silent, SeqCst);
        connection.holds_back.store(is_silent && self.judge.probes >= HOLD_BACK_FROM, SeqCst);
        if verdict == Verdict::Ended {
            return false;
        }
        if let Some(since) = self.judge.unanswered_since
            && (now - since >= WARN_AFTER || !self.failover && verdict >= Verdict::Overdue)
        {
            self.tcp.worker.outages.lost(&connection.name, since);
        } else if !is_silent && before != verdict {
            self.tcp.worker.outages.works(&connection.name);
        }
        if connection.timed_out.load(SeqCst) {
            return is_silent;
        }
        let tell = |event| self.tcp.events.post(Event::Health(self.id, event));
        match verdict {
            Verdict::Answers if before != verdict => tell(LaneEvent::Heard),
            Verdict::Silent | Verdict::Overdue if before == Verdict::Answers => {
                tell(LaneEvent::Silent)
            }
            Verdict::Broken => {
                // The worker still reads what has arrived, and then meets the end.
                connection.timed_out.store(true, SeqCst);
                socket::shut_down(connection.fd(), Shutdown::Read);
                if self.failover {
                    tell(LaneEvent::Broken);
                }
            }
            _ => {}
        }
        if verdict == Verdict::Overdue && !connection.is_overdue.swap(true, SeqCst) {
            self.tcp.events.post(Event::Overdue(self.id));
        }
        true
    }
}

pub async fn watch(tcp: Arc<TcpConnector>, connection: Arc<Connection>, id: u64, failover: bool) {
    let judge = Judge::new(connection.fd(), Limits::new(&tcp.worker.config, failover));
    let mut watch = Watch { judge, tcp, connection, id, failover, verdict: Verdict::Answers };
    let (mut next_look, mut idle_uncorks) = (Instant::now() + watch.judge.pause(), 0);
    loop {
        let now = Instant::now();
        if now >= next_look {
            if !watch.look(now) {
                return;
            }
            next_look = now + watch.judge.pause();
        }
        let connection = &watch.connection;
        let bursting = connection.timer_runs.load(SeqCst);
        reactor::pause(&[], 0, Some(if bursting { now + UNCORK_EVERY } else { next_look })).await;
        if bursting {
            idle_uncorks = if connection.uncork() { 0 } else { idle_uncorks + 1 };
            if idle_uncorks >= IDLE_UNCORKS {
                idle_uncorks = 0;
                connection.timer_runs.store(false, SeqCst);
                connection.uncork();
            }
        }
    }
}
