//! How long a silent path is waited for.
//!
//! An endpoint that handles errors fails within seconds. One in mode `NONE` has nobody to tell, so it
//! waits as long as the transport does. Both kinds share their peer's lanes, which last for as long
//! as the most patient endpoint wants them.

use super::{Peer, lanes};
use crate::memory::Ref;
use crate::wire::Call;
use crate::{Lane, Platform, Status, Worker, endpoint};

/// Whether the session should outlast a silence. None if the program holds no endpoint to the peer.
pub(crate) fn of_endpoints<P: Platform>(peer: &Peer<P>) -> Option<bool> {
    let mut verdict = None;
    for endpoint in peer.endpoints.iter() {
        if endpoint.is_unwatched() {
            return Some(true);
        }
        if endpoint.is_watched() {
            verdict = Some(false);
        }
    }
    verdict
}

/// Fails the endpoints that wait no longer, or the peer if nobody does. Returns whether it lives on.
pub(super) fn run_out<P: Platform>(peer: Ref<Peer<P>>, status: Status) -> bool {
    if P::IS_BOARD || !of_endpoints(&peer).unwrap_or(!peer.is_impatient.get()) {
        lanes::doom(peer, status);
    }
    if !P::IS_BOARD && peer.is_alive() {
        for endpoint in peer.endpoints.iter().filter(|endpoint| endpoint.is_watched()) {
            endpoint::give_up(endpoint, status);
        }
    }
    peer.is_alive()
}

/// Reports that a lane without failover has been silent for as long as an endpoint that handles
/// errors waits. The platform repeats this while the silence lasts, and ends the link at its limit.
pub fn overdue<P: Platform>(lane: Ref<Lane<P>>) {
    if lane.state().can_receive() && lane.peer.is_alive() {
        run_out(lane.peer, Status::ENDPOINT_TIMEOUT);
    }
}

/// The same for a dial that nothing has answered. The core hangs up if nobody waits any longer.
pub fn dial_overdue<P: Platform>(worker: &Worker<P>, id: u64, call: Call) {
    let Some(peer) = lanes::own_call(worker, id, call) else { return };
    if peer.is_alive() && peer.session.lanes.is_empty() {
        run_out(peer, Status::UNREACHABLE);
    }
}

/// The same for a client's call to a listener.
pub fn call_overdue<P: Platform>(worker: &Worker<P>, channel: u64) {
    if worker.endpoints.unbound.get(channel).is_some_and(|endpoint| endpoint.is_watched()) {
        endpoint::refused(worker, channel, Status::ENDPOINT_TIMEOUT);
    }
}

/// Whether anyone would hear of it within seconds if the lane fell silent.
pub fn is_watched<P: Platform>(lane: Ref<Lane<P>>) -> bool {
    let peer = lane.peer;
    peer.endpoints.iter().any(|endpoint| endpoint.is_watched())
        || of_endpoints(&peer).is_none() && peer.is_impatient.get()
}

/// The session that `Platform::hang_up` names when a client's endpoint no longer needs its call.
pub fn session_of<P: Platform>(endpoint: &crate::Endpoint<P>) -> u64 {
    endpoint.peer().name
}
