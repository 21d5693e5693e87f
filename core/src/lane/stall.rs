//! Lanes whose next frame cannot be stored. Their peer's death must not wait behind that frame.

use super::{Event, Lane};
use crate::link::Link;
use crate::memory::Ref;
use crate::peer::{Peer, lanes};
use crate::{Millis, Platform, Status, Worker, log};

const CHECK_EVERY: Millis = 1000;

/// A board's links report their end by themselves.
#[inline]
pub(super) fn watch<P: Platform>(worker: &Worker<P>) {
    if !P::IS_BOARD && worker.poller.stall_check_at.get().is_none() {
        let at = worker.platform.now() + CHECK_EVERY;
        worker.poller.stall_check_at.set(Some(at));
        worker.alarm_by(at);
    }
}

pub(crate) fn on_alarm<P: Platform>(worker: &Worker<P>, now: Millis) {
    match worker.poller.stall_check_at.get() {
        None => {}
        Some(at) if now < at => worker.alarm_by(at),
        Some(_) => {
            worker.poller.stall_check_at.set(None);
            worker.poller.lanes().filter(|lane| lane.is_stalled()).for_each(check);
        }
    }
}

fn check<P: Platform>(lane: Ref<Lane<P>>) {
    let peer = lane.peer;
    if !peer.is_alive() || !lane.state().can_send() {
        return;
    }
    if !lane.link().is_some_and(Link::has_ended) {
        // A TCP peer's end is queued behind its data, but its kernel answers any frame with a reset.
        peer.session.repeat_ack();
        Peer::schedule(peer);
    } else if lane.is_replayed() && !lane.profile.local {
        lanes::lane_event(lane, Event::Broken);
    } else if !lane.sent_retire.get() {
        lanes::doom(peer, Status::CONNECTION_RESET);
    }
}

/// Says once for each peer that a message finds no memory.
#[cold]
pub(crate) fn warn_of_memory<P: Platform>(peer: &Peer<P>, length: usize) {
    if !P::IS_BOARD && !peer.has_logged_shortage.replace(true) {
        log!(
            peer.worker,
            Warn,
            "no memory for a message of {length} bytes from worker {:#x}, so all that it sends \
             waits; free some memory, or send without UCP_AM_SEND_FLAG_EAGER",
            peer.id
        );
    }
}
