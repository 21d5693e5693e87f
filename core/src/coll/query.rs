//! Detects sends and receives that can never complete.
//!
//! Members that disagree may have plans in which no send meets a receive, so that no digest is ever
//! compared. A member that has waited for a while therefore sends one `GroupQuery` to its partner.
//! The partner rejects it only when it is certain: no timeout fails a collective. A `GroupReject`
//! follows all of its sender's messages, and applies only to the transfer that asked.

use core::cell::Cell;

use super::digest::{MISMATCH, report_mismatch};
use super::operation::{Collective, Stage};
use super::{Groups, Key, Step, failure};
use crate::base::List;
use crate::conn::Timer;
use crate::proto::message::WAITING;
use crate::proto::rndv::Sender;
use crate::proto::{Handled, Operation, Peer, flow, tx};
use crate::request::Flags;
use crate::wire::{Header, LONGEST_HEADER};
use crate::{Message, Millis, Platform, Ref, Request, Status};

/// A query is sent for a transfer that two checks in a row have found waiting.
const CHECK_EVERY: Millis = 100;
/// How many of a group's oldest collectives ask. It bounds what a slow member has to keep.
const MOST_ASKING: usize = 64;

/// A transfer's progress toward its query.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    New,
    Seen,
    Asked { token: u64 },
}

pub(super) struct Queries<P: Platform> {
    check: Timer,
    last_token: Cell<u64>,
    /// Queries that cannot be answered yet. Each stores its header, with its sender's id as the
    /// tag.
    kept: List<Message<P>, WAITING>,
}

impl<P: Platform> Queries<P> {
    pub fn new() -> Self {
        Queries { check: Timer::default(), last_token: Cell::new(0), kept: List::new() }
    }
}

/// Has `on_alarm` look at the worker's collectives soon.
#[inline(always)]
pub(super) fn schedule_check<P: Platform>(groups: &Groups<P>) {
    groups.stack.start_timer(&groups.queries.check, CHECK_EVERY);
}

pub(crate) fn on_alarm<P: Platform>(groups: &Groups<P>, now: Millis) {
    if !groups.stack.has_expired(&groups.queries.check, now) {
        return;
    }
    groups.matching.drop_strays(groups);
    answer_kept(groups, |asker, query| judge(groups, asker, query));
    let mut is_needed_again = !groups.queries.kept.is_empty();
    for group in groups.all.iter() {
        let mut running = group.running.iter();
        for collective in running.by_ref().take(MOST_ASKING) {
            is_needed_again |= ask(&collective);
        }
        is_needed_again |= running.next().is_some();
    }
    if is_needed_again {
        schedule_check(groups);
    }
}

/// Whether a send or a receive waits only for its partner to reach the matching step.
fn awaits_partner<P: Platform>(request: &Request<P>) -> bool {
    !request.has(Flags::ENDED)
        && matches!(
            request.operation.get(),
            Operation::GroupReceive | Operation::RndvSend(Sender::RtsSent)
        )
}

/// Returns whether a wait is left for the next check to ask about.
fn ask<P: Platform>(collective: &Collective<P>) -> bool {
    let (group, mut is_any_left) = (collective.group, false);
    for slot in 0..collective.begun.get() {
        let Some(mut transfer) = collective.transfers.borrow()[slot] else { continue };
        let Some(peer) = transfer.request.peer() else { continue };
        if !awaits_partner(&transfer.request) {
            // A send that waits for room may yet leave as an RTS.
            is_any_left |= matches!(transfer.request.operation.get(), Operation::GroupSend { .. });
            continue;
        }
        match transfer.wait {
            Wait::New => (transfer.wait, is_any_left) = (Wait::Seen, true),
            Wait::Seen => {
                let last_token = &group.groups.queries.last_token;
                let (key, token) = (collective.key.get().0, last_token.get() + 1);
                let (digest, refusals) = (collective.digest(), collective.refusals.get());
                let sending = transfer.is_send;
                last_token.set(token);
                transfer.wait = Wait::Asked { token };
                tx::notify(peer, Header::GroupQuery { key, token, digest, refusals, sending });
            }
            Wait::Asked { .. } => {}
        }
        if let Some(open) = &mut collective.transfers.borrow_mut()[slot] {
            open.wait = transfer.wait;
        }
    }
    is_any_left
}

enum Verdict {
    /// The asker's transfer will complete, so no answer is needed.
    WillEnd,
    Unknown,
    Rejected(Status),
}

fn judge<P: Platform>(groups: &Groups<P>, asker: u64, query: &Header) -> Verdict {
    let Header::GroupQuery { key, digest, refusals, sending, .. } = *query else {
        debug_assert!(false, "{query:?} is no query");
        return Verdict::WillEnd;
    };
    let key = Key(key);
    let Some(group) = groups.by_id.get(key.group().into()) else {
        return groups.refusal(key).map_or(Verdict::Unknown, Verdict::Rejected);
    };
    if let Some((_, status)) = group.end.get().filter(|&(end, _)| !key.is_before(end)) {
        return Verdict::Rejected(status);
    }
    if !key.is_before(group.next_key()) {
        // The count of refusals only grows, so the digests can no longer be equal.
        let is_settled = group.refusals.get() > refusals;
        return if is_settled { Verdict::Rejected(MISMATCH) } else { Verdict::Unknown };
    }
    let Some(collective) = group.find(key) else { return Verdict::Rejected(MISMATCH) };
    match collective.stage.get() {
        _ if collective.digest() != digest => Verdict::Rejected(MISMATCH),
        Stage::Blocked => Verdict::Unknown,
        Stage::Failing => Verdict::Rejected(collective.failure.get()),
        _ if !has_step_left(&collective, asker, !sending) => Verdict::Rejected(MISMATCH),
        // The remaining receives may all match messages that were sent before the RTS.
        _ if sending => Verdict::Unknown,
        _ => Verdict::WillEnd,
    }
}

/// Whether a collective has yet to send to this worker, or to receive from it.
fn has_step_left<P: Platform>(collective: &Collective<P>, id: u64, is_send: bool) -> bool {
    let is_asker = |index| collective.group.member(index).is_some_and(|m| m.queues.id == id);
    collective.open_transfers().any(|transfer| {
        // An RTS that has left may be for an earlier receive than the one that asks.
        let has_left = !matches!(transfer.request.operation.get(), Operation::GroupSend { .. });
        transfer.is_send == is_send && !(is_send && has_left) && is_asker(transfer.member)
    }) || collective.steps_left().iter().any(|step| match *step {
        Step::Send { member, .. } => is_send && is_asker(member),
        Step::Receive { member, .. } => !is_send && is_asker(member),
        _ => false,
    })
}

fn reject<P: Platform>(asker: Ref<Peer<P>>, query: &Header, status: Status) {
    if let Header::GroupQuery { key, token, .. } = *query {
        tx::notify(asker, Header::GroupReject { key, token, status });
    }
}

pub(super) fn on_query<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    query: &Header,
) -> Handled {
    match judge(groups, peer.id, query) {
        Verdict::WillEnd => {}
        Verdict::Rejected(status) => reject(peer, query, status),
        Verdict::Unknown => {
            let Some(message) = flow::admit(peer, query.size()) else { return Handled::Later };
            let mut bytes = [0; LONGEST_HEADER];
            query.write(&mut bytes);
            message.add(&bytes[..query.size()]);
            message.tag.set(peer.id);
            groups.queries.kept.push(message);
            schedule_check(groups);
        }
    }
    Handled::Done
}

/// Drops the kept queries that have a verdict, or whose sender is gone.
fn answer_kept<P: Platform>(groups: &Groups<P>, verdict: impl Fn(u64, &Header) -> Verdict) {
    let kept = &groups.queries.kept;
    for message in kept.iter() {
        let asker = groups.stack.peers.find(message.tag());
        if let Some((asker, (query, _))) = asker.zip(Header::parse(message.bytes())) {
            match verdict(asker.id, &query) {
                Verdict::Unknown => continue,
                Verdict::WillEnd => {}
                Verdict::Rejected(status) => reject(asker, &query, status),
            }
        }
        kept.remove(message);
        groups.stack.free_message(message);
    }
}

/// Rejects the queries about a group that is being destroyed.
pub(super) fn forget<P: Platform>(groups: &Groups<P>, group: u32) {
    answer_kept(groups, |_, query| match *query {
        Header::GroupQuery { key, .. } if Key(key).group() != group => Verdict::Unknown,
        _ => Verdict::Rejected(Status::CANCELED),
    });
}

/// Drops the queries of a worker about collectives that it has given up.
pub(super) fn withdraw<P: Platform>(groups: &Groups<P>, peer: &Peer<P>, first: Key, onward: bool) {
    let is_hit =
        |key: Key| key == first || (onward && key.group() == first.group() && first.is_before(key));
    answer_kept(groups, |asker, query| match *query {
        Header::GroupQuery { key, .. } if asker == peer.id && is_hit(Key(key)) => Verdict::WillEnd,
        _ => Verdict::Unknown,
    });
}

pub(super) fn on_reject<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    token: u64,
    status: Status,
) -> Handled {
    if !status.is_error() {
        return Handled::Invalid;
    }
    let key = Key(key);
    let group = groups.by_id.get(key.group().into());
    let Some(collective) = group.and_then(|group| group.find(key)) else { return Handled::Done };
    let is_waiting = collective
        .open_transfers()
        .any(|it| it.wait == Wait::Asked { token } && awaits_partner(&it.request));
    if is_waiting {
        if status == MISMATCH {
            report_mismatch(&collective, peer.id);
        }
        failure::fail(collective, status);
    }
    Handled::Done
}
