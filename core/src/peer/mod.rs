//! A peer: another worker, with the lanes to it that all endpoints to it share.
//!
//! The session has failover if either side asks for it, at any time: that side dials lanes with
//! failover, and both ends then retire the others.
//! A peer that has failed is never revived. A new endpoint to that worker starts a new session.

pub(crate) mod deadline;
pub(crate) mod directory;
pub(crate) mod lanes;
pub(crate) mod outbox;
pub(crate) mod patience;
pub(crate) mod replay;
pub(crate) mod session;

use core::cell::{Cell, RefCell};

pub use lanes::{Origin, attach, lane_event, unreachable};
pub use patience::{call_overdue, dial_overdue, is_watched, overdue, session_of};

use self::outbox::Outbox;
use self::session::Session;
use crate::endpoint::OF_PEER;
use crate::memory::{Hook, Hooked, List, Map, Ref};
use crate::platform::UnusedOnBoards;
use crate::protocol::budget::Account;
use crate::protocol::eager::Assembly;
use crate::protocol::pace::Pace;
use crate::request::OPEN;
use crate::wire::Call;
use crate::{Endpoint, Message, Millis, Platform, Request, Status, Worker};

/// The hook for the worker's list of all peers.
pub(crate) const KNOWN: usize = 0;
/// The hook for the worker's list of peers with something to send.
pub(crate) const SCHEDULED: usize = 1;
/// The hook for the list of peers with a deadline, and once they have failed, of those to free.
pub(crate) const PENDING: usize = 2;
/// The hook for the list of peers that have used up their share of the budget.
pub(crate) const THROTTLED: usize = 3;
const HOOKS: usize = 3 + cfg!(not(target_os = "none")) as usize;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    Alive,
    /// It will fail with this status once its lanes have delivered what they received.
    Doomed(Status),
    Failed(Status),
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub(crate) struct Peer<P: Platform> {
    pub worker: Ref<Worker<P>>,
    pub assembly: Cell<Assembly<P>>,
    /// Whether it has had a lane with failover. From then on, no other lane takes traffic.
    pub failover: Cell<bool>,
    pub health: Cell<Health>,
    pub session: Session<P>,
    pub outbox: Outbox<P>,
    pub account: UnusedOnBoards<Account<P>>,
    pub hooks: [Hook<Self>; HOOKS],
    /// The other worker's id.
    pub id: u64,
    /// This side's name for the session, and the other side's once it is known.
    pub name: u64,
    pub their_name: Cell<u64>,
    pub route: RefCell<Option<P::Route>>,
    pub dialling: Cell<bool>,
    /// Whether either side has asked for failover.
    pub wants_failover: Cell<bool>,
    /// Whether this side has reached it for anything but an endpoint that handles errors.
    pub wants_patience: Cell<bool>,
    /// Whether its worker has said that it ends.
    pub has_left: Cell<bool>,
    /// Whether it has said that all its endpoints to this worker handle errors.
    pub is_impatient: Cell<bool>,
    pub deadline: Cell<Option<Millis>>,
    /// When it lost its last lane, or was doomed.
    pub troubled_since: UnusedOnBoards<Cell<Millis>>,
    /// The count of received frames when the deadline was set.
    pub received_by_then: Cell<u64>,
    /// Whether nothing had arrived by the last deadline.
    pub was_quiet: Cell<bool>,
    pub endpoints: List<Endpoint<P>, OF_PEER>,
    pub channels: Map<Ref<Endpoint<P>>>,
    /// How many endpoints the caller has made to this address.
    pub created: Cell<u64>,
    /// The highest channel whose stream has data, and waits for the caller to make its endpoint.
    pub last_early_stream: UnusedOnBoards<Cell<u64>>,
    /// Receives that wait for this peer, and sends that have outlasted their endpoint.
    pub open: List<Request<P>, OPEN>,
    /// Its tagged offers that no receive has taken, by the serial number of their send.
    pub offers: UnusedOnBoards<Map<Ref<Message<P>>>>,
    /// Whether a request that waits for it may have been cancelled.
    pub has_cancelled: Cell<bool>,
    /// Whether the caller closed its last endpoint to it by force.
    pub is_given_up: Cell<bool>,
    /// Whether the log has said that data from it was lost, and that some found no memory.
    pub has_logged_loss: Cell<bool>,
    pub has_logged_shortage: Cell<bool>,
    /// The ways of its large messages.
    pub pace: Pace,
    /// Whether a put or get on its memory has fallen back to messages, which rules out the tray.
    pub shuns_tray: Cell<bool>,
    /// The channel whose last refused write was reported, until the next flush.
    pub last_fault: Cell<u64>,
    /// Rises when offers to it are withdrawn. It is never zero.
    pub epoch: Cell<u32>,
    /// Names the last direct copy from it, on whichever lane.
    pub ticket: Cell<u16>,
    /// Whether a buffer was ever lent to its adapter.
    pub has_borrowed: Cell<bool>,
    /// Offers that name this peer.
    holds: Cell<usize>,
}

impl<P: Platform> Hooked for Peer<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Peer<P> {
    fn new(worker: Ref<Worker<P>>, id: u64) -> Self {
        Peer {
            session: Session::new(),
            outbox: Outbox::new(),
            failover: Cell::new(false),
            health: Cell::new(Health::Alive),
            worker,
            account: UnusedOnBoards::new(Account::new),
            hooks: [const { Hook::new() }; HOOKS],
            id,
            name: worker.platform.random() | 1,
            their_name: Cell::new(0),
            route: RefCell::new(None),
            dialling: Cell::new(false),
            wants_failover: Cell::new(false),
            wants_patience: Cell::new(false),
            has_left: Cell::new(false),
            is_impatient: Cell::new(false),
            deadline: Cell::new(None),
            troubled_since: UnusedOnBoards::new(Cell::default),
            received_by_then: Cell::new(0),
            was_quiet: Cell::new(false),
            endpoints: List::new(),
            channels: Map::new(worker.settings.source),
            created: Cell::new(0),
            last_early_stream: UnusedOnBoards::new(Cell::default),
            open: List::new(),
            offers: UnusedOnBoards::new(|| Map::new(worker.settings.source)),
            has_cancelled: Cell::new(false),
            is_given_up: Cell::new(false),
            has_logged_loss: Cell::new(false),
            has_logged_shortage: Cell::new(false),
            pace: Pace::default(),
            shuns_tray: Cell::new(false),
            assembly: Cell::new(Assembly::Idle),
            last_fault: Cell::new(0),
            epoch: Cell::new(1),
            ticket: Cell::new(0),
            has_borrowed: Cell::new(false),
            holds: Cell::new(0),
        }
    }

    #[inline(always)]
    pub fn has_failover(&self) -> bool {
        !P::IS_BOARD && self.failover.get()
    }

    pub fn is_alive(&self) -> bool {
        self.health.get() == Health::Alive
    }

    /// Whether more fragments of a message are to come.
    #[inline]
    pub fn is_assembling(&self) -> bool {
        !matches!(self.assembly.get(), Assembly::Idle)
    }

    /// Whether stream data waits for an endpoint that the program has yet to make.
    pub fn has_early_stream(&self) -> bool {
        self.last_early_stream.get() > self.created.get()
    }

    pub fn failure(&self) -> Option<Status> {
        if let Health::Failed(status) = self.health.get() { Some(status) } else { None }
    }

    pub fn dial(&self, path: Option<u64>) {
        let call = Call {
            failover: self.wants_failover.get(),
            is_impatient: !self.wants_patience.get(),
            session: self.name,
            known: self.their_name.get(),
        };
        if let Some(route) = self.route.borrow().as_ref() {
            self.worker.platform.dial(route, call, path);
        }
    }

    /// Dials what is missing: any lanes at all, or lanes with `failover`.
    pub fn reach(&self, failover: bool) {
        let is_new_wish = !P::IS_BOARD && failover && !self.wants_failover.replace(true);
        let is_first = self.session.lanes.is_empty() && !self.dialling.replace(true);
        // A local lane fails only with its peer.
        let is_local = || self.session.carrier().is_some_and(|lane| lane.profile.local);
        if is_first || is_new_wish && !is_local() {
            self.dial(None);
        }
    }

    /// Has progress send what the peer has waiting.
    #[inline]
    pub fn schedule(peer: Ref<Self>) {
        peer.outbox.stuck.set(false);
        if !peer.hook(SCHEDULED).is_linked() {
            peer.worker.peers.scheduled.push(peer);
            peer.worker.call_for_chores();
        }
    }

    pub fn hold(&self) {
        self.holds.set(self.holds.get() + 1);
    }

    pub fn let_go(peer: Ref<Self>) {
        peer.holds.set(peer.holds.get() - 1);
        Self::collect_if_unused(peer);
    }

    pub fn is_unused(&self) -> bool {
        self.holds.get() == 0
            && (P::IS_BOARD || self.account.charged() == 0)
            && self.endpoints.is_empty()
            && self.session.lanes.is_empty()
    }

    #[inline]
    pub fn collect_if_unused(peer: Ref<Self>) {
        if peer.failure().is_some() && peer.is_unused() {
            peer.worker.peers.call_for_collection(peer);
        }
    }
}
