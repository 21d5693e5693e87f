//! The budget for data that no receive has asked for.
//!
//! At three quarters, senders are told to offer their messages instead, so that a later tag can
//! still be matched. At the full budget their lanes wait. A worker that then frees nothing for ten
//! seconds may be waiting for those very senders, so the budget doubles.
//!
//! On a board an offer takes as much as a short message, so lanes simply wait while memory is out.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use super::{rendezvous, tag};
use crate::memory::Ref;
use crate::message::Marks;
use crate::peer::{Peer, outbox};
use crate::request::{Callback, Handle, Ledger, Operation, Report, Request};
use crate::wire::Header;
use crate::{Immediacy, Message, Millis, Options, Platform, Result, Settings, Worker, log};

const STUCK_AFTER: Millis = 10_000;

pub(crate) struct Budget {
    pub bytes: Cell<usize>,
    /// When to look again, while anyone is held back.
    review_at: Cell<Option<Millis>>,
    freed_since: Cell<bool>,
    relief_due: Cell<bool>,
}

impl Budget {
    pub fn new(settings: &Settings) -> Budget {
        Budget {
            bytes: Cell::new(settings.unexpected_budget.min(settings.unexpected_limit)),
            review_at: Cell::new(None),
            freed_since: Cell::new(false),
            relief_due: Cell::new(false),
        }
    }

    pub fn is_relief_due(&self) -> bool {
        self.relief_due.get()
    }

    fn throttle_mark(&self) -> usize {
        self.bytes.get() / 4 * 3
    }
}

/// How much may still arrive before senders are held back.
pub(super) fn room<P: Platform>(worker: &Worker<P>) -> usize {
    worker.budget.throttle_mark().saturating_sub(worker.blocks.charged())
}

/// A block for `room` bytes from `peer`, unless its frame has to wait.
#[inline]
pub(crate) fn admit<P: Platform>(peer: Ref<Peer<P>>, room: usize) -> Option<Ref<Message<P>>> {
    let worker = peer.worker;
    let charged = worker.blocks.charged();
    if !P::IS_BOARD && charged > worker.budget.throttle_mark() {
        throttle(peer);
        if charged >= worker.budget.bytes.get() {
            return None;
        }
    }
    let message = worker.blocks.take(room, size_of::<u64>()).ok()?;
    worker.blocks.charge(&message);
    Some(message)
}

#[cold]
fn throttle<P: Platform>(peer: Ref<Peer<P>>) {
    if !peer.is_throttled.get() && Ledger::reserve_own(peer.worker).is_ok() {
        peer.is_throttled.set(true);
        outbox::notify(peer, Header::Throttle { on: true });
    }
    watch(&peer.worker);
}

fn watch<P: Platform>(worker: &Worker<P>) {
    if worker.budget.review_at.get().is_none() {
        let at = worker.platform.now() + STUCK_AFTER;
        worker.budget.review_at.set(Some(at));
        worker.budget.freed_since.set(false);
        worker.alarm_by(at);
    }
}

pub(super) fn note_held<P: Platform>(worker: Ref<Worker<P>>, message: Ref<Message<P>>) {
    message.mark(Marks::HELD, true);
    if worker.blocks.charged() > worker.budget.bytes.get() / 2 || fetch(worker, message).is_err() {
        watch(&worker);
    }
}

/// Frees a message that may have been admitted.
#[inline]
pub(crate) fn give<P: Platform>(worker: &Worker<P>, message: Ref<Message<P>>) {
    let budget = &worker.budget;
    let awaited = !P::IS_BOARD && budget.review_at.get().is_some() && message.has(Marks::CHARGED);
    worker.blocks.give(message);
    if awaited {
        budget.freed_since.set(true);
        if worker.blocks.charged() <= budget.bytes.get() / 2 {
            budget.relief_due.set(true);
            worker.call_for_chores();
        }
    }
}

pub(crate) fn relieve_if_due<P: Platform>(worker: Ref<Worker<P>>) {
    if P::IS_BOARD || !worker.budget.relief_due.take() {
        return;
    }
    worker.budget.review_at.set(None);
    let has_room = || worker.blocks.charged() <= worker.budget.throttle_mark();
    let mut held = worker.unexpected.iter().filter(|message| message.has(Marks::HELD));
    if !held.all(|message| has_room() && fetch(worker, message).is_ok()) {
        return watch(&worker);
    }
    for peer in worker.peers.all.iter().filter(|peer| peer.is_throttled.take()) {
        outbox::notify(peer, Header::Throttle { on: false });
    }
}

pub(crate) fn on_alarm<P: Platform>(worker: Ref<Worker<P>>, now: Millis) {
    let budget = &worker.budget;
    match budget.review_at.get().filter(|_| !P::IS_BOARD) {
        None => return,
        Some(at) if now < at => return worker.alarm_by(at),
        Some(_) => budget.review_at.set(None),
    }
    let doubled = budget.bytes.get().saturating_mul(2).min(worker.settings.unexpected_limit);
    if budget.freed_since.get() || doubled == budget.bytes.get() {
        return watch(&worker);
    }
    log!(
        worker,
        Warn,
        "{} bytes of unexpected messages have waited 10 s for a receive, so their budget grows to \
         {doubled}; set FERROLANE_UNEXPECTED_BUDGET to start higher, or \
         FERROLANE_UNEXPECTED_LIMIT to cap it",
        worker.blocks.charged()
    );
    budget.bytes.set(doubled);
    budget.relief_due.set(true);
    relieve_if_due(worker);
}

/// Turns a held offer into the eager message that it would have been.
fn fetch<P: Platform>(worker: Ref<Worker<P>>, message: Ref<Message<P>>) -> Result {
    let Some((peer, offer)) = message.offer.get() else { return Ok(()) };
    worker.requests.reserve_name()?;
    Ledger::reserve_own(worker)?;
    let body = worker.blocks.take(message.length(), size_of::<u64>())?;
    worker.blocks.charge(&body);
    message.body.set(Some(body));
    let mut options = Options::DETACHED;
    let user_data = message.as_raw().as_ptr().cast();
    // SAFETY: a message that is `ARRIVING` is not freed.
    unsafe {
        options.set_callback(Callback { run: fetched::<P>, target: core::ptr::null(), user_data })
    };
    let request = Ledger::begin(worker, Operation::Waiting, body.lend(), &options)?;
    request.length.set(message.length());
    message.offer.set(None);
    message.mark(Marks::HELD, false);
    message.mark(Marks::ARRIVING, true);
    rendezvous::accept(peer, request, offer, (offer.length == 0).then_some(&[]));
    Peer::let_go(peer);
    worker.requests.settle(request, Immediacy::Never, false);
    Ok(())
}

unsafe fn fetched<P: Platform>(callback: &Callback, handle: Handle, report: &Report) {
    // SAFETY: the handle is that of the request of `fetch`, which stored its message.
    let (request, message) = unsafe {
        let message = NonNull::new_unchecked(callback.user_data.cast());
        (Request::<P>::from_handle(handle), Ref::from_raw(message))
    };
    tag::arrived(request.worker(), message, report.status);
}
