//! The service thread's task for a TCP link. It uncorks bursts, and detects a path that has failed.
//!
//! A path fails only if the peer's kernel does not answer. The kernel of a peer that is stopped, is
//! busy or has a full window still does, so such a peer is never given up.

use std::net::Shutdown;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ferrolane_core::LaneEvent;

use super::connect::{Event, TcpConnector};
use super::connection::Connection;
use super::timers::{TcpInfo, Timers};
use crate::config::Config;
use crate::os::socket;
use crate::service::reactor;
use crate::transport::dial::REMIND_EVERY;

/// The longest that corked bytes wait, if their worker does not call progress.
const UNCORK_EVERY: Duration = Duration::from_millis(2);
const IDLE_UNCORKS: u32 = 50;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The silence after which a lane with failover is broken.
const FAIL_OVER_AFTER: Duration = Duration::from_millis(300);
const INTERVAL_WITHOUT_KEEPALIVE: Duration = Duration::from_secs(5);
/// A shorter silence counts as packet loss, and gets no warning.
const WARN_AFTER: Duration = Duration::from_secs(3);
/// After this many unanswered probes, sending pauses. New data would be left with too few of the
/// kernel's 15 probes. See `timers`.
const PAUSE_FROM: u8 = 3;

#[derive(Clone, Copy)]
pub struct Limits {
    check_every: Duration,
    /// When endpoints that handle errors hear of a silence.
    overdue_after: Duration,
    broken_after: Duration,
}

impl Limits {
    pub fn new(config: &Config, failover: bool) -> Limits {
        let (check_every, overdue_after) = match config.keepalive_interval {
            _ if failover => (SHORTEST_INTERVAL, Duration::MAX),
            Some(interval) => (
                (interval / 5).max(SHORTEST_INTERVAL),
                (interval.saturating_mul(9) / 5).max(5 * SHORTEST_INTERVAL),
            ),
            None => (INTERVAL_WITHOUT_KEEPALIVE, Duration::MAX),
        };
        let broken_after = if failover { FAIL_OVER_AFTER } else { config.silence_limit };
        Limits { check_every, overdue_after, broken_after }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum PathState {
    /// The connection has ended, which its reader learns from the socket.
    Ended,
    Answers,
    Silent,
    Overdue,
    Broken,
}

/// Measures how long a socket's peer has been silent, and adjusts the kernel's timers meanwhile.
pub struct Monitor {
    fd: RawFd,
    limits: Limits,
    unanswered_since: Option<Instant>,
    probes: u8,
    timers: Timers,
}

impl Monitor {
    pub fn new(fd: RawFd, limits: Limits) -> Monitor {
        Monitor { fd, limits, unanswered_since: None, probes: 0, timers: Timers::DEFAULT }
    }

    pub fn pause(&self) -> Duration {
        let is_silent = self.unanswered_since.is_some();
        if is_silent {
            self.limits.check_every.min(REMIND_EVERY / 2)
        } else {
            self.limits.check_every
        }
    }

    pub fn check(&mut self, now: Instant) -> PathState {
        let Some(info) = TcpInfo::of(self.fd) else { return PathState::Answers };
        if info.has_ended {
            return PathState::Ended;
        }
        // The kernel's counts have eight bits and may wrap, so only an answer ends a silence.
        self.unanswered_since = match self.unanswered_since {
            Some(since) => (info.since_last_ack >= now - since).then_some(since),
            None => info.is_unanswered().then_some(now),
        };
        let probes = if self.unanswered_since.is_some() { self.probes } else { 0 };
        self.probes = probes.max(info.probes);
        self.tune(TcpInfo { probes: self.probes, ..info });
        match self.unanswered_since.map(|since| now - since) {
            None | Some(Duration::ZERO) => PathState::Answers,
            Some(silence) if silence < 4 * info.round_trip => PathState::Silent,
            Some(silence) if silence >= self.limits.broken_after => PathState::Broken,
            Some(silence) if silence >= self.limits.overdue_after => PathState::Overdue,
            Some(_) => PathState::Silent,
        }
    }

    fn tune(&mut self, info: TcpInfo) {
        let timers = Timers::wanted(&info, self.limits.check_every, self.limits.broken_after);
        if std::mem::replace(&mut self.timers, timers) != timers {
            timers.apply(self.fd);
        }
        if info.is_blocked() && info.window_is_open && self.unanswered_since.is_some() {
            // There was no route. Setting `TCP_NODELAY` retries the send without using up a probe.
            _ = socket::set_nodelay(self.fd);
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if self.timers != Timers::DEFAULT {
            Timers::DEFAULT.apply(self.fd);
        }
    }
}

struct Watcher {
    /// It uses the socket when it is dropped, so it must be dropped before `connection`.
    monitor: Monitor,
    tcp: Arc<TcpConnector>,
    connection: Arc<Connection>,
    id: u64,
    failover: bool,
    state: PathState,
}

impl Watcher {
    /// Returns false when the task can end. A broken link is still checked, to log its path's
    /// return.
    fn check(&mut self, now: Instant) -> bool {
        let (connection, state) = (&self.connection, self.monitor.check(now));
        let before = std::mem::replace(&mut self.state, state);
        let is_silent = state >= PathState::Silent;
        connection.is_silent.store(is_silent, SeqCst);
        connection.is_paused.store(is_silent && self.monitor.probes >= PAUSE_FROM, SeqCst);
        if state == PathState::Ended {
            return false;
        }
        if let Some(since) = self.monitor.unanswered_since
            && (now - since >= WARN_AFTER || !self.failover && state >= PathState::Overdue)
        {
            self.tcp.worker.outages.lost(&connection.name, since);
        } else if !is_silent && before != state {
            self.tcp.worker.outages.works(&connection.name);
        }
        if connection.timed_out.load(SeqCst) {
            return is_silent;
        }
        let report = |event| self.tcp.events.post(Event::Health(self.id, event));
        match state {
            PathState::Answers if before != state => report(LaneEvent::Heard),
            PathState::Silent | PathState::Overdue if before == PathState::Answers => {
                report(LaneEvent::Silent)
            }
            PathState::Broken => {
                // The worker can still read what has arrived, and then sees the end of the stream.
                connection.timed_out.store(true, SeqCst);
                socket::shut_down(connection.fd(), Shutdown::Read);
                if self.failover {
                    report(LaneEvent::Broken);
                }
            }
            _ => {}
        }
        if state == PathState::Overdue && !connection.is_overdue.swap(true, SeqCst) {
            self.tcp.events.post(Event::Overdue(self.id));
        }
        true
    }
}

pub async fn watch(tcp: Arc<TcpConnector>, connection: Arc<Connection>, id: u64, failover: bool) {
    let monitor = Monitor::new(connection.fd(), Limits::new(&tcp.worker.config, failover));
    let mut watch = Watcher { monitor, tcp, connection, id, failover, state: PathState::Answers };
    let (mut next_check, mut idle_uncorks) = (Instant::now() + watch.monitor.pause(), 0);
    loop {
        let now = Instant::now();
        if now >= next_check {
            if !watch.check(now) {
                return;
            }
            next_check = now + watch.monitor.pause();
        }
        let connection = &watch.connection;
        let bursting = connection.timer_runs();
        reactor::pause(&[], 0, Some(if bursting { now + UNCORK_EVERY } else { next_check })).await;
        if bursting {
            idle_uncorks = if connection.uncork() { 0 } else { idle_uncorks + 1 };
            if idle_uncorks >= IDLE_UNCORKS {
                idle_uncorks = 0;
                connection.stop_timer();
            }
        }
    }
}
