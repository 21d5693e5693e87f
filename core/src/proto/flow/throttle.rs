//! The sender's side of flow control: a throttled sender sends an RTS in place of an eager message.
//!
//! The throttle may be stale, and the receiver may have stopped calling progress. So whenever the
//! last such RTS has been answered, a quota of messages still leaves eagerly.

use core::cell::Cell;

use crate::Ref;
use crate::base::HostOnly;
use crate::base::peek::{At, Peek, field};
use crate::conn::MESSAGE_COST;
use crate::proto::{Handled, Peer, Platform, tx};

/// The most that a throttled sender may send eagerly between two RTSs.
const QUOTA: usize = 256 << 10;

pub(crate) struct Throttle {
    is_on: Cell<bool>,
    quota: HostOnly<Cell<usize>>,
    /// The request id of the send whose end renews the quota. Zero, the first value, is no request.
    last_rts: HostOnly<Cell<Option<u64>>>,
}

impl Throttle {
    pub fn new() -> Self {
        let last_rts = HostOnly::new(|| Cell::new(Some(0)));
        Throttle { is_on: Cell::new(false), quota: HostOnly::default(), last_rts }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.get()
    }

    pub fn note_rts(&self, send: u64) {
        self.last_rts.set(Some(send));
    }

    pub fn note_eager(&self, length: usize) {
        if self.is_on() {
            self.quota.set(self.quota.get().saturating_sub(length + MESSAGE_COST));
        }
    }

    pub fn inspect(throttle: At<Self>, memory: &impl Peek) -> bool {
        field!(throttle, Self, is_on).get(memory)
    }
}

/// Whether the throttle turns a tagged message of this length into a rendezvous.
#[inline]
pub(crate) fn forces_rndv<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    let (throttle, stack) = (&peer.throttle, peer.stack);
    if !P::FLOW_CONTROL || !throttle.is_on() {
        return throttle.is_on();
    }
    if let Some(send) = throttle.last_rts.get() {
        if stack.requests.find(send).is_some() {
            return true;
        }
        throttle.last_rts.set(None);
        throttle.quota.set(QUOTA.min(stack.settings.unexpected_budget / 64));
    }
    throttle.quota.get() < length.saturating_add(MESSAGE_COST)
}

pub(crate) fn on_throttle<P: Platform>(peer: Ref<Peer<P>>, is_on: bool) -> Handled {
    peer.throttle.is_on.set(is_on);
    tx::update_short_limit(&peer);
    Handled::Done
}

#[cfg(test)]
mod tests {
    use super::{MESSAGE_COST, Throttle};

    #[test]
    fn only_throttled_messages_use_up_the_quota() {
        let throttle = Throttle::new();
        throttle.quota.set(100 + 2 * MESSAGE_COST);
        throttle.note_eager(100);
        throttle.is_on.set(true);
        throttle.note_eager(100);
        assert_eq!(throttle.quota.get(), MESSAGE_COST);
        throttle.note_eager(100);
        assert_eq!(throttle.quota.get(), 0);
    }
}
