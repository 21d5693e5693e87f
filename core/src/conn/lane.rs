//! A lane: one link to a peer, with its state and its place in the numbering of frames.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;

use super::{ConnTypes, Event, State};
use crate::base::peek::{At, Peek, field};
use crate::base::{Hook, Hooked, Ref};
use crate::link::{Caps, Link, RxFrame};

/// The hook for the session's list of lanes.
pub(super) const OF_SESSION: usize = 0;
/// The hook for the poller's list.
pub(super) const POLLED: usize = 1;
/// The hook for the lanes whose link is to be dropped. A poll may be walking the other list.
pub(crate) const DISCARDED: usize = 2;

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

/// What must be finished before the link is asked for its next frame.
#[derive(Clone, Copy)]
pub(crate) enum Backlog {
    /// A frame waits for memory, or for frames that come before it on another lane.
    Stalled(RxFrame),
    Partial(Remainder),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaneView {
    pub rank: u8,
    pub state: Option<State>,
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Lane<T: ConnTypes> {
    /// The number of the next numbered frame that arrives here. It is unknown until `Resume`.
    pub(super) next_number: Cell<u64>,
    pub(crate) peer: Ref<T::Peer>,
    pub(super) empty_polls: Cell<u32>,
    /// How many empty polls pass before the link is armed. A broken lane ends at the first.
    pub(super) spin_limit: Cell<u32>,
    state: Cell<State>,
    /// How many polls in a row have found a frame, while other lanes were polled too.
    finds: Cell<u8>,
    pub(super) sent_retire: Cell<bool>,
    pub(super) heard_retire: Cell<bool>,
    /// Whether its session has gained failover, which this lane lacks.
    pub(super) is_outdated: Cell<bool>,
    /// Of two lanes on one path, both ends keep the one that the lower worker dialled.
    is_second_choice: bool,
    /// Whether it was dialled with failover. Only then may its loss be survived.
    pub(crate) failover: bool,
    /// The frame that an active message's handler is reading. Nested progress must not release it.
    pinned: Cell<Option<NonNull<[u8]>>>,
    pub(crate) backlog: Cell<Option<Backlog>>,
    hooks: [Hook<Self>; 3],
    pub(crate) caps: Caps,
    link: UnsafeCell<Option<T::Link>>,
    pub(crate) id: LaneId,
    /// How many of the session's lost lanes it has told the peer of.
    pub(super) losses_reported: Cell<usize>,
}

impl<T: ConnTypes> Hooked for Lane<T> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<T: ConnTypes> Lane<T> {
    pub(crate) fn new(
        peer: Ref<T::Peer>,
        link: T::Link,
        id: LaneId,
        is_second_choice: bool,
        failover: bool,
    ) -> Self {
        Lane {
            next_number: Cell::new(u64::MAX),
            peer,
            empty_polls: Cell::new(0),
            caps: *link.caps(),
            state: Cell::new(State::Connecting),
            backlog: Cell::new(None),
            pinned: Cell::new(None),
            finds: Cell::new(0),
            spin_limit: Cell::new(link.caps().spin_limit.max(1)),
            hooks: [const { Hook::new() }; 3],
            id,
            is_second_choice,
            failover,
            losses_reported: Cell::new(0),
            sent_retire: Cell::new(false),
            heard_retire: Cell::new(false),
            is_outdated: Cell::new(false),
            link: UnsafeCell::new(Some(link)),
        }
    }

    #[inline]
    pub fn state(&self) -> State {
        self.state.get()
    }

    /// The result must not be kept across an outermost progress call, which may drop the link.
    #[inline]
    pub fn link(&self) -> Option<&T::Link> {
        // SAFETY: only `drop_link` writes here, and it requires that nothing has borrowed the link.
        unsafe { &*self.link.get() }.as_ref()
    }

    /// # Safety
    /// Nothing has borrowed the link, or a frame of it.
    pub(crate) unsafe fn drop_link(&self) {
        debug_assert!(!self.has_pinned());
        self.backlog.set(None);
        // SAFETY: no reference from `link` is alive.
        drop(unsafe { &mut *self.link.get() }.take());
    }

    /// Gives the received frames back to the link, but for one that is pinned.
    #[inline(always)]
    pub(crate) fn release(&self, link: &T::Link) {
        match self.pinned.get() {
            None => link.release(),
            Some(frame) => link.release_except(frame),
        }
    }

    #[inline(always)]
    pub(crate) fn has_pinned(&self) -> bool {
        self.pinned.get().is_some()
    }

    /// Runs a handler that reads `frame` in place. No other frame is pinned.
    #[inline(always)]
    pub(crate) fn with_pinned<R>(&self, frame: NonNull<[u8]>, handle: impl FnOnce() -> R) -> R {
        debug_assert!(!self.has_pinned());
        self.pinned.set(Some(frame));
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

    /// The peer's `Resume` has said which frame comes next.
    pub(crate) fn resume_at(&self, number: u64) {
        self.next_number.set(number);
    }

    /// The peer sends nothing more here, because it has a better lane.
    pub(crate) fn note_retire(&self) {
        self.heard_retire.set(true);
    }

    pub(crate) fn has_heard_retire(&self) -> bool {
        self.heard_retire.get()
    }

    pub(crate) fn has_sent_retire(&self) -> bool {
        self.sent_retire.get()
    }

    /// The link is broken, so its first empty poll ends the lane.
    pub(crate) fn end_when_empty(&self) {
        self.spin_limit.set(0);
    }

    /// Whether the last poll found nothing.
    #[inline(always)]
    pub(crate) fn was_empty(&self) -> bool {
        self.empty_polls.get() > 0
    }

    #[inline(always)]
    pub(crate) fn note_traffic(&self) {
        self.empty_polls.set(0);
    }

    /// Counts a poll among several lanes. Returns whether so many in a row have found a frame that
    /// the peer is taken to be streaming.
    #[inline(always)]
    pub(crate) fn count_find(&self, has_found: bool) -> bool {
        const STREAMING: u8 = 3;
        let finds = if self.was_empty() { 0 } else { self.finds.get() };
        self.finds.set(if has_found { (finds + 1).min(STREAMING) } else { 0 });
        finds == STREAMING
    }

    /// Whether traffic may be put on the lane.
    pub(crate) fn is_usable(&self) -> bool {
        let is_retiring =
            self.sent_retire.get() || self.heard_retire.get() || self.is_outdated.get();
        self.state().can_send() && !(T::FAILOVER && is_retiring)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        matches!(self.backlog.get(), Some(Backlog::Stalled(_)))
    }

    /// Lower is better, and both ends order their lanes alike.
    pub(crate) fn preference(&self) -> (u8, u64, bool, u64) {
        (self.caps.rank, self.id.path, self.is_second_choice, self.id.token)
    }

    pub(super) fn hooks_at(lane: At<Self>) -> At<[Hook<Self>; 3]> {
        field!(lane, Self, hooks)
    }

    pub(super) fn inspect(lane: At<Self>, memory: &impl Peek) -> LaneView {
        use State::{Active, Closed, Connecting, Discarding, Failed, Recovering, Suspect};
        let states = [Connecting, Active, Suspect, Failed, Discarding, Recovering, Closed];
        let code = field!(lane, Self, state).first_byte(memory);
        let state = states.into_iter().find(|&state| state as u8 == code);
        LaneView { rank: field!(lane, Self, caps.rank).get(memory), state }
    }
}
