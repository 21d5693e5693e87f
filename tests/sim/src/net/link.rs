//! A `Link` over two pipes, which uses every freedom that the trait allows.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use ferrolane_core::link::{Caps, Link, RxEvent, RxFrame, compose};
use ferrolane_core::link::{Cma, DirectIo, Rdma};
use ferrolane_core::link::{RdmaCaps, WorkRequest};
use ferrolane_core::shm::LocalPeer;
use ferrolane_core::wire::{Header, TransportKey};
use ferrolane_core::{Lane, LaneId, Millis, Ref, Result, Status};

use super::Machine;
use super::pipe::Pipe;
use super::queue_pair::QueuePair;
use crate::solo::Frame;
use crate::world::{trace, world};

/// One end of a connection, as its machine sees it.
pub struct Socket {
    pub local: usize,
    pub remote: usize,
    pub id: LaneId,
    pub incoming: Rc<Pipe>,
    pub outgoing: Rc<Pipe>,
    pub lane: Cell<Option<Ref<Lane<Machine>>>>,
    pub is_closed: Cell<bool>,
    pub has_failover: Cell<bool>,
    pub awaits_frame: Cell<bool>,
    pub awaits_room: Cell<bool>,
    /// Whether the worker has a frame that it has not given back.
    pub has_lent: Cell<bool>,
    /// The missing part of the last frame.
    rest: RefCell<Vec<u8>>,
}

impl Socket {
    pub fn new(
        local: usize,
        remote: usize,
        id: LaneId,
        incoming: Rc<Pipe>,
        outgoing: Rc<Pipe>,
    ) -> Rc<Socket> {
        Rc::new(Socket {
            local,
            remote,
            id,
            incoming,
            outgoing,
            lane: Cell::new(None),
            is_closed: Cell::new(false),
            has_failover: Cell::new(false),
            awaits_frame: Cell::new(false),
            awaits_room: Cell::new(false),
            has_lent: Cell::new(false),
            rest: RefCell::default(),
        })
    }

    pub fn next_news(&self) -> Option<Millis> {
        if self.rest.borrow().is_empty() { self.incoming.next_news() } else { Some(0) }
    }

    pub fn is_readable(&self, now: Millis) -> bool {
        self.next_news().is_some_and(|due| due <= now)
    }
}

pub struct SimLink {
    pub socket: Rc<Socket>,
    caps: Caps,
    room: RefCell<Option<Frame>>,
    lent: RefCell<Vec<Frame>>,
    pinned: RefCell<Option<Frame>>,
    refuses_copies: Cell<bool>,
    queue_pair: Option<Rc<QueuePair>>,
}

impl SimLink {
    pub fn new(socket: Rc<Socket>) -> SimLink {
        let w = world();
        let way = w.network.way(socket.local, socket.remote);
        let is_rdma = (socket.id.path as usize) < way.rdma_paths;
        SimLink {
            caps: way.caps,
            queue_pair: is_rdma
                .then(|| QueuePair::new(&w, socket.clone(), way.limits, way.latency)),
            socket,
            room: RefCell::default(),
            lent: RefCell::default(),
            pinned: RefCell::default(),
            refuses_copies: Cell::new(false),
        }
    }

    /// What happens between the decision to copy and the copy.
    fn begin_copy(&self) -> Result {
        let w = world();
        let neighbour = &w.nodes[self.socket.remote];
        // The neighbour has a processor of its own.
        if w.rng.one_in(2) && neighbour.is_alive() && !neighbour.is_in_call() {
            neighbour.turn(&w);
        }
        self.refuses_copies.set(self.refuses_copies.get() || w.rng.one_in(30));
        if self.refuses_copies.get() {
            return Err(Status::UNSUPPORTED);
        }
        if neighbour.was_killed.get() {
            return Err(Status::CONNECTION_RESET);
        }
        w.count("direct copies");
        Ok(())
    }
}

// SAFETY: the room and the lent frames are kept for as long as the trait asks.
unsafe impl Link for SimLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        let mut room = self.room.borrow_mut();
        let can_post = self.queue_pair.as_ref().is_none_or(|pair| pair.has_room());
        *room = (self.socket.outgoing.admits(length) && can_post).then(|| Frame::zeroed(length));
        room.as_ref().map(|frame| frame.bytes().cast())
    }

    fn commit(&self, length: usize) {
        let (w, socket) = (world(), &self.socket);
        let mut frame = self.room.take().expect("a commit follows its reserve");
        frame.shorten(length);
        let (header, payload) = frame.parse();
        let (from, to, lane) = (socket.local, socket.remote, socket.id.token as u16);
        trace!(w, "  {from} > {to} on {lane:x}: {header:x?} + {}", payload.len());
        socket.outgoing.write(&w, frame);
    }

    fn send_fast(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        let w = world();
        if !self.caps.is_local || w.rng.one_in(8) {
            return false;
        }
        let length = header.size() + parts[0].len() + parts[1].len();
        let Some(room) = self.reserve(length) else { return false };
        // SAFETY: `reserve` has just made a frame of that length, which nothing else refers to.
        compose(unsafe { std::slice::from_raw_parts_mut(room.as_ptr(), length) }, header, parts);
        self.commit(length);
        // The core takes these two fast paths by itself, so the model cannot count them.
        match header {
            Header::Atomic { .. } => w.count("fast atomic requests"),
            Header::Fetched { .. } => w.count("fast atomic replies"),
            _ => {}
        }
        true
    }

    fn is_idle(&self) -> bool {
        self.caps.is_local && !self.socket.is_readable(world().now.get())
    }

    fn is_delivered(&self) -> bool {
        self.socket.outgoing.is_delivered(world().now.get())
    }

    fn receive(&self) -> RxEvent {
        let (w, socket) = (world(), &self.socket);
        assert!(socket.rest.borrow().is_empty(), "a frame was asked for before the last had ended");
        let Some(frame) = socket.incoming.read(w.now.get()) else {
            let has_ended = socket.is_readable(w.now.get());
            return if has_ended {
                RxEvent::End(Status::CONNECTION_RESET)
            } else {
                RxEvent::Nothing
            };
        };
        let (header, payload) = frame.parse();
        trace!(
            w,
            "  {} < {} on {:x}: {header:x?}", socket.local, socket.remote, socket.id.token as u16
        );
        if w.nodes[socket.local].is_in_fast_progress.get() {
            w.count("frames taken by fast progress");
        }
        let mut missing = 0;
        if matches!(header, Header::Bulk { .. }) && !self.caps.is_local && w.rng.one_in(2) {
            missing = w.rng.below(payload.len() + 1);
            socket.rest.replace(payload[payload.len() - missing..].to_vec());
            w.count("frames in parts");
        }
        let bytes = NonNull::slice_from_raw_parts(frame.bytes().cast(), frame.len() - missing);
        self.lent.borrow_mut().push(frame);
        socket.has_lent.set(true);
        RxEvent::Frame(RxFrame { bytes, missing })
    }

    fn release_except(&self, pinned: NonNull<[u8]>) {
        if !self.caps.can_pin {
            return;
        }
        world().count("releases beside a pinned frame");
        let is_it = |frame: &mut Frame| frame.bytes().addr() == pinned.addr();
        let newly_pinned = self.lent.borrow_mut().extract_if(.., is_it).next();
        newly_pinned.as_ref().inspect(|frame| self.socket.incoming.free(frame.len()));
        let kept = newly_pinned.or(self.pinned.take());
        self.release();
        self.pinned.replace(kept);
    }

    fn has_ended(&self) -> bool {
        !world().nodes[self.socket.remote].is_alive()
    }

    fn release(&self) {
        self.pinned.take();
        self.socket.has_lent.set(false);
        self.lent.borrow_mut().drain(..).for_each(|frame| self.socket.incoming.free(frame.len()));
    }

    fn arm_rx(&self) -> bool {
        self.socket.awaits_frame.set(true);
        !self.socket.is_readable(world().now.get())
    }

    fn arm_tx(&self) -> bool {
        self.socket.awaits_room.set(true);
        !self.socket.outgoing.has_new_room.take()
    }

    fn cma(&self) -> Option<&impl Cma> {
        self.caps.is_local.then_some(self)
    }

    fn rdma(&self) -> Option<&impl Rdma> {
        self.queue_pair.is_some().then_some(self)
    }

    fn direct_io(&self) -> Option<&impl DirectIo> {
        Some(self)
    }
}

impl Cma for SimLink {
    fn local_peer(&self) -> LocalPeer<'_> {
        LocalPeer {
            ours: &self.socket.outgoing.board,
            theirs: &self.socket.incoming.board,
            // SAFETY: the table lives as long as the world, which outlives every link.
            keys: unsafe {
                &*std::ptr::from_ref(world().nodes[self.socket.remote].regions.slots())
            },
        }
    }

    unsafe fn read(&self, local: *mut u8, remote: u64, length: usize) -> Result {
        self.begin_copy()?;
        // SAFETY: no simulated peer lies about an address, and buffers outlive every worker.
        unsafe { local.copy_from(std::ptr::with_exposed_provenance(remote as usize), length) };
        Ok(())
    }

    unsafe fn write(&self, local: *const u8, length: usize) -> Result<usize> {
        self.begin_copy()?;
        let window = &self.socket.outgoing.board.window;
        let length = length.min(window.length.load(Relaxed));
        let place = std::ptr::with_exposed_provenance_mut(window.address.load(Relaxed));
        // SAFETY: as for `read`.
        unsafe { local.copy_to(place, length) };
        Ok(length)
    }
}

impl Rdma for SimLink {
    fn rdma_caps(&self) -> Option<RdmaCaps> {
        self.queue_pair.as_ref().map(|pair| pair.caps())
    }

    fn rkey(&self, key: &TransportKey, for_atomic: bool) -> Option<u64> {
        self.queue_pair.as_ref()?.rkey(&world(), key, for_atomic)
    }

    unsafe fn post(&self, work: &WorkRequest) -> Result<usize> {
        self.queue_pair.as_ref().expect("only an RDMA link is given work").start(&world(), work)
    }

    fn begin_batch(&self) -> bool {
        if let Some(pair) = &self.queue_pair {
            pair.begin_batch();
        }
        world().nodes[self.socket.local].is_in_batch.set(true);
        true
    }

    fn end_batch(&self) {
        let w = world();
        w.nodes[self.socket.local].is_in_batch.set(false);
        if let Some(pair) = &self.queue_pair {
            pair.end_batch(&w);
        }
    }
}

impl DirectIo for SimLink {
    fn take_read_fault(&self) -> bool {
        false
    }

    unsafe fn receive_rest(&self, into: Option<NonNull<u8>>, length: usize) -> Result<usize> {
        let (w, mut rest) = (world(), self.socket.rest.borrow_mut());
        assert!(length <= rest.len(), "more was asked for than the frame has");
        // A frame that counted as delivered is whole at its receiver, whatever befalls its sender.
        let is_path_cut =
            self.socket.incoming.is_cut() && !w.nodes[self.socket.remote].was_killed.get();
        if is_path_cut && w.rng.one_in(2) {
            return Err(Status::CONNECTION_RESET);
        }
        let length = if w.rng.one_in(2) { length } else { w.rng.below(length + 1) };
        if let Some(into) = into {
            // SAFETY: promised by the caller.
            unsafe { std::ptr::copy(rest.as_ptr(), into.as_ptr(), length) };
        }
        rest.drain(..length);
        Ok(length)
    }
}

impl Drop for SimLink {
    fn drop(&mut self) {
        self.socket.is_closed.set(true);
        self.socket.lane.set(None);
        self.socket.outgoing.close(world().now.get());
    }
}
