//! The receive loop: from the polled lanes to `dispatch`.

use core::ptr::NonNull;

use super::{Worker, dispatch};
use crate::conn::{Backlog, Poller, Remainder};
use crate::link::{Cma, Link, RxEvent, RxFrame};
use crate::proto::peer::{lanes, stall};
use crate::proto::rndv::pipeline;
use crate::proto::{Handled, Lane, Platform};
use crate::{Ref, Status};

/// The most frames taken from one lane before the others get their turn.
const BATCH: u32 = 32;

/// Polls every lane that had traffic lately. Returns how many events it handled.
#[inline(always)]
pub(super) fn poll_all<P: Platform>(worker: &Worker<P>) -> u32 {
    let mut events = 0;
    for lane in worker.poller.lanes() {
        let Some(link) = lane.link() else { continue };
        let received = match lane.backlog.take() {
            None => link.receive(),
            // Every stalled lane is retried in each call, which flow control counts on.
            Some(Backlog::Stalled(frame)) => {
                events += receive_batch(worker, lane, link, frame.bytes, frame.missing, BATCH);
                continue;
            }
            Some(Backlog::Partial(rest)) => {
                events += receive_rest(worker, lane, link, rest);
                continue;
            }
        };
        match received {
            RxEvent::Frame(frame) if lane.caps.is_local && has_several(worker) => {
                return events + round_robin(worker, lane, frame.bytes, frame.missing);
            }
            RxEvent::Frame(frame) => {
                events +=
                    receive_batch(worker, lane, link, frame.bytes, frame.missing, limit_for(&lane))
            }
            RxEvent::Nothing => {
                // An outer call may have taken frames that leave no room for the next.
                lane.release(link);
                note_empty(worker, lane, link);
            }
            RxEvent::End(status) => {
                lanes::on_lane_end(lane, status);
                events += 1;
            }
        }
    }
    events
}

/// The fast path of `poll_all`. It returns zero unless this lane is local and has a frame.
#[inline(always)]
pub(super) fn poll_local_lane<P: Platform>(worker: &Worker<P>, lane: Ref<Lane<P>>) -> u32 {
    let Some(link) = local_link(&lane) else { return 0 };
    let RxEvent::Frame(frame) = link.receive() else { return 0 };
    if lane.was_empty()
        && let Some(cma) = link.cma()
    {
        cma.expect_send(frame.bytes.len());
    }
    if has_several(worker) {
        return round_robin(worker, lane, frame.bytes, frame.missing);
    }
    receive_frames(worker, lane, link, frame, limit_for(&lane))
}

/// A frame that ends a wait is probably alone. Looking for another would delay the program by a cache
/// miss or a system call.
#[inline(always)]
fn limit_for<P: Platform>(lane: &Lane<P>) -> u32 {
    if lane.was_empty() { 1 } else { BATCH }
}

#[inline(always)]
fn local_link<P: Platform>(lane: &Lane<P>) -> Option<&P::Link> {
    lane.link().filter(|_| lane.caps.is_local && lane.backlog.get().is_none())
}

#[inline(always)]
fn has_several<P: Platform>(worker: &Worker<P>) -> bool {
    P::FAST_PATHS && worker.poller.has_several()
}

/// Gives each local lane a turn, starting with the one that has this frame.
///
/// A lane gives one frame unless it streams, since the next has often come before its receive.
/// MPICH's handlers count messages from several ranks, and it tests for an exact total. So with
/// handlers, progress returns after one lane's frames.
#[inline(never)]
fn round_robin<P: Platform>(
    worker: &Worker<P>,
    first: Ref<Lane<P>>,
    bytes: NonNull<[u8]>,
    missing: usize,
) -> u32 {
    worker.poller.make_last(first);
    let had_receives = !worker.posted.is_empty();
    let Some(link) = first.link() else { return 0 };
    let share = |lane: &Lane<P>| if lane.count_find(true) { BATCH } else { 1 };
    let mut events = receive_batch(worker, first, link, bytes, missing, share(&first));
    for lane in worker.poller.lanes().take_while(|&lane| lane != first) {
        // Once the last receive is filled, more messages would only be copied to the unexpected queue.
        if !worker.handlers.is_empty() || (had_receives && worker.posted.is_empty()) {
            break;
        }
        if let Some(link) = local_link(&lane)
            && let RxEvent::Frame(frame) = link.receive()
        {
            events += receive_batch(worker, lane, link, frame.bytes, frame.missing, share(&lane));
        } else {
            lane.count_find(false);
        }
    }
    events
}

/// `receive_frames` out of line. The frame comes in parts so that it stays in registers.
#[inline(never)]
fn receive_batch<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    link: &P::Link,
    bytes: NonNull<[u8]>,
    missing: usize,
    limit: u32,
) -> u32 {
    receive_frames(worker, lane, link, RxFrame { bytes, missing }, limit)
}

/// Handles this frame and those behind it, until it has had `limit`. Returns how many.
#[inline(always)]
fn receive_frames<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    link: &P::Link,
    mut frame: RxFrame,
    limit: u32,
) -> u32 {
    let mut count = 0;
    loop {
        if P::FAST_PATHS && dispatch::try_fast(worker, lane, frame.bytes) {
            count += 1;
        } else {
            count += receive_slowly(worker, lane, link, frame.bytes, frame.missing);
        }
        if count >= limit || !can_go_on(&lane) {
            break;
        }
        let RxEvent::Frame(next) = link.receive() else { break };
        frame = next;
    }
    lane.note_traffic();
    if !lane.is_stalled() {
        lane.release(link);
    }
    worker.poller.count_frames(&lane, count);
    count
}

#[inline(always)]
fn can_go_on<P: Platform>(lane: &Lane<P>) -> bool {
    lane.backlog.get().is_none() && lane.state().can_receive()
}

/// Handles a frame that the fast path has declined, and any fragments of its message behind it.
#[inline(never)]
fn receive_slowly<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    link: &P::Link,
    bytes: NonNull<[u8]>,
    missing: usize,
) -> u32 {
    let (mut frame, mut count) = (RxFrame { bytes, missing }, 0);
    loop {
        match dispatch::frame(worker, lane, frame) {
            Handled::Done => count += 1,
            Handled::Later => {
                lane.backlog.set(Some(Backlog::Stalled(frame)));
                stall::watch(worker);
                return count;
            }
            Handled::Invalid => {
                lanes::on_invalid_frame(lane.peer);
                return count + 1;
            }
        }
        if !can_go_on(&lane) {
            return count;
        }
        // A local sender refills the room while the next long frame is copied.
        if lane.caps.is_local {
            lane.release(link);
        }
        if count == BATCH || !lane.peer.eager.is_assembling() {
            return count;
        }
        let RxEvent::Frame(next) = link.receive() else { return count };
        frame = next;
    }
}

#[inline(never)]
fn receive_rest<P: Platform>(
    worker: &Worker<P>,
    lane: Ref<Lane<P>>,
    link: &P::Link,
    rest: Remainder,
) -> u32 {
    if !P::DIRECT_IO {
        return 0;
    }
    match pipeline::receive_rest(lane, link, rest) {
        Ok(true) => lane.note_traffic(),
        Ok(false) => {
            note_empty(worker, lane, link);
            return 0;
        }
        Err(status) => lanes::on_lane_end(lane, status),
    }
    1
}

#[inline(always)]
fn note_empty<P: Platform>(worker: &Worker<P>, lane: Ref<Lane<P>>, link: &P::Link) {
    if !worker.poller.note_empty(lane, link) {
        lanes::on_lane_end(lane, Status::ENDPOINT_TIMEOUT);
    }
}

/// Arms the polled lanes for a sleep. Returns false if a frame is waiting.
pub(super) fn arm<P: Platform>(worker: &Worker<P>) -> bool {
    let is_in_callback = worker.callouts.is_in_progress() && !worker.callouts.is_restricted();
    for lane in worker.poller.lanes() {
        let Some(link) = lane.link() else { continue };
        if lane.is_stalled() {
            worker.retry_soon();
            link.disarm_rx();
            continue;
        }
        if is_in_callback {
            lane.release(link);
        }
        if !Poller::arm_for_sleep(&lane) {
            return false;
        }
    }
    true
}
