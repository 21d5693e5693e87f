//! A port over a stream of bytes. All of its state lies in one buffer of the firmware's.
#![allow(unsafe_code)]

use core::cell::RefCell;
use core::num::NonZeroU64;
use core::ptr::NonNull;

use super::{Port, PortState};
use crate::link::RxEvent;
use crate::serial::{
    Bridge, Ending, LONGEST_ON_LINE, LaneEnd, Line, Phase, ReceiveSlot, Rings, SHORTEST_FRAME,
    SendSlot, TxBuffer, WIDEST_WINDOW,
};
use crate::shm::ring::{LINE, longest_frame};
use crate::wire::Introduction;
use crate::{Millis, Status};

/// The most reads in one progress call, so that a device that never stops cannot hold it for ever.
const READS: usize = WIDEST_WINDOW;
/// How long the goodbye may wait for the device to take another byte.
const GOODBYE_TIMEOUT: Millis = 100;

/// A device that never waits. Both ways return how many bytes they moved.
pub trait Uart {
    fn read(&self, into: &mut [u8]) -> usize;
    fn write(&self, bytes: &[u8]) -> usize;
    /// The time, given an earlier one. Sends leave between progress calls, too.
    fn now(&self, earlier: Millis) -> Millis;
}

struct State<U> {
    uart: U,
    line: Line<'static>,
    tx: TxBuffer<LONGEST_ON_LINE>,
    memory: NonNull<u8>,
    ring: usize,
    lane: LaneEnd,
    bridge: Bridge,
    port_state: PortState,
    incarnation: u64,
    now: Millis,
    /// When the device may have more to give, or room again.
    poll_at: Option<Millis>,
    has_new_room: bool,
}

pub struct SerialPort<U: 'static>(&'static RefCell<State<U>>);

impl<U: Uart> SerialPort<U> {
    /// What a buffer needs besides its rings and its slots, at any alignment.
    pub const OVERHEAD: usize = LINE + Rings::size(0) + size_of::<RefCell<State<U>>>();
    /// What it needs for each packet of its window.
    pub const SLOT: usize = size_of::<SendSlot>() + size_of::<ReceiveSlot>();

    /// What is left beside two rings of `ring` bytes becomes the window. Returns `None` if there is
    /// too little, or if `ring` is no power of two from 512 to 32 KiB.
    ///
    /// # Safety
    /// The buffer is the port's for as long as that is used.
    pub unsafe fn new(
        buffer: NonNull<[u8]>,
        ring: usize,
        silence_limit: Option<Millis>,
        uart: U,
    ) -> Option<Self> {
        if !ring.is_power_of_two() || !(512..=32 << 10).contains(&ring) {
            return None;
        }
        let window = buffer.len().checked_sub(Self::OVERHEAD + 2 * ring)? / Self::SLOT;
        if window == 0 {
            return None;
        }
        let window = window.min(WIDEST_WINDOW);
        // SAFETY: the parts follow each other in the buffer, by falling alignment, and are written
        // before they are used.
        unsafe {
            let memory = buffer.cast::<u8>().add(buffer.addr().get().wrapping_neg() % LINE);
            let place = memory.add(Rings::size(ring)).cast::<RefCell<State<U>>>();
            let send = place.add(1).cast::<SendSlot>();
            let receive = send.add(window).cast::<ReceiveSlot>();
            for index in 0..window {
                send.add(index).write(SendSlot::EMPTY);
                receive.add(index).write(ReceiveSlot::EMPTY);
            }
            let slots = (
                NonNull::slice_from_raw_parts(send, window).as_mut(),
                NonNull::slice_from_raw_parts(receive, window).as_mut(),
            );
            let introduction =
                Introduction { worker: 0, longest_frame: longest_frame(ring) as u16 };
            let (lane, bridge) = new_rings(memory, ring);
            place.write(RefCell::new(State {
                uart,
                line: Line::new(slots, introduction, silence_limit, NonZeroU64::MIN),
                tx: TxBuffer::default(),
                memory,
                ring,
                lane,
                bridge,
                port_state: PortState::Waiting,
                incarnation: 0,
                now: 0,
                poll_at: None,
                has_new_room: false,
            }));
            Some(SerialPort(place.as_ref()))
        }
    }

    pub fn longest_frame(&self) -> usize {
        longest_frame(self.0.borrow().ring)
    }
}

/// # Safety
/// As for `Rings::new`, but for the zeroes. No earlier end of these rings is used again.
unsafe fn new_rings(memory: NonNull<u8>, ring: usize) -> (LaneEnd, Bridge) {
    // SAFETY: the caller's memory has this size and alignment, and is zeroed first.
    let rings = unsafe {
        memory.write_bytes(0, Rings::size(ring));
        Rings::new(memory, ring)
    };
    (LaneEnd::new(rings), Bridge::new(rings))
}

impl<U: Uart> State<U> {
    fn restart(&mut self, incarnation: u64) {
        self.incarnation = incarnation;
        self.line.restart(NonZeroU64::new(incarnation).unwrap_or(NonZeroU64::MAX));
        self.port_state = PortState::Waiting;
    }

    /// Returns whether the device was drained.
    fn read_device(&mut self) -> bool {
        let mut bytes = [0; LONGEST_ON_LINE];
        for _ in 0..READS {
            let length = self.uart.read(&mut bytes).min(bytes.len());
            self.line.receive(&bytes[..length], self.now);
            if length == 0 {
                return true;
            }
        }
        false
    }

    fn write_device(&mut self) {
        if matches!(self.port_state, PortState::Connected { .. }) {
            self.has_new_room |= self.bridge.move_frames(&mut self.line).room_out;
        }
        if !self.tx.flush(&mut self.line, self.now, |bytes| self.uart.write(bytes)) {
            self.poll_at.get_or_insert(self.now + 1);
        }
    }

    fn update_state(&mut self) {
        let ours = self.line.introduction().longest_frame;
        match (self.port_state, self.line.phase()) {
            (PortState::Connected { .. }, _) | (_, Phase::Connecting) => {}
            (_, Phase::Open(Introduction { worker, longest_frame })) => {
                self.port_state = match ours.min(longest_frame).into() {
                    ..SHORTEST_FRAME => PortState::Refused(Status::UNSUPPORTED),
                    longest_frame => PortState::Connected { worker, longest_frame },
                }
            }
            // No lane has seen this conversation, so none will ask for the next.
            (_, Phase::Ended(_)) => self.restart(self.incarnation.wrapping_add(1)),
        }
    }

    fn end(&self) -> Option<Status> {
        self.bridge.ending(&self.line).map(Ending::status)
    }
}

// SAFETY: room and frames are those of rings, which are renewed only once their lane has gone.
unsafe impl<U: Uart> Port for SerialPort<U> {
    fn open(&self, worker: u64, random: u32) {
        let this = &mut *self.0.borrow_mut();
        // SAFETY: `new` has set the memory aside, and the old ends are replaced.
        (this.lane, this.bridge) = unsafe { new_rings(this.memory, this.ring) };
        this.line.introduce_as(worker);
        // The worker's id differs between starts, and the sum between the conversations of one.
        let before = if this.incarnation == 0 { worker } else { this.incarnation };
        this.restart(before.wrapping_add(u64::from(random) + 1));
    }

    fn close(&self) {
        let this = self.0.borrow();
        let mut since = this.uart.now(this.now);
        this.line.say_goodbye(|mut bytes| {
            while !bytes.is_empty()
                && let now = this.uart.now(since)
                && now - since < GOODBYE_TIMEOUT
            {
                if let taken @ 1.. = this.uart.write(bytes) {
                    (bytes, since) = (&bytes[taken..], now);
                }
            }
        });
    }

    fn poll(&self, now: Millis) -> PortState {
        let this = &mut *self.0.borrow_mut();
        let foreign = this.line.counts().foreign;
        this.now = now;
        this.poll_at = (!this.read_device()).then_some(now);
        this.update_state();
        this.write_device();
        let is_foreign =
            this.port_state == PortState::Waiting && this.line.counts().foreign != foreign;
        if is_foreign { PortState::Refused(Status::UNSUPPORTED) } else { this.port_state }
    }

    fn deadline(&self) -> Option<Millis> {
        let this = self.0.borrow();
        this.poll_at.or(this.line.deadline())
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.0.borrow().lane.reserve(length)
    }

    fn commit(&self, length: usize) {
        let this = &mut *self.0.borrow_mut();
        this.lane.commit(length);
        this.now = this.uart.now(this.now);
        this.write_device();
    }

    fn receive(&self) -> RxEvent {
        let this = self.0.borrow();
        this.lane.next(this.end())
    }

    fn release(&self) {
        self.0.borrow().lane.release();
    }

    fn arm_rx(&self) -> bool {
        let this = self.0.borrow();
        this.lane.is_empty() && this.end().is_none()
    }

    fn arm_tx(&self) -> bool {
        !core::mem::take(&mut self.0.borrow_mut().has_new_room)
    }

    fn is_delivered(&self) -> bool {
        let this = self.0.borrow();
        this.bridge.delivered(&this.line) == Some(this.lane.committed())
    }
}

#[cfg(test)]
mod tests {
    //! Two boards on one line, with different sizes and devices that hold a few bytes.

    use core::cell::{Cell, RefCell};
    use core::ptr::NonNull;
    use std::collections::VecDeque;
    use std::rc::Rc;
    use std::vec;
    use std::vec::Vec;

    use super::{Port, PortState, SerialPort, Uart};
    use crate::link::RxEvent;
    use crate::{Millis, Status};

    #[derive(Default)]
    struct Cable {
        bytes: [RefCell<VecDeque<u8>>; 2],
        room: Cell<usize>,
        clock: Cell<Millis>,
        /// The milliseconds that a byte takes, on a device with no buffer.
        byte_time: Cell<Option<Millis>>,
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
            let is_free = |byte_time| self.0.clock.get().is_multiple_of(byte_time);
            let length = self
                .0
                .byte_time
                .get()
                .map_or(length, |byte_time| length.min(is_free(byte_time).into()));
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
        let states = ends.each_ref().map(|end| end.poll(cable.clock.get()));
        assert_eq!(
            states,
            [20, 10].map(|worker| PortState::Connected { worker, longest_frame: 124 })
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
        unsafe {
            end.reserve(frame.len()).unwrap().as_ptr().copy_from(frame.as_ptr(), frame.len())
        };
        end.commit(frame.len());
    }

    fn receive(end: &End) -> Result<Vec<u8>, Option<Status>> {
        let frame = match end.receive() {
            // SAFETY: the frame has not been released.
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
        cable.byte_time.set(Some(9));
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
}
