//! The protocol stack of one worker: one of each part that the protocols share.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::am::Handler;
use super::endpoint::EndpointTable;
use super::flow::Budget;
use super::message::Messages;
use super::peer::PeerTable;
use super::{Lane, Message, Operation, Owner, Peer, Platform, Request, Settings};
use crate::base::callout::Callouts;
use crate::base::{HostOnly, Map, Millis, Ref};
use crate::conn::{ConnTypes, Poller, Timer};
use crate::matching::{Posted, Unexpected};
use crate::request::{RequestTable, RequestTypes};

/// No event tells a sleeping worker that memory is back, so it looks this often.
pub(crate) const RETRY_AFTER: Millis = 20;

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Stack<P: Platform> {
    pub(crate) callouts: Callouts,
    /// The count of progress calls, which wraps around.
    pub(crate) ticks: Cell<u32>,
    /// Whether progress has more to do than to poll.
    pub(crate) has_deferred_work: Cell<bool>,
    /// The count of `ucp_worker_fence` calls.
    pub(super) fences: Cell<u32>,
    pub(crate) poller: Poller<Self>,
    pub(crate) requests: RequestTable<Self>,
    pub(crate) alarm: Timer,
    pub(crate) posted: Posted<Request<P>>,
    pub(crate) unexpected: Unexpected<Message<P>>,
    pub(crate) handlers: Map<Handler<P>>,
    pub(crate) messages: Messages<P>,
    pub(crate) budget: HostOnly<Budget<P>>,
    pub(crate) endpoints: EndpointTable<P>,
    pub(crate) peers: PeerTable<P>,
    pub settings: Settings,
    pub platform: P,
}

impl<P: Platform> RequestTypes for Stack<P> {
    type Operation = Operation;
    type Owner = Owner<P>;
}

impl<P: Platform> ConnTypes for Stack<P> {
    type Link = P::Link;
    type Peer = Peer<P>;
    const FAILOVER: bool = P::FAILOVER;
}

impl<P: Platform> Stack<P> {
    /// # Safety
    /// The stack does not move once it has been used.
    #[inline(always)]
    pub(crate) unsafe fn new(platform: P, settings: Settings) -> Self {
        const { assert!((P::DIALS || !P::FAILOVER) && (P::FLOW_CONTROL || !P::TRACKS_LOSS)) };
        let source = settings.source;
        Stack {
            callouts: Callouts::default(),
            ticks: Cell::new(0),
            has_deferred_work: Cell::new(false),
            fences: Cell::new(0),
            alarm: Timer::default(),
            poller: Poller::new(),
            requests: RequestTable::new(source, settings.request_extension),
            posted: Posted::new(source),
            unexpected: Unexpected::new(source),
            handlers: Map::new(source),
            messages: Messages::new(
                platform.message_source().unwrap_or(source),
                settings.block_cache,
            ),
            budget: HostOnly::new(|| Budget::new(&settings)),
            endpoints: EndpointTable::new(source),
            peers: PeerTable::new(source),
            settings,
            platform,
        }
    }

    /// For the objects of this stack to point back at it.
    #[inline(always)]
    pub(crate) fn as_ref(&self) -> Ref<Self> {
        // SAFETY: `new` requires that the stack stays in place, and its objects end with it.
        unsafe { Ref::from_raw(self.into()) }
    }

    /// Has progress poll a lane whose link was armed.
    pub fn wake(&self, lane: Ref<Lane<P>>) {
        self.poller.wake(lane);
    }

    /// Has the next progress call, or the end of this one, run the deferred work.
    #[inline]
    pub(crate) fn defer_work(&self) {
        self.has_deferred_work.set(true);
        if !self.callouts.is_in_progress() {
            self.platform.wake_worker();
        }
    }

    pub(crate) fn alarm_by(&self, deadline: Millis) {
        if self.alarm.deadline().is_none_or(|alarm| deadline < alarm) {
            self.alarm.set(deadline);
            self.platform.set_alarm(deadline);
        }
    }

    /// Wakes a sleeping worker soon, to try again what found no memory.
    pub(crate) fn retry_soon(&self) {
        self.alarm_by(self.platform.now() + RETRY_AFTER);
    }

    /// Starts a timer, unless it is running.
    #[inline(always)]
    pub(crate) fn start_timer(&self, timer: &Timer, delay: Millis) {
        if timer.deadline().is_none() {
            self.set_timer(timer, self.platform.now() + delay);
        }
    }

    pub(crate) fn set_timer(&self, timer: &Timer, deadline: Millis) {
        timer.set(deadline);
        self.alarm_by(deadline);
    }

    /// To be asked on each alarm. It stops a timer that has expired, and renews the alarm otherwise.
    pub(crate) fn has_expired(&self, timer: &Timer, now: Millis) -> bool {
        match timer.deadline() {
            Some(deadline) if now < deadline => {
                self.alarm_by(deadline);
                false
            }
            _ => timer.stop(),
        }
    }
}
