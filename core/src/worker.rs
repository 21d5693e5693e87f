//! The worker: the owner of all parts, and the progress call that drives them.
//!
//! The caller's code runs from inside it and may call back in, so nothing here is ever borrowed
//! mutably: every part keeps its state in cells. One thread uses a worker at a time.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::mem::ManuallyDrop;

use crate::collective::{self, Groups};
use crate::endpoint::{self, Roster};
use crate::lane::poll::{Poller, RANKS};
use crate::lane::{Lane, stall};
use crate::matching::{Posted, Unexpected};
use crate::memory::{Map, Owned, Ref};
use crate::message::Blocks;
use crate::peer::directory::Directory;
use crate::peer::{deadline, outbox};
use crate::platform::UnusedOnBoards;
use crate::protocol::am::Handler;
use crate::protocol::budget::{self, Budget};
use crate::protocol::{loss, rendezvous};
use crate::request::Ledger;
use crate::{Millis, Platform, Result, Settings};

/// Added to the depth while a datatype callback runs.
const IN_DATATYPE: u32 = 1 << 16;
/// One peer's resting lanes are looked at this often, in case a wake-up raced with their rest.
const SWEEP_EVERY: u32 = 1 << 16;

/// How many objects of each kind a worker holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    pub requests: usize,
    pub blocks: usize,
    pub endpoints: usize,
    pub peers: usize,
    pub lanes: usize,
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Worker<P: Platform> {
    /// How many progress calls are running.
    depth: Cell<u32>,
    pub(crate) ticks: Cell<u32>,
    /// Whether progress has more to do than to poll.
    chores: Cell<bool>,
    pub(crate) fences: Cell<u32>,
    pub(crate) poller: Poller<P>,
    pub(crate) requests: Ledger<P>,
    alarm: Cell<Option<Millis>>,
    pub(crate) posted: Posted<P>,
    pub(crate) unexpected: Unexpected<P>,
    pub(crate) handlers: Map<Handler<P>>,
    pub(crate) blocks: Blocks<P>,
    pub(crate) budget: UnusedOnBoards<Budget<P>>,
    pub(crate) endpoints: Roster<P>,
    pub(crate) peers: Directory<P>,
    pub(crate) groups: ManuallyDrop<Groups<P>>,
    /// The frames received that carried nothing for the program.
    pub(crate) upkeep: Cell<u64>,
    pub settings: Settings,
    pub platform: P,
}

impl<P: Platform> Worker<P> {
    /// Dropping the worker ends everything that is outstanding, without callbacks.
    pub fn new(platform: P, settings: Settings) -> Result<Owned<Self>> {
        let source = settings.source;
        Owned::new(source, || Worker {
            depth: Cell::new(0),
            ticks: Cell::new(0),
            chores: Cell::new(false),
            fences: Cell::new(0),
            alarm: Cell::new(None),
            poller: Poller::new(),
            requests: Ledger::new(&settings),
            posted: Posted::new(source),
            unexpected: Unexpected::new(source),
            handlers: Map::new(source),
            blocks: Blocks::new(platform.message_source().unwrap_or(source), settings.block_cache),
            budget: UnusedOnBoards::new(|| Budget::new(&settings)),
            endpoints: Roster::new(source),
            peers: Directory::new(source),
            groups: ManuallyDrop::new(Groups::new(source)),
            upkeep: Cell::new(0),
            settings,
            platform,
        })
    }

    #[inline(always)]
    pub fn as_ref(&self) -> Ref<Self> {
        // SAFETY: a worker exists only inside an `Owned`, and no `Ref` may outlive its worker.
        unsafe { Ref::from_raw(self.into()) }
    }

    /// Returns how many events it handled. Inside a datatype callback it does nothing.
    #[inline(always)]
    pub fn progress(&self) -> u32 {
        let ticks = self.ticks.get().wrapping_add(1);
        self.ticks.set(ticks);
        // A nested call must release what the outer one has taken, or the sender may lack room.
        let is_unusual = u32::from(self.chores.get()) | self.depth.get() != 0;
        if is_unusual || ticks.is_multiple_of(SWEEP_EVERY) || self.platform.has_news() {
            return self.progress_fully();
        }
        match self.poller.first_unquiet() {
            None => 0,
            Some(lane) => self.progress_lane(lane),
        }
    }

    /// The common way for a message to arrive: only this lane has anything to say.
    #[inline(never)]
    fn progress_lane(&self, lane: Ref<Lane<P>>) -> u32 {
        self.depth.set(1);
        let mut events = self.poller.take_frames(self.as_ref(), lane);
        if events > 0 && self.chores.get() {
            events += self.do_chores(true);
        }
        self.depth.set(0);
        if events == 0 { self.progress_fully() } else { events }
    }

    #[inline(never)]
    fn progress_fully(&self) -> u32 {
        let depth = self.depth.get();
        if depth >= IN_DATATYPE {
            return 0;
        }
        self.depth.set(depth + 1);
        let mut events = P::poll(self);
        events += self.poller.poll(self.as_ref());
        if self.chores.get() {
            events += self.do_chores(depth == 0);
        }
        if self.ticks.get().is_multiple_of(SWEEP_EVERY) {
            self.sweep();
        }
        self.depth.set(depth);
        events
    }

    #[inline(never)]
    fn do_chores(&self, outermost: bool) -> u32 {
        let mut events = self.peers.pump();
        if outermost && self.peers.has_rubbish() {
            // SAFETY: this is the outermost call, and it is between lanes.
            unsafe { self.peers.collect() };
        }
        budget::relieve_if_due(self.as_ref());
        events += endpoint::advance_closing(self);
        events += self.requests.run_deferred();
        events += self.endpoints.report_failures(self);
        let waiting = !self.peers.scheduled.is_empty() || self.endpoints.has_closing();
        self.chores.set(waiting || self.has_work_at_hand());
        events
    }

    fn has_work_at_hand(&self) -> bool {
        self.requests.has_deferred()
            || self.endpoints.has_failures()
            || self.peers.has_rubbish()
            || !P::IS_BOARD && self.budget.is_relief_due()
    }

    #[cold]
    fn sweep(&self) {
        self.peers.all.rotate();
        if let Some(peer) = self.peers.all.first() {
            peer.session
                .lanes
                .iter()
                .filter(|lane| lane.profile.local)
                .for_each(|lane| self.poller.glance(lane));
        }
    }

    /// Has progress poll a lane that was resting.
    pub fn wake(&self, lane: Ref<Lane<P>>) {
        self.poller.wake(lane);
    }

    /// Asks every link for a wake-up. Returns false if there is work to do first.
    pub fn prepare_to_sleep(&self) -> bool {
        if self.endpoints.is_any_draining() {
            self.alarm_by(self.platform.now() + 1);
        }
        !self.has_work_at_hand()
            && !self.endpoints.is_any_ready_to_close()
            && self.peers.scheduled.iter().all(|peer| outbox::await_room(&peer))
            && self.poller.prepare_to_sleep(self)
    }

    /// The time that `Platform::set_alarm` asked for has come. The platform calls this in `poll`.
    pub fn on_alarm(&self) {
        let now = self.platform.now();
        self.alarm.set(None);
        deadline::on_alarm(self, now);
        if !P::IS_BOARD {
            budget::on_alarm(self.as_ref(), now);
            stall::on_alarm(self, now);
            endpoint::on_alarm(self, now);
            collective::on_alarm(self, now);
        }
    }

    /// Frames received, by the rank of the link that carried them.
    pub fn traffic(&self) -> [u64; RANKS] {
        core::array::from_fn(|rank| self.poller.frames[rank].get())
    }

    /// The bytes that unexpected messages take.
    pub fn unexpected_bytes(&self) -> usize {
        self.blocks.charged()
    }

    /// Returns whether the next `peer::attach` finds memory for its lane and its peer.
    pub fn reserve_lane(&self) -> bool {
        self.peers.reserve()
    }

    pub fn lane_count(&self) -> usize {
        self.peers.all.iter().map(|peer| peer.session.lanes.iter().count()).sum()
    }

    /// It takes time in proportion to the most that the worker ever held.
    pub fn census(&self) -> Census {
        Census {
            requests: self.requests.in_use(),
            blocks: self.blocks.in_use(),
            endpoints: self.endpoints.in_use(),
            peers: self.peers.all.iter().count(),
            lanes: self.peers.lane_pool.in_use(),
        }
    }

    pub(crate) fn alarm_by(&self, deadline: Millis) {
        if self.alarm.get().is_none_or(|alarm| deadline < alarm) {
            self.alarm.set(Some(deadline));
            self.platform.set_alarm(deadline);
        }
    }

    #[inline]
    pub(crate) fn call_for_chores(&self) {
        self.chores.set(true);
        if self.depth.get() & !IN_DATATYPE == 0 {
            self.platform.stir();
        }
    }

    #[inline]
    pub(crate) fn ticks(&self) -> u32 {
        self.ticks.get()
    }

    /// Whether progress is running, and no datatype is reading one of its frames.
    pub(crate) fn is_in_callback(&self) -> bool {
        (1..IN_DATATYPE).contains(&self.depth.get())
    }

    /// Whether a callback has called the progress that is running.
    pub(crate) fn is_nested(&self) -> bool {
        self.depth.get() & !IN_DATATYPE > 1
    }

    #[inline]
    pub(crate) fn is_in_datatype(&self) -> bool {
        self.depth.get() >= IN_DATATYPE
    }

    /// Runs a datatype's code or `request_init`, during which no frame is handled and no endpoint goes away.
    #[inline]
    pub(crate) fn in_datatype<R>(&self, run: impl FnOnce() -> R) -> R {
        let depth = self.depth.replace(self.depth.get() | IN_DATATYPE);
        let result = run();
        self.depth.set(depth);
        result
    }
}

impl<P: Platform> Drop for Worker<P> {
    fn drop(&mut self) {
        for peer in self.peers.all.iter() {
            // The last answers and goodbyes, as far as there is room.
            outbox::pump_replies(peer);
            if !P::IS_BOARD {
                loss::leave(&peer);
            }
            rendezvous::withdraw_offers(&peer);
            for lane in peer.session.lanes.iter() {
                // SAFETY: a worker is not dropped from inside its own calls.
                unsafe { lane.drop_link() };
            }
        }
        // A board has no groups, and no flash for the code that frees them.
        if !P::IS_BOARD {
            // SAFETY: nothing uses them after this.
            unsafe { ManuallyDrop::drop(&mut self.groups) };
        }
    }
}
