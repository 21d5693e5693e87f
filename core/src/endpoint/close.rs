//! The end of an endpoint.
//!
//! A graceful close ends when all that was sent would arrive even if the program exited, or when
//! the peer has gone. Only for a match it does not wait for ever: it asks the peer to buffer such
//! messages, and sends that are still unmatched then go on without their endpoint, as in UCX.
//!
//! A forced close ends its operations with `CANCELED`, and waits for nobody.

use super::{BY_LISTENER, Endpoint, Life, abort_operations, fail, for_channel};
use crate::memory::Ref;
use crate::peer::{Peer, lanes, outbox};
use crate::protocol::{Handled, cancel, flush, stream};
use crate::request::{Flags, Ledger, Operation, Owner};
use crate::wire::Header;
use crate::{Buffer, Millis, Options, Platform, Request, Started, Status, Worker, log};

/// The most closes that one progress call looks at.
const BATCH: usize = 64;
const REVIEW_EVERY: Millis = 500;
/// For how many reviews a close waits for offers that the peer has left unmatched, and for a peer
/// that does not call progress.
const REVIEWS_FOR_MATCH: u8 = 5;
const REVIEWS_FOR_ANSWER: u8 = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// A forced close that was asked for inside a datatype callback.
    Forcing,
    /// Its operations are ending.
    Finishing,
    /// They have all left, and the peer was asked to buffer those that it has not matched.
    Awaiting { idle_reviews: u8 },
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
    request.owner.set(Owner::Endpoint(endpoint));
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

/// Whether it is a client whose listener has yet to answer.
fn is_unbound<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !P::IS_BOARD && endpoint.worker().endpoints.unbound.get(endpoint.channel).is_some()
}

/// Whether a graceful close has nothing left to wait for but its own goodbye.
fn is_finished<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !has_operations(endpoint) && !is_unbound(endpoint)
}

/// Turns a graceful close into a forced one, which ends with `CANCELED`.
pub(crate) fn cancel_close<P: Platform>(endpoint: Ref<Endpoint<P>>, closer: &Request<P>) {
    closer.outcome.set(Status::CANCELED);
    endpoint.life.set(Life::Closing(Stage::Forcing));
    advance(endpoint);
}

/// Whether `advance` would take a step that waits for nothing.
pub(super) fn is_ready<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    match endpoint.life.get() {
        Life::Closing(Stage::Forcing) => true,
        Life::Closing(Stage::Finishing) if !P::IS_BOARD => {
            endpoint.queue.is_empty() && !is_unbound(endpoint)
        }
        Life::Closing(Stage::Finishing | Stage::Awaiting { .. }) => is_finished(endpoint),
        _ => false,
    }
}

pub(crate) fn advance_closing<P: Platform>(worker: &Worker<P>) -> u32 {
    let closing = &worker.endpoints.closing;
    if P::IS_BOARD {
        return closing.iter().map(|endpoint| u32::from(advance(endpoint))).sum();
    }
    let mut count = 0;
    for endpoint in (0..closing.iter().take(BATCH).count()).map_while(|_| closing.first()) {
        closing.rotate();
        count += u32::from(advance(endpoint));
    }
    count
}

fn is_offered<P: Platform>(request: Ref<Request<P>>) -> bool {
    matches!(request.operation.get(), Operation::Offered)
}

fn await_matches<P: Platform>(endpoint: &Endpoint<P>) {
    endpoint.life.set(Life::Closing(Stage::Awaiting { idle_reviews: 0 }));
    let worker = endpoint.worker();
    for send in endpoint.open.iter().filter(|&send| is_offered(send) && !send.has(Flags::HELD)) {
        if Ledger::reserve_own(worker).is_ok() {
            let may_buffer = !send.has(Flags::SYNCHRONOUS);
            outbox::notify(
                endpoint.peer(),
                Header::Deposit { send: send.serial.get(), may_buffer },
            );
        }
    }
    review_later(&worker);
}

fn review_later<P: Platform>(worker: &Worker<P>) {
    if worker.endpoints.review_at.get().is_none() {
        let at = worker.platform.now() + REVIEW_EVERY;
        worker.endpoints.review_at.set(Some(at));
        worker.alarm_by(at);
    }
}

pub(crate) fn on_alarm<P: Platform>(worker: &Worker<P>, now: Millis) {
    match worker.endpoints.review_at.get() {
        None => {}
        Some(at) if now < at => worker.alarm_by(at),
        Some(_) => {
            worker.endpoints.review_at.set(None);
            worker.endpoints.closing.iter().for_each(review);
        }
    }
}

/// Whether a send may outlast its endpoint. The peer fetches a held one by itself. For one that was
/// freed, the close is all that the program can wait for, so a busy peer gets its chance.
fn can_be_left<P: Platform>(send: Ref<Request<P>>) -> bool {
    is_offered(send)
        && !send.has(Flags::HELD)
        && (send.has(Flags::UNMATCHED) || !send.has(Flags::RELEASED))
}

fn review<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let Life::Closing(Stage::Awaiting { idle_reviews }) = endpoint.life.get() else { return };
    let peer = endpoint.peer();
    // The peer cannot match what has not reached it.
    let is_idle = endpoint.open.iter().all(can_be_left) && peer.session.is_delivered();
    let idle_reviews = if is_idle { idle_reviews + 1 } else { 0 };
    let is_answered = endpoint.open.iter().all(|send| send.has(Flags::UNMATCHED));
    if idle_reviews < if is_answered { REVIEWS_FOR_MATCH } else { REVIEWS_FOR_ANSWER } {
        endpoint.life.set(Life::Closing(Stage::Awaiting { idle_reviews }));
        return review_later(&peer.worker);
    }
    if !endpoint.open.is_empty() {
        log!(
            peer.worker,
            Warn,
            "an endpoint closes with {} sends that worker {:#x} has not matched, which go on only \
             while this worker calls progress; wait for a send before closing",
            endpoint.open.iter().count(),
            peer.id
        );
    }
    while let Some(send) = endpoint.open.pop() {
        send.owner.set(Owner::Peer(peer));
        send.raise(Flags::OUTLASTS_ENDPOINT);
        peer.open.push(send);
    }
}

/// Returns whether the endpoint is gone. No callback runs here.
fn advance<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let peer = endpoint.peer();
    let by_listener = endpoint.channel & BY_LISTENER != 0;
    if endpoint.life.get() == Life::Closing(Stage::Forcing) {
        abort_operations(endpoint, Status::CANCELED);
        say_goodbye(&endpoint, by_listener || endpoint.handles_errors.get());
        if !P::IS_BOARD {
            cancel::on_forced_close(peer);
        }
        return finish(endpoint);
    }
    if endpoint.life.get() != Life::Closing(Stage::Draining) {
        if !is_finished(&endpoint) {
            if !P::IS_BOARD && is_ready(&endpoint) {
                await_matches(&endpoint);
            }
            return false;
        }
        abort_operations(endpoint, Status::CANCELED);
        say_goodbye(&endpoint, by_listener);
        endpoint.life.set(Life::Closing(Stage::Draining));
    }
    let is_drained = || !peer.outbox.has_replies() && peer.session.is_delivered();
    (!peer.is_alive() || is_drained()) && finish(endpoint)
}

fn say_goodbye<P: Platform>(endpoint: &Endpoint<P>, reset: bool) {
    // A board's peer may never come, and goodbyes that wait for it would use up the replies' pool.
    if P::IS_BOARD && endpoint.peer().session.lanes.is_empty() {
        return;
    }
    if !is_unbound(endpoint)
        && !endpoint.failure.get().is_error()
        && (reset || endpoint.named.get())
    {
        outbox::notify(endpoint.peer(), Header::Close { channel: endpoint.name_remote(), reset });
    }
}

fn finish<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let (worker, closer) = (endpoint.worker(), endpoint.closer.take());
    worker.endpoints.closing.remove(endpoint);
    free(endpoint);
    if let Some(closer) = closer {
        closer.owner.set(Owner::Worker);
        worker.requests.abort(closer, Status::OK);
    }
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
    if !P::IS_BOARD
        && let Some(endpoint) = found
    {
        endpoint.has_heard_close.set(true);
    }
    match found.map(|endpoint| (endpoint, endpoint.life.get())) {
        Some((endpoint, Life::Hidden)) if endpoint.stream.waiting_bytes.get() == 0 => {
            free(endpoint)
        }
        // One that the caller has yet to adopt must work when that happens, and has its stream.
        Some((_, Life::Hidden | Life::Lent)) => {}
        Some((endpoint, _)) if reset => fail(endpoint, Status::CONNECTION_RESET),
        _ => {}
    }
    Handled::Done
}
