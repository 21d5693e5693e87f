//! Lanes whose next frame cannot be stored. Their peer's death must not wait behind that frame.

use super::{Peer, lanes};
use crate::conn::Event;
use crate::link::Link;
use crate::proto::{Lane, Platform, Stack};
use crate::{Millis, Ref, Status, log};

const CHECK_EVERY: Millis = 1000;

/// A lane has stalled. A wired link reports its end by itself, and needs no check.
#[inline]
pub(crate) fn watch<P: Platform>(stack: &Stack<P>) {
    if P::DIALS {
        stack.start_timer(&stack.peers.stall_check, CHECK_EVERY);
    }
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    if P::DIALS && stack.has_expired(&stack.peers.stall_check, now) {
        stack.poller.lanes().filter(|lane| lane.is_stalled()).for_each(check);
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
    } else if peer.session.is_replayed(&lane) && !lane.caps.is_local {
        lanes::lane_event(lane, Event::Broken);
    } else if !lane.has_sent_retire() {
        lanes::drain(peer, Status::CONNECTION_RESET);
    }
}

/// Says once for each peer that a message finds no memory.
#[cold]
pub(crate) fn warn_of_memory<P: Platform>(peer: &Peer<P>, length: usize) {
    if P::GROWS_POOLS && !peer.has_logged_shortage.replace(true) {
        log!(
            peer.stack,
            Warn,
            "no memory for a message of {length} bytes from worker {:#x}, so all that it sends \
             waits; free some memory, or send without UCP_AM_SEND_FLAG_EAGER",
            peer.id
        );
    }
}
