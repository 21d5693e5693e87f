//! The end of an endpoint.
//!
//! A graceful close ends when all that was sent would arrive even if the program exited, or when
//! the peer has gone. A forced close ends its operations with `CANCELED`, and waits for nobody.

use super::{BY_LISTENER, Endpoint, Life, abort_operations, fail, for_channel};
use crate::memory::Ref;
use crate::peer::{Peer, lanes, outbox};
use crate::protocol::{Handled, flush, stream};
use crate::request::{Ledger, Operation};
use crate::wire::Header;
use crate::{Buffer, Options, Platform, Started, Status, Worker};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// A forced close that was asked for inside a datatype callback.
    Forcing,
    /// Its operations are ending.
    Finishing,
    /// Its last frames are leaving this machine.
    Draining,
}

/// The endpoint must not be used again, whatever the result, unless that is `NO_MEMORY`.
pub fn close<P: Platform>(endpoint: Ref<Endpoint<P>>, force: bool, options: &Options) -> Started {
    let worker = endpoint.worker();
    if !endpoint.is_in_use() {
        return Started::refused(Status::NOT_CONNECTED);
    }
    let request = match Ledger::begin(worker, Operation::Waiting, Buffer::EMPTY, options) {
        Ok(request) => request,
        // All of a board's requests may be waiting on this very endpoint.
        Err(_) if P::IS_BOARD && force && Ledger::reserve_own(worker).is_ok() => {
            close(endpoint, true, &Options::DETACHED);
            return Started::DONE;
        }
        Err(status) => return Started::refused(status),
    };
    if !force && endpoint.refusal().is_none() && flush::has_open_rma(&endpoint) {
        if let Err(status) = Ledger::reserve_own(worker).and(worker.requests.reserve_name()) {
            return worker.requests.refuse(request, status);
        }
        match flush::endpoint(endpoint, &Options::DETACHED) {
            Started::Finished(report) => request.outcome.set(report.status),
            // It takes the reserved name now, since nobody would hear if it found none later.
            Started::Pending(_) => _ = endpoint.queue.last().map(|f| worker.requests.open(f)),
        }
    }
    worker.endpoints.failed.remove(endpoint);
    worker.endpoints.readable.remove(endpoint);
    worker.endpoints.closing.push(endpoint);
    endpoint.refusal.set(Status::NOT_CONNECTED);
    endpoint.life.set(Life::Closing(if force { Stage::Forcing } else { Stage::Finishing }));
    endpoint.closer.set(Some(request));
    if worker.is_in_datatype() || !advance(endpoint) {
        worker.call_for_chores();
    }
    // Its result follows those of its operations.
    if worker.requests.has_deferred() {
        return worker.requests.settle_later(request);
    }
    worker.requests.settle(request, options.immediacy, false)
}

fn has_operations<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !endpoint.queue.is_empty() || !endpoint.open.is_empty()
}

/// Whether `advance` would take a step that waits for nothing.
pub(super) fn is_ready<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    match endpoint.life.get() {
        Life::Closing(Stage::Forcing) => true,
        Life::Closing(Stage::Finishing) => !has_operations(endpoint),
        _ => false,
    }
}

pub(crate) fn advance_closing<P: Platform>(worker: &Worker<P>) -> u32 {
    worker.endpoints.closing.iter().map(|endpoint| u32::from(advance(endpoint))).sum()
}

/// Returns whether the endpoint is gone. No callback runs here.
fn advance<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let peer = endpoint.peer();
    let by_listener = endpoint.channel & BY_LISTENER != 0;
    if endpoint.life.get() == Life::Closing(Stage::Forcing) {
        abort_operations(endpoint, Status::CANCELED);
        say_goodbye(&endpoint, by_listener || endpoint.handles_errors.get());
        return finish(endpoint);
    }
    if endpoint.life.get() == Life::Closing(Stage::Finishing) {
        if has_operations(&endpoint) {
            return false;
        }
        abort_operations(endpoint, Status::CANCELED);
        say_goodbye(&endpoint, by_listener);
        endpoint.life.set(Life::Closing(Stage::Draining));
    }
    let sending = peer.is_alive() && (peer.session.carrier().is_some() || peer.session.replays());
    (!sending || !peer.outbox.has_replies() && peer.session.is_delivered()) && finish(endpoint)
}

fn say_goodbye<P: Platform>(endpoint: &Endpoint<P>, reset: bool) {
    // A board's peer may never come, and goodbyes that wait for it would use up the replies' pool.
    if P::IS_BOARD && endpoint.peer().session.lanes.is_empty() {
        return;
    }
    let is_bound = endpoint.worker().endpoints.unbound.get(endpoint.channel).is_none();
    if is_bound && !endpoint.failure.get().is_error() && (reset || endpoint.named.get()) {
        outbox::notify(endpoint.peer(), Header::Close { channel: endpoint.name_remote(), reset });
    }
}

fn finish<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let (worker, closer) = (endpoint.worker(), endpoint.closer.take());
    worker.endpoints.closing.remove(endpoint);
    free(endpoint);
    closer.inspect(|&closer| worker.requests.abort(closer, Status::OK));
    true
}

pub(super) fn free<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let (peer, worker) = (endpoint.peer(), endpoint.worker());
    stream::discard(endpoint);
    endpoint.life.set(Life::Closed);
    endpoint.refusal.set(Status::NOT_CONNECTED);
    worker.endpoints.unbound.remove(endpoint.channel);
    if peer.channels.get(endpoint.channel) == Some(endpoint) {
        peer.channels.remove(endpoint.channel);
    }
    peer.endpoints.remove(endpoint);
    worker.endpoints.pool.give(endpoint);
    if peer.route.borrow().is_none() {
        lanes::fail(peer, Status::NOT_CONNECTED);
    }
    Peer::collect_if_unused(peer);
}

pub(crate) fn on_close<P: Platform>(peer: Ref<Peer<P>>, channel: u64, reset: bool) -> Handled {
    let found = if channel & BY_LISTENER == 0 {
        Ok(peer.channels.get(channel))
    } else {
        for_channel(peer, channel, false)
    };
    let Ok(found) = found else { return Handled::Later };
    match found.map(|endpoint| (endpoint, endpoint.life.get())) {
        Some((endpoint, Life::Hidden)) => free(endpoint),
        // One that the caller has yet to adopt must work when that happens.
        Some((endpoint, Life::Lent)) => stream::discard(endpoint),
        Some((endpoint, _)) if reset => fail(endpoint, Status::CONNECTION_RESET),
        _ => {}
    }
    Handled::Done
}
