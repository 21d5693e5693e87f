//! The budget for data that no receive has asked for.
//!
//! A peer may hold a multiple of what is still free, so one that floods leaves room for the others.
//! Past one multiple it is told to offer its tagged messages instead, so that a later tag can still
//! be matched. Past a larger one its lanes wait.
//!
//! That paces a sender by its receiver. But the receiver may be waiting for what lies behind those
//! messages, and UCX would go on buffering. So the budget doubles when a sender stands still, and
//! the waits before all doublings add up to less than a second.
//!
//! On a board an offer takes as much as a short message, so lanes simply wait while memory is out.
#![allow(unsafe_code)]

mod throttle;

use core::cell::Cell;
use core::ptr::NonNull;

pub(crate) use throttle::{Throttle, holds_back, on_throttle};

use super::message::{Marks, TO_FETCH};
use super::peer::THROTTLED;
use super::{Handled, Message, Operation, Peer, Platform, Request, Settings, Stack, rndv, tag, tx};
use crate::base::List;
use crate::base::peek::{At, Peek, field};
use crate::conn::State;
use crate::request::Flags;
use crate::wire::Header;
use crate::{Callback, Handle, Immediacy, Millis, Options, RawBytes, Ref, Report, Result, log};

/// The multiples of the free budget at which a peer is released, throttled and stopped. For a lone
/// sender they are 2/3, 3/4 and 15/16 of the budget.
const RELEASE: usize = 2;
const THROTTLE: usize = 3;
const STOP: usize = 15;
/// Any peer may hold this fraction of the budget, however much the others do.
const GUARANTEED: usize = 4096;
/// Throttled peers are looked at whenever this fraction of the budget has been freed.
const RELIEF_STEP: usize = 1024;
/// The most offers that one progress call fetches.
const MOST_FETCHES: usize = 1024;

const REVIEW_EVERY: Millis = 25;
/// How long senders may stand still before the first doubling and the second. Later waits halve.
const FIRST_WAIT: Millis = 700;
const SECOND_WAIT: Millis = 48;
/// A shorter pause is only the receiver's pace, and does not count toward a wait.
const SHORTEST_STALL: Millis = 100;
/// A program that waits for another message is taken to need it first, if it would take this long
/// to receive what the sender has here.
const SLOWEST_DRAIN: Millis = 10_000;

/// A peer's part in the budget.
pub(crate) struct Account<P: Platform> {
    charged: Cell<usize>,
    /// The bytes of its messages that were received or offered since the last review.
    moved: Cell<usize>,
    /// For how long it has stood still.
    stalled: Cell<Millis>,
    /// Whether a frame has had to wait since the last review.
    was_refused: Cell<bool>,
    /// Whether it was told to hold back.
    is_throttled: Cell<bool>,
    /// Its messages that are offers only for that reason, oldest first.
    to_fetch: List<Message<P>, TO_FETCH>,
}

impl<P: Platform> Account<P> {
    pub fn new() -> Self {
        let (charged, moved, stalled, was_refused, is_throttled) = Default::default();
        Account { charged, moved, stalled, was_refused, is_throttled, to_fetch: List::new() }
    }

    #[inline]
    pub fn charged(&self) -> usize {
        self.charged.get()
    }

    pub fn remove_from_fetches(&self, message: Ref<Message<P>>) {
        self.to_fetch.remove(message);
    }

    #[inline]
    pub fn charge(&self, size: usize) {
        self.charged.set(self.charged.get() + size);
    }

    #[inline]
    pub fn refund(&self, size: usize) {
        self.charged.set(self.charged.get() - size);
        self.moved.set(self.moved.get().wrapping_add(size));
    }
}

pub(crate) struct Budget<P: Platform> {
    bytes: Cell<usize>,
    throttled: List<Peer<P>, THROTTLED>,
    relief_due: Cell<bool>,
    has_missed_probe: Cell<bool>,
    has_logged_limit: Cell<bool>,
    /// The bytes freed since the throttled peers were last looked at.
    freed: Cell<usize>,
    /// When the last review was, while a sender waits.
    reviewed_at: Cell<Option<Millis>>,
    /// What is left of the wait before the next doubling, and the wait after that.
    wait: Cell<Millis>,
    next_wait: Cell<Millis>,
}

impl<P: Platform> Budget<P> {
    pub fn new(settings: &Settings) -> Self {
        Budget {
            bytes: Cell::new(settings.unexpected_budget.min(settings.unexpected_limit)),
            throttled: List::new(),
            relief_due: Cell::new(false),
            has_missed_probe: Cell::new(false),
            has_logged_limit: Cell::new(false),
            freed: Cell::new(0),
            reviewed_at: Cell::new(None),
            wait: Cell::new(FIRST_WAIT),
            next_wait: Cell::new(SECOND_WAIT),
        }
    }

    pub fn is_relief_due(&self) -> bool {
        self.relief_due.get()
    }

    #[inline]
    pub fn note_missed_probe(&self) {
        self.has_missed_probe.set(true);
    }

    pub fn inspect_bytes(budget: At<Self>, memory: &impl Peek) -> usize {
        field!(budget, Self, bytes).get(memory)
    }

    fn next_review(&self, last: Millis) -> Millis {
        last + self.wait.get().clamp(1, REVIEW_EVERY)
    }
}

/// How much may still arrive before a sender can be held back.
pub(super) fn room<P: Platform>(stack: &Stack<P>) -> usize {
    (stack.budget.bytes.get() / (THROTTLE + 1) * THROTTLE).saturating_sub(stack.messages.charged())
}

/// Whether a peer, with `more` bytes, would hold more than this multiple of what is free.
#[inline]
fn exceeds<P: Platform>(peer: &Peer<P>, more: usize, multiple: usize) -> bool {
    let (stack, own) = (peer.stack, peer.account.charged().saturating_add(more));
    let bytes = stack.budget.bytes.get();
    let free = bytes.saturating_sub(stack.messages.charged()).saturating_sub(more);
    own / multiple > free && own > bytes / GUARANTEED
}

/// A block for `room` bytes from `peer`, unless its frame has to wait.
#[inline]
pub(crate) fn admit<P: Platform>(peer: Ref<Peer<P>>, room: usize) -> Option<Ref<Message<P>>> {
    let stack = peer.stack;
    let is_tight = P::FLOW_CONTROL && stack.messages.charged() > stack.budget.bytes.get() / 2;
    if is_tight && !admits_when_tight(peer) {
        return None;
    }
    let message = stack.messages.take(room, size_of::<u64>()).ok()?;
    stack.messages.charge(&message, peer);
    Some(message)
}

#[cold]
fn admits_when_tight<P: Platform>(peer: Ref<Peer<P>>) -> bool {
    // A lane that has ended holds little, and the news of its end lies behind that.
    let has_ended = || peer.session.lanes().any(|lane| lane.state() == State::Failed);
    if !peer.is_alive() || !exceeds(&peer, 0, THROTTLE) {
        return true;
    }
    throttle(peer);
    if !exceeds(&peer, 0, STOP) || has_ended() {
        return true;
    }
    peer.account.was_refused.set(true);
    watch(&peer.stack);
    false
}

fn throttle<P: Platform>(peer: Ref<Peer<P>>) {
    peer.stack.budget.throttled.include(peer);
    if !peer.account.is_throttled.get() && peer.stack.reserve_internal().is_ok() {
        peer.account.is_throttled.set(true);
        tx::notify(peer, Header::Throttle { on: true });
    }
}

/// The peer will send nothing more.
pub(crate) fn forget<P: Platform>(peer: Ref<Peer<P>>) {
    if P::FLOW_CONTROL {
        peer.stack.budget.throttled.remove(peer);
    }
}

/// A sender waits, so reviews must run.
fn watch<P: Platform>(stack: &Stack<P>) {
    if stack.budget.reviewed_at.get().is_none() {
        let now = stack.platform.now();
        stack.budget.reviewed_at.set(Some(now));
        stack.alarm_by(stack.budget.next_review(now));
    }
}

/// An offer has come in place of an eager message.
pub(super) fn note_auto_fetch<P: Platform>(peer: Ref<Peer<P>>, message: Ref<Message<P>>) {
    let account = &peer.account;
    account.moved.set(account.moved.get().wrapping_add(message.length()));
    let has_room = account.to_fetch.is_empty() && !exceeds(&peer, 0, THROTTLE);
    if peer.is_alive() && !(has_room && fetch(&peer.stack, message).is_ok()) {
        account.to_fetch.push(message);
        throttle(peer);
        watch(&peer.stack);
    }
}

/// A sender that is closing asks for its data to be taken, if there is room, or to hear that it is not.
pub(crate) fn on_fetch_rts<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    may_buffer: bool,
) -> Handled {
    let is_fetched = P::FLOW_CONTROL
        && may_buffer
        && rndv::find_unmatched(peer, send).is_some_and(|message| {
            !exceeds(&peer, message.length(), THROTTLE) && fetch(&peer.stack, message).is_ok()
        });
    if !is_fetched {
        tx::notify(peer, Header::Unmatched { send });
    }
    Handled::Done
}

/// A receive has matched a message that is being fetched. Its data may lie behind frames that wait
/// for room, so it must not count against them.
pub(super) fn note_matched<P: Platform>(stack: &Stack<P>, message: &Message<P>) {
    if let Some(body) = message.body.get() {
        stack.messages.discharge(&body);
    }
}

#[inline]
pub(super) fn note_freed<P: Platform>(stack: &Stack<P>, size: usize) {
    let budget = &stack.budget;
    if budget.throttled.is_empty() {
        return;
    }
    budget.freed.set(budget.freed.get() + size);
    if budget.freed.get() > budget.bytes.get() / RELIEF_STEP {
        budget.relief_due.set(true);
        stack.defer_work();
    }
}

/// Fetches held offers as far as there is room, and releases the peers that have none left.
pub(crate) fn relieve_if_due<P: Platform>(stack: &Stack<P>) {
    if !P::FLOW_CONTROL || !stack.budget.relief_due.take() {
        return;
    }
    let budget = &stack.budget;
    budget.freed.set(0);
    budget.throttled.rotate();
    let mut fetches = 0;
    for peer in budget.throttled.iter() {
        let account = &peer.account;
        while let Some(message) = account.to_fetch.first()
            && !exceeds(&peer, 0, THROTTLE)
            && fetch(stack, message).is_ok()
        {
            fetches += 1;
            if fetches == MOST_FETCHES {
                return budget.relief_due.set(true);
            }
        }
        if account.to_fetch.is_empty()
            && !exceeds(&peer, 0, RELEASE)
            && stack.reserve_internal().is_ok()
        {
            budget.throttled.remove(peer);
            note_stall_over(budget, account.stalled.take());
            if account.is_throttled.take() {
                tx::notify(peer, Header::Throttle { on: false });
            }
        }
    }
}

fn note_stall_over<P: Platform>(budget: &Budget<P>, length: Millis) {
    if length >= SHORTEST_STALL {
        budget.wait.set(budget.wait.get().saturating_sub(length).max(1));
    }
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    if !P::FLOW_CONTROL {
        return;
    }
    let budget = &stack.budget;
    let Some(last) = budget.reviewed_at.get() else { return };
    if now < budget.next_review(last) {
        return stack.alarm_by(budget.next_review(last));
    }
    budget.reviewed_at.set(None);
    // While this side does not call progress, its senders would stand still on UCX too.
    if review(stack, (now - last).min(SHORTEST_STALL)) {
        watch(stack);
    }
    budget.relief_due.set(true);
    stack.defer_work();
}

/// Finds out who has stood still for the last `elapsed`. Returns whether any sender still waits.
fn review<P: Platform>(stack: &Stack<P>, elapsed: Millis) -> bool {
    let budget = &stack.budget;
    let awaits_other = budget.has_missed_probe.take() || !stack.posted.is_empty();
    let (mut any_waits, mut longest_over, mut longest) = (false, 0, (0, 0));
    for peer in budget.throttled.iter() {
        let account = &peer.account;
        let waits = account.was_refused.take() || !account.to_fetch.is_empty();
        let trickle = account.charged() / (SLOWEST_DRAIN / elapsed.max(1)) as usize;
        let stands_still = account.moved.take() <= if awaits_other { trickle } else { 0 };
        // Offers that have room wait only for their turn to be fetched.
        if waits && stands_still && exceeds(&peer, 0, THROTTLE) {
            account.stalled.set(account.stalled.get() + elapsed);
            longest = longest.max((account.stalled.get(), peer.id));
        } else {
            longest_over = longest_over.max(account.stalled.take());
        }
        any_waits |= waits;
    }
    note_stall_over(budget, longest_over);
    if longest.0 >= budget.wait.get() {
        grow(stack, longest.1);
    }
    any_waits
}

fn grow<P: Platform>(stack: &Stack<P>, sender: u64) {
    let (budget, charged) = (&stack.budget, stack.messages.charged());
    let doubled = budget.bytes.get().max(charged).saturating_mul(2);
    let bytes = doubled.min(stack.settings.unexpected_limit);
    budget.throttled.iter().for_each(|peer| peer.account.stalled.set(0));
    if bytes > budget.bytes.get() {
        log!(
            stack,
            Warn,
            "worker {sender:#x} stood still behind {charged} bytes of unexpected messages, so \
             their budget grows to {bytes}; set FERROLANE_UNEXPECTED_BUDGET to start higher, or \
             FERROLANE_UNEXPECTED_LIMIT to cap it"
        );
        budget.bytes.set(bytes);
        budget.wait.set(budget.next_wait.replace((budget.next_wait.get() / 2).max(1)));
    } else if !budget.has_logged_limit.replace(true) {
        log!(
            stack,
            Warn,
            "worker {sender:#x} waits, because {charged} bytes of unexpected messages have reached \
             their limit; receive some, or raise FERROLANE_UNEXPECTED_LIMIT"
        );
        budget.wait.set(FIRST_WAIT);
    }
}

/// Turns an offer into the eager message that it could have been.
fn fetch<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>) -> Result {
    let Some((peer, rts)) = message.rts.get() else { return Ok(()) };
    stack.requests.reserve_id()?;
    stack.reserve_internal()?;
    let body = stack.messages.take(message.length(), size_of::<u64>())?;
    stack.messages.charge(&body, peer);
    message.body.set(Some(body));
    let mut options = Options::DETACHED;
    let user_data = message.as_raw().as_ptr().cast();
    // SAFETY: a message that is `ARRIVING` is not freed.
    unsafe {
        options.set_callback(Callback { run: fetched::<P>, target: core::ptr::null(), user_data })
    };
    // SAFETY: the body is read and freed with its message, which is `ARRIVING` until the receive ends.
    let buffer = unsafe { body.as_buffer(message.length()) };
    let request = stack.begin(Operation::Waiting, buffer, &options)?;
    request.raise(Flags::PREFETCH);
    request.length.set(message.length());
    rndv::unlist_rts(message);
    message.rts.set(None);
    message.mark(Marks::ARRIVING, true);
    rndv::accept(peer, request, rts, (rts.length == 0).then_some(RawBytes::EMPTY));
    Peer::release(peer);
    stack.finish_start(request, Immediacy::Never, false);
    Ok(())
}

/// The message for which `fetch` has started this request, if it has.
pub(super) fn fetched_by<P: Platform>(request: &Request<P>) -> Option<Ref<Message<P>>> {
    let callback = request.callback().filter(|_| request.has(Flags::PREFETCH))?;
    // SAFETY: `fetch` stored the message there, which stays until that callback has run.
    NonNull::new(callback.user_data.cast()).map(|message| unsafe { Ref::from_slot(message) })
}

unsafe fn fetched<P: Platform>(_: &Callback, handle: Handle, report: &Report) {
    // SAFETY: the handle is that of the request whose callback this is.
    let request = unsafe { Request::<P>::from_handle(handle) };
    if let Some(message) = fetched_by(&request) {
        tag::arrived(&request.home(), message, report.status);
    }
}
