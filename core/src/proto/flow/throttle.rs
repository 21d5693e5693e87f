//! The sender's side of flow control: a throttled sender sends an RTS in place of an eager message.
//!
//! The throttle may be out of date, and its receiver no longer calling progress. So whenever no such
//! RTS is open, a few messages still leave eagerly.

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
    /// The id of the send whose end renews the quota. At first it is that of no request.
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

/// Whether the throttle keeps a tagged message of this length from being eager.
#[inline]
pub(crate) fn holds_back<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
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
