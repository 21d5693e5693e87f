//! Two boards on one line, with different sizes and devices that hold a few bytes.

use core::cell::{Cell, RefCell};
use core::ptr::NonNull;
use std::collections::VecDeque;
use std::rc::Rc;
use std::vec;
use std::vec::Vec;

use crate::bare::{Port, SerialPort, Standing, Uart};
use crate::link::RxEvent;
use crate::{Millis, Status};

#[derive(Default)]
struct Cable {
    bytes: [RefCell<VecDeque<u8>>; 2],
    room: Cell<usize>,
    clock: Cell<Millis>,
    /// The milliseconds that a byte takes, on a device with no buffer.
    pace: Cell<Option<Millis>>,
}

struct Plug(Rc<Cable>, usize);

impl Uart for Plug {
    fn read(&self, into: &mut [u8]) -> usize {
        let mut bytes = self.0.bytes[self.1].borrow_mut();
        into.iter_mut().map_while(|place| bytes.pop_front().map(|byte| *place = byte)).count()
    }

    fn write(&self, from: &[u8]) -> usize {
        let mut bytes = self.0.bytes[1 - self.1].borrow_mut();
        let length = from.len().min(self.0.room.get().saturating_sub(bytes.len()));
        let is_free = |pace| self.0.clock.get().is_multiple_of(pace);
        let length = self.0.pace.get().map_or(length, |pace| length.min(is_free(pace).into()));
        bytes.extend(&from[..length]);
        length
    }

    fn now(&self, _: Millis) -> Millis {
        self.0.clock.replace(self.0.clock.get() + 1)
    }
}

type End = SerialPort<Plug>;

/// Its buffer is as short as it may be, at an odd address, and not zeroed.
fn port(plug: Plug, ring: usize, window: usize) -> Option<End> {
    let buffer = vec![0xa5; 1 + End::OVERHEAD + 2 * ring + window * End::SLOT].leak();
    // SAFETY: the buffer lasts for ever.
    unsafe { End::new(NonNull::from(&mut buffer[1..]), ring, Some(3000), plug) }
}

fn connected() -> (Rc<Cable>, [End; 2]) {
    let cable = Rc::new(Cable { room: 5.into(), ..Cable::default() });
    let ends = [(0, 512, 1), (1, 4096, 40)]
        .map(|(side, ring, window)| port(Plug(cable.clone(), side), ring, window).unwrap());
    ends.iter().zip([10, 20]).for_each(|(end, worker)| end.open(worker, 0));
    run(&cable, &ends, 200);
    let standings = ends.each_ref().map(|end| end.poll(cable.clock.get()));
    assert_eq!(
        standings,
        [20, 10].map(|worker| Standing::Connected { worker, longest_frame: 124 })
    );
    (cable, ends)
}

fn run(cable: &Cable, ends: &[End], milliseconds: u64) {
    for _ in 0..milliseconds {
        cable.clock.set(cable.clock.get() + 1);
        ends.iter().for_each(|end| _ = end.poll(cable.clock.get()));
    }
}

fn send(end: &End, frame: &[u8]) {
    // SAFETY: that much is reserved.
    unsafe { end.reserve(frame.len()).unwrap().as_ptr().copy_from(frame.as_ptr(), frame.len()) };
    end.commit(frame.len());
}

fn receive(end: &End) -> Result<Vec<u8>, Option<Status>> {
    let frame = match end.receive() {
        // SAFETY: it is on loan.
        RxEvent::Frame(frame) => unsafe { frame.bytes.as_ref() }.to_vec(),
        RxEvent::Nothing => return Err(None),
        RxEvent::End(status) => return Err(Some(status)),
    };
    end.release();
    Ok(frame)
}

#[test]
fn frames_pass_both_ways_and_come_before_a_goodbye() {
    let (cable, ends) = connected();
    for length in 0..=124 {
        let (side, frame) = (length % 2, vec![length as u8; length]);
        send(&ends[side], &frame);
        assert!(!ends[side].is_delivered() && ends[side].deadline().is_some());
        run(&cable, &ends, 100);
        assert!(ends[side].is_delivered() && !ends[1 - side].arm_rx());
        if length == 124 {
            cable.room.set(usize::MAX);
            ends[side].close();
            run(&cable, &ends[1..], 1);
        }
        assert_eq!(receive(&ends[1 - side]), Ok(frame));
    }
    assert_eq!(receive(&ends[1]), Err(Some(Status::CONNECTION_RESET)));
}

#[test]
fn a_device_that_takes_nothing_ends_in_a_timeout_and_the_next_connection_works() {
    let (cable, ends) = connected();
    cable.room.set(0);
    send(&ends[0], b"lost");
    run(&cable, &ends, 6000);
    ends[0].close();
    cable.room.set(5);
    for (end, worker) in ends.iter().zip([10, 20]) {
        assert_eq!(receive(end), Err(Some(Status::ENDPOINT_TIMEOUT)));
        end.open(worker, 0);
    }
    run(&cable, &ends, 500);
    send(&ends[0], b"new");
    run(&cable, &ends, 100);
    assert_eq!(receive(&ends[1]).as_deref(), Ok(&b"new"[..]));
}

#[test]
fn a_goodbye_leaves_whole_at_1200_baud() {
    let (cable, ends) = connected();
    cable.room.set(usize::MAX);
    cable.pace.set(Some(9));
    ends[0].close();
    run(&cable, &ends[1..], 1);
    assert_eq!(receive(&ends[1]), Err(Some(Status::CONNECTION_RESET)));
}

#[test]
fn sizes_that_cannot_work_are_refused() {
    for (ring, window) in [(256, 8), (1000, 8), (64 << 10, 8), (1024, 0)] {
        assert!(port(Plug(Rc::default(), 0), ring, window).is_none(), "{ring}, {window}");
    }
}
