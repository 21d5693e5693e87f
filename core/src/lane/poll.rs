//! The receive loop. Only lanes that were busy lately are polled; the platform wakes the rest.

use core::cell::Cell;
use core::ptr::NonNull;

use super::deliver::{deliver, deliver_plainly};
use super::{BATCH, Backlog, Lane, POLLED, stall};
use crate::link::{Arrival, Lent, Link};
use crate::memory::{Hooked, List, Ref};
use crate::peer::lanes;
use crate::platform::UnusedOnBoards;
use crate::protocol::{Handled, transfer};
use crate::{Millis, Platform, Status, Worker};

/// No event tells a sleeping worker that memory is back, so it looks this often.
pub(crate) const RETRY_AFTER: Millis = 20;
pub const RANKS: usize = 8;

pub(crate) struct Poller<P: Platform> {
    busy: List<Lane<P>, POLLED>,
    /// Frames received, by the rank of their link.
    pub frames: [Cell<u64>; RANKS],
    /// When the lanes that are stalled are next checked for their end.
    pub stall_check_at: UnusedOnBoards<Cell<Option<Millis>>>,
}

impl<P: Platform> Poller<P> {
    pub fn new() -> Self {
        Poller {
            busy: List::new(),
            frames: Default::default(),
            stall_check_at: UnusedOnBoards::new(Cell::default),
        }
    }

    pub fn wake(&self, lane: Ref<Lane<P>>) {
        if lane.state().can_receive() {
            lane.empty_polls.set(0);
            self.busy.include(lane);
        }
    }

    /// Wakes a resting lane only if a frame is waiting.
    pub fn glance(&self, lane: Ref<Lane<P>>) {
        if lane.link().is_some_and(|link| !lane.hook(POLLED).is_linked() && !link.rest()) {
            self.wake(lane);
        }
    }

    /// The lanes that were busy lately.
    pub fn lanes(&self) -> impl Iterator<Item = Ref<Lane<P>>> {
        self.busy.iter()
    }

    pub fn forget(&self, lane: Ref<Lane<P>>) {
        self.busy.remove(lane);
    }

    /// Counts an empty poll for each lane that plainly has nothing, up to the first that may.
    #[inline(always)]
    pub fn first_unquiet(&self) -> Option<Ref<Lane<P>>> {
        let mut lane = self.busy.first()?;
        loop {
            let polls = lane.empty_polls.get() + 1;
            let quiet = lane.link().is_some_and(Link::is_quiet) && lane.backlog.get().is_none();
            if !quiet || polls >= lane.rest_after() {
                return Some(lane);
            }
            lane.empty_polls.set(polls);
            lane = self.busy.after(lane)?;
        }
    }

    /// Handles neighbours' frames if this lane has one, and leaves all else to `poll`.
    #[inline(always)]
    pub fn take_frames(&self, worker: Ref<Worker<P>>, lane: Ref<Lane<P>>) -> u32 {
        let Some(link) = Self::plain_link(&lane) else { return 0 };
        let Arrival::Frame(frame) = link.next() else { return 0 };
        // A frame that ends a wait is probably alone, and a look for another costs a cache miss.
        let ends_wait = lane.empty_polls.get() > 0;
        if ends_wait {
            link.expect_send(frame.bytes.len());
        }
        if self.has_several() {
            return self.go_round(worker, lane, frame.bytes, frame.missing);
        }
        self.take_up_to(if ends_wait { 1 } else { BATCH }, worker, lane, link, frame)
    }

    #[inline(always)]
    fn plain_link(lane: &Lane<P>) -> Option<&P::Link> {
        lane.link().filter(|_| lane.profile.local && lane.backlog.get().is_none())
    }

    #[inline(always)]
    fn take_up_to(
        &self,
        limit: u32,
        worker: Ref<Worker<P>>,
        lane: Ref<Lane<P>>,
        link: &P::Link,
        mut frame: Lent,
    ) -> u32 {
        let mut count = 0;
        loop {
            if !deliver_plainly(worker, lane, frame) {
                self.count(lane, count);
                return count + self.drain(worker, lane, link, frame.bytes, frame.missing);
            }
            count += 1;
            if count == limit || lane.backlog.get().is_some() || !lane.state().can_receive() {
                break;
            }
            let Arrival::Frame(next) = link.next() else { break };
            frame = next;
        }
        lane.empty_polls.set(0);
        if lane.backlog.get().is_none() {
            lane.release(link);
        }
        self.count(lane, count);
        count
    }

    #[inline(always)]
    fn count(&self, lane: Ref<Lane<P>>, count: u32) {
        let frames = &self.frames[usize::from(lane.profile.rank) % RANKS];
        frames.set(frames.get() + u64::from(count));
    }

    #[inline(always)]
    fn has_several(&self) -> bool {
        !P::IS_BOARD && self.busy.first() != self.busy.last()
    }

    /// Gives each neighbour its share, starting with the one that has lent this frame.
    ///
    /// MPICH's handlers count messages from several neighbours, and it tests for an exact total.
    /// So a program with handlers gets to look after each neighbour.
    #[inline(never)]
    fn go_round(
        &self,
        worker: Ref<Worker<P>>,
        first: Ref<Lane<P>>,
        bytes: NonNull<[u8]>,
        missing: usize,
    ) -> u32 {
        // The next call starts behind this lane.
        self.busy.make_last(first);
        let mut others = self.busy.iter().take_while(move |&lane| lane != first);
        let had_receives = !worker.posted.queue.is_empty();
        let (mut lane, mut frame, mut events) = (first, Lent { bytes, missing }, 0);
        loop {
            let Some(link) = lane.link() else { return events };
            events += self.take_up_to(lane.next_share(), worker, lane, link, frame);
            // Once the last receive is filled, more messages would only be copied aside.
            if !worker.handlers.is_empty() || had_receives && worker.posted.queue.is_empty() {
                return events;
            }
            (lane, frame) = loop {
                let Some(lane) = others.next() else { return events };
                match Self::plain_link(&lane).map(Link::next) {
                    Some(Arrival::Frame(frame)) => break (lane, frame),
                    _ => lane.finds.set(0),
                }
            };
        }
    }

    #[inline(always)]
    pub fn poll(&self, worker: Ref<Worker<P>>) -> u32 {
        let mut events = 0;
        for lane in self.busy.iter() {
            let Some(link) = lane.link() else { continue };
            if lane.backlog.get().is_some() {
                events += self.resume(worker, lane, link);
                continue;
            }
            match link.next() {
                Arrival::Frame(frame) if lane.profile.local && self.has_several() => {
                    return events + self.go_round(worker, lane, frame.bytes, frame.missing);
                }
                Arrival::Frame(frame) => {
                    events += self.drain(worker, lane, link, frame.bytes, frame.missing)
                }
                Arrival::Nothing => {
                    // An outer call may have taken frames that leave no room for the next.
                    lane.release(link);
                    self.found_nothing(lane, link);
                }
                Arrival::End(status) => events += lanes::drained(lane, status),
            }
        }
        events
    }

    #[inline(never)]
    fn resume(&self, worker: Ref<Worker<P>>, lane: Ref<Lane<P>>, link: &P::Link) -> u32 {
        match lane.backlog.take() {
            Some(Backlog::Stalled(frame)) => {
                self.drain(worker, lane, link, frame.bytes, frame.missing)
            }
            Some(Backlog::Partial(_)) if P::IS_BOARD => 0,
            Some(Backlog::Partial(rest)) => match transfer::receive_rest(lane, link, rest) {
                Ok(true) => {
                    lane.empty_polls.set(0);
                    1
                }
                Ok(false) => {
                    self.found_nothing(lane, link);
                    0
                }
                Err(status) => lanes::drained(lane, status),
            },
            None => 0,
        }
    }

    #[inline(never)]
    fn drain(
        &self,
        worker: Ref<Worker<P>>,
        lane: Ref<Lane<P>>,
        link: &P::Link,
        bytes: NonNull<[u8]>,
        missing: usize,
    ) -> u32 {
        let mut frame = Lent { bytes, missing };
        // A frame that ends a wait is probably alone. Looking for another would delay the caller
        // by a cache miss or a system call.
        let limit = if lane.empty_polls.replace(0) > 0 { 1 } else { BATCH };
        let mut count = 0;
        loop {
            match deliver(worker, lane, frame) {
                Handled::Done => count += 1,
                Handled::Later => {
                    lane.backlog.set(Some(Backlog::Stalled(frame)));
                    stall::watch(&worker);
                    break;
                }
                Handled::Invalid => {
                    lanes::misbehaved(lane);
                    return count + 1;
                }
            }
            let is_last = count >= limit && (count == BATCH || !lane.peer.is_assembling());
            if is_last || lane.backlog.get().is_some() || !lane.state().can_receive() {
                break;
            }
            // A neighbour's sender refills the room while the next long frame is copied.
            if lane.profile.local {
                lane.release(link);
            }
            let Arrival::Frame(next) = link.next() else { break };
            frame = next;
        }
        if !lane.is_stalled() {
            lane.release(link);
        }
        self.count(lane, count);
        count
    }

    /// A sender may miss the first request to be woken, so a lane stays for a second wait.
    #[inline(always)]
    fn found_nothing(&self, lane: Ref<Lane<P>>, link: &P::Link) {
        let polls = lane.empty_polls.get() + 1;
        lane.empty_polls.set(polls);
        if polls >= lane.rest_after() {
            self.consider_rest(lane, link, polls);
        }
    }

    #[inline(never)]
    fn consider_rest(&self, lane: Ref<Lane<P>>, link: &P::Link, polls: u32) {
        let patience = lane.patience.get();
        if patience == 0 {
            lanes::drained(lane, Status::ENDPOINT_TIMEOUT);
        } else if !link.rest() {
            lane.empty_polls.set(1);
        } else if polls >= 2 * patience {
            self.busy.remove(lane);
        }
    }

    /// Returns false if a frame is waiting. A stalled one is tried again a little later.
    pub fn prepare_to_sleep(&self, worker: &Worker<P>) -> bool {
        self.busy.iter().all(|lane| {
            if lane.is_stalled() {
                worker.alarm_by(worker.platform.now() + RETRY_AFTER);
                lane.link().inspect(|link| link.mute());
                return true;
            }
            if let Some(link) = lane.link().filter(|_| worker.is_in_callback()) {
                lane.release(link);
            }
            lane.patience.get() > 0 && lane.link().is_none_or(Link::rest)
        })
    }
}
