//! A link for unit tests. It keeps what is sent, for the test to deliver or to lose.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};
use core::ptr::NonNull;
use std::collections::VecDeque;

use super::{ConnTypes, Lane, LaneId};
use crate::base::Ref;
use crate::base::testing::leak;
use crate::link::{Caps, Link, RxEvent};
use crate::wire::Header;

pub const SPIN_LIMIT: u32 = 5;

pub struct Fake;

impl ConnTypes for Fake {
    type Link = FakeLink;
    type Peer = ();
    const FAILOVER: bool = true;
}

#[derive(Default)]
pub struct FakeLink {
    caps: Caps,
    room: Cell<[u8; 32]>,
    pub sent: RefCell<VecDeque<Header>>,
    /// How many frames `sent` holds at most.
    pub capacity: Cell<usize>,
    pub has_frame: Cell<bool>,
    pub times_armed: Cell<u32>,
}

// SAFETY: the room is a cell that only `commit` reads, and no frame is ever received.
unsafe impl Link for FakeLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        assert!(length <= size_of_val(&self.room));
        (self.sent.borrow().len() < self.capacity.get()).then(|| NonNull::from(&self.room).cast())
    }

    fn commit(&self, length: usize) {
        self.sent.borrow_mut().push_back(Header::parse(&self.room.get()[..length]).unwrap().0);
    }

    fn receive(&self) -> RxEvent {
        RxEvent::Nothing
    }

    fn release(&self) {}

    fn arm_rx(&self) -> bool {
        self.times_armed.set(self.times_armed.get() + 1);
        self.is_idle()
    }

    fn arm_tx(&self) -> bool {
        true
    }

    fn is_idle(&self) -> bool {
        !self.has_frame.get()
    }
}

/// Of two such lanes, the one with the lower path is better, and then that with the lower token.
pub fn lane(path: u64, token: u64, failover: bool) -> Ref<Lane<Fake>> {
    let caps = Caps { spin_limit: SPIN_LIMIT, ..Caps::default() };
    let link = FakeLink { caps, capacity: usize::MAX.into(), ..FakeLink::default() };
    leak(Lane::new(leak(()), link, LaneId { token, path }, false, failover))
}
