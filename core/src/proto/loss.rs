//! What a program in mode `NONE` is told when a request loses its data.
//!
//! MPICH takes every status of a tag receive for success, except `CANCELED` and `MESSAGE_TRUNCATED`,
//! and never sees that of a get. So if the peer has died, the program is ended. If the peer lives, or
//! has left in good order, a receive counts as truncated, and the loss is logged.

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
    /// Whether the peer's worker has said that it ends.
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
        // An empty one is how a program waits for a peer that may have nothing more to say.
        Operation::StreamReceive { .. } => {
            request.length.get() > 0 && request.endpoint().is_some_and(|it| !it.has_heard_close())
        }
        _ => false,
    }
}

/// Receives belong to no endpoint. They count as watched if any to their sender is, or there is none.
fn lacks_error_handling<P: Platform>(request: &Request<P>, peer: &Peer<P>) -> bool {
    if let Some(endpoint) = request.endpoint() {
        return endpoint.is_open() && !endpoint.reports_errors();
    }
    let mut open = peer.endpoints.iter().filter(|endpoint| endpoint.is_open()).peekable();
    open.peek().is_some() && open.all(|endpoint| !endpoint.reports_errors())
}

/// A request that still has its owner is ending with an error. `status` is what its ender gave.
#[cold]
pub(crate) fn note<P: Platform>(request: &Request<P>, status: Status) {
    let (stack, cause) = (request.home(), request.outcome.get());
    let Some(peer) = request.peer().filter(|_| !stack.settings.checks_statuses) else { return };
    let by_rdma = matches!(request.operation.get(), Operation::Rdma(_));
    let is_own_error = cause == Status::CANCELED || cause != status && !by_rdma;
    if is_own_error || !is_incomplete(request) || !lacks_error_handling(request, &peer) {
        return;
    }
    // An adapter reports a death before the lane does, and a listener's connection before there is one.
    let route = peer.route();
    let is_gone = !peer.is_alive()
        || match cause {
            Status::ENDPOINT_TIMEOUT | Status::CONNECTION_RESET => by_rdma || route.is_none(),
            Status::NOT_CONNECTED | Status::UNREACHABLE => route.is_none(),
            _ => false,
        };
    let is_fatal = is_gone && !peer.loss.has_left.get();
    if is_fatal || !peer.loss.has_logged.replace(true) {
        stack.platform.data_lost(route.as_ref(), cause, is_fatal);
    }
    if request.has(Flags::MATCHED) {
        request.outcome.set(Status::MESSAGE_TRUNCATED);
    }
}

/// Tells a peer that this worker ends in good order, as far as its lanes have room.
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
