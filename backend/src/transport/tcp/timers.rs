//! The kernel's timers of a connection, set so that it retries often and does not give up first.
//!
//! What Linux does, by `net/ipv4/tcp_timer.c`:
//! - It retransmits for a time that follows from `TCP_RTO_MAX_MS`, unless `TCP_USER_TIMEOUT` is set.
//!   That option also replaces the count of keepalive probes.
//! - `TCP_USER_TIMEOUT` ends a connection whose window stays closed, though its peer answers.
//! - Data that cannot leave, for a closed window or lack of a route, gets 15 probes whatever the
//!   options. Unanswered keepalive probes count among them.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use crate::os::socket::{get_option, set_keepalive, set_option};

/// Caps the pause between retransmissions, from Linux 6.15 on.
const TCP_RTO_MAX_MS: i32 = 44;
const DEFAULT_RTO_MAX_MS: i32 = 120_000;
const LONGEST_KEEPALIVE: u64 = 32767;
const MOST_KEEPALIVE_PROBES: u32 = 127;

/// Has the kernel probe an idle peer after `interval`.
pub fn keep_alive(fd: RawFd, interval: Option<Duration>) -> io::Result<()> {
    let Some(interval) = interval else { return Ok(()) };
    let seconds = interval.as_secs().clamp(1, LONGEST_KEEPALIVE);
    let [idle, interval] = [seconds, (seconds / 5).max(1)].map(Duration::from_secs);
    set_keepalive(fd, idle, interval, MOST_KEEPALIVE_PROBES)
}

/// The fields of `tcp_info` that matter here.
#[derive(Clone, Copy, Default)]
pub struct TcpInfo {
    /// Whether either side has closed or reset the connection.
    pub has_ended: bool,
    pub retransmits: u8,
    pub probes: u8,
    pub since_last_ack: Duration,
    pub round_trip: Duration,
    pub window_is_open: bool,
    pub has_packets_out: bool,
    pub has_unsent: bool,
}

impl TcpInfo {
    pub fn of(fd: RawFd) -> Option<TcpInfo> {
        const FIN_WAIT1: u8 = 4;
        const UNACKED: usize = 6;
        const SINCE_LAST_ACK: usize = 14;
        const ROUND_TRIP: usize = 17;
        const UNSENT: usize = 36;
        const SEND_WINDOW: usize = 57;
        let mut words = [[0; 4]; SEND_WINDOW + 1];
        get_option(fd, libc::IPPROTO_TCP, libc::TCP_INFO, words.as_flattened_mut()).ok()?;
        let word = |index: usize| u64::from(u32::from_ne_bytes(words[index]));
        Some(TcpInfo {
            has_ended: words[0][0] >= FIN_WAIT1,
            retransmits: words[0][2],
            probes: words[0][3],
            since_last_ack: Duration::from_millis(word(SINCE_LAST_ACK)),
            round_trip: Duration::from_micros(word(ROUND_TRIP)),
            window_is_open: word(SEND_WINDOW) != 0,
            has_packets_out: word(UNACKED) != 0,
            has_unsent: word(UNSENT) != 0,
        })
    }

    /// A kernel limits how often it answers probes of a full window, so one or two prove nothing.
    pub fn is_unanswered(&self) -> bool {
        if self.window_is_open {
            self.retransmits > 0 || self.probes > 0
        } else {
            self.retransmits.max(self.probes) > 2
        }
    }

    /// Whether data waits, and the kernel probes in place of sending it.
    pub fn is_blocked(&self) -> bool {
        self.has_unsent && !self.has_packets_out
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Timers {
    rto_max_ms: i32,
    user_timeout_ms: i32,
}

impl Timers {
    pub const DEFAULT: Timers = Timers { rto_max_ms: DEFAULT_RTO_MAX_MS, user_timeout_ms: 0 };

    /// The timers for a connection in this state, which is looked at after each `pause`.
    pub fn wanted(info: &TcpInfo, pause: Duration, limit: Duration) -> Timers {
        let pause = pause.as_millis().clamp(1000, DEFAULT_RTO_MAX_MS as u128) as i32;
        // `health` ends the connection at the limit. This timeout is for a process that is stopped.
        let user_timeout_ms =
            limit.saturating_add(Duration::from_secs(60)).as_millis().min(i32::MAX as u128) as i32;
        if info.is_blocked() && !info.window_is_open {
            // The pauses double as answers fail to come, so that 15 probes last as long as usual.
            let rto_max_ms = pause << info.probes.saturating_sub(1).min(7);
            Timers { rto_max_ms: rto_max_ms.min(DEFAULT_RTO_MAX_MS), user_timeout_ms: 0 }
        } else if info.is_blocked() || !info.is_unanswered() {
            Timers::DEFAULT
        } else if info.has_packets_out && info.window_is_open {
            Timers { rto_max_ms: pause, user_timeout_ms }
        } else {
            Timers { user_timeout_ms, ..Timers::DEFAULT }
        }
    }

    /// A kernel that lacks an option keeps its default timer, which retries less often but no
    /// shorter.
    pub fn apply(self, fd: RawFd) {
        let timeout = (libc::TCP_USER_TIMEOUT, self.user_timeout_ms);
        let cap = (TCP_RTO_MAX_MS, self.rto_max_ms);
        // Retransmissions must never be capped without the timeout, which would cut them short.
        let options = if self.user_timeout_ms == 0 { [cap, timeout] } else { [timeout, cap] };
        for (name, value) in options {
            _ = set_option(fd, libc::IPPROTO_TCP, name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_probes_of_a_closed_window_outlast_the_default_limit() {
        let pause_after = |probes| {
            let info = TcpInfo { probes, has_unsent: true, ..TcpInfo::default() };
            let timers = Timers::wanted(&info, SECOND, 930 * SECOND);
            assert_eq!(timers.user_timeout_ms, 0, "it would end a stopped peer's connection");
            timers.rto_max_ms
        };
        assert!((0..15).map(pause_after).sum::<i32>() > 930_000);
    }
}
