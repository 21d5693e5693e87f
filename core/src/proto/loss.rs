//! What a program in mode `NONE` is told when a request loses its data.
//!
//! MPICH takes every status of a tag receive for success, except `CANCELED` and
//! `MESSAGE_TRUNCATED`, and never sees that of a get. So if the peer has died, the program is
//! ended. If the peer lives, or has destroyed its worker, a receive counts as truncated, and the
//! loss is logged.

use core::cell::Cell;
use core::sync::atomic::Ordering;

use super::rndv::Receiver;
use super::{Operation, Peer, Platform, Request, rdma};
use crate::link::{Cma, Link};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Status, log};

#[derive(Default)]
pub(crate) struct PeerState {
    /// Whether the peer has sent `Leave`: it destroys its worker, and has not crashed.
    has_left: Cell<bool>,
    has_logged: Cell<bool>,
}

impl PeerState {
    pub fn note_leave(&self) {
        self.has_left.set(true);
    }
}

/// Whether the program expects the request to fill a buffer, and would find it incomplete.
fn is_incomplete<P: Platform>(request: &Request<P>) -> bool {
    match request.operation.get() {
        Operation::RndvRecv(Receiver::FinQueued { .. }) => false,
        _ if request.has(Flags::MATCHED) => true,
        Operation::Get(_) | Operation::Fetching => true,
        Operation::Atomic(..) => request.capacity() > 0,
        Operation::RdmaQueued(.., purpose) => rdma::fetches(request, purpose),
        Operation::Rdma(op) => rdma::fetches(request, op.purpose),
        // A program may leave a stream receive posted for data that never comes.
        Operation::StreamReceive { .. } => {
            request.length.get() > 0 && request.endpoint().is_some_and(|it| !it.has_heard_close())
        }
        _ => false,
    }
}

/// Whether the program has no way to hear of the error. A receive has no endpoint, so for it that
/// means: there are endpoints to its sender, and none reports errors.
fn lacks_error_handling<P: Platform>(request: &Request<P>, peer: &Peer<P>) -> bool {
    if let Some(endpoint) = request.endpoint() {
        return endpoint.is_open() && !endpoint.reports_errors();
    }
    let mut open = peer.endpoints.iter().filter(|endpoint| endpoint.is_open()).peekable();
    open.peek().is_some() && open.all(|endpoint| !endpoint.reports_errors())
}

/// Whether an error shows that a peer is dead before its session has failed. A NIC reports a death
/// before the lane does. A client that no listener has answered has no route, and no lane yet.
fn implies_death(cause: Status, by_rdma: bool, has_route: bool) -> bool {
    match cause {
        Status::ENDPOINT_TIMEOUT | Status::CONNECTION_RESET => by_rdma || !has_route,
        Status::NOT_CONNECTED | Status::UNREACHABLE => !has_route,
        _ => false,
    }
}

/// Reports the loss, if any, of a request that is ending with an error and still has its owner.
/// `status` is the one given to `complete`.
#[cold]
pub(crate) fn note<P: Platform>(request: &Request<P>, status: Status) {
    let (stack, cause) = (request.home(), request.outcome.get());
    if stack.settings.checks_statuses {
        return;
    }
    let Some(peer) = request.peer() else { return };
    let by_rdma = matches!(request.operation.get(), Operation::Rdma(_));
    let is_own_error = cause == Status::CANCELED || (cause != status && !by_rdma);
    if is_own_error || !is_incomplete(request) || !lacks_error_handling(request, &peer) {
        return;
    }
    let route = peer.route();
    let is_gone = !peer.is_alive() || implies_death(cause, by_rdma, route.is_some());
    let is_fatal = is_gone && !peer.loss.has_left.get();
    if is_fatal || !peer.loss.has_logged.replace(true) {
        stack.platform.data_lost(route.as_ref(), cause, is_fatal);
    }
    if request.has(Flags::MATCHED) {
        request.outcome.set(Status::MESSAGE_TRUNCATED);
    }
}

/// Tells a peer that this worker is being destroyed, if its lanes have room.
pub(crate) fn leave<P: Platform>(peer: &Peer<P>) {
    let session = &peer.session;
    if session.replays() && session.active_lane().is_none() && !session.is_confirmed() {
        log!(
            peer.stack,
            Warn,
            "the worker ends with no path to worker {:#x}, so what it sent last may be lost; close \
             endpoints first",
            peer.id
        );
    }
    session.send(Header::Leave {}, &[]);
    for lane in session.lanes() {
        if let Some(cma) = lane.link().and_then(Link::cma) {
            cma.local_peer().ours.has_left.store(1, Ordering::SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Status, implies_death};

    #[test]
    fn a_reset_is_a_death_only_from_a_nic_or_a_listener() {
        assert!(!implies_death(Status::CONNECTION_RESET, false, true));
        assert!(implies_death(Status::CONNECTION_RESET, true, true));
        assert!(implies_death(Status::CONNECTION_RESET, false, false));
    }

    #[test]
    fn a_refused_access_is_no_death() {
        assert!(!implies_death(Status::INVALID_ADDR, true, true));
    }
}
