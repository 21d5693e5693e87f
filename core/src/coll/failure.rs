//! Collectives that end early, and how the other members learn of it.
//!
//! A member whose collective fails sends `GroupAbort` to those with whom it had steps left. Theirs
//! fail in turn, so the error follows the dependencies and nobody waits for ever. A member that
//! destroys a busy or failed group also aborts all later collectives, and every member forwards
//! that.
#![allow(unsafe_code)]

use super::executor::{self, Transfer};
use super::group::Member;
use super::operation::{Collective, Stage};
use super::{Group, Groups, Key, LARGEST_ID, Step, query};
use crate::proto::message::Marks;
use crate::proto::rndv::Sender;
use crate::proto::{Handled, Operation, Peer, flow, rndv, tx};
use crate::request::Flags;
use crate::wire::Header;
use crate::{Platform, Ref, Request, Status};

/// Ends a collective with `CANCELED`, here and on the members that still need this one.
pub fn cancel<P: Platform>(groups: &Groups<P>, request: Ref<Request<P>>) {
    let mut outstanding = groups.all.iter().filter_map(|group| {
        group.outstanding().find(|collective| collective.request.get() == Some(request))
    });
    let Some(collective) = outstanding.next() else { return };
    let group = collective.group;
    if group.check_caller().is_err() {
        return;
    }
    if collective.plan.get().is_none() && collective.stage.get() == Stage::Blocked {
        // The partners are known only after host discovery, so a cancelled copy keeps the
        // collective's place in the queue, and tells them then.
        let Ok(placeholder) = Collective::unplanned(group, &collective.description) else { return };
        placeholder.is_kept.set(false);
        placeholder.key.set(collective.key.get());
        placeholder.refusals.set(collective.refusals.get());
        placeholder.failure.set(Status::CANCELED);
        placeholder.stage.set(Stage::Blocked);
        let first =
            group.blocked.first().filter(|&first| first != collective).unwrap_or(placeholder);
        while group.blocked.first() != Some(collective) {
            group.blocked.rotate();
        }
        group.blocked.push(placeholder);
        while group.blocked.first() != Some(first) {
            group.blocked.rotate();
        }
    }
    fail(collective, Status::CANCELED);
}

pub(super) fn fail<P: Platform>(collective: Ref<Collective<P>>, status: Status) {
    if collective.failure.get() == Status::OK {
        collective.failure.set(status);
    }
    match collective.stage.get() {
        Stage::Running => executor::advance(collective),
        Stage::Blocked => {
            collective.group.blocked.remove(collective);
            abort(&collective);
            executor::finish(collective);
        }
        Stage::Ready | Stage::Failing | Stage::Gone => {}
    }
}

/// Visits the members with whom a collective has steps left.
fn for_each_partner<P: Platform>(collective: &Collective<P>, mut visit: impl FnMut(u32)) {
    for transfer in collective.open_transfers() {
        visit(transfer.member);
    }
    for member in collective.steps_left().iter().filter_map(Step::member) {
        visit(member);
    }
}

/// Sends `GroupAbort` to the partners of a failed collective, and cancels its sends and receives.
#[cold]
pub(super) fn abort<P: Platform>(collective: &Collective<P>) {
    let (group, key, status) = (collective.group, collective.key.get(), collective.failure.get());
    group.has_failed.set(true);
    if status != Status::CANCELED {
        group.last_failure.set(status);
    }
    for_each_partner(collective, |index| {
        let Some(member) = group.member(index).filter(|member| member.abort_sent != Some(key))
        else {
            return;
        };
        group.members.borrow_mut()[index as usize] =
            Some(Member { abort_sent: Some(key), ..member });
        tx::notify(member.peer, Header::GroupAbort { key: key.0, status, onward: false });
        member.queues.decline(&group.stack, status, |other| other == key);
    });
    for slot in 0..collective.begun.get() {
        let transfer = collective.transfers.borrow()[slot];
        if let Some(transfer) = transfer {
            cancel_transfer(&group, transfer, status);
            collective.transfers.borrow_mut()[slot] = None;
            collective.open.set(collective.open.get() - 1);
        }
    }
    take_aborts(&group.groups, |kept, onward| kept == key && !onward, |_, _, _| {});
}

fn cancel_transfer<P: Platform>(group: &Group<P>, transfer: Transfer<P>, status: Status) {
    let request = transfer.request;
    let peer = if request.has(Flags::ENDED) { None } else { request.peer() };
    // SAFETY: `abort` clears the transfer. The request is used below only if it had not ended, and
    // such a one is freed only when it ends.
    unsafe { Request::release(request, false) };
    let Some(peer) = peer else { return };
    match (request.operation.get(), group.member(transfer.member)) {
        (Operation::GroupReceive, Some(member)) => member.queues.posted.remove(request),
        (Operation::RndvSend(Sender::RtsSent), _) => rndv::invalidate_rts(&peer),
        _ => {}
    }
    let fin = rndv::early_fin(&request, status);
    group.stack.complete(request, status);
    if let Some(fin) = fin {
        tx::notify(peer, fin);
    }
}

/// Fails the collectives from `first` on, on every member.
#[cold]
pub(super) fn end_group<P: Platform>(group: &Group<P>, first: Key, status: Status) {
    if group.end.get().is_some_and(|(end, _)| !first.is_before(end)) {
        return;
    }
    group.end.set(Some((first, status)));
    group.may_be_aborted.set(true);
    for member in group.connected_members() {
        tx::notify(member.peer, Header::GroupAbort { key: first.0, status, onward: true });
    }
    // Blocked collectives fail first, so that the end of a barrier does not launch them.
    let is_hit = |c: &Ref<Collective<P>>| !c.key.get().is_before(first);
    let is_running = |c: &Ref<Collective<P>>| c.failure.get() == Status::OK;
    while let Some(next) = group.blocked.iter().find(is_hit) {
        fail(next, status);
    }
    while let Some(next) = group.running.iter().filter(is_hit).find(is_running) {
        fail(next, status);
    }
}

/// Ends what is outstanding in a group that is being destroyed.
pub(super) fn leave<P: Platform>(group: &Group<P>) {
    let (oldest, status) = (group.outstanding().next(), group.last_failure.get());
    let was_just_refused = group.refused_at.get() == Some(group.next_key());
    match oldest {
        Some(oldest) => end_group(group, oldest.key.get(), Status::CANCELED),
        // The others may have seen no error, and go on to collectives that need this member.
        None if group.has_failed.get() || was_just_refused => {
            end_group(group, group.next_key(), status)
        }
        None => {}
    }
    if let Some((first, _)) = group.end.get() {
        group.groups.note_abandoned(first.group());
    }
}

/// Sends `GroupLeave` for a group whose id the program chose. To a query, such a group looks the
/// same after its destruction as before its creation.
pub(super) fn announce_leave<P: Platform>(group: &Group<P>) {
    if group.id > LARGEST_ID {
        return;
    }
    group.groups.note_destroyed(group.id);
    group.groups.last_leave.set(Some(group.next_key()));
    for member in group.connected_members() {
        if group.end.get().is_none() && member.peer.session.active_lane().is_some() {
            tx::notify(member.peer, Header::GroupLeave { key: group.next_key().0 });
        }
    }
}

pub(super) fn on_leave<P: Platform>(groups: &Groups<P>, peer: Ref<Peer<P>>, key: u64) -> Handled {
    let key = Key(key);
    // If the id was used before, the frame may be about the earlier group.
    if groups.may_have_destroyed(key.group()) {
        return Handled::Done;
    }
    if let Some(group) = groups.by_id.get(key.group().into()) {
        note_leave(&group, key);
        return Handled::Done;
    }
    store_abort(groups, peer, key, Status::OK, true)
}

/// Notes a `GroupLeave`. It is a failure only once a collective from `first` on is started here.
fn note_leave<P: Platform>(group: &Group<P>, first: Key) {
    if group.left_at.get().is_none_or(|known| first.is_before(known)) {
        group.left_at.set(Some(first));
        group.may_be_aborted.set(true);
    }
    if first.is_before(group.next_key()) {
        end_group(group, first, Status::CANCELED);
    }
}

/// Stores an abort of a collective that has not begun here. `OK` stands for a `GroupLeave`.
fn store_abort<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: Key,
    status: Status,
    onward: bool,
) -> Handled {
    let Some(message) = flow::admit(peer, 0) else { return Handled::Later };
    message.tag.set(key.0);
    message.status.set(status);
    message.mark(Marks::ONWARD, onward);
    groups.aborts.push(message);
    if let Some(group) = groups.by_id.get(key.group().into()) {
        group.may_be_aborted.set(true);
    }
    Handled::Done
}

pub(super) fn on_abort<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    key: u64,
    status: Status,
    onward: bool,
) -> Handled {
    if !status.is_error() {
        return Handled::Invalid;
    }
    let key = Key(key);
    query::withdraw(groups, &peer, key, onward);
    let group = groups.by_id.get(key.group().into());
    let begun = group.and_then(|group| group.find(key)).filter(|c| c.stage.get() != Stage::Blocked);
    if onward && let Some(group) = group {
        end_group(&group, key, status);
    } else if let Some(collective) = begun {
        let mut depends = false;
        for_each_partner(&collective, |index| {
            depends |= collective.group.member(index).is_some_and(|m| m.queues.id == peer.id);
        });
        if depends {
            fail(collective, status);
        }
    } else if onward && groups.last_leave.get() == Some(key) {
        // The group has failed because this member left it, so its id is not used again.
        groups.last_leave.set(None);
        groups.note_abandoned(key.group());
        groups.forget(key.group());
    } else if groups.refusal(key).is_none() {
        return store_abort(groups, peer, key, status, onward);
    }
    Handled::Done
}

/// Removes the stored aborts that are `wanted`, and passes each to `act`.
fn take_aborts<P: Platform>(
    groups: &Groups<P>,
    wanted: impl Fn(Key, bool) -> bool,
    mut act: impl FnMut(Key, Status, bool),
) {
    let aborts = &groups.aborts;
    while let Some(kept) =
        aborts.iter().find(|kept| wanted(Key(kept.tag()), kept.has(Marks::ONWARD)))
    {
        let (key, status, onward) = (Key(kept.tag()), kept.status.get(), kept.has(Marks::ONWARD));
        aborts.remove(kept);
        groups.stack.free_message(kept);
        act(key, status, onward);
    }
}

pub(super) fn forget<P: Platform>(groups: &Groups<P>, group: u32) {
    take_aborts(groups, |key, _| key.group() == group, |_, _, _| {});
}

/// Runs before a collective's first step. It applies the stored aborts, and plans a collective that
/// waited for host discovery.
#[cold]
pub(super) fn before_launch<P: Platform>(collective: &Collective<P>) {
    let (group, key) = (collective.group, collective.key.get());
    let note = |status| {
        if collective.failure.get() == Status::OK {
            collective.failure.set(status);
        }
    };
    // This keeps the collective from ending, and being freed, inside this function.
    collective.is_advancing.set(true);
    let concerns = |kept: Key, onward| kept == key || (onward && kept.group() == group.id);
    take_aborts(&group.groups, concerns, |first, status, onward| match status {
        Status::OK => note_leave(&group, first),
        _ if onward => end_group(&group, first, status),
        _ => note(status),
    });
    if let Some(first) = group.left_at.get() {
        note_leave(&group, first);
    }
    if let Some((_, status)) = group.end.get().filter(|&(end, _)| !key.is_before(end)) {
        note(status);
    } else if collective.plan.get().is_none()
        && let Err(status) = group.stack.callouts.restricted(|| collective.prepare(None))
    {
        end_group(&group, key, status);
    }
    let is_kept = group.groups.aborts.iter().any(|kept| Key(kept.tag()).group() == group.id);
    group.may_be_aborted.set(is_kept || group.end.get().is_some() || group.left_at.get().is_some());
    collective.is_advancing.set(false);
}
