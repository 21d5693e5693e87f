//! The end of an endpoint.
//!
//! A graceful close ends when all that was sent would arrive even if the program exited, or when
//! the peer has gone. Only for a match it does not wait for ever: it asks the peer to buffer such
//! messages, and sends that are still unmatched then go on without their endpoint, as in UCX.
//!
//! A forced close ends its operations with `CANCELED`, and waits for nobody.
#![allow(unsafe_code)]

use super::{BY_LISTENER, Endpoint, Life, abort_operations, fail, for_channel};
use crate::proto::peer::lanes;
use crate::proto::rma::flush;
use crate::proto::rndv::Sender;
use crate::proto::{Handled, Operation, Owner, Peer, Platform, Request, Stack, cancel, stream, tx};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Buffer, Millis, Options, Ref, Started, Status, log};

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
    Delivering,
}

/// The endpoint must not be used again, whatever the result, unless that is `NO_MEMORY`.
pub fn close<P: Platform>(endpoint: Ref<Endpoint<P>>, force: bool, options: &Options) -> Started {
    let stack = endpoint.stack();
    if !endpoint.is_in_use() {
        return Started::refused(Status::NOT_CONNECTED);
    }
    let request = match stack.begin(Operation::Waiting, Buffer::EMPTY, options) {
        Ok(request) => request,
        // All of a board's requests may be waiting on this very endpoint.
        Err(_) if !P::GROWS_POOLS && force && stack.reserve_internal().is_ok() => {
            close(endpoint, true, &Options::DETACHED);
            return Started::DONE;
        }
        Err(status) => return Started::refused(status),
    };
    if !force && endpoint.refusal().is_none() && flush::has_open_rma(&endpoint) {
        if let Err(status) = stack.reserve_internal().and(stack.requests.reserve_id()) {
            return stack.refuse(request, status);
        }
        match flush::endpoint(endpoint, &Options::DETACHED) {
            Started::Finished(report) => request.outcome.set(report.status),
            // It takes the reserved name now, since nobody would hear if it found none later.
            Started::Pending(_) => {
                if let Some(flush) = endpoint.queue.last() {
                    _ = stack.assign_id(flush);
                }
            }
        }
    }
    stack.endpoints.failed.remove(endpoint);
    stack.endpoints.readable.remove(endpoint);
    stack.endpoints.closing.push(endpoint);
    endpoint.refusal.set(Status::NOT_CONNECTED);
    endpoint.life.set(Life::Closing(if force { Stage::Forcing } else { Stage::Finishing }));
    endpoint.closer.set(Some(request));
    request.owner.set(Owner::Endpoint(endpoint));
    if stack.callouts.is_restricted() || !advance(endpoint) {
        stack.defer_work();
    }
    // Its result follows those of its operations.
    if stack.requests.has_deferred() {
        return stack.finish_start_deferred(request);
    }
    stack.finish_start(request, options.immediacy, false)
}

fn has_operations<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !endpoint.queue.is_empty() || !endpoint.outstanding.is_empty()
}

/// Whether it is a client whose listener has yet to answer.
fn is_unbound<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    endpoint.stack().endpoints.find_client(endpoint.channel).is_some()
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
        Life::Closing(Stage::Finishing) if P::DIALS => {
            endpoint.queue.is_empty() && !is_unbound(endpoint)
        }
        Life::Closing(Stage::Finishing | Stage::Awaiting { .. }) => is_finished(endpoint),
        _ => false,
    }
}

pub(crate) fn advance_closing<P: Platform>(stack: &Stack<P>) -> u32 {
    let closing = &stack.endpoints.closing;
    if !P::DIALS {
        return closing.iter().map(|endpoint| u32::from(advance(endpoint))).sum();
    }
    let mut count = 0;
    for endpoint in (0..closing.iter().take(BATCH).count()).map_while(|_| closing.first()) {
        closing.rotate();
        count += u32::from(advance(endpoint));
    }
    count
}

fn awaits_match<P: Platform>(request: Ref<Request<P>>) -> bool {
    matches!(request.operation.get(), Operation::RndvSend(Sender::RtsSent))
}

fn await_matches<P: Platform>(endpoint: &Endpoint<P>) {
    endpoint.life.set(Life::Closing(Stage::Awaiting { idle_reviews: 0 }));
    let stack = endpoint.stack();
    for send in endpoint
        .outstanding
        .iter()
        .filter(|&send| awaits_match(send) && !send.has(Flags::AUTO_FETCH))
    {
        if stack.reserve_internal().is_ok() {
            let may_buffer = !send.has(Flags::SYNCHRONOUS);
            tx::notify(endpoint.peer(), Header::FetchRts { send: send.id(), may_buffer });
        }
    }
    review_later(&stack);
}

fn review_later<P: Platform>(stack: &Stack<P>) {
    stack.start_timer(&stack.endpoints.review, REVIEW_EVERY);
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    if P::DIALS && stack.has_expired(&stack.endpoints.review, now) {
        stack.endpoints.closing.iter().for_each(review);
    }
}

/// The peer has seen this send's RTS, and will not take its data without a receive.
pub(crate) fn on_unmatched<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    if let Some(send) = peer.find_request(send) {
        send.raise(Flags::UNMATCHED);
    }
    Handled::Done
}

/// Whether a send may outlast its endpoint. The peer fetches a held one by itself. For one that was
/// freed, the close is all that the program can wait for, so a busy peer gets its chance.
fn can_be_left<P: Platform>(send: Ref<Request<P>>) -> bool {
    awaits_match(send)
        && !send.has(Flags::AUTO_FETCH)
        && (send.has(Flags::UNMATCHED) || !send.has(Flags::RELEASED))
}

fn review<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let Life::Closing(Stage::Awaiting { idle_reviews }) = endpoint.life.get() else { return };
    let peer = endpoint.peer();
    // The peer cannot match what has not reached it.
    let is_idle = endpoint.outstanding.iter().all(can_be_left) && peer.session.is_delivered();
    let idle_reviews = if is_idle { idle_reviews + 1 } else { 0 };
    let is_answered = endpoint.outstanding.iter().all(|send| send.has(Flags::UNMATCHED));
    if idle_reviews < if is_answered { REVIEWS_FOR_MATCH } else { REVIEWS_FOR_ANSWER } {
        endpoint.life.set(Life::Closing(Stage::Awaiting { idle_reviews }));
        return review_later(&peer.stack);
    }
    if !endpoint.outstanding.is_empty() {
        log!(
            peer.stack,
            Warn,
            "an endpoint closes with {} sends that worker {:#x} has not matched, which go on only \
             while this worker calls progress; wait for a send before closing",
            endpoint.outstanding.iter().count(),
            peer.id
        );
    }
    while let Some(send) = endpoint.outstanding.pop() {
        send.owner.set(Owner::Peer(peer));
        send.raise(Flags::OUTLASTS_ENDPOINT);
        peer.outstanding.push(send);
    }
}

/// Returns whether the endpoint is gone. No callback runs here.
fn advance<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let peer = endpoint.peer();
    let by_listener = endpoint.channel & BY_LISTENER != 0;
    if endpoint.life.get() == Life::Closing(Stage::Forcing) {
        abort_operations(endpoint, Status::CANCELED);
        send_close(&endpoint, by_listener || endpoint.handles_errors.get());
        if P::TRACKS_LOSS {
            cancel::on_forced_close(peer);
        }
        return finish(endpoint);
    }
    if endpoint.life.get() != Life::Closing(Stage::Delivering) {
        if !is_finished(&endpoint) {
            if P::DIALS && is_ready(&endpoint) {
                await_matches(&endpoint);
            }
            return false;
        }
        abort_operations(endpoint, Status::CANCELED);
        send_close(&endpoint, by_listener);
        endpoint.life.set(Life::Closing(Stage::Delivering));
    }
    let is_drained = || !tx::has_replies(&peer) && peer.session.is_delivered();
    (!peer.is_alive() || is_drained()) && finish(endpoint)
}

fn send_close<P: Platform>(endpoint: &Endpoint<P>, reset: bool) {
    // A board's peer may never come, and goodbyes that wait for it would use up the replies' pool.
    if !P::DIALS && endpoint.peer().session.has_no_lanes() {
        return;
    }
    if !is_unbound(endpoint)
        && !endpoint.failure.get().is_error()
        && (reset || endpoint.named.get())
    {
        tx::notify(endpoint.peer(), Header::Close { channel: endpoint.name_remote(), reset });
    }
}

fn finish<P: Platform>(endpoint: Ref<Endpoint<P>>) -> bool {
    let (stack, closer) = (endpoint.stack(), endpoint.closer.take());
    stack.endpoints.closing.remove(endpoint);
    free(endpoint);
    if let Some(closer) = closer {
        closer.owner.set(Owner::Worker);
        stack.complete_deferred(closer, Status::OK);
    }
    true
}

pub(super) fn free<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let (peer, stack) = (endpoint.peer(), endpoint.stack());
    stream::discard(endpoint);
    endpoint.life.set(Life::Closed);
    endpoint.refusal.set(Status::NOT_CONNECTED);
    if P::DIALS {
        stack.endpoints.unbound.remove(endpoint.channel);
    }
    if peer.endpoints.get(endpoint.channel) == Some(endpoint) {
        peer.endpoints.by_channel.remove(endpoint.channel);
    }
    peer.endpoints.all.remove(endpoint);
    // SAFETY: it is on no list and in no map, and the program has closed it or never seen it.
    unsafe { stack.endpoints.pool.give(endpoint) };
    if peer.is_placeholder() {
        lanes::fail(peer, Status::NOT_CONNECTED);
    }
    Peer::collect_if_unused(peer);
}

pub(crate) fn on_close<P: Platform>(peer: Ref<Peer<P>>, channel: u64, reset: bool) -> Handled {
    let found = if channel & BY_LISTENER == 0 {
        Ok(peer.endpoints.get(channel))
    } else {
        for_channel(peer, channel, false)
    };
    let Ok(found) = found else { return Handled::Later };
    if P::DIALS
        && let Some(endpoint) = found
    {
        endpoint.has_heard_close.set(true);
    }
    match found.map(|endpoint| (endpoint, endpoint.life.get())) {
        Some((endpoint, Life::Hidden)) if endpoint.stream.waiting_bytes() == 0 => free(endpoint),
        // One that the caller has yet to adopt must work when that happens, and has its stream.
        Some((_, Life::Hidden | Life::Shown)) => {}
        Some((endpoint, _)) if reset => fail(endpoint, Status::CONNECTION_RESET),
        _ => {}
    }
    Handled::Done
}
