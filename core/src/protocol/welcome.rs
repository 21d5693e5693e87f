//! Large tagged messages that leave for a neighbour without an offer.
//!
//! A receiver whose receives have been there in time says that it welcomes them. A sender takes it
//! up only if the link has room for the whole message, so nobody waits for the sender's progress.
//! The data is then copied while it is still in the sender's cache, and no round trip comes first.
//! The first such message that finds no receive ends the welcome.

use core::sync::atomic::Ordering::Relaxed;

use super::pace::class_of;
use super::{budget, direct};
use crate::Platform;
use crate::link::Link;
use crate::peer::Peer;

/// How many large messages in a row must find their receive.
const STREAK: u8 = 2;
/// The room that the budget needs, for all that may be on its way when a welcome ends.
const AMPLE: usize = 32 << 20;

/// Whether a message of this length, which would be offered, may leave now and whole instead.
pub(super) fn admits<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    let Some(lane) = peer.session.plain_lane() else { return false };
    lane.link().is_some_and(|link| {
        link.neighbour()
            .is_some_and(|n| n.theirs.welcome.load(Relaxed) >> class_of(length) & 1 != 0)
            && link.has_room_unasked(length)
    })
}

/// Whether a message of this length is a neighbour's large one.
#[inline]
pub(super) fn is_large<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    peer.session.carrier().is_some_and(|lane| {
        length >= lane.profile.tag_rendezvous() && lane.link().and_then(Link::neighbour).is_some()
    })
}

/// A large message has begun to arrive, or was offered.
pub(super) fn note<P: Platform>(peer: &Peer<P>, was_expected: bool) {
    let streak = &peer.pace.expected;
    streak.set(if was_expected { (streak.get() + 1).min(STREAK) } else { 0 });
    review(peer);
}

pub(super) fn review<P: Platform>(peer: &Peer<P>) {
    let Some(lane) = peer.session.carrier() else { return };
    let Some(neighbour) = lane.link().and_then(Link::neighbour) else { return };
    let classes = if peer.pace.expected.get() < STREAK || budget::room(&peer.worker) < AMPLE {
        0
    } else if direct::is_possible(&lane.profile) {
        peer.pace.classes_for_ring()
    } else {
        u32::MAX
    };
    // The sender reads the word for every large message, so its line should stay shared.
    if neighbour.ours.welcome.load(Relaxed) != classes {
        neighbour.ours.welcome.store(classes, Relaxed);
    }
}
