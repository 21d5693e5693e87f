//! A peer: another worker, with the session that all endpoints to it share.
//!
//! ```text
//! Alive --drain--> Draining --its lanes have delivered all, or time is up--> Failed
//! ```
//!
//! A peer that has failed is never revived. A new endpoint to that worker starts a new session.
//!
//! The session has failover if either side asks for it, at any time: that side dials lanes with
//! failover, and both ends then retire the others.

pub(crate) mod deadline;
pub(crate) mod lanes;
mod silence;
pub(crate) mod stall;
mod table;

use core::cell::{Cell, RefCell};

pub use lanes::{Origin, attach, lane_event, unreachable};
pub use silence::{call_overdue, dial_overdue, has_error_handling, overdue, session_of};
pub(crate) use table::PeerTable;

use self::deadline::Deadline;
use super::endpoint::{Channels, Endpoint, ErrorMode};
use super::flow::{Account, Throttle};
use super::{Platform, Request, Stack, cancel, eager, loss, rdma, rma, rndv};
use crate::base::peek::{At, field};
use crate::base::{Hook, Hooked, HostOnly, IS_HOST, List};
use crate::conn::{Event, Session, TxQueue};
use crate::request::OUTSTANDING;
use crate::wire::{Header, SessionIds};
use crate::{Ref, Status};

/// The hook for the list of all peers.
const KNOWN: usize = 0;
/// The hook for the list of peers with something to send.
const SCHEDULED: usize = 1;
/// The hook for the list of peers with a deadline, and once they have failed, of those to free.
const PENDING: usize = 2;
/// The hook for the list of throttled peers, and once they have failed, of those to report.
pub(crate) const THROTTLED: usize = 3;
const HOOKS: usize = 3 + IS_HOST as usize;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Alive,
    /// Nothing more is sent. It fails with this status once its lanes have delivered what they hold.
    Draining(Status),
    Failed(Status),
}

/// Each public field is a part with private state.
// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Peer<P: Platform> {
    pub(crate) stack: Ref<Stack<P>>,
    pub(crate) session: Session<Stack<P>>,
    pub(crate) tx: TxQueue<Endpoint<P>, Request<P>>,
    health: Cell<Health>,
    pub(crate) eager: eager::PeerState<P>,
    pub(crate) account: HostOnly<Account<P>>,
    pub(crate) throttle: Throttle,
    hooks: [Hook<Self>; HOOKS],
    /// The other worker's id.
    pub(crate) id: u64,
    pub(crate) endpoints: Channels<P>,
    /// Receives that wait for this peer, and sends that have no endpoint.
    pub(crate) outstanding: List<Request<P>, OUTSTANDING>,
    pub(crate) rndv: rndv::PeerState<P>,
    pub(crate) rma: rma::PeerState,
    pub(crate) cancel: HostOnly<cancel::PeerState>,
    pub(crate) loss: HostOnly<loss::PeerState>,

    /// This side's id for the session, and the other side's once it is known.
    session_id: u64,
    remote_session_id: Cell<u64>,
    /// A placeholder has none.
    route: RefCell<Option<P::Route>>,
    is_dialling: Cell<bool>,
    /// Whether either side has asked for failover.
    wants_failover: Cell<bool>,
    /// Whether this side has reached it for anything but an endpoint that handles errors.
    rides_out_silence: Cell<bool>,
    /// Whether it has said that all its endpoints to this worker handle errors.
    remote_fails_fast: Cell<bool>,
    has_logged_shortage: Cell<bool>,
    deadline: Deadline,
    /// How many messages and group members name it.
    retained: Cell<usize>,
}

impl<P: Platform> Hooked for Peer<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Peer<P> {
    fn new(stack: &Stack<P>, id: u64) -> Self {
        Peer {
            stack: stack.as_ref(),
            session: Session::new(),
            tx: TxQueue::new(),
            health: Cell::new(Health::Alive),
            eager: eager::PeerState::new(),
            account: HostOnly::new(Account::new),
            throttle: Throttle::new(),
            hooks: [const { Hook::new() }; HOOKS],
            id,
            endpoints: Channels::new(stack.settings.source),
            outstanding: List::new(),
            rndv: rndv::PeerState::new(stack.settings.source),
            rma: rma::PeerState::default(),
            cancel: HostOnly::default(),
            loss: HostOnly::default(),
            session_id: stack.platform.random() | 1,
            remote_session_id: Cell::new(0),
            route: RefCell::new(None),
            is_dialling: Cell::new(false),
            wants_failover: Cell::new(false),
            rides_out_silence: Cell::new(false),
            remote_fails_fast: Cell::new(false),
            has_logged_shortage: Cell::new(false),
            deadline: Deadline::default(),
            retained: Cell::new(0),
        }
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.health.get() == Health::Alive
    }

    pub(crate) fn failure(&self) -> Option<Status> {
        if let Health::Failed(status) = self.health.get() { Some(status) } else { None }
    }

    /// Whether the peer is this worker itself.
    pub(crate) fn is_own_worker(&self) -> bool {
        self.id == self.stack.settings.id
    }

    /// Whether it only stands in for the server of a client whose listener has not answered.
    pub(crate) fn is_placeholder(&self) -> bool {
        P::DIALS && self.route.borrow().is_none()
    }

    pub(crate) fn route(&self) -> Option<P::Route> {
        self.route.borrow().clone()
    }

    pub(crate) fn session_id(&self) -> u64 {
        self.session_id
    }

    #[inline]
    pub(crate) fn wants_failover(&self) -> bool {
        P::FAILOVER && self.wants_failover.get()
    }

    /// The request with this id. A peer reaches only those that are its business.
    pub(crate) fn find_request(&self, id: u64) -> Option<Ref<Request<P>>> {
        let is_ours = |peer: Ref<Self>| core::ptr::eq(&*peer, self);
        self.stack.requests.find(id).filter(|request| request.peer().is_some_and(is_ours))
    }

    fn dial(&self, path: Option<u64>) {
        let ids = SessionIds {
            failover: self.wants_failover.get(),
            fails_fast: !self.rides_out_silence.get(),
            session: self.session_id,
            known: self.remote_session_id.get(),
        };
        if let Some(route) = self.route.borrow().as_ref() {
            self.stack.platform.dial(route, ids, path);
        }
    }

    /// Dials what a new user of the session lacks: any lanes at all, or lanes with failover.
    pub(crate) fn connect(&self, mode: ErrorMode) {
        if !P::DIALS {
            return;
        }
        if !mode.handles_errors {
            self.rides_out_silence.set(true);
        }
        let is_new_wish = P::FAILOVER && mode.failover && !self.wants_failover.replace(true);
        let is_first = self.session.has_no_lanes() && !self.is_dialling.replace(true);
        // A local lane fails only with its peer.
        let is_local = || self.session.caps().is_some_and(|caps| caps.is_local);
        if is_first || (is_new_wish && !is_local()) {
            self.dial(None);
        }
    }

    /// Sends the session's own frames, if any are due.
    #[inline]
    pub(crate) fn send_control(&self) {
        let greeting = || {
            let fails_fast = P::DIALS && silence::of_endpoints(self) == Some(false);
            Header::Greet { session: self.session_id, fails_fast }
        };
        while self.session.has_control_due()
            && let Some(retired) = self.session.send_control(greeting, rdma::needs_lane)
        {
            lanes::discard(retired, Event::Close);
        }
    }

    /// Has progress send what the peer has waiting.
    #[inline]
    pub(crate) fn schedule(peer: Ref<Self>) {
        peer.tx.set_stuck(false);
        if !peer.hook(SCHEDULED).is_linked() {
            peer.stack.peers.schedule(peer);
            peer.stack.defer_work();
        }
    }

    /// Keeps the peer's memory until `release`, even if it fails.
    pub(crate) fn retain(&self) {
        self.retained.set(self.retained.get() + 1);
    }

    pub(crate) fn release(peer: Ref<Self>) {
        peer.retained.set(peer.retained.get() - 1);
        Self::collect_if_unused(peer);
    }

    fn is_unused(&self) -> bool {
        self.retained.get() == 0
            && (!P::FLOW_CONTROL || self.account.charged() == 0)
            && self.endpoints.is_empty()
            && self.session.has_no_lanes()
    }

    #[inline]
    pub(crate) fn collect_if_unused(peer: Ref<Self>) {
        if peer.failure().is_some() && peer.is_unused() {
            peer.stack.peers.collect_later(peer);
        }
    }

    fn hooks_at(peer: At<Self>) -> At<[Hook<Self>; HOOKS]> {
        field!(peer, Self, hooks)
    }
}
