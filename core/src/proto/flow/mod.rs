//! Flow control: the receiver's budget for unexpected data.
//!
//! A peer may use a multiple of what is still free, so one that floods leaves room for the others.
//! Past `THROTTLE` it is told to send an RTS for each tagged message, so that a later tag can still
//! be matched. The receiver fetches their data as room comes free. Past `STOP` its frames stay in
//! the link.
//!
//! The program may be waiting for a message behind those, and UCX would go on buffering. So the
//! budget doubles when a sender stalls; `growth` says when.
//!
//! Without `FLOW_CONTROL`, frames just stay in the link while memory is out. On firmware an RTS
//! takes as much room as a short message, so a throttle would gain nothing.
#![allow(unsafe_code)]

mod growth;
mod throttle;

use core::cell::Cell;
use core::ptr::NonNull;

pub(crate) use throttle::{Throttle, forces_rndv, on_throttle};

use self::growth::{Growth, SHORTEST_STALL};
use super::message::{Marks, TO_FETCH};
use super::peer::THROTTLED;
use super::{Handled, Message, Operation, Peer, Platform, Request, Settings, Stack, rndv, tag, tx};
use crate::base::List;
use crate::base::peek::{At, Peek, field};
use crate::conn::State;
use crate::request::Flags;
use crate::wire::Header;
use crate::{Callback, Handle, Immediacy, Millis, Options, RawBytes, Ref, Report, Result, log};

/// The multiples of the free budget at which a peer is unthrottled, throttled and stopped. For a
/// lone sender they are 2/3, 3/4 and 15/16 of the budget.
const UNTHROTTLE: usize = 2;
const THROTTLE: usize = 3;
const STOP: usize = 15;
/// Any peer may use this fraction of the budget, however much the others do.
const GUARANTEED: usize = 4096;
/// `unthrottle_if_due` runs whenever this fraction of the budget has been freed.
const UNTHROTTLE_STEP: usize = 1024;
/// The most RTSs whose data one progress call starts to fetch.
const MOST_FETCHES: usize = 1024;

/// A sender also counts as stalled if the program waits for another message, and would take this
/// long to receive the sender's unexpected data at its present rate.
const SLOWEST_DRAIN: Millis = 10_000;

/// A peer's use of the budget.
pub(crate) struct Account<P: Platform> {
    charged: Cell<usize>,
    /// The bytes that were freed, or announced by a throttled RTS, since the last stall check.
    moved: Cell<usize>,
    /// For how long the peer has been stalled.
    stalled: Cell<Millis>,
    /// Whether a frame was left in the link since the last stall check.
    was_refused: Cell<bool>,
    /// Whether the peer was sent `Throttle { on: true }`.
    is_throttled: Cell<bool>,
    /// The RTSs that the peer sent only because of the throttle, oldest first.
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
    unthrottle_due: Cell<bool>,
    has_missed_probe: Cell<bool>,
    has_logged_limit: Cell<bool>,
    /// The bytes freed since `unthrottle_if_due` last ran.
    freed: Cell<usize>,
    /// The time of the last stall check, while any sender waits.
    checked_at: Cell<Option<Millis>>,
    growth: Growth,
}

impl<P: Platform> Budget<P> {
    pub fn new(settings: &Settings) -> Self {
        Budget {
            bytes: Cell::new(settings.unexpected_budget.min(settings.unexpected_limit)),
            throttled: List::new(),
            unthrottle_due: Cell::new(false),
            has_missed_probe: Cell::new(false),
            has_logged_limit: Cell::new(false),
            freed: Cell::new(0),
            checked_at: Cell::new(None),
            growth: Growth::new(),
        }
    }

    pub fn is_unthrottle_due(&self) -> bool {
        self.unthrottle_due.get()
    }

    #[inline]
    pub fn note_missed_probe(&self) {
        self.has_missed_probe.set(true);
    }

    pub fn inspect_bytes(budget: At<Self>, memory: &impl Peek) -> usize {
        field!(budget, Self, bytes).get(memory)
    }
}

/// How much unexpected data may still arrive before a sender is throttled.
pub(super) fn room<P: Platform>(stack: &Stack<P>) -> usize {
    (stack.budget.bytes.get() / (THROTTLE + 1) * THROTTLE).saturating_sub(stack.messages.charged())
}

/// Whether a peer, with `more` bytes, would hold more than this multiple of what is free.
#[inline]
fn exceeds<P: Platform>(peer: &Peer<P>, more: usize, multiple: usize) -> bool {
    let (stack, own) = (peer.stack, peer.account.charged().saturating_add(more));
    let bytes = stack.budget.bytes.get();
    is_over_share(own, stack.messages.charged().saturating_add(more), bytes, multiple)
}

/// `exceeds`, for a peer that uses `own` of the `total` unexpected bytes.
#[inline]
fn is_over_share(own: usize, total: usize, budget: usize, multiple: usize) -> bool {
    own / multiple > budget.saturating_sub(total) && own > budget / GUARANTEED
}

/// A block for `room` bytes of unexpected data from `peer`, or `None` if the frame must wait.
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
    // A failed lane has few frames left, and its end is seen only after they have been read.
    let has_ended = || peer.session.lanes().any(|lane| lane.state() == State::Failed);
    if !peer.is_alive() || !exceeds(&peer, 0, THROTTLE) {
        return true;
    }
    throttle(peer);
    if !exceeds(&peer, 0, STOP) || has_ended() {
        return true;
    }
    peer.account.was_refused.set(true);
    start_stall_checks(&peer.stack);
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

/// Starts the stall checks, unless they are running.
fn start_stall_checks<P: Platform>(stack: &Stack<P>) {
    if stack.budget.checked_at.get().is_none() {
        let now = stack.platform.now();
        stack.budget.checked_at.set(Some(now));
        stack.alarm_by(stack.budget.growth.next_check(now));
    }
}

/// A throttled sender's RTS has arrived in place of an eager message, and no receive has matched
/// it.
pub(super) fn note_auto_fetch<P: Platform>(peer: Ref<Peer<P>>, message: Ref<Message<P>>) {
    let account = &peer.account;
    account.moved.set(account.moved.get().wrapping_add(message.length()));
    let has_room = account.to_fetch.is_empty() && !exceeds(&peer, 0, THROTTLE);
    if peer.is_alive() && !(has_room && fetch(&peer.stack, message).is_ok()) {
        account.to_fetch.push(message);
        throttle(peer);
        start_stall_checks(&peer.stack);
    }
}

/// A sender that is closing its endpoint asks for an unmatched RTS to be fetched. If that is not
/// allowed or there is no room, it is sent `Unmatched`.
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

/// A receive has matched a message that is being fetched. Its data may be queued behind frames that
/// wait for room, so it stops counting against the budget.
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
    if budget.freed.get() > budget.bytes.get() / UNTHROTTLE_STEP {
        budget.unthrottle_due.set(true);
        stack.defer_work();
    }
}

/// Fetches throttled RTSs as far as there is room, and unthrottles the peers that have none left.
pub(crate) fn unthrottle_if_due<P: Platform>(stack: &Stack<P>) {
    if !P::FLOW_CONTROL || !stack.budget.unthrottle_due.take() {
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
                return budget.unthrottle_due.set(true);
            }
        }
        if account.to_fetch.is_empty()
            && !exceeds(&peer, 0, UNTHROTTLE)
            && stack.reserve_internal().is_ok()
        {
            budget.throttled.remove(peer);
            budget.growth.note_stall_over(account.stalled.take());
            if account.is_throttled.take() {
                tx::notify(peer, Header::Throttle { on: false });
            }
        }
    }
}

pub(crate) fn on_alarm<P: Platform>(stack: &Stack<P>, now: Millis) {
    if !P::FLOW_CONTROL {
        return;
    }
    let budget = &stack.budget;
    let Some(last) = budget.checked_at.get() else { return };
    if now < budget.growth.next_check(last) {
        return stack.alarm_by(budget.growth.next_check(last));
    }
    budget.checked_at.set(None);
    // Time without progress calls does not count: senders would stall on UCX too.
    if check_stalls(stack, (now - last).min(SHORTEST_STALL)) {
        start_stall_checks(stack);
    }
    budget.unthrottle_due.set(true);
    stack.defer_work();
}

/// Finds the senders that were stalled for the last `elapsed`, and grows the budget if that is due.
/// Returns whether any sender still waits.
fn check_stalls<P: Platform>(stack: &Stack<P>, elapsed: Millis) -> bool {
    let budget = &stack.budget;
    let awaits_other = budget.has_missed_probe.take() || !stack.posted.is_empty();
    let (mut any_waits, mut longest_over, mut longest) = (false, 0, (0, 0));
    for peer in budget.throttled.iter() {
        let account = &peer.account;
        let waits = account.was_refused.take() || !account.to_fetch.is_empty();
        let trickle = account.charged() / (SLOWEST_DRAIN / elapsed.max(1)) as usize;
        let is_stalled = account.moved.take() <= if awaits_other { trickle } else { 0 };
        // A peer below its threshold is not stalled: its RTSs only wait for their turn.
        if waits && is_stalled && exceeds(&peer, 0, THROTTLE) {
            account.stalled.set(account.stalled.get() + elapsed);
            longest = longest.max((account.stalled.get(), peer.id));
        } else {
            longest_over = longest_over.max(account.stalled.take());
        }
        any_waits |= waits;
    }
    budget.growth.note_stall_over(longest_over);
    if budget.growth.is_due(longest.0) {
        grow(stack, longest.1);
    }
    any_waits
}

fn grow<P: Platform>(stack: &Stack<P>, sender: u64) {
    let (budget, charged) = (&stack.budget, stack.messages.charged());
    let doubled = budget.bytes.get().max(charged).saturating_mul(2);
    let bytes = doubled.min(stack.settings.unexpected_limit);
    for peer in budget.throttled.iter() {
        peer.account.stalled.set(0);
    }
    if bytes > budget.bytes.get() {
        log!(
            stack,
            Warn,
            "worker {sender:#x} stood still behind {charged} bytes of unexpected messages, so \
             their budget grows to {bytes}; set FERROLANE_UNEXPECTED_BUDGET to start higher, or \
             FERROLANE_UNEXPECTED_LIMIT to cap it"
        );
        budget.bytes.set(bytes);
        budget.growth.note_doubled();
    } else if !budget.has_logged_limit.replace(true) {
        log!(
            stack,
            Warn,
            "worker {sender:#x} waits, because {charged} bytes of unexpected messages have reached \
             their limit; receive some, or raise FERROLANE_UNEXPECTED_LIMIT"
        );
        budget.growth.note_limit();
    }
}

/// Starts to receive an RTS's data into a block, as if the message had been sent eagerly.
fn fetch<P: Platform>(stack: &Stack<P>, message: Ref<Message<P>>) -> Result {
    let Some((peer, rts)) = message.rts.get() else {
        debug_assert!(false, "a message without an RTS is listed to be fetched");
        return Ok(());
    };
    stack.requests.reserve_id()?;
    stack.reserve_internal()?;
    let body = stack.messages.take(message.length(), size_of::<u64>())?;
    stack.messages.charge(&body, peer);
    message.body.set(Some(body));
    let mut options = Options::DETACHED;
    let user_data = message.as_raw().as_ptr().cast();
    // SAFETY: the callback needs the message, which is `ARRIVING` until then, and so not freed.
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
    if !request.has(Flags::PREFETCH) {
        return None;
    }
    let callback = request.callback()?;
    // SAFETY: `fetch` stored the message there, which stays until that callback has run.
    NonNull::new(callback.user_data.cast()).map(|message| unsafe { Ref::from_slot(message) })
}

/// # Safety
/// It runs as the callback of a request that `fetch` has started.
unsafe fn fetched<P: Platform>(_: &Callback, handle: Handle, report: &Report) {
    // SAFETY: the handle is that of the request whose callback this is.
    let request = unsafe { Request::<P>::from_handle(handle) };
    if let Some(message) = fetched_by(&request) {
        tag::arrived(&request.home(), message, report.status);
    }
}

#[cfg(test)]
mod tests {
    use super::{GUARANTEED, STOP, THROTTLE, UNTHROTTLE, is_over_share};

    const BUDGET: usize = 48 << 20;

    #[test]
    fn a_lone_sender_meets_the_thresholds_at_their_fractions() {
        for (multiple, mebibytes) in [(UNTHROTTLE, 32), (THROTTLE, 36), (STOP, 45)] {
            let at = mebibytes << 20;
            assert!(!is_over_share(at, at, BUDGET, multiple));
            assert!(is_over_share(at + 1, at + 1, BUDGET, multiple));
        }
    }

    #[test]
    fn a_full_budget_leaves_each_peer_its_guarantee() {
        assert!(!is_over_share(BUDGET / GUARANTEED, 2 * BUDGET, BUDGET, STOP));
        assert!(is_over_share(BUDGET / GUARANTEED + 1, 2 * BUDGET, BUDGET, STOP));
    }
}
