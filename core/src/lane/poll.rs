//! The receive loop. Only lanes that were busy lately are polled; the platform wakes the rest.

use core::cell::Cell;
use core::ptr::NonNull;

use super::deliver::{deliver, deliver_plainly};
use super::{Backlog, Lane, POLLED};
use crate::link::{Arrival, Lent, Link};
use crate::memory::{Hooked, List, Ref};
use crate::peer::lanes;
use crate::protocol::{Handled, transfer};
use crate::{Millis, Platform, Status, Worker};

/// The most frames taken from one lane before the others get their turn.
const BATCH: u32 = 32;
/// No event tells a sleeping worker that memory is back, so it looks this often.
const RETRY_AFTER: Millis = 20;
pub const RANKS: usize = 8;

pub(crate) struct Poller<P: Platform> {
    busy: List<Lane<P>, POLLED>,
    /// Frames received, by the rank of their link.
    pub frames: [Cell<u64>; RANKS],
}

impl<P: Platform> Poller<P> {
    pub fn new() -> Self {
        Poller { busy: List::new(), frames: Default::default() }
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

    /// Handles a neighbour's frames, and leaves all else to `poll`.
    #[inline(always)]
    pub fn take_frames(&self, worker: Ref<Worker<P>>, lane: Ref<Lane<P>>) -> u32 {
        if !lane.profile.local || lane.backlog.get().is_some() {
            return 0;
        }
        let Some(link) = lane.link() else { return 0 };
        let Arrival::Frame(mut frame) = link.next() else { return 0 };
        let ends_wait = lane.empty_polls.get() > 0;
        if ends_wait {
            link.expect_send(frame.bytes.len());
        }
        self.busy.make_last(lane);
        let mut count = 0;
        loop {
            if lane.on_loan.get() || !deliver_plainly(worker, lane, frame) {
                self.count(lane, count);
                return count + self.drain(worker, lane, link, frame.bytes, frame.missing);
            }
            count += 1;
            if ends_wait
                || count == BATCH
                || lane.backlog.get().is_some()
                || !lane.state().can_receive()
            {
                break;
            }
            let Arrival::Frame(next) = link.next() else { break };
            frame = next;
        }
        lane.empty_polls.set(0);
        if lane.backlog.get().is_none() {
            link.release();
        }
        self.count(lane, count);
        count
    }

    #[inline(always)]
    fn count(&self, lane: Ref<Lane<P>>, count: u32) {
        let frames = &self.frames[usize::from(lane.profile.rank) % RANKS];
        frames.set(frames.get() + u64::from(count));
    }

    /// Whether a call that has had one neighbour's frames should look at more lanes.
    ///
    /// Open MPI gives up its core after each call when ranks are crowded, so it should get all that
    /// there is. But MPICH's handlers count messages from several neighbours, and it tests for an
    /// exact total. So a program with handlers gets to look after each neighbour.
    #[inline(always)]
    pub fn should_go_on(&self, worker: &Worker<P>) -> bool {
        self.busy.first() != self.busy.last() && worker.handlers.is_empty()
    }

    /// Takes the frames that wait with the other neighbours. They have piled up while the program
    /// was away, so none of them ends a wait.
    #[inline(never)]
    pub fn go_on(&self, worker: Ref<Worker<P>>, served: Ref<Lane<P>>) -> u32 {
        let mut events = 0;
        for lane in self.busy.iter().filter(|lane| lane.profile.local) {
            let is_due = lane != served || events > 0;
            let Some(link) = lane.link().filter(|_| is_due && lane.backlog.get().is_none()) else {
                continue;
            };
            if let Arrival::Frame(frame) = link.next() {
                lane.empty_polls.set(0);
                events += self.drain(worker, lane, link, frame.bytes, frame.missing);
            }
        }
        events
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
                Arrival::Frame(frame) if !P::IS_BOARD && lane.profile.local => {
                    // The next call starts behind this lane.
                    self.busy.make_last(lane);
                    events += self.drain(worker, lane, link, frame.bytes, frame.missing);
                    let goes_on = self.should_go_on(&worker);
                    return events + if goes_on { self.go_on(worker, lane) } else { 0 };
                }
                Arrival::Frame(frame) => {
                    events += self.drain(worker, lane, link, frame.bytes, frame.missing)
                }
                Arrival::Nothing => self.found_nothing(lane, link),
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
        // A nested call must not end the loan of the frame that an outer one is handling.
        let nested = lane.on_loan.replace(true);
        let mut count = 0;
        loop {
            match deliver(worker, lane, frame) {
                Handled::Done => count += 1,
                Handled::Later => {
                    lane.backlog.set(Some(Backlog::Stalled(frame)));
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
            if !nested && lane.profile.local {
                link.release();
            }
            let Arrival::Frame(next) = link.next() else { break };
            frame = next;
        }
        lane.on_loan.set(nested);
        if !nested && !matches!(lane.backlog.get(), Some(Backlog::Stalled(_))) {
            link.release();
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
            if matches!(lane.backlog.get(), Some(Backlog::Stalled(_))) {
                worker.alarm_by(worker.platform.now() + RETRY_AFTER);
                lane.link().inspect(|link| link.mute());
                return true;
            }
            lane.patience.get() > 0 && lane.link().is_none_or(Link::rest)
        })
    }
}
