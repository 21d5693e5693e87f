//! The lanes that progress polls: those that had traffic lately.
//!
//! After `spin_limit` empty polls a lane's link is armed. A sender may miss that, so the lane is
//! polled for as long again before it leaves the list. The platform wakes it when a frame comes.

use core::cell::Cell;

use super::lane::POLLED;
use super::{ConnTypes, Lane};
use crate::base::peek::{At, Peek, field};
use crate::base::{Hooked, List, Ref};
use crate::link::Link;

/// How many values of `Caps::rank` have a frame counter.
pub const RANKS: usize = 8;

pub(crate) struct Poller<T: ConnTypes> {
    polled: List<Lane<T>, POLLED>,
    /// Frames received, by the rank of their link.
    frames: [Cell<u64>; RANKS],
}

/// The count of empty polls at which the link is next armed.
#[inline(always)]
fn arm_after<T: ConnTypes>(lane: &Lane<T>) -> u32 {
    let limit = lane.spin_limit.get();
    limit << u32::from(lane.empty_polls.get() > limit)
}

impl<T: ConnTypes> Poller<T> {
    pub fn new() -> Self {
        Poller { polled: List::new(), frames: Default::default() }
    }

    pub fn wake(&self, lane: Ref<Lane<T>>) {
        if lane.state().can_receive() {
            lane.note_traffic();
            self.polled.include(lane);
        }
    }

    /// Wakes an armed lane only if a frame is waiting.
    pub fn wake_if_ready(&self, lane: Ref<Lane<T>>) {
        if !lane.hook(POLLED).is_linked() && lane.link().is_some_and(|link| !link.arm_rx()) {
            self.wake(lane);
        }
    }

    pub fn remove(&self, lane: Ref<Lane<T>>) {
        self.polled.remove(lane);
    }

    #[inline(always)]
    pub fn lanes(&self) -> impl Iterator<Item = Ref<Lane<T>>> {
        self.polled.iter()
    }

    #[inline(always)]
    pub fn has_several(&self) -> bool {
        self.polled.first() != self.polled.last()
    }

    /// The next poll starts behind this lane.
    #[inline(always)]
    pub fn make_last(&self, lane: Ref<Lane<T>>) {
        self.polled.make_last(lane);
    }

    /// The fast path of a poll. Counts an empty one for each lane that is idle, up to the first
    /// that may have a frame or is due to be armed.
    #[inline(always)]
    pub fn first_busy(&self) -> Option<Ref<Lane<T>>> {
        let mut lane = self.polled.first()?;
        loop {
            let polls = lane.empty_polls.get() + 1;
            let is_idle = lane.link().is_some_and(Link::is_idle) && lane.backlog.get().is_none();
            if !is_idle || polls >= arm_after(&lane) {
                return Some(lane);
            }
            lane.empty_polls.set(polls);
            lane = self.polled.after(lane)?;
        }
    }

    /// Counts an empty poll. Returns false if the lane is broken, and so has delivered its last
    /// frame.
    #[inline(always)]
    pub fn note_empty(&self, lane: Ref<Lane<T>>, link: &T::Link) -> bool {
        lane.empty_polls.set(lane.empty_polls.get() + 1);
        lane.empty_polls.get() < arm_after(&lane) || self.arm(lane, link)
    }

    #[inline(never)]
    fn arm(&self, lane: Ref<Lane<T>>, link: &T::Link) -> bool {
        let limit = lane.spin_limit.get();
        if limit == 0 {
            return false;
        }
        if !link.arm_rx() {
            lane.empty_polls.set(1);
        } else if lane.empty_polls.get() >= 2 * limit {
            self.polled.remove(lane);
        }
        true
    }

    /// Arms a polled lane before a sleep. Returns false if it has a frame, or its end, to deliver.
    pub fn arm_for_sleep(lane: &Lane<T>) -> bool {
        lane.spin_limit.get() > 0 && lane.link().is_none_or(Link::arm_rx)
    }

    #[inline(always)]
    pub fn count_frames(&self, lane: &Lane<T>, count: u32) {
        let frames = &self.frames[usize::from(lane.caps.rank) % RANKS];
        frames.set(frames.get() + u64::from(count));
    }

    pub fn frames(&self) -> [u64; RANKS] {
        self.frames.each_ref().map(Cell::get)
    }

    pub fn inspect_frames(poller: At<Self>, memory: &impl Peek) -> [u64; RANKS] {
        core::array::from_fn(|rank| field!(poller, Self, frames).index(rank).get(memory))
    }
}

#[cfg(test)]
mod tests {
    use super::Poller;
    use crate::conn::Event;
    use crate::conn::fake::{Fake, SPIN_LIMIT, lane};

    /// Polls idle lanes as progress does, by the fast path if it applies.
    fn poll(poller: &Poller<Fake>, times: u32) {
        for _ in 0..times {
            if let Some(lane) = poller.first_busy() {
                assert!(poller.note_empty(lane, lane.link().unwrap()));
            }
        }
    }

    #[test]
    fn an_idle_lane_is_armed_twice_before_it_leaves_and_a_frame_brings_it_back() {
        let (poller, lane) = (Poller::new(), lane(0, 1, false));
        let link = lane.link().unwrap();
        poller.wake(lane);
        for (polls, armed, polled) in
            [(SPIN_LIMIT - 1, 0, 1), (1, 1, 1), (SPIN_LIMIT - 1, 1, 1), (1, 2, 0)]
        {
            poll(&poller, polls);
            assert_eq!((link.times_armed.get(), poller.lanes().count()), (armed, polled));
        }
        poller.wake_if_ready(lane);
        assert_eq!(poller.lanes().count(), 0);
        link.has_frame.set(true);
        poller.wake_if_ready(lane);
        assert!(poller.first_busy() == Some(lane) && !Poller::arm_for_sleep(&lane));
    }

    #[test]
    fn a_frame_that_races_with_the_arming_keeps_its_lane_polled() {
        let (poller, lane) = (Poller::new(), lane(0, 1, false));
        poller.wake(lane);
        poll(&poller, 2 * SPIN_LIMIT - 1);
        lane.link().unwrap().has_frame.set(true);
        assert!(poller.note_empty(lane, lane.link().unwrap()));
        assert!(poller.first_busy() == Some(lane));
    }

    #[test]
    fn busy_lanes_take_turns_and_idle_ones_are_skipped() {
        let (poller, lanes) = (Poller::new(), [0, 1, 2].map(|token| lane(0, token, false)));
        for lane in lanes {
            lane.link().unwrap().has_frame.set(lane.id.token != 1);
            poller.wake(lane);
        }
        for token in [0, 2, 0, 2] {
            let lane = poller.first_busy().unwrap();
            assert_eq!(lane.id.token, token);
            poller.make_last(lane);
        }
    }

    #[test]
    fn a_broken_lane_ends_at_its_first_empty_poll() {
        let (poller, lane) = (Poller::new(), lane(0, 1, false));
        lane.end_when_empty();
        poller.wake(lane);
        assert!(!Poller::arm_for_sleep(&lane) && poller.first_busy() == Some(lane));
        assert!(!poller.note_empty(lane, lane.link().unwrap()));
        lane.handle(Event::Drained);
        poller.remove(lane);
        poller.wake(lane);
        assert_eq!(poller.lanes().count(), 0);
    }
}
