//! The worker: the owner of all parts, and the progress call that drives them.
//!
//! A progress call takes the platform's events, polls the lanes (`receive`), gives each frame to its
//! protocol (`dispatch`), and then runs the deferred work. The program's callbacks run inside it and
//! may call it again, so every part keeps its state in cells. One thread uses a worker at a time.
#![allow(unsafe_code)]

mod dispatch;
pub mod inspect;
mod receive;

use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

use crate::base::{HostOnly, Shutdown};
use crate::coll::{self, Groups};
use crate::conn::RANKS;
use crate::proto::endpoint::{self, Endpoint};
use crate::proto::peer::{deadline, stall};
use crate::proto::{Lane, Platform, Request, Settings, Stack, flow, loss, rndv, tx};
use crate::{Owned, Ref, Result};

/// One peer's armed lanes are looked at this often, in case a sender has missed the arming.
const SWEEP_EVERY: u32 = 1 << 16;

/// The part of a platform that progress asks for events: new lanes, alarms and NIC completions.
pub trait EventSource: Platform {
    /// Whether `poll` may have anything to do. Progress is fastest where a few loads can say no.
    #[inline(always)]
    fn has_events(&self) -> bool {
        true
    }

    /// Handles the events, and returns how many.
    fn poll(worker: &Worker<Self>) -> u32;
}

/// How many objects of each kind a worker holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ObjectCounts {
    pub requests: usize,
    pub blocks: usize,
    pub endpoints: usize,
    pub peers: usize,
    pub lanes: usize,
}

/// It dereferences to its [`Stack`], which the protocols' functions take.
#[repr(C)]
pub struct Worker<P: Platform> {
    stack: Stack<P>,
    groups: HostOnly<Groups<P>>,
    /// The frames received that carried nothing for the program.
    control_frames: HostOnly<Cell<u64>>,
}

impl<P: Platform> Deref for Worker<P> {
    type Target = Stack<P>;

    #[inline(always)]
    fn deref(&self) -> &Stack<P> {
        &self.stack
    }
}

impl<P: Platform> Stack<P> {
    #[inline(always)]
    pub fn worker(&self) -> Ref<Worker<P>> {
        let worker = core::ptr::with_exposed_provenance_mut(core::ptr::from_ref(self).addr());
        // SAFETY: a stack exists only as the first field of a worker, which `Owned::new` has exposed.
        unsafe { Ref::from_raw(NonNull::new_unchecked(worker)) }
    }
}

impl<P: Platform> Endpoint<P> {
    #[inline(always)]
    pub fn worker(&self) -> Ref<Worker<P>> {
        self.stack().worker()
    }
}

impl<P: Platform> Request<P> {
    #[inline(always)]
    pub fn worker(&self) -> Ref<Worker<P>> {
        self.home().worker()
    }
}

impl<P: Platform> coll::Group<P> {
    #[inline(always)]
    pub fn worker(&self) -> Ref<Worker<P>> {
        self.stack().worker()
    }
}

impl<P: Platform> Worker<P> {
    /// Dropping the worker ends everything that is outstanding, without callbacks.
    ///
    /// # Safety
    /// No `Ref` or handle that comes from this worker is used after the call that frees its object,
    /// or after the worker is dropped. No link is borrowed across a progress call.
    pub unsafe fn new(platform: P, settings: Settings) -> Result<Owned<Self>> {
        Owned::new(settings.source, |place| Worker {
            // SAFETY: an `Owned` never moves its value.
            stack: unsafe { Stack::new(platform, settings) },
            groups: HostOnly::new(|| {
                // SAFETY: the stack is the first field, and is in place before any group is made.
                Groups::new(unsafe { Ref::from_raw(place.cast()) }, settings.source)
            }),
            control_frames: HostOnly::default(),
        })
    }

    /// The state of the collectives, for [`coll::Group::create`].
    pub fn groups(&self) -> &Groups<P> {
        &self.groups
    }

    /// One flag stands for all of it. Posting to the callback queue would cost a send its spin lock.
    #[inline(never)]
    fn run_deferred_work(&self, is_outermost: bool) -> u32 {
        let mut events = self.peers.poll_transmit();
        if is_outermost && self.peers.has_garbage() {
            // SAFETY: this is the outermost progress call, and it is finished with its lanes.
            unsafe { self.peers.collect_garbage() };
        }
        if P::COLLECTIVES {
            self.peers.take_failures(|peer| coll::on_peer_failed(&self.groups, peer));
        }
        flow::unthrottle_if_due(self);
        events += endpoint::advance_closing(self);
        events += self.requests.publish_deferred();
        events += endpoint::report_failures(self);
        let waits_for_links = self.peers.has_scheduled() || self.endpoints.has_closing();
        self.has_deferred_work.set(waits_for_links || self.has_work_at_hand());
        events
    }

    /// Whether some deferred work waits for nothing but the next progress call.
    fn has_work_at_hand(&self) -> bool {
        self.requests.has_deferred()
            || self.endpoints.has_failures()
            || self.peers.has_garbage()
            || self.peers.has_failures()
            || (P::FLOW_CONTROL && self.budget.is_unthrottle_due())
    }

    #[cold]
    fn sweep(&self) {
        let Some(peer) = self.peers.next() else { return };
        for lane in peer.session.lanes().filter(|lane| lane.caps.is_local) {
            self.poller.wake_if_ready(lane);
        }
    }

    /// Asks every link for a wake-up. Returns false if there is work to do first.
    pub fn prepare_to_sleep(&self) -> bool {
        if self.endpoints.is_any_delivering() {
            self.alarm_by(self.platform.now() + 1);
        }
        !self.has_work_at_hand()
            && !self.endpoints.is_any_ready_to_close()
            && self.peers.arm_tx()
            && receive::arm(self)
    }

    /// The time that `Platform::set_alarm` asked for has come. The platform calls this in `poll`.
    pub fn on_alarm(&self) {
        let now = self.platform.now();
        self.alarm.stop();
        deadline::on_alarm(self, now);
        flow::on_alarm(self, now);
        stall::on_alarm(self, now);
        endpoint::on_alarm(self, now);
        if P::COLLECTIVES {
            coll::on_alarm(&self.groups, now);
        }
    }

    /// Frames received, by the rank of the link that carried them.
    pub fn traffic(&self) -> [u64; RANKS] {
        self.poller.frames()
    }

    /// How many frames have brought something that a program sent.
    pub fn payload_frames(&self) -> u64 {
        self.traffic().iter().sum::<u64>().saturating_sub(self.control_frames.get())
    }

    /// The bytes that unexpected messages take.
    pub fn unexpected_bytes(&self) -> usize {
        self.messages.charged()
    }

    /// The work that deep searches of both tag queues have done.
    pub fn matching_steps(&self) -> u64 {
        self.posted.steps().wrapping_add(self.unexpected.steps())
    }

    /// Returns whether the next `peer::attach` finds memory for its lane and its peer.
    pub fn reserve_lane(&self) -> bool {
        self.peers.reserve()
    }

    pub fn lane_count(&self) -> usize {
        self.peers.iter().map(|peer| peer.session.lanes().count()).sum()
    }

    /// It takes time in proportion to the most that the worker ever held.
    pub fn object_counts(&self) -> ObjectCounts {
        ObjectCounts {
            requests: self.requests.in_use(),
            blocks: self.messages.in_use(),
            endpoints: self.endpoints.in_use(),
            peers: self.peers.iter().count(),
            lanes: self.peers.lanes_in_use(),
        }
    }
}

impl<P: EventSource> Worker<P> {
    /// Returns how many events it handled. Inside a restricted callback it does nothing.
    #[inline(always)]
    pub fn progress(&self) -> u32 {
        let ticks = self.ticks.get().wrapping_add(1);
        self.ticks.set(ticks);
        // A nested call must release what the outer one has received, or the sender may lack room.
        let is_unusual = u32::from(self.has_deferred_work.get()) | self.callouts.depth() != 0;
        if is_unusual || ticks.is_multiple_of(SWEEP_EVERY) || self.platform.has_events() {
            return self.progress_fully();
        }
        match self.poller.first_busy() {
            None => 0,
            Some(lane) => self.progress_lane(lane),
        }
    }

    /// The fast path of `progress_fully`: nothing is due but a frame on this lane.
    #[inline(never)]
    fn progress_lane(&self, lane: Ref<Lane<P>>) -> u32 {
        let events = self.callouts.in_progress(
            0,
            #[inline(always)]
            || {
                let events = receive::poll_local_lane(self, lane);
                if events > 0 && self.has_deferred_work.get() {
                    return events + self.run_deferred_work(true);
                }
                events
            },
        );
        if events == 0 { self.progress_fully() } else { events }
    }

    #[inline(never)]
    fn progress_fully(&self) -> u32 {
        if self.callouts.is_restricted() {
            return 0;
        }
        let depth = self.callouts.depth();
        self.callouts.in_progress(depth, || {
            let mut events = P::poll(self) + receive::poll_all(self);
            if self.has_deferred_work.get() {
                events += self.run_deferred_work(depth == 0);
            }
            if P::CMA && self.ticks.get().is_multiple_of(SWEEP_EVERY) {
                self.sweep();
            }
            events
        })
    }
}

impl<P: Platform> Shutdown for Worker<P> {
    unsafe fn shut_down(&self) {
        for peer in self.peers.iter() {
            tx::send_last_replies(&peer);
            if P::TRACKS_LOSS {
                loss::leave(&peer);
            }
            rndv::invalidate_rts(&peer);
            for lane in peer.session.lanes() {
                // SAFETY: no call on the worker is running, so nothing has borrowed a link.
                unsafe { lane.drop_link() };
            }
        }
    }
}
