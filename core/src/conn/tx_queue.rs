//! What waits to be sent to one peer, and whose turn it is.
//!
//! Replies go first. Then endpoints take turns, a message each, with a frame of a large transfer
//! in between. The queue stores endpoints `E` and requests `R` without looking into them.

use core::cell::Cell;

use crate::base::{Hooked, List, Ref};
use crate::link::Caps;
use crate::request::QUEUED;

/// The hook of an endpoint for the lists here.
const TURN_HOOK: usize = 1;
/// Roughly what an unexpected message takes at the receiver besides its payload.
pub(crate) const MESSAGE_COST: usize = 256;
/// A sender learns of a throttle only in progress, so it may send just this much between two calls.
const ALLOWANCE: usize = 4 << 20;
/// A peer that keeps to its limit of reads never has this many replies waiting.
const MOST_REPLIES: u32 = 64 * Caps::MAX_READS;

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub(crate) struct TxQueue<E, R> {
    /// Shorter payloads may go in one frame, without a request. Zero sends all through the queue.
    short_limit: Cell<usize>,
    allowance: Cell<usize>,
    ready: List<E, TURN_HOOK>,
    /// Endpoints whose next operation waits for something other than room.
    parked: List<E, TURN_HOOK>,
    replies: List<R, QUEUED>,
    transfers: List<R, QUEUED>,
    reply_count: Cell<u32>,
    /// The worker's count of progress calls when the allowance was renewed.
    renewed_at: Cell<u32>,
    is_transfers_turn: Cell<bool>,
    is_burst: Cell<bool>,
    is_stuck: Cell<bool>,
}

impl<E: Hooked, R: Hooked> TxQueue<E, R> {
    pub fn new() -> Self {
        TxQueue {
            short_limit: Cell::new(0),
            allowance: Cell::new(ALLOWANCE),
            ready: List::new(),
            parked: List::new(),
            replies: List::new(),
            transfers: List::new(),
            reply_count: Cell::new(0),
            renewed_at: Cell::new(0),
            is_transfers_turn: Cell::new(false),
            is_burst: Cell::new(false),
            is_stuck: Cell::new(false),
        }
    }

    pub fn set_short_limit(&self, limit: usize) {
        self.short_limit.set(limit);
    }

    /// Whether a frame with this much payload may leave now, ahead of no endpoint that waits.
    #[inline(always)]
    pub fn admits_short(&self, length: usize) -> bool {
        length < self.short_limit.get() && self.ready.is_empty() && self.spend(length)
    }

    /// Whether a request may send before the next progress call. `ticks` counts those calls.
    pub fn admits_request(&self, ticks: u32, length: usize) -> bool {
        self.is_burst.set(self.renewed_at.replace(ticks) == ticks);
        if !self.is_burst.get() {
            self.allowance.set(ALLOWANCE);
        }
        self.spend(length.min(ALLOWANCE / 4))
    }

    #[inline(always)]
    fn spend(&self, length: usize) -> bool {
        let Some(left) = self.allowance.get().checked_sub(length + MESSAGE_COST) else {
            return false;
        };
        self.allowance.set(left);
        true
    }

    /// Whether the last request followed another with no progress call between them.
    pub fn is_burst(&self) -> bool {
        self.is_burst.get()
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.transfers.is_empty() && self.replies.is_empty()
    }

    /// Whether the last try to send ended for lack of room, and nothing has changed since.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck.get()
    }

    #[inline]
    pub fn set_stuck(&self, is_stuck: bool) {
        self.is_stuck.set(is_stuck);
    }

    // Endpoints

    pub fn add_endpoint(&self, endpoint: Ref<E>) {
        self.ready.push(endpoint);
    }

    /// The endpoint whose turn it is.
    #[inline]
    pub fn next_endpoint(&self) -> Option<Ref<E>> {
        self.ready.first()
    }

    pub fn end_turn(&self) {
        self.ready.rotate();
    }

    pub fn remove_endpoint(&self, endpoint: Ref<E>) {
        // Unlinking an item is the same for both lists, and each mends its own head.
        let list = if self.parked.first() == Some(endpoint) { &self.parked } else { &self.ready };
        list.remove(endpoint);
    }

    /// Takes an endpoint out of the turns until `unpark_all`.
    pub fn park(&self, endpoint: Ref<E>) {
        self.ready.remove(endpoint);
        self.parked.push(endpoint);
    }

    /// Returns whether any endpoint was parked.
    pub fn unpark_all(&self) -> bool {
        let had_any = !self.parked.is_empty();
        while let Some(endpoint) = self.parked.pop() {
            self.ready.push(endpoint);
        }
        had_any
    }

    // Replies

    pub fn can_reply(&self) -> bool {
        self.reply_count.get() < MOST_REPLIES
    }

    pub fn add_reply(&self, reply: Ref<R>) {
        self.replies.push(reply);
        self.reply_count.set(self.reply_count.get() + 1);
    }

    pub fn remove_reply(&self, reply: Ref<R>) {
        self.replies.remove(reply);
        self.reply_count.set(self.reply_count.get() - 1);
    }

    #[inline]
    pub fn next_reply(&self) -> Option<Ref<R>> {
        self.replies.first()
    }

    pub fn replies(&self) -> impl Iterator<Item = Ref<R>> {
        self.replies.iter()
    }

    // Transfers

    pub fn add_transfer(&self, transfer: Ref<R>) {
        self.transfers.push(transfer);
    }

    pub fn remove_transfer(&self, transfer: Ref<R>) {
        self.transfers.remove(transfer);
    }

    /// Offers a turn to the oldest transfer and to the endpoints, until one of them takes it.
    ///
    /// Whichever did not take the last turn is asked first, also in a later progress call. Otherwise
    /// scarce room would always go to the same side.
    #[inline]
    pub fn offer_turn(
        &self,
        transfer: impl Fn(Ref<R>) -> bool,
        endpoints: impl Fn() -> bool,
    ) -> bool {
        let transfers_first = self.is_transfers_turn.get() && !self.transfers.is_empty();
        for is_transfer in [transfers_first, !transfers_first] {
            let is_taken = if is_transfer {
                self.transfers.first().is_some_and(&transfer)
            } else {
                endpoints()
            };
            if is_taken {
                self.is_transfers_turn.set(!is_transfer);
                return true;
            }
        }
        false
    }
}
