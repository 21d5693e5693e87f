//! Receiving a step's bytes, whether the step or the message comes first.

use super::digest::{MISMATCH, report_mismatch};
use super::executor::{begin_transfer, collective_of, end_receive};
use super::matching::MatchQueues;
use super::operation::{Collective, Stage};
use super::{Groups, Key, Span, failure, query};
use crate::proto::message::Marks;
use crate::proto::{Handled, Operation, Peer, flow, rndv, tx};
use crate::wire::{Header, Rts};
use crate::{Buffer, Message, Platform, RawBytes, Ref, Request, Result, Stack, Status, log};

/// An unexpected message is stored behind its digest, in 8 bytes that keep the data aligned.
const DIGEST: usize = size_of::<u64>();

#[cold]
fn wrong_length<P: Platform>(stack: &Stack<P>, expected: usize, more: bool) -> Status {
    let than = if more { "more" } else { "fewer" };
    log!(
        stack,
        Error,
        "a member sent {than} than the {expected} bytes that a collective expects; all members \
         must start the same collectives in the same order, with matching counts and equal settings"
    );
    MISMATCH
}

/// Whether a message from this worker is meant for the receive, by its digest.
#[inline(always)]
fn check<P: Platform>(request: &Request<P>, sender: u64, digest: u32) -> Result {
    match collective_of(request) {
        Some(ours) if ours.digest() != digest => Err(report_mismatch(&ours, sender)),
        _ => Ok(()),
    }
}

/// Copies a fragment into place, and returns the offset of the next.
#[inline(always)]
fn store<P: Platform>(
    stack: &Stack<P>,
    buffer: &Buffer,
    offset: usize,
    fragment: RawBytes<'_>,
    is_last: bool,
) -> Result<usize> {
    let (end, length) = (offset + fragment.len(), buffer.length());
    let is_stored = || fragment.is_empty() || buffer.host_store::<P>(offset, fragment);
    if is_last != (end >= length) || !is_stored() {
        return Err(wrong_length(stack, length, end >= length));
    }
    Ok(end)
}

#[inline(never)]
pub(super) fn start<P: Platform>(
    collective: Ref<Collective<P>>,
    index: u32,
    into: &Span,
) -> Result {
    let buffer = collective.buffer(into);
    let member = collective.group.member(index).ok_or(Status::NOT_CONNECTED)?;
    let mut offset = 0;
    if !member.queues.unexpected.is_empty() {
        match take_unexpected(collective, index, &member.queues, buffer)? {
            Some(received) => offset = received,
            None => return Ok(()),
        }
    }
    if let Some(status) = member.peer.failure() {
        return Err(status);
    }
    let request = begin_transfer(collective, index, member.peer, Operation::GroupReceive, buffer)?;
    request.offset.set(offset);
    member.queues.posted.push(request);
    Ok(())
}

/// Receives what has arrived unexpected. Returns how many bytes that was, or `None` if the message
/// is complete or its rendezvous has started.
#[inline(never)]
fn take_unexpected<P: Platform>(
    collective: Ref<Collective<P>>,
    index: u32,
    queues: &MatchQueues<P>,
    buffer: Buffer,
) -> Result<Option<usize>> {
    let (stack, key, mut offset) = (collective.group.stack, collective.key.get().0, 0);
    for message in queues.unexpected.iter().filter(|message| message.tag() == key) {
        let (digest, fragment) = message.bytes().split_at(DIGEST);
        if digest != u64::from(collective.digest()).to_ne_bytes() {
            return Err(report_mismatch(&collective, queues.id));
        }
        if let Some((peer, rts)) = message.rts.get() {
            let request = begin_transfer(collective, index, peer, Operation::Waiting, buffer)?;
            queues.unexpected.remove(message);
            accept(peer, request, rts);
            stack.free_message(message);
            return Ok(None);
        }
        let is_last = !message.has(Marks::ARRIVING);
        offset = store(&stack, &buffer, offset, fragment.into(), is_last)?;
        queues.unexpected.remove(message);
        stack.free_message(message);
        if is_last {
            return Ok(None);
        }
    }
    Ok(Some(offset))
}

fn accept<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>, rts: Rts) {
    let length = request.length.get();
    request.operation.set(Operation::Waiting);
    if rts.length == length as u64 && length > 0 && request.offset.get() == 0 {
        return rndv::accept(peer, request, rts, None);
    }
    refuse(peer, request, rts, wrong_length(&peer.stack, length, rts.length > length as u64));
}

#[cold]
fn refuse<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>, rts: Rts, status: Status) {
    request.operation.set(Operation::Waiting);
    tx::notify(peer, Header::Fin { request: rts.send, status });
    peer.stack.complete(request, status);
}

type Posted<P> = (Ref<MatchQueues<P>>, Ref<Request<P>>);

#[inline(always)]
fn find_posted<P: Platform>(groups: &Groups<P>, peer: &Peer<P>, key: u64) -> Option<Posted<P>> {
    let queues = groups.matching.find(peer.id)?;
    let mut request = queues.posted.first()?;
    while request.tag.get() != key {
        request = queues.posted.after(request)?;
    }
    Some((queues, request))
}

#[inline(never)]
pub(crate) fn on_fragment<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    fragment: RawBytes<'_>,
    is_last: bool,
) -> Handled {
    let stack = peer.stack;
    let Some((queues, request)) = find_posted(groups, &peer, key) else {
        return on_unexpected_fragment(groups, peer, key, digest, fragment, is_last);
    };
    let stored = check(&request, peer.id, digest).and_then(|()| {
        store(&stack, &request.buffer.get(), request.offset.get(), fragment, is_last)
    });
    match stored {
        Ok(offset) if !is_last => request.offset.set(offset),
        result => {
            queues.posted.remove(request);
            end_receive(request, result.map(drop).into());
        }
    }
    Handled::Done
}

#[inline(never)]
fn on_unexpected_fragment<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    fragment: RawBytes<'_>,
    is_last: bool,
) -> Handled {
    if refusal(groups, &peer, Key(key), digest).is_none() {
        let Some(message) = store_unexpected(groups, peer, key, digest, fragment) else {
            return Handled::Later;
        };
        message.mark(Marks::ARRIVING, !is_last);
    }
    Handled::Done
}

pub(super) fn on_rts<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    rts: Rts,
) -> Handled {
    if let Some((queues, request)) = find_posted(groups, &peer, key) {
        queues.posted.remove(request);
        match check(&request, peer.id, digest) {
            Ok(()) => accept(peer, request, rts),
            Err(status) => refuse(peer, request, rts, status),
        }
    } else if let Some(status) = refusal(groups, &peer, Key(key), digest) {
        tx::notify(peer, Header::Fin { request: rts.send, status });
    } else {
        let Some(message) = store_unexpected(groups, peer, key, digest, RawBytes::EMPTY) else {
            return Handled::Later;
        };
        message.set_rts(peer, rts);
    }
    Handled::Done
}

/// The status with which to refuse an unexpected message that will never be received. One with the
/// wrong digest also fails the collective that runs here.
fn refusal<P: Platform>(
    groups: &Groups<P>,
    peer: &Peer<P>,
    key: Key,
    digest: u32,
) -> Option<Status> {
    let group = groups.by_id.get(key.group().into());
    // Most unexpected messages are for collectives that have not begun.
    if group.is_some_and(|group| !key.is_before(group.next_key())) {
        return None;
    }
    match group.and_then(|group| group.find(key)) {
        None => groups.refuse_stray(key),
        Some(ours) if ours.stage.get() == Stage::Running && ours.digest() != digest => {
            failure::fail(ours, report_mismatch(&ours, peer.id));
            Some(MISMATCH)
        }
        Some(_) => None,
    }
}

/// Stores an unexpected message, which counts against the budget of flow control.
#[inline(never)]
fn store_unexpected<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    digest: u32,
    fragment: RawBytes<'_>,
) -> Option<Ref<Message<P>>> {
    let queues = groups.matching.find_or_add(peer.id).ok()?;
    let message = flow::admit(peer, DIGEST + fragment.len())?;
    message.tag.set(key);
    message.add(&u64::from(digest).to_ne_bytes()[..]);
    message.add(fragment);
    queues.unexpected.push(message);
    query::schedule_check(groups);
    Some(message)
}

/// Ends the receives that wait for a peer that has failed. No callback runs here.
pub(crate) fn on_peer_failed<P: Platform>(groups: &Groups<P>, peer: Ref<Peer<P>>) {
    let Some(status) = peer.failure() else { return };
    let Some(queues) = groups.matching.find(peer.id) else { return };
    for request in queues.posted.iter().filter(|request| request.peer() == Some(peer)) {
        queues.posted.remove(request);
        peer.stack.complete_deferred(request, status);
    }
}
