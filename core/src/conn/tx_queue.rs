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
    /// Whichever did not take the last turn is asked first, also in a later progress call.
    /// Otherwise scarce room would always go to the same side.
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

#[cfg(test)]
mod tests {
    use core::cell::Cell;
    use std::collections::VecDeque;
    use std::vec::Vec;

    use super::{ALLOWANCE, MESSAGE_COST, MOST_REPLIES, TxQueue};
    use crate::base::testing::{Item, for_seeds, item};

    type Queue = TxQueue<Item<usize>, Item<usize>>;

    #[test]
    fn endpoints_take_turns_and_parked_ones_rejoin_in_order() {
        for_seeds(10, |below| {
            let (queue, endpoints) = (Queue::new(), (0..6).map(item).collect::<Vec<_>>());
            let (mut ready, mut parked) = (VecDeque::new(), VecDeque::new());
            for _ in 0..2000 {
                let number = below(endpoints.len());
                match below(8) {
                    0..3 if !ready.contains(&number) && !parked.contains(&number) => {
                        queue.add_endpoint(endpoints[number]);
                        ready.push_back(number);
                    }
                    3 => {
                        queue.remove_endpoint(endpoints[number]);
                        ready.retain(|&other| other != number);
                        parked.retain(|&other| other != number);
                    }
                    4 if !ready.is_empty() => {
                        queue.park(queue.next_endpoint().unwrap());
                        parked.extend(ready.pop_front());
                    }
                    5 if below(3) == 0 => {
                        assert_eq!(queue.unpark_all(), !parked.is_empty());
                        ready.append(&mut parked);
                    }
                    _ => {
                        queue.end_turn();
                        ready.rotate_left(ready.len().min(1));
                    }
                }
                assert_eq!(queue.next_endpoint().map(|it| it.0), ready.front().copied());
                assert_eq!(queue.is_empty(), ready.is_empty());
            }
        });
    }

    #[test]
    fn transfers_and_endpoints_alternate_even_if_room_comes_a_frame_at_a_time() {
        const ENDPOINTS: usize = 0;
        let (queue, transfers) = (Queue::new(), [item(1), item(2)]);
        // Returns who took the turn.
        let turn = |has_room: bool, has_messages: bool| {
            let taker = Cell::new(ENDPOINTS);
            let transfer = |transfer: crate::Ref<Item<usize>>| {
                taker.set(transfer.0);
                has_room
            };
            queue.offer_turn(transfer, || has_room && has_messages).then(|| taker.get())
        };
        for transfer in transfers {
            queue.add_transfer(transfer);
        }
        for taker in [ENDPOINTS, 1, ENDPOINTS, 1] {
            assert_eq!([turn(false, true), turn(true, true)], [None, Some(taker)]);
        }
        queue.remove_transfer(transfers[0]);
        assert_eq!([turn(true, false), turn(true, false)], [Some(2); 2]);
    }

    #[test]
    fn a_short_send_overtakes_no_endpoint_that_waits_for_room() {
        let (queue, endpoint) = (Queue::new(), item(0));
        assert!(!queue.admits_short(0));
        queue.set_short_limit(100);
        assert!(queue.admits_short(99) && !queue.admits_short(100));
        queue.add_endpoint(endpoint);
        assert!(!queue.admits_short(0));
        queue.park(endpoint);
        assert!(queue.admits_short(0));
    }

    #[test]
    fn only_a_progress_call_renews_the_allowance() {
        let queue = Queue::new();
        for ticks in [1, 2] {
            assert!(queue.admits_request(ticks, 1000) && !queue.is_burst());
            let more = (0..ALLOWANCE).take_while(|_| queue.admits_request(ticks, 1000)).count();
            assert_eq!(1 + more, ALLOWANCE / (1000 + MESSAGE_COST));
            assert!(queue.is_burst());
        }
        assert!(queue.admits_request(3, usize::MAX));
    }

    #[test]
    fn replies_keep_their_order_and_are_bounded() {
        let queue = Queue::new();
        for number in 0..MOST_REPLIES as usize {
            assert!(queue.can_reply());
            queue.add_reply(item(number));
        }
        assert!(!queue.can_reply());
        queue.remove_reply(queue.next_reply().unwrap());
        assert!(queue.can_reply() && queue.replies().map(|it| it.0).eq(1..MOST_REPLIES as usize));
    }
}
