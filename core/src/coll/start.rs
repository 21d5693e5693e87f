//! Starting a collective: it gets its sequence number, and runs at once unless a barrier blocks it.

use super::operation::{Collective, Stage};
use super::{executor, failure};
use crate::proto::Operation;
use crate::{Buffer, Immediacy, Options, Platform, Ref, Result, Started, Status, log};

/// How far the numbers may run ahead of a collective that has not ended.
const MOST_AHEAD: u32 = 1 << 30;

/// All members start their collectives in the same order.
#[inline(always)]
pub fn start<P: Platform>(collective: Ref<Collective<P>>, options: &Options) -> Started {
    let group = collective.group;
    if let Err(status) = check(&collective) {
        group.note_refusal();
        return Started::refused(status);
    }
    if collective.plan.get().is_none()
        || group.barrier.get().is_some()
        || group.may_be_aborted.get()
    {
        return track(collective, options, enqueue);
    }
    // Other members wait for the first messages, so those leave before a request is made.
    number(&collective);
    let has_succeeded = executor::run(collective);
    if !has_succeeded || options.immediacy == Immediacy::Never {
        return track(collective, options, executor::adopt);
    }
    if !collective.is_kept.get() {
        Collective::retire(collective);
    }
    let mut counters = group.counters.borrow_mut();
    counters.operations_started += 1;
    counters.operations_immediate += 1;
    Started::DONE
}

#[inline(always)]
fn check<P: Platform>(collective: &Collective<P>) -> Result {
    let group = collective.group;
    group.check_caller()?;
    let lags = |oldest: Ref<Collective<P>>| {
        group.next_number.get().wrapping_sub(oldest.key.get().number()) >= MOST_AHEAD
    };
    let is_ready = collective.stage.get() == Stage::Ready && !collective.description.mock;
    if is_ready && !group.running.first().is_some_and(lags) {
        Ok(())
    } else {
        Err(refuse(collective))
    }
}

#[cold]
fn refuse<P: Platform>(collective: &Collective<P>) -> Status {
    let (status, why) = match collective.stage.get() {
        Stage::Gone => (Status::INVALID_PARAM, "was destroyed; create it as persistent"),
        _ if collective.description.mock => (Status::INVALID_PARAM, "is a mock; create a real one"),
        Stage::Ready => (Status::BUSY, "is 2^30 after one that still runs; wait for that one"),
        _ => (Status::INVALID_PARAM, "is running already; wait for its end"),
    };
    log!(collective.group.stack, Error, "cannot start a collective that {why}");
    status
}

#[inline(always)]
fn number<P: Platform>(collective: &Collective<P>) {
    let group = collective.group;
    collective.key.set(group.next_key());
    group.next_number.set(group.next_number.get().wrapping_add(1));
    collective.refusals.set(group.refusals.get());
    collective.failure.set(Status::OK);
    collective.cursor.set(0);
}

/// Makes a collective's request, and calls `pass_on`. Without memory for the request the collective
/// is aborted, since its first messages may have left.
#[inline(never)]
fn track<P: Platform>(
    collective: Ref<Collective<P>>,
    options: &Options,
    pass_on: impl FnOnce(Ref<Collective<P>>),
) -> Started {
    let (group, stack) = (collective.group, collective.group.stack);
    let request = stack.begin(Operation::Waiting, Buffer::EMPTY, options);
    collective.request.set(request.ok());
    pass_on(collective);
    let started = match request {
        Ok(request) => stack.finish_start(request, options.immediacy, false),
        Err(status) => {
            // One that has ended already may have been freed.
            let is_live = || group.outstanding().any(|other| other == collective);
            if is_live()
                && collective.stage.get() == Stage::Blocked
                && collective.plan.get().is_none()
            {
                failure::end_group(&group, collective.key.get(), status);
            }
            if is_live() {
                failure::fail(collective, status);
            }
            group.note_refusal();
            Started::refused(status)
        }
    };
    let mut counters = group.counters.borrow_mut();
    counters.operations_started += 1;
    counters.operations_immediate +=
        u64::from(matches!(started, Started::Finished(end) if end.status == Status::OK));
    started
}

fn enqueue<P: Platform>(collective: Ref<Collective<P>>) {
    let group = collective.group;
    let is_due = |discovery: &Ref<Collective<P>>| {
        collective.plan.get().is_none() && discovery.stage.get() == Stage::Ready
    };
    for next in group.discovery.collective.get().filter(is_due).into_iter().chain([collective]) {
        number(&next);
        if group.barrier.get().is_none() {
            executor::launch(next);
        } else {
            next.stage.set(Stage::Blocked);
            group.blocked.push(next);
        }
    }
}
