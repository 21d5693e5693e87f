//! Runs a plan as far as it can go, and again whenever a send or a receive has ended.
#![allow(unsafe_code)]

use core::ffi::{c_int, c_uint};
use core::ptr::NonNull;

use super::operation::{Collective, Stage};
use super::query::{self, Wait};
use super::{Group, Span, Step, failure, receive, send};
use crate::proto::{Operation, Owner, Peer};
use crate::request::Flags;
use crate::{
    Buffer, Callback, Handle, Immediacy, Options, Platform, Ref, Report, Request, Result, Status,
};

/// A send or a receive that could not end at once.
pub(super) struct Transfer<P: Platform> {
    pub request: Ref<Request<P>>,
    pub member: u32,
    pub is_send: bool,
    pub wait: Wait,
}

impl<P: Platform> Clone for Transfer<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Transfer<P> {}

#[inline(always)]
fn list_running<P: Platform>(collective: Ref<Collective<P>>) {
    collective.stage.set(Stage::Running);
    collective.group.running.push(collective);
    if collective.description.is_barrier {
        collective.group.barrier.set(Some(collective));
    }
}

pub(super) fn launch<P: Platform>(collective: Ref<Collective<P>>) {
    list_running(collective);
    if collective.plan.get().is_none() || collective.group.may_be_aborted.get() {
        failure::before_launch(&collective);
    }
    advance(collective);
}

/// Lists a collective as running, after its first steps have been `run`.
#[inline(always)]
pub(super) fn adopt<P: Platform>(collective: Ref<Collective<P>>) {
    list_running(collective);
    conclude(collective);
}

#[inline(always)]
pub(super) fn advance<P: Platform>(collective: Ref<Collective<P>>) {
    if !collective.is_advancing.get() {
        run(collective);
        conclude(collective);
    }
}

#[inline(always)]
fn conclude<P: Platform>(collective: Ref<Collective<P>>) {
    if collective.failure.get().is_error()
        && collective.stage.replace(Stage::Failing) != Stage::Failing
    {
        failure::abort(&collective);
    }
    // A plan ends with a wait, so nothing is open only at its end or after a failure.
    if collective.open.get() == 0 {
        collective.group.running.remove(collective);
        finish(collective);
    }
}

/// Takes steps until one has to wait. Returns whether the plan has succeeded.
#[inline(always)]
pub(super) fn run<P: Platform>(collective: Ref<Collective<P>>) -> bool {
    collective.is_advancing.set(true);
    let mut steps = collective.steps_left().iter();
    let has_succeeded = loop {
        match steps.next() {
            _ if collective.failure.get().is_error() => break false,
            None => break true,
            Some(Step::Wait) if collective.open.get() > 0 => break false,
            Some(Step::Wait) => collective.begun.set(0),
            Some(step) => {
                if let Err(status) = take(collective, step) {
                    collective.failure.set(status);
                    break false;
                }
            }
        }
        collective.cursor.set(collective.cursor.get() + 1);
    };
    collective.is_advancing.set(false);
    has_succeeded
}

#[inline(always)]
fn take<P: Platform>(collective: Ref<Collective<P>>, step: &Step) -> Result {
    let start = |span: &Span| collective.start_of(span);
    match step {
        Step::Send { member, from } => return send::start(collective, *member, from),
        Step::Receive { member, into } => return receive::start(collective, *member, into),
        // SAFETY: planners keep both spans within the buffers that `Collective::create` requires
        // and the scratch, and `copy_to` allows them to overlap.
        Step::Copy { from, into } => unsafe { start(from).copy_to(start(into), from.length) },
        Step::Reduce { from, into } => reduce(&collective, start(from), start(into), from.length),
        Step::Wait => {}
    }
    Ok(())
}

#[inline(never)]
fn reduce<P: Platform>(collective: &Collective<P>, from: *mut u8, into: *mut u8, length: usize) {
    let (group, description) = (collective.group, &collective.description);
    let Some(reducer) = group.reducer else {
        debug_assert!(false, "a group without a reducer has planned a reduction");
        return;
    };
    let (element, mut done) = (description.shape.element, 0);
    while done < length {
        // MPI libraries pass the count on as an `int`.
        let count = ((length - done) / element).min(c_int::MAX as usize);
        let places = [from.wrapping_add(done), into.wrapping_add(done)];
        let handles = [description.operator, description.datatype];
        // SAFETY: `Collective::create` requires a reducer for these handles, and planners keep both
        // places within their buffers.
        unsafe { group.stack.callouts.reduce(reducer, handles, places, count as c_uint) };
        done += count * element;
    }
}

/// Ends a collective that is on no list.
#[inline(always)]
pub(super) fn finish<P: Platform>(collective: Ref<Collective<P>>) {
    let (group, status) = (collective.group, collective.failure.get());
    collective.begun.set(0);
    collective.stage.set(Stage::Ready);
    match collective.request.take() {
        Some(request) if request.callback().is_some() => {
            group.stack.complete_deferred(request, status)
        }
        Some(request) if status == Status::OK && !request.has(Flags::STARTING) => {
            group.stack.complete_fast(request)
        }
        Some(request) => group.stack.complete(request, status),
        None => {}
    }
    if group.discovery.collective.get() == Some(collective) {
        group.discovery.conclude(&group, collective, status);
    } else if !collective.is_kept.get() {
        Collective::retire(collective);
    }
    if group.barrier.get() == Some(collective) {
        group.barrier.set(None);
        if !group.blocked.is_empty() {
            release_blocked(&group);
        }
    }
}

/// Launches blocked collectives up to the next barrier. One that ends at once re-enters this
/// function, and the outer call then carries on.
#[inline(never)]
fn release_blocked<P: Platform>(group: &Group<P>) {
    if group.is_releasing.replace(true) {
        return;
    }
    while let Some(next) = group.blocked.first()
        && group.barrier.get().is_none()
    {
        group.blocked.remove(next);
        launch(next);
    }
    group.is_releasing.set(false);
}

/// A request that counts as open in this round until it ends.
#[inline(always)]
pub(super) fn begin_transfer<P: Platform>(
    collective: Ref<Collective<P>>,
    member: u32,
    peer: Ref<Peer<P>>,
    operation: Operation,
    buffer: Buffer,
) -> Result<Ref<Request<P>>> {
    let (stack, slot) = (collective.group.stack, collective.begun.get());
    let is_send = matches!(operation, Operation::GroupSend { .. });
    let mut options = Options::DETACHED;
    // SAFETY: a collective does not end while a transfer with a callback is open.
    unsafe {
        options.set_callback(Callback {
            run: transfer_ended::<P>,
            target: core::ptr::without_provenance(slot),
            user_data: collective.as_raw().as_ptr().cast(),
        })
    };
    let request = stack.begin(operation, buffer, &options)?;
    stack.finish_start(request, Immediacy::Allowed, false);
    request.tag.set(collective.key.get().0);
    request.length.set(buffer.length());
    request.owner.set(Owner::Peer(peer));
    collective.transfers.borrow_mut()[slot] =
        Some(Transfer { request, member, is_send, wait: Wait::New });
    query::schedule_check(&collective.group.groups);
    collective.begun.set(slot + 1);
    collective.open.set(collective.open.get() + 1);
    Ok(request)
}

/// # Safety
/// `begin_transfer` has made the callback.
unsafe fn transfer_ended<P: Platform>(callback: &Callback, _: Handle, report: &Report) {
    end_transfer::<P>(callback, report.status);
}

/// The fast path of `Stack::complete`, for a receive that is on no list and has no request id.
#[inline(always)]
pub(super) fn end_receive<P: Platform>(request: Ref<Request<P>>, status: Status) {
    let callback = request.callback();
    // SAFETY: it is an internal request, and the caller has taken it off its only list.
    unsafe { request.home().requests.recycle(request) };
    if let Some(callback) = callback {
        end_transfer::<P>(&callback, status);
    }
}

#[inline(always)]
fn owner<P: Platform>(callback: &Callback) -> Ref<Collective<P>> {
    // SAFETY: every callback here is from `begin_transfer`, which stored the collective.
    unsafe { Ref::from_slot(NonNull::new_unchecked(callback.user_data.cast())) }
}

/// The collective of a request from `begin_transfer`, unless that has cancelled the request.
#[inline(always)]
pub(super) fn collective_of<P: Platform>(request: &Request<P>) -> Option<Ref<Collective<P>>> {
    request.callback().as_ref().map(owner)
}

#[inline(always)]
fn end_transfer<P: Platform>(callback: &Callback, status: Status) {
    let collective = owner::<P>(callback);
    collective.transfers.borrow_mut()[callback.target.addr()] = None;
    collective.open.set(collective.open.get() - 1);
    if collective.failure.get() == Status::OK {
        collective.failure.set(status);
    }
    if collective.open.get() == 0 || status.is_error() {
        advance(collective);
    }
}
