//! Giving completed sends their chance to arrive when a worker ends.

use std::time::{Duration, Instant};

use crate::transport::link::Link;
use crate::transport::patience::{Linger, warn_of_loss};
use crate::transport::tcp::linger::Leftover;
use crate::worker::switchboard::Switchboard;

const LOOK_EVERY: Duration = Duration::from_micros(500);
/// The last frames are written when a stalled peer may have used up the time of all.
const LAST_FRAMES: Duration = Duration::from_millis(100);

/// A number that changes as the peer takes more, unless there is nothing to wait for.
fn position(link: &Link) -> Option<usize> {
    match (link.tcp(), link.serial()) {
        (Some(tcp), _) => Some(tcp.linger()).filter(|&bytes| bytes > 0),
        (_, serial) => serial?.linger(),
    }
}

/// Waits for the links to empty, which also makes room for the worker's last frames.
pub fn drain_links(switchboard: &Switchboard, linger: &mut Linger) {
    let lanes = switchboard.lanes();
    let links = lanes.iter().filter_map(|lane| lane.link());
    let mut waiting: Vec<_> = links.filter_map(|link| Some((link, position(link)?))).collect();
    while !waiting.is_empty() && !linger.is_over() {
        std::thread::sleep(LOOK_EVERY);
        waiting.retain_mut(|(link, before)| {
            let Some(now) = position(link) else { return false };
            if std::mem::replace(before, now) != now {
                linger.note_progress();
            }
            true
        });
    }
    if waiting.iter().any(|(link, _)| link.serial().is_some()) {
        warn_of_loss("the other end of a serial line", 0);
    }
}

/// Waits for the connections that the links have left.
pub fn drain_sockets(mut leftovers: Vec<Leftover>, linger: &mut Linger) {
    let started = Instant::now();
    let lost: Vec<_> = leftovers.extract_if(.., Leftover::is_lost).collect();
    loop {
        let is_late = started.elapsed() > LAST_FRAMES;
        leftovers
            .retain_mut(|leftover| leftover.step(linger) && !(leftover.is_farewell && is_late));
        if leftovers.is_empty() || linger.is_over() && is_late {
            leftovers.extend(lost);
            return Leftover::warn(&leftovers);
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
