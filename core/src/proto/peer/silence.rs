//! How long a silent path is waited for.
//!
//! An endpoint that handles errors fails within seconds. One in mode `NONE` has nobody to tell, so it
//! waits as long as the transport does. Both kinds share their peer's lanes, which last for as long
//! as any endpoint waits for them.

use super::{Peer, lanes};
use crate::proto::endpoint::{self, Endpoint};
use crate::proto::{Lane, Platform, Stack};
use crate::wire::SessionIds;
use crate::{Ref, Status};

/// Whether the session should outlast a silence. `None` if the program has no endpoint to the peer.
pub(super) fn of_endpoints<P: Platform>(peer: &Peer<P>) -> Option<bool> {
    let mut verdict = None;
    for endpoint in peer.endpoints.iter() {
        if endpoint.lacks_error_handling() {
            return Some(true);
        }
        if endpoint.has_error_handling() {
            verdict = Some(false);
        }
    }
    verdict
}

/// Fails the endpoints that handle errors, or the peer if no other waits. Returns whether it lives on.
pub(super) fn time_out<P: Platform>(peer: Ref<Peer<P>>, status: Status) -> bool {
    if !P::DIALS || !of_endpoints(&peer).unwrap_or(!peer.remote_fails_fast.get()) {
        lanes::drain(peer, status);
    }
    if P::DIALS && peer.is_alive() {
        for endpoint in peer.endpoints.iter().filter(|endpoint| endpoint.has_error_handling()) {
            endpoint::reset(endpoint, status);
        }
    }
    peer.is_alive()
}

/// Reports that a lane without failover has been silent for as long as an endpoint that handles
/// errors waits. The platform repeats this while the silence lasts, and ends the link at its limit.
pub fn overdue<P: Platform>(lane: Ref<Lane<P>>) {
    if lane.state().can_receive() && lane.peer.is_alive() {
        time_out(lane.peer, Status::ENDPOINT_TIMEOUT);
    }
}

/// The same for a dial that nothing has answered. The dial is cancelled if nobody waits any longer.
pub fn dial_overdue<P: Platform>(stack: &Stack<P>, id: u64, ids: SessionIds) {
    let Some(peer) = lanes::find_session(stack, id, ids.session) else { return };
    if peer.is_alive() && peer.session.has_no_lanes() {
        time_out(peer, Status::UNREACHABLE);
    }
}

/// The same for a client's connection to a listener.
pub fn call_overdue<P: Platform>(stack: &Stack<P>, channel: u64) {
    if stack.endpoints.find_client(channel).is_some_and(|endpoint| endpoint.has_error_handling()) {
        endpoint::refused(stack, channel, Status::ENDPOINT_TIMEOUT);
    }
}

/// Whether anyone would hear of it within seconds if the lane fell silent.
pub fn has_error_handling<P: Platform>(lane: Ref<Lane<P>>) -> bool {
    let peer = lane.peer;
    peer.endpoints.iter().any(|endpoint| endpoint.has_error_handling())
        || (of_endpoints(&peer).is_none() && peer.remote_fails_fast.get())
}

/// The session that `Platform::cancel_dial` names when a client no longer needs its connection.
pub fn session_of<P: Platform>(endpoint: &Endpoint<P>) -> u64 {
    endpoint.peer().session_id
}
