//! An adaptive eager limit for large tagged messages to a local peer. It is an input of `select`, and
//! `docs/performance.md` has its worth.
//!
//! A receiver whose receives have been posted in time grants it in its control block. A sender uses
//! the grant only if the ring has room for the whole message, so nobody waits for the sender's
//! progress. The data is then copied while it is still in the sender's cache, and no round trip comes
//! first. The first large message that finds no receive ends the grant.

use core::sync::atomic::Ordering::Relaxed;

use super::cma;
use super::copy_selector::{CopyMethod, class_of};
use crate::link::{Cma, Link};
use crate::proto::{Peer, Platform, flow};

/// How many large messages in a row must find their receive.
const STREAK: u8 = 2;
/// The room that the budget needs, for all that may be on its way when a grant ends.
const NEEDED_ROOM: usize = 32 << 20;

/// Whether the peer has granted this length, and the ring has room for all of it now.
pub(crate) fn covers<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    let Some(lane) = peer.session.fast_lane() else { return false };
    let Some(cma) = lane.link().and_then(Link::cma) else { return false };
    length >= lane.caps.contiguous_tag_thresh()
        && cma.local_peer().theirs.eager_grant.load(Relaxed) >> class_of(length) & 1 != 0
        && cma.has_room_for(length)
}

#[inline]
fn is_large<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    P::CMA
        && peer.session.active_lane().is_some_and(|lane| {
            length >= lane.caps.contiguous_tag_thresh() && lane.link().and_then(Link::cma).is_some()
        })
}

/// A tagged message has begun to arrive, with an RTS or, if `is_eager`, with its first fragment.
#[inline]
pub(crate) fn note_start<P: Platform>(
    peer: &Peer<P>,
    length: usize,
    is_expected: bool,
    is_eager: bool,
) {
    if !is_large(peer, length) {
        return;
    }
    let streak = &peer.rndv.zero_copy.expected_streak;
    streak.set(if is_expected { (streak.get() + 1).min(STREAK) } else { 0 });
    publish(peer);
    if is_eager {
        cma::note_eager_start(peer, length);
    }
}

/// The last fragment of an eager message has reached its receive.
#[inline]
pub(crate) fn note_eager_end<P: Platform>(peer: &Peer<P>, length: usize) {
    if is_large(peer, length) {
        cma::note_arrival(peer, CopyMethod::Ring, length);
    }
}

pub(super) fn publish<P: Platform>(peer: &Peer<P>) {
    let Some(lane) = peer.session.active_lane() else { return };
    let Some(cma) = lane.link().and_then(Link::cma) else { return };
    let state = &peer.rndv.zero_copy;
    let classes = if state.expected_streak.get() < STREAK || flow::room(&peer.stack) < NEEDED_ROOM {
        0
    } else if lane.caps.has_zcopy() {
        state.selector.classes_for_ring()
    } else {
        u32::MAX
    };
    // The sender reads the word for every large message, so its line should stay shared.
    let word = &cma.local_peer().ours.eager_grant;
    if word.load(Relaxed) != classes {
        word.store(classes, Relaxed);
    }
}
