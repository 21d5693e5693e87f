//! `ucp_ep_close_nbx`.
//!
//! A graceful close completes when all that was sent would arrive even if the program exited, or
//! when the peer has failed. It does not wait for ever for an RTS to be matched: it asks the peer
//! to buffer the data, and sends that stay unmatched go on without their endpoint, as in UCX.
//!
//! A forced close ends its operations with `CANCELED`, and waits for nobody.
#![allow(unsafe_code)]

use super::{BY_LISTENER, Endpoint, State, abort_operations, fail, for_channel};
use crate::proto::peer::lanes;
use crate::proto::rma::flush;
use crate::proto::rndv::Sender;
use crate::proto::{Handled, Operation, Owner, Peer, Platform, Request, Stack, cancel, stream, tx};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Buffer, Millis, Options, Ref, Started, Status, log};

/// The most closes that one progress call looks at.
const BATCH: usize = 64;
const CHECK_EVERY: Millis = 500;
/// For how many checks a close waits for RTSs that the peer has answered with `Unmatched`, and for
/// a peer that does not answer because it does not call progress.
const CHECKS_FOR_MATCH: u8 = 5;
const CHECKS_FOR_ANSWER: u8 = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// A forced close that was asked for inside a datatype callback.
    Forcing,
    /// Queued operations are leaving.
    Finishing,
    /// All have left, and the peer was sent a `FetchRts` for each unmatched RTS.
    Awaiting { idle_checks: u8 },
    /// All have ended, and the last frames are leaving this host.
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
        // With fixed pools, all of the program's requests may be waiting on this endpoint.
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
            // The flush takes the reserved request id at once: a later failure would go unreported.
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
    endpoint.state.set(State::Closing(if force { Stage::Forcing } else { Stage::Finishing }));
    endpoint.close_request.set(Some(request));
    request.owner.set(Owner::Endpoint(endpoint));
    if stack.callouts.is_restricted() || !advance(endpoint) {
        stack.defer_work();
    }
    // The program must see the operations complete before the close.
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

/// Whether a graceful close has only its `Close` frame left to send.
fn is_finished<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    !has_operations(endpoint) && !is_unbound(endpoint)
}

/// Turns a graceful close into a forced one, which ends with `CANCELED`.
pub(crate) fn cancel_close<P: Platform>(endpoint: Ref<Endpoint<P>>, close_request: &Request<P>) {
    close_request.outcome.set(Status::CANCELED);
    endpoint.state.set(State::Closing(Stage::Forcing));
    advance(endpoint);
}

/// Whether `advance` would take a step that waits for nothing.
pub(super) fn is_ready<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    match endpoint.state.get() {
        State::Closing(Stage::Forcing) => true,
        State::Closing(Stage::Finishing) if P::DIALS => {
            endpoint.queue.is_empty() && !is_unbound(endpoint)
        }
        State::Closing(Stage::Finishing | Stage::Awaiting { .. }) => is_finished(endpoint),
        _ => false,
    }
}

pub(crate) fn advance_closing<P: Platform>(stack: &Stack<P>) -> u32 {
    let closing = &stack.endpoints.closing;
    if !P::DIALS {
        return closing.iter().map(|endpoint| u32::from(advance(endpoint))).sum();
    }
    let mut count = 0;
    for _ in 0..closing.iter().take(BATCH).count() {
        let Some(endpoint) = closing.first() else { break };
        closing.rotate();
        count += u32::from(advance(endpoint));
    }
    count
}

fn awaits_match<P: Platform>(request: Ref<Request<P>>) -> bool {
    matches!(request.operation.get(), Operation::RndvSend(Sender::RtsSent))
}

fn await_matches<P: Platform>(endpoint: &Endpoint<P>) {
    endpoint.state.set(State::Closing(Stage::Awaiting { idle_checks: 0 }));
    let stack = endpoint.stack();
    for send in endpoint.outstanding.iter() {
        if awaits_match(send) && !send.has(Flags::AUTO_FETCH) && stack.reserve_internal().is_ok() {
            let may_buffer = !send.has(Flags::SYNCHRONOUS);
            tx::notify(endpoint.peer(), Header::FetchRts { send: send.id(), may_buffer });
        }
    }
    check_later(&stack);
}

fn check_later<P: Platform>(stack: &Stack<P>) {
    stack.start_timer(&stack.endpoints.close_check, CHECK_EVERY);
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    if P::DIALS && stack.has_expired(&stack.endpoints.close_check, now) {
        stack.endpoints.closing.iter().for_each(check_matches);
    }
}

/// The peer has seen this send's RTS, and will not take its data without a receive.
pub(crate) fn on_unmatched<P: Platform>(peer: Ref<Peer<P>>, send: u64) -> Handled {
    if let Some(send) = peer.find_request(send) {
        send.raise(Flags::UNMATCHED);
    }
    Handled::Done
}

/// Whether a send may outlive its endpoint. A throttled one need not: the peer fetches it unasked.
/// If the program has freed the request, it can wait only for the close, so the peer must answer
/// first.
fn may_outlive_endpoint<P: Platform>(send: Ref<Request<P>>) -> bool {
    awaits_match(send)
        && !send.has(Flags::AUTO_FETCH)
        && (send.has(Flags::UNMATCHED) || !send.has(Flags::RELEASED))
}

/// Counts how long a close has waited for matches alone, and then hands its sends to the peer
/// object.
fn check_matches<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let State::Closing(Stage::Awaiting { idle_checks }) = endpoint.state.get() else { return };
    let peer = endpoint.peer();
    // The peer cannot match what has not reached it.
    let is_idle =
        endpoint.outstanding.iter().all(may_outlive_endpoint) && peer.session.is_delivered();
    let idle_checks = if is_idle { idle_checks + 1 } else { 0 };
    let is_answered = endpoint.outstanding.iter().all(|send| send.has(Flags::UNMATCHED));
    if idle_checks < if is_answered { CHECKS_FOR_MATCH } else { CHECKS_FOR_ANSWER } {
        endpoint.state.set(State::Closing(Stage::Awaiting { idle_checks }));
        return check_later(&peer.stack);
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
    if endpoint.state.get() == State::Closing(Stage::Forcing) {
        abort_operations(endpoint, Status::CANCELED);
        send_close(&endpoint, by_listener || endpoint.handles_errors.get());
        if P::TRACKS_LOSS {
            cancel::on_forced_close(peer);
        }
        finish(endpoint);
        return true;
    }
    if endpoint.state.get() != State::Closing(Stage::Delivering) {
        if !is_finished(&endpoint) {
            if P::DIALS && is_ready(&endpoint) {
                await_matches(&endpoint);
            }
            return false;
        }
        abort_operations(endpoint, Status::CANCELED);
        send_close(&endpoint, by_listener);
        endpoint.state.set(State::Closing(Stage::Delivering));
    }
    let is_done = !peer.is_alive() || (!tx::has_replies(&peer) && peer.session.is_delivered());
    if is_done {
        finish(endpoint);
    }
    is_done
}

fn send_close<P: Platform>(endpoint: &Endpoint<P>, reset: bool) {
    // A wired peer may never connect, and queued `Close` frames would use up the internal pool.
    if !P::DIALS && endpoint.peer().session.has_no_lanes() {
        return;
    }
    if !is_unbound(endpoint)
        && !endpoint.failure.get().is_error()
        && (reset || endpoint.is_known_remotely.get())
    {
        tx::notify(
            endpoint.peer(),
            Header::Close { channel: endpoint.use_remote_channel(), reset },
        );
    }
}

fn finish<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let (stack, close_request) = (endpoint.stack(), endpoint.close_request.take());
    stack.endpoints.closing.remove(endpoint);
    free(endpoint);
    if let Some(close_request) = close_request {
        close_request.owner.set(Owner::Worker);
        stack.complete_deferred(close_request, Status::OK);
    }
}

pub(super) fn free<P: Platform>(endpoint: Ref<Endpoint<P>>) {
    let (peer, stack) = (endpoint.peer(), endpoint.stack());
    stream::discard(endpoint);
    endpoint.state.set(State::Closed);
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
    let Some(endpoint) = found else { return Handled::Done };
    if P::DIALS {
        endpoint.has_heard_close.set(true);
    }
    match endpoint.state.get() {
        State::Hidden if endpoint.stream.waiting_bytes() == 0 => free(endpoint),
        // The program has yet to adopt the endpoint, and must then be able to read its stream.
        State::Hidden | State::Shown => {}
        _ if reset => fail(endpoint, Status::CONNECTION_RESET),
        _ => {}
    }
    Handled::Done
}
