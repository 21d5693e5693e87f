//! Two sessions over fake links. The tag of each numbered frame is its number.

use core::cell::RefCell;
use std::vec::Vec;

use super::{ACK_EVERY, Sequence, Session};
use crate::base::testing::{for_seeds, heap};
use crate::base::{Ref, Status};
use crate::conn::fake::{Fake, lane};
use crate::conn::{Event, Lane};
use crate::wire::Header::{self, Ack, Greet, LaneDown, Resume, Retire, Tag};

type FakeLane = Ref<Lane<Fake>>;

const GREET: Header = Greet { session: 1, fails_fast: false };

/// A session, and as much of its peer as passes frames to it.
struct End {
    session: Session<Fake>,
    delivered: RefCell<Vec<u64>>,
}

impl End {
    fn new() -> End {
        End { session: Session::new(), delivered: RefCell::default() }
    }

    fn add(&self, path: u64, token: u64, failover: bool) -> FakeLane {
        let lane = lane(path, token, failover);
        self.session.add(lane);
        self.session.choose_active(heap()).unwrap();
        lane
    }

    fn lose(&self, lane: FakeLane) {
        lane.handle(Event::Broken);
        self.session.remove(lane);
        self.session.report_lane_down(lane.id.token);
        self.session.choose_active(heap()).unwrap();
    }

    /// Returns a lane that has retired.
    fn send_control(&self) -> Option<FakeLane> {
        self.session.send_control(|| GREET, |_| false)
    }

    /// Returns how many of the frames the session took.
    fn send(&self, count: usize) -> usize {
        assert!(self.send_control().is_none());
        let send = |_: &usize| self.session.send(Tag { tag: self.session.sent() }, &[]);
        (0..count).take_while(send).count()
    }

    /// Moves up to `most` frames from the other end's lane to this end's. An early one stays.
    fn receive(&self, from: FakeLane, to: FakeLane, most: usize) {
        let mut frames = from.link().unwrap().sent.borrow_mut();
        for _ in 0..most {
            match frames.front() {
                Some(&Tag { tag }) => match self.session.sequence_of(&to) {
                    Sequence::Next => {
                        self.session.count(&to);
                        self.delivered.borrow_mut().push(tag);
                    }
                    Sequence::Duplicate => assert!(tag < self.session.received()),
                    Sequence::Early => return,
                    Sequence::Unnumbered => panic!("frame {tag} came before `Resume`"),
                },
                Some(&Resume { number }) => to.resume_at(number),
                Some(&Ack { count }) => assert!(self.session.on_ack(count)),
                Some(Retire {}) => to.note_retire(),
                Some(_) => {}
                None => return,
            }
            frames.pop_front();
        }
    }
}

fn take_sent(lane: FakeLane) -> Vec<Header> {
    lane.link().unwrap().sent.take().into()
}

#[test]
fn numbered_frames_follow_the_greeting_and_resume() {
    let end = End::new();
    assert_eq!(end.send(1), 0);
    let lane = end.add(0, 1, false);
    lane.link().unwrap().capacity.set(1);
    assert!(end.send(1) == 0 && end.session.has_control_due());
    lane.link().unwrap().capacity.set(4);
    assert!(end.send(3) == 2 && !end.session.has_control_due());
    assert_eq!(take_sent(lane), [GREET, Resume { number: 0 }, Tag { tag: 0 }, Tag { tag: 1 }]);
    assert_eq!(end.session.sequence_of(&lane), Sequence::Unnumbered);
    end.session.shut();
    assert!(!end.session.send(Tag { tag: 2 }, &[]));
}

#[test]
fn a_pack_callback_cannot_send_into_the_reserved_room() {
    let end = End::new();
    end.add(0, 1, false);
    end.send(0);
    let fill = |_: &mut [u8]| usize::from(end.session.send(Tag { tag: 9 }, &[]));
    assert_eq!(end.session.send_with(Tag { tag: 0 }, 1, fill), Some(0));
    assert_eq!((end.send(1), end.session.sent()), (1, 2));
}

#[test]
fn without_failover_a_better_lane_waits_for_the_frames_on_the_old_one() {
    let ends @ [sender, receiver] = &[End::new(), End::new()];
    let old = ends.each_ref().map(|end| end.add(5, 1, false));
    sender.send(2);
    let new = ends.each_ref().map(|end| end.add(4, 2, false));
    sender.send(2);
    receiver.receive(new[0], new[1], 10);
    assert_eq!(receiver.session.sequence_of(&new[1]), Sequence::Early);
    receiver.receive(old[0], old[1], 10);
    receiver.receive(new[0], new[1], 10);
    assert_eq!(receiver.delivered.take(), [0, 1, 2, 3]);
}

#[test]
fn a_gap_is_a_frame_that_no_lane_can_still_bring() {
    use crate::conn::Backlog::Stalled;
    let end = End::new();
    let [old, new] = [1, 2].map(|path| end.add(path, path, false));
    old.resume_at(0);
    new.resume_at(2);
    let bytes = core::ptr::NonNull::from(&[][..]);
    new.backlog.set(Some(Stalled(crate::link::RxFrame { bytes, missing: 0 })));
    assert!(!end.session.has_gap() && !end.session.waits_for_memory());
    old.handle(Event::Drained);
    assert!(end.session.has_gap());
}

#[test]
fn the_next_lane_reports_the_loss_and_replays_from_the_last_ack() {
    let end = End::new();
    let first = end.add(0, 7, true);
    end.send(4);
    assert!(end.session.on_ack(2) && !end.session.on_ack(5));
    end.lose(first);
    assert!(end.send(1) == 0 && !end.session.is_delivered());
    let second = end.add(0, 8, true);
    end.send(1);
    let sent = take_sent(second);
    assert_eq!(sent[..2], [GREET, LaneDown { token: 7 }]);
    assert!(sent.ends_with(&[
        Resume { number: 2 },
        Tag { tag: 2 },
        Tag { tag: 3 },
        Tag { tag: 4 }
    ]));
}

#[test]
fn an_ack_is_sent_when_enough_has_arrived() {
    let end = End::new();
    let lane = end.add(0, 1, true);
    end.send(0);
    take_sent(lane);
    lane.resume_at(0);
    end.session.count(&lane);
    assert!(!end.session.count_for_ack(ACK_EVERY / 2) && !end.session.has_control_due());
    assert!(end.session.count_for_ack(ACK_EVERY / 2) && end.session.has_control_due());
    end.send(0);
    assert_eq!(take_sent(lane), [Ack { count: 1 }]);
}

#[test]
fn nothing_is_sent_while_the_replay_buffer_has_no_memory() {
    let (end, dry) = (End::new(), heap());
    dry.is_dry.set(true);
    end.session.add(lane(0, 1, true));
    assert_eq!((end.session.choose_active(dry), end.send(1)), (Err(Status::NO_MEMORY), 0));
    assert_eq!((end.session.choose_active(heap()), end.send(1)), (Ok(()), 1));
}

#[test]
fn both_ends_retire_the_same_one_of_two_lanes_on_a_path() {
    let ends @ [a, b] = &[End::new(), End::new()];
    let (kept_a, duplicate_a) = (a.add(0, 1, false), a.add(0, 2, false));
    let (duplicate_b, kept_b) = (b.add(0, 2, false), b.add(0, 1, false));
    let other_path = a.add(1, 3, false);
    assert!(a.session.send_control(|| GREET, |_| true).is_none());
    assert!(!duplicate_a.has_sent_retire(), "a lane that is needed stays");
    assert!(ends.iter().all(|end| end.send_control().is_none()));
    a.receive(duplicate_b, duplicate_a, 10);
    b.receive(duplicate_a, duplicate_b, 10);
    assert!(a.send_control() == Some(duplicate_a) && b.send_control() == Some(duplicate_b));
    assert!(a.session.active_lane() == Some(kept_a) && b.session.active_lane() == Some(kept_b));
    assert!(other_path.is_usable());
}

#[test]
fn each_frame_arrives_once_and_in_order_however_lanes_come_and_go() {
    for_seeds(10, |below| {
        let ends @ [sender, receiver] = &[End::new(), End::new()];
        let mut lanes = Vec::new();
        for token in 0..2000 {
            if lanes.is_empty() || (lanes.len() < 3 && below(30) == 0) {
                let path = (below(9) as u64) << 32 | token;
                lanes.push(ends.each_ref().map(|end| end.add(path, token, true)));
                lanes.last().unwrap()[0].link().unwrap().capacity.set(1 + below(20));
            }
            let at = below(lanes.len());
            let [near, far] = lanes[at];
            match below(40) {
                0 => {
                    sender.lose(near);
                    receiver.lose(far);
                    lanes.remove(at);
                }
                1..4 => {
                    receiver.session.repeat_ack();
                    receiver.send(0);
                    sender.receive(far, near, below(20));
                }
                4..20 => _ = sender.send(below(8)),
                _ => receiver.receive(near, far, below(12)),
            }
        }
        lanes.push(ends.each_ref().map(|end| end.add(0, u64::MAX, true)));
        sender.send(0);
        for [near, far] in lanes {
            receiver.receive(near, far, usize::MAX);
        }
        assert!(sender.session.sent() > 100);
        assert!(receiver.delivered.take().into_iter().eq(0..sender.session.sent()));
    });
}
