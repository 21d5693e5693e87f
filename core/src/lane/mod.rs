//! A lane: one link to a peer, with its state and its place in the numbering of frames.
#![allow(unsafe_code)]

mod deliver;
pub(crate) mod poll;
pub(crate) mod stall;
mod state;

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;

pub use state::{Event, State};

use crate::Platform;
use crate::link::{Lent, Link, Profile};
use crate::memory::{Hook, Hooked, Ref};
use crate::peer::Peer;

/// The hook for the session's list of lanes.
pub(crate) const OF_PEER: usize = 0;
/// The hook for the worker's list of lanes that are polled.
pub(crate) const POLLED: usize = 1;
/// The hook for those to discard. It is their own, as a poll may be walking the other list.
pub(crate) const DISCARDED: usize = 2;

/// The most frames taken from one lane before the others get their turn.
const BATCH: u32 = 32;
/// Among several lanes, one gives a frame at a time until this many looks in a row have found one.
const SINGLE_FINDS: u8 = 3;

/// What both ends of a lane agree on.
#[derive(Clone, Copy, Debug)]
pub struct LaneId {
    /// Unique to the lane.
    pub token: u64,
    /// Equal for lanes that take the same way.
    pub path: u64,
}

/// The part of a `Bulk` frame that is still on its way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remainder {
    pub receive: u64,
    pub attempt: u64,
    pub offset: usize,
    pub missing: usize,
}

/// Why the next frame of a lane cannot simply be asked for.
#[derive(Clone, Copy)]
pub(crate) enum Backlog {
    /// It waits for memory, or for frames that come before it on another lane.
    Stalled(Lent),
    Partial(Remainder),
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Lane<P: Platform> {
    /// The number of the next numbered frame that arrives here.
    pub(crate) next_number: Cell<u64>,
    pub(crate) peer: Ref<Peer<P>>,
    pub(crate) empty_polls: Cell<u32>,
    /// How many empty polls pass before it rests. A broken lane has none, and ends at the first.
    pub(crate) patience: Cell<u32>,
    pub(crate) state: Cell<State>,
    /// How many looks in a row have found a frame, while other lanes were polled too.
    pub(crate) finds: Cell<u8>,
    pub(crate) sent_retire: Cell<bool>,
    pub(crate) heard_retire: Cell<bool>,
    /// Of two lanes on one path, both ends keep the one that the lower worker dialled.
    pub(crate) second_choice: bool,
    /// Whether its call asked for failover. Only then may its loss be survived.
    pub(crate) failover: bool,
    /// The frame that an active message's handler is reading. Nested progress must not release it.
    pinned: Cell<Option<NonNull<[u8]>>>,
    pub(crate) backlog: Cell<Option<Backlog>>,
    pub(crate) hooks: [Hook<Self>; 3],
    pub(crate) profile: Profile,
    link: UnsafeCell<Option<P::Link>>,
    pub(crate) id: LaneId,
    pub(crate) losses_named: Cell<usize>,
}

impl<P: Platform> Hooked for Lane<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Lane<P> {
    pub(crate) fn new(
        peer: Ref<Peer<P>>,
        link: P::Link,
        id: LaneId,
        second_choice: bool,
        failover: bool,
    ) -> Self {
        Lane {
            next_number: Cell::new(u64::MAX),
            peer,
            empty_polls: Cell::new(0),
            profile: *link.profile(),
            state: Cell::new(State::Connecting),
            backlog: Cell::new(None),
            pinned: Cell::new(None),
            finds: Cell::new(0),
            patience: Cell::new(link.profile().patience.max(1)),
            hooks: [const { Hook::new() }; 3],
            id,
            second_choice,
            failover,
            losses_named: Cell::new(0),
            sent_retire: Cell::new(false),
            heard_retire: Cell::new(false),
            link: UnsafeCell::new(Some(link)),
        }
    }

    pub fn state(&self) -> State {
        self.state.get()
    }

    /// The link may be dropped by the next outermost progress call, so it must not be kept.
    #[inline]
    pub fn link(&self) -> Option<&P::Link> {
        // SAFETY: only `drop_link` writes here.
        unsafe { &*self.link.get() }.as_ref()
    }

    /// # Safety
    /// Nothing has borrowed the link, or a frame of it.
    pub(crate) unsafe fn drop_link(&self) {
        self.backlog.set(None);
        // SAFETY: promised by the caller.
        drop(unsafe { &mut *self.link.get() }.take());
    }

    #[inline(always)]
    fn release(&self, link: &P::Link) {
        match self.pinned.get() {
            None => link.release(),
            Some(frame) => link.release_except(frame),
        }
    }

    /// Runs a handler that reads `frame` in place. No other frame is pinned.
    #[inline(always)]
    fn with_pinned<R>(&self, frame: &[u8], handle: impl FnOnce() -> R) -> R {
        debug_assert!(self.pinned.get().is_none());
        self.pinned.set(Some(frame.into()));
        let result = handle();
        self.pinned.set(None);
        result
    }

    /// Returns whether the state changed.
    pub(crate) fn handle(&self, event: Event) -> bool {
        let before = self.state.get();
        self.state.set(before.after(event));
        self.state.get() != before
    }

    /// The count of empty polls at which the link is next asked to rest.
    #[inline(always)]
    pub(crate) fn rest_after(&self) -> u32 {
        let patience = self.patience.get();
        patience << u32::from(self.empty_polls.get() > patience)
    }

    /// Counts a look that found a frame, and returns how many to take. A look behind a frame costs a
    /// cache miss, and what it finds has often come before its receive.
    #[inline(always)]
    fn next_share(&self) -> u32 {
        let finds = if self.empty_polls.get() > 0 { 0 } else { self.finds.get() };
        self.finds.set((finds + 1).min(SINGLE_FINDS));
        if finds < SINGLE_FINDS { 1 } else { BATCH }
    }

    /// Whether traffic may be put on the lane.
    pub(crate) fn is_usable(&self) -> bool {
        let is_retiring = self.sent_retire.get() || self.heard_retire.get() || self.is_outdated();
        self.state().can_send() && !is_retiring
    }

    /// Whether it lacks the failover that its session has gained.
    pub(crate) fn is_outdated(&self) -> bool {
        self.peer.has_failover() && !self.failover
    }

    /// Whether the numbered frames that it carries can be sent again.
    pub(crate) fn is_replayed(&self) -> bool {
        let (peer, session) = (self.peer, &self.peer.session);
        // Nothing is sent while the replay buffer waits for memory.
        let will_replay = || !self.profile.local && peer.is_alive() && session.carrier().is_none();
        !P::IS_BOARD && self.failover && (session.replays() || will_replay())
    }

    pub(crate) fn is_stalled(&self) -> bool {
        matches!(self.backlog.get(), Some(Backlog::Stalled(_)))
    }

    /// Whether its next frame has its turn, and cannot be stored.
    pub(crate) fn waits_for_room(&self) -> bool {
        self.is_stalled() && self.next_number.get() == self.peer.session.received.get()
    }

    /// Lower is better, and both ends rank their lanes alike.
    pub(crate) fn rank(&self) -> (u8, u64, bool, u64) {
        (self.profile.rank, self.id.path, self.second_choice, self.id.token)
    }
}
