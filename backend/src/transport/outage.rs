//! Warnings of paths that are lost and restored.
//!
//! The lanes of a context's workers between two addresses count as one path. When an interface with many
//! paths fails, only the first few get a warning.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ferrolane_core::wire::Address;

use crate::log::{self, Level};
use crate::os::locked;

/// An interface gets this many warnings of a loss in this time.
const MOST_WARNINGS: u32 = 4;
const PERIOD: Duration = Duration::from_secs(30);
const MOST_PATHS: usize = 1 << 14;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedPath {
    /// A network interface, or a port of verbs.
    interface: String,
    remote: IpAddr,
    host: String,
}

impl NamedPath {
    pub fn new(interface: String, remote: IpAddr, peer: &Address) -> NamedPath {
        NamedPath { interface, remote, host: String::from_utf8_lossy(&peer.host_name).into() }
    }

    fn write(&self, level: Level, event: &str, more: &str) {
        let NamedPath { interface, remote, host } = self;
        if log::enabled(level) {
            log::write(
                level,
                format_args!("{event} the path from {interface} to {remote} on host {host}{more}"),
            );
        }
    }
}

enum State {
    WorkedAt(Instant),
    /// Holds the level at which the loss was logged.
    Lost(Level),
}

#[derive(Default)]
struct History {
    paths: BTreeMap<NamedPath, State>,
    /// When each interface's period began, and its losses since.
    losses: BTreeMap<String, (Instant, u32)>,
}

impl History {
    /// Returns the path's previous state. Evicting a path costs at most one more line of the log.
    fn record(&mut self, path: &NamedPath, state: State) -> Option<State> {
        if self.paths.len() >= MOST_PATHS && !self.paths.contains_key(path) {
            self.paths.pop_first();
        }
        self.paths.insert(path.clone(), state)
    }

    /// Returns the number of this loss within its interface's period, or `None` if it needs no
    /// line.
    fn note_loss(&mut self, path: &NamedPath, since: Instant, now: Instant) -> Option<u32> {
        match self.paths.get(path) {
            Some(State::Lost(_)) => return None,
            // Another lane on this path has worked since. This lane has only not retransmitted yet.
            Some(&State::WorkedAt(at)) if at > since => return None,
            _ => {}
        }
        let (began, count) = self.losses.entry(path.interface.clone()).or_insert((now, 0));
        if now - *began > PERIOD {
            (*began, *count) = (now, 0);
        }
        *count += 1;
        let number = *count;
        self.record(path, State::Lost(level_of(number)));
        Some(number)
    }
}

fn level_of(number: u32) -> Level {
    if number <= MOST_WARNINGS { Level::Warn } else { Level::Diag }
}

#[derive(Default)]
pub struct Outages(Mutex<History>);

impl Outages {
    fn history(&self) -> MutexGuard<'_, History> {
        locked(&self.0)
    }

    /// Reports that nothing has come through on the path since that time.
    pub fn lost(&self, path: &NamedPath, since: Instant) {
        let Some(number) = self.history().note_loss(path, since, Instant::now()) else { return };
        let more = if number == MOST_WARNINGS {
            "; check the link and that host, and see UCX_LOG_LEVEL=diag for further paths"
        } else {
            "; check the link and that host"
        };
        path.write(level_of(number), "lost", more);
    }

    pub fn works(&self, path: &NamedPath) {
        let before = self.history().record(path, State::WorkedAt(Instant::now()));
        if let Some(State::Lost(level)) = before {
            path.write(level, "restored", "");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(interface: &str, host: u8) -> NamedPath {
        NamedPath::new(interface.into(), [10, 0, 0, host].into(), &Address::default())
    }

    #[test]
    fn an_interface_with_many_paths_gets_few_warnings() {
        let (mut outages, now) = (History::default(), Instant::now());
        let losses = (0..200).filter_map(|host| outages.note_loss(&path("eth0", host), now, now));
        let warnings = losses.filter(|&number| level_of(number) == Level::Warn).count();
        assert_eq!(warnings, MOST_WARNINGS as usize);
        assert_eq!(outages.note_loss(&path("eth0", 0), now, now), None);
        assert_eq!(outages.note_loss(&path("eth1", 0), now, now), Some(1));
        assert_eq!(outages.note_loss(&path("eth0", 200), now, now + 2 * PERIOD), Some(1));
    }

    #[test]
    fn peers_that_come_and_go_take_bounded_memory() {
        let outages = Outages::default();
        for host in 0..2 * MOST_PATHS as u32 {
            outages.works(&NamedPath { remote: host.to_be_bytes().into(), ..path("eth0", 0) });
        }
        assert_eq!(outages.history().paths.len(), MOST_PATHS);
    }
}
