//! What waits to be sent to a peer, and whose turn it is.
//!
//! Replies go first. Then endpoints take turns, a message each, with a frame of a large transfer
//! in between. An endpoint's own operations leave in the order in which they were started.

mod pump;

use core::cell::Cell;

pub(crate) use pump::{await_room, pump, pump_replies, wants_room};

use super::{Peer, lanes};
use crate::endpoint::TURN_HOOK;
use crate::link::{Link, Profile};
use crate::memory::{List, Ref};
use crate::message::WAITING;
use crate::platform::UnusedOnBoards;
use crate::protocol::{self, Step, budget};
use crate::request::{Flags, Immediacy, Ledger, Operation, Owner, Place, QUEUED};
use crate::wire::Header;
use crate::{Buffer, Endpoint, Message, Options, Platform, Request, Started, Status};

/// The most frames that one peer sends in one call.
const TURN: u32 = 64;
/// A sender learns of a throttle only in progress, so it may send just this much without.
const ALLOWANCE: usize = 4 << 20;
/// Roughly what an unexpected message takes at the receiver besides its payload.
const MESSAGE_COST: usize = 256;
/// The most that a throttled sender may still send at once, between two offers.
const QUOTA: usize = 256 << 10;
/// A peer that keeps to its limit of questions never has this many replies waiting.
const MOST_REPLIES: u32 = 64 * Profile::MOST_QUESTIONS;

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub(crate) struct Outbox<P: Platform> {
    /// Shorter payloads may go in one frame, without a request. Zero sends all the long way.
    short_limit: Cell<usize>,
    allowance: Cell<usize>,
    ready: List<Endpoint<P>, TURN_HOOK>,
    /// Endpoints whose next operation waits for something other than room.
    held: List<Endpoint<P>, TURN_HOOK>,
    replies: List<Request<P>, QUEUED>,
    reply_count: Cell<u32>,
    transfers: List<Request<P>, QUEUED>,
    is_transfers_turn: Cell<bool>,
    /// Offers that nobody wants, whose senders must be told.
    declined: List<Message<P>, WAITING>,
    granted_at: Cell<u32>,
    /// Whether the last operation followed another with no progress call between them.
    pub is_burst: Cell<bool>,
    pub questions: Cell<u32>,
    /// Whether the peer asked for offers in place of eager messages.
    pub holding_back: Cell<bool>,
    /// What it may send at once even so, and the offer whose end renews that.
    quota: UnusedOnBoards<Cell<usize>>,
    pub last_held: UnusedOnBoards<Cell<Option<u64>>>,
    /// Whether a message was cut short, and the peer has yet to hear of it.
    abandoning: Cell<bool>,
    /// Whether the last pump ended for lack of room, and nothing has changed since.
    pub stuck: Cell<bool>,
}

impl<P: Platform> Outbox<P> {
    pub fn new() -> Self {
        Outbox {
            short_limit: Cell::new(0),
            allowance: Cell::new(ALLOWANCE),
            ready: List::new(),
            held: List::new(),
            replies: List::new(),
            reply_count: Cell::new(0),
            transfers: List::new(),
            is_transfers_turn: Cell::new(false),
            declined: List::new(),
            granted_at: Cell::new(0),
            is_burst: Cell::new(false),
            questions: Cell::new(0),
            holding_back: Cell::new(false),
            quota: UnusedOnBoards::new(Cell::default),
            last_held: UnusedOnBoards::new(|| Cell::new(Some(0))),
            abandoning: Cell::new(false),
            stuck: Cell::new(false),
        }
    }

    /// Whether a frame with this much payload may leave now, ahead of nothing that waits.
    #[inline(always)]
    pub fn admits_short(&self, length: usize) -> bool {
        length < self.short_limit.get() && self.ready.is_empty() && self.spend(length)
    }

    #[inline(always)]
    fn spend(&self, length: usize) -> bool {
        let left = self.allowance.get().checked_sub(length + MESSAGE_COST);
        left.inspect(|&left| self.allowance.set(left)).is_some()
    }

    fn renew_and_spend(&self, ticks: u32, length: usize) -> bool {
        self.is_burst.set(self.granted_at.replace(ticks) == ticks);
        if !self.is_burst.get() {
            self.allowance.set(ALLOWANCE);
        }
        self.spend(length.min(ALLOWANCE / 4))
    }

    pub fn can_reply(&self) -> bool {
        self.reply_count.get() < MOST_REPLIES
    }

    pub fn replies(&self) -> impl Iterator<Item = Ref<Request<P>>> {
        self.replies.iter()
    }

    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty() || !self.declined.is_empty()
    }

    fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.transfers.is_empty() && !self.has_replies()
    }
}

pub(crate) fn may_ask<P: Platform>(peer: &Peer<P>) -> bool {
    let open = peer.outbox.questions.get();
    open < Profile::FEW_QUESTIONS
        || peer.session.carrier().is_none_or(|lane| open < lane.profile.questions)
}

/// Whether a short message must be offered. The throttle may be out of date, and its receiver no
/// longer calling progress, so a few messages leave at once whenever no such offer is open.
#[inline]
pub(crate) fn must_hold<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    let (outbox, worker) = (&peer.outbox, peer.worker);
    if P::IS_BOARD || !outbox.holding_back.get() {
        return outbox.holding_back.get();
    }
    if let Some(send) = outbox.last_held.get() {
        if worker.requests.named(send).is_some() {
            return true;
        }
        outbox.last_held.set(None);
        outbox.quota.set(QUOTA.min(worker.settings.unexpected_budget / 64));
    }
    let left = outbox.quota.get().checked_sub(length + MESSAGE_COST);
    outbox.quota.set(left.unwrap_or(0));
    left.is_none()
}

pub(crate) fn review_limit<P: Platform>(peer: &Peer<P>) {
    let outbox = &peer.outbox;
    let clear = !outbox.holding_back.get() && !outbox.abandoning.get();
    let profile = peer.session.profile().filter(|_| clear);
    outbox.short_limit.set(profile.map_or(0, |profile| profile.rendezvous.min(profile.piece + 1)));
}

/// Starts an operation of an endpoint. No callback runs, not even another request's.
pub(crate) fn submit<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    operation: Operation,
    buffer: Buffer,
    flags: Flags,
    options: &Options,
) -> Started {
    let peer = endpoint.peer();
    let (worker, outbox) = (peer.worker, &peer.outbox);
    let refusal = endpoint.refusal();
    if let Some(status) =
        refusal.or((options.immediacy == Immediacy::Required).then_some(Status::NO_RESOURCE))
    {
        operation.drop_header(&worker);
        endpoint.rma.keep_fence(flags);
        buffer.finish();
        return Started::refused(status);
    }
    let request = match Ledger::begin(worker, operation, buffer, options) {
        Ok(request) => request,
        Err(status) => {
            operation.drop_header(&worker);
            endpoint.rma.keep_fence(flags);
            return Started::refused(status);
        }
    };
    request.raise(flags);
    request.length.set(buffer.length());
    request.owner.set(Owner::Endpoint(endpoint));
    let first = endpoint.queue.is_empty();
    let its_turn = first && outbox.ready.is_empty() && !outbox.abandoning.get();
    request.place.set(Place::Endpoint);
    endpoint.queue.push(request);
    if first {
        outbox.ready.push(endpoint);
    }
    if its_turn
        && !worker.is_in_datatype()
        && outbox.renew_and_spend(worker.ticks(), buffer.length())
    {
        let going = |_: &u32| {
            endpoint.queue.first() == Some(request) && outbox.ready.first() == Some(endpoint)
        };
        peer.session.in_batch(|| (0..TURN).take_while(going).all(|_| take_turn(peer, request)));
    }
    if !outbox.ready.is_empty() {
        Peer::schedule(peer);
    }
    worker.requests.settle(request, options.immediacy, false)
}

/// Takes one step for the first operation of the first endpoint. Returns whether it got anywhere.
fn take_turn<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> bool {
    let Some(endpoint) = request.endpoint() else { return false };
    let step = protocol::step(peer, request);
    match step {
        // The fragments of a message are not mixed with those of another.
        Step::Again if matches!(request.operation.get(), Operation::Continuing) => {}
        Step::Blocked => return false,
        Step::Held => {
            peer.outbox.ready.remove(endpoint);
            peer.outbox.held.push(endpoint);
        }
        Step::Again | Step::Sent | Step::Ended(_) => {
            peer.outbox.ready.rotate();
            conclude(&peer, request, step);
        }
    }
    true
}

fn conclude<P: Platform>(peer: &Peer<P>, request: Ref<Request<P>>, step: Step) {
    match step {
        Step::Sent => unqueue(request),
        // Its frames are still with the link, so its caller must not hear of the end yet.
        Step::Ended(status) if peer.session.is_batching() => {
            peer.worker.requests.abort(request, status)
        }
        Step::Ended(status) => peer.worker.requests.complete(request, status),
        Step::Again | Step::Blocked | Step::Held => {}
    }
}

pub(crate) fn unqueue<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    let outbox = &peer.outbox;
    match (request.place.replace(Place::Nowhere), request.endpoint()) {
        (Place::Replies, _) => {
            outbox.replies.remove(request);
            outbox.reply_count.set(outbox.reply_count.get() - 1);
        }
        (Place::Transfers, _) => outbox.transfers.remove(request),
        (Place::Stream, Some(endpoint)) => endpoint.stream.receives.remove(request),
        (Place::Endpoint, Some(endpoint)) => {
            endpoint.queue.remove(request);
            if endpoint.queue.is_empty() {
                // Unlinking an item is the same for both lists, and each mends its own head.
                let held = outbox.held.first() == Some(endpoint);
                if held { &outbox.held } else { &outbox.ready }.remove(endpoint);
            }
        }
        _ => {}
    }
}

/// Removes the traces of a request that has ended.
pub(crate) fn withdraw<P: Platform>(request: Ref<Request<P>>) {
    let Some(peer) = request.peer() else { return };
    unqueue(request);
    if !P::IS_BOARD
        && request.has(Flags::HELD)
        && let Some(endpoint) = request.endpoint()
    {
        protocol::flush::withdraw_held(&endpoint);
    }
    match request.operation.get() {
        Operation::Continuing if request.offset.get() < request.length.get() => {
            peer.outbox.abandoning.set(true);
            review_limit(&peer);
            Peer::schedule(peer);
        }
        Operation::Assisted { .. } => protocol::direct::revoke_assist(&peer),
        Operation::Fetching | Operation::Flushing { .. } => protocol::rma::answered(peer, request),
        Operation::Offloaded(errand) if !P::IS_BOARD => {
            protocol::offload::withdraw(peer, &request, errand)
        }
        operation => operation.drop_header(&peer.worker),
    }
}

/// Lets the endpoints that were held try again.
pub(crate) fn release_held<P: Platform>(peer: Ref<Peer<P>>) {
    while let Some(endpoint) = peer.outbox.held.pop() {
        peer.outbox.ready.push(endpoint);
        Peer::schedule(peer);
    }
}

/// Moves an endpoint's turn to its new peer.
pub(crate) fn hand_over<P: Platform>(endpoint: Ref<Endpoint<P>>, from: &Peer<P>) {
    if !endpoint.queue.is_empty() {
        from.outbox.ready.remove(endpoint);
        endpoint.peer().outbox.ready.push(endpoint);
        Peer::schedule(endpoint.peer());
    }
}

/// Sends the next frame of a request that belongs to `peer` now, or else when its turn comes.
pub(crate) fn reply<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    let outbox = &peer.outbox;
    if outbox.replies.is_empty() {
        let step = protocol::step(peer, request);
        if matches!(step, Step::Sent | Step::Ended(_)) {
            return conclude(&peer, request, step);
        }
    }
    request.place.set(Place::Replies);
    outbox.replies.push(request);
    outbox.reply_count.set(outbox.reply_count.get() + 1);
    Peer::schedule(peer);
}

/// Sends a frame without payload behind the earlier replies. Where `Ledger::reserve_own` did not
/// come first, a lack of memory ends the session, since the peer would wait for ever.
pub(crate) fn notify<P: Platform>(peer: Ref<Peer<P>>, header: Header) {
    if !peer.is_alive() || peer.outbox.replies.is_empty() && peer.session.send(header, &[]) {
        return;
    }
    match Ledger::own(peer.worker, Operation::Notice(header)) {
        Ok(request) => {
            request.owner.set(Owner::Peer(peer));
            reply(peer, request);
        }
        Err(status) => lanes::doom(peer, status),
    }
}

/// The shortest way to `notify` a neighbour, if nothing waits. It never runs the caller's code.
#[inline(always)]
pub(crate) fn try_answer<P: Platform>(peer: &Peer<P>, header: Header) -> bool {
    let lane = peer.session.plain_lane().filter(|_| peer.outbox.replies.is_empty());
    let link = lane.as_ref().and_then(|lane| lane.link());
    let is_sent = link.is_some_and(
        #[inline(always)]
        |link| link.send_quickly(header, [&[], &[]]),
    );
    is_sent.then(|| peer.session.note_sent()).is_some()
}

pub(crate) fn transfer<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) {
    if request.place.replace(Place::Transfers) != Place::Transfers {
        peer.outbox.transfers.push(request);
    }
    Peer::schedule(peer);
}

/// Frees a message that will not be received. A sender that waits for it hears its status.
pub(crate) fn decline<P: Platform>(message: Ref<Message<P>>, worker: &crate::Worker<P>) {
    match message.offer.get() {
        Some((peer, _)) if peer.is_alive() => {
            peer.outbox.declined.push(message);
            Peer::schedule(peer);
        }
        _ => budget::give(worker, message),
    }
}

/// Ends the replies and receives of a peer that has failed.
pub(crate) fn clear<P: Platform>(peer: Ref<Peer<P>>, status: Status) {
    while let Some(request) = peer.outbox.replies.first().or(peer.open.first()) {
        // A message that arrived whole is not lost with its sender.
        let whole = matches!(request.operation.get(), Operation::Concluding { .. });
        peer.worker.requests.abort(request, if whole { Status::OK } else { status });
    }
    while let Some(message) = peer.outbox.declined.pop() {
        budget::give(&peer.worker, message);
    }
}
