//! One worker, whose peer is played by the caller: frames are fed in and looked at by hand.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;

use ferrolane_core::endpoint::{self, ErrorMode, Remote};
use ferrolane_core::link::Rdma;
use ferrolane_core::link::{Caps, Link, RxEvent, RxFrame};
use ferrolane_core::link::{Cma, DirectIo};
use ferrolane_core::link::{RdmaCaps, WorkRequest};
use ferrolane_core::peer::{self, Origin};
use ferrolane_core::regions::{KeySlot, Regions};
use ferrolane_core::shm::bounce::{self, BounceBuffer};
use ferrolane_core::shm::{ControlBlock, LocalPeer};
use ferrolane_core::wire::{Header, SessionIds, TransportKey};
use ferrolane_core::{Cpu, EventSource};
use ferrolane_core::{
    Endpoint, Extension, Lane, LaneId, Level, Millis, Owned, Platform, Ref, Result, Settings,
    Status, Worker,
};

use crate::{Heap, Rng};

pub const PEER: u64 = 4;
/// The peer's name for its session.
pub const SESSION: u64 = 9;
pub const PIECE: usize = 64;

/// The bytes of a frame, placed as links promise. They are spoilt when it is dropped.
pub struct Frame {
    words: Vec<Cell<u64>>,
    length: usize,
}

impl Frame {
    const START: usize = 4;

    pub fn zeroed(length: usize) -> Frame {
        Frame { words: vec![Cell::new(0); (Self::START + length).div_ceil(8)], length }
    }

    pub fn holding(bytes: &[u8]) -> Frame {
        let frame = Frame::zeroed(bytes.len());
        // SAFETY: nobody else has the new frame.
        unsafe { frame.bytes().as_mut() }.copy_from_slice(bytes);
        frame
    }

    pub fn bytes(&self) -> NonNull<[u8]> {
        // SAFETY: there is at least one word.
        let start = unsafe { NonNull::from(&self.words[..]).cast::<u8>().add(Self::START) };
        NonNull::slice_from_raw_parts(start, self.length)
    }

    pub(crate) fn len(&self) -> usize {
        self.length
    }

    pub fn shorten(&mut self, length: usize) {
        assert!(length <= self.length, "more was committed than reserved");
        self.length = length;
    }

    pub fn parse(&self) -> (Header, &[u8]) {
        // SAFETY: a frame is not written once it is committed.
        Header::parse(unsafe { self.bytes().as_ref() }).expect("the core writes valid frames")
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        self.words.iter().for_each(|word| word.set(0xdddd_dddd_dddd_dddd));
        std::hint::black_box(&self.words);
    }
}

pub fn encode(header: Header, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; header.size()];
    header.write(&mut bytes);
    bytes.extend(payload);
    bytes
}

const TRAY_ROOM: usize = 128;

/// The first two words are the tray's head.
#[repr(align(64))]
pub struct TrayMemory(pub [AtomicU32; (bounce::OVERHEAD + TRAY_ROOM) / 4]);

impl Default for TrayMemory {
    fn default() -> TrayMemory {
        TrayMemory(std::array::from_fn(|_| AtomicU32::new(0)))
    }
}

/// The far end of a link.
#[derive(Default)]
pub struct Tap {
    /// Each frame, with how many bytes it lacks.
    incoming: RefCell<VecDeque<(Frame, usize)>>,
    pub sent: RefCell<Vec<Frame>>,
    /// How many more frames the link takes.
    pub room: Cell<usize>,
    pub has_ended: Cell<bool>,
    pub lane: Cell<Option<Ref<Lane<Solo>>>>,
    /// Whether this is an RDMA link, and the work request that it was given last.
    pub has_nic: Cell<bool>,
    pub work: Cell<Option<WorkRequest>>,
    /// Whether copies to and from the neighbour claim to succeed. None touches its memory.
    pub grants_copies: Cell<bool>,
    pub ours: ControlBlock,
    pub theirs: ControlBlock,
    pub trays: [TrayMemory; 2],
}

impl Tap {
    pub fn feed(&self, header: Header, payload: &[u8]) {
        self.feed_bytes(&encode(header, payload), 0);
    }

    /// How many frames the worker has yet to take.
    pub fn unread(&self) -> usize {
        self.incoming.borrow().len()
    }

    pub fn feed_bytes(&self, bytes: &[u8], missing: usize) {
        let missing = if Header::may_arrive_in_parts(bytes) { missing } else { 0 };
        self.incoming.borrow_mut().push_back((Frame::holding(bytes), missing));
    }
}

pub struct TappedLink {
    tap: Rc<Tap>,
    caps: Caps,
    room: RefCell<Option<Frame>>,
    lent: RefCell<Vec<Frame>>,
}

// SAFETY: the room and the lent frames are kept for as long as the trait asks.
unsafe impl Link for TappedLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        let mut room = self.room.borrow_mut();
        *room = (self.tap.room.get() > 0).then(|| Frame::zeroed(length));
        room.as_ref().map(|frame| frame.bytes().cast())
    }

    fn commit(&self, length: usize) {
        let mut frame = self.room.take().expect("a commit follows its reserve");
        frame.shorten(length);
        assert!(frame.parse().1.len() <= PIECE, "a payload exceeds the profile");
        self.tap.room.set(self.tap.room.get() - 1);
        self.tap.sent.borrow_mut().push(frame);
    }

    fn receive(&self) -> RxEvent {
        match self.tap.incoming.borrow_mut().pop_front() {
            Some((frame, missing)) => {
                let bytes = frame.bytes();
                self.lent.borrow_mut().push(frame);
                RxEvent::Frame(RxFrame { bytes, missing })
            }
            None if self.tap.has_ended.get() => RxEvent::End(Status::CONNECTION_RESET),
            None => RxEvent::Nothing,
        }
    }

    fn release(&self) {
        self.lent.borrow_mut().clear();
    }

    fn has_ended(&self) -> bool {
        self.tap.has_ended.get()
    }

    fn rdma(&self) -> Option<&impl Rdma> {
        self.tap.has_nic.get().then_some(self)
    }

    fn arm_rx(&self) -> bool {
        false
    }

    fn arm_tx(&self) -> bool {
        self.tap.room.get() == 0
    }

    fn cma(&self) -> Option<&impl Cma> {
        self.caps.is_local.then_some(self)
    }

    fn direct_io(&self) -> Option<&impl DirectIo> {
        Some(self)
    }
}

impl Cma for TappedLink {
    fn local_peer(&self) -> LocalPeer<'_> {
        let Tap { ours, theirs, .. } = &*self.tap;
        LocalPeer { ours, theirs, keys: &[] }
    }

    fn bounce_buffers(&self) -> Option<[BounceBuffer; 2]> {
        // SAFETY: the link keeps the tap, whose memory has that size.
        let tray = |memory| unsafe { BounceBuffer::new(NonNull::from(memory).cast(), TRAY_ROOM) };
        self.caps.is_local.then(|| self.tap.trays.each_ref().map(tray))
    }

    unsafe fn read(&self, local: *mut u8, _: u64, length: usize) -> Result {
        // SAFETY: promised by the caller.
        unsafe { local.write_bytes(0x5a, length) };
        // A live neighbour takes chunks meanwhile.
        self.tap.ours.claims.fetch_and(!0xff, std::sync::atomic::Ordering::SeqCst);
        self.tap.grants_copies.get().then_some(()).ok_or(Status::UNSUPPORTED)
    }

    unsafe fn write(&self, local: *const u8, length: usize) -> Result<usize> {
        // SAFETY: promised by the caller.
        std::hint::black_box(unsafe { std::slice::from_raw_parts(local, length) }.to_vec());
        self.tap.grants_copies.get().then_some(length).ok_or(Status::UNSUPPORTED)
    }
}

impl Rdma for TappedLink {
    fn rdma_caps(&self) -> Option<RdmaCaps> {
        self.tap.has_nic.get().then_some(RdmaCaps { port: 0, is_full: false })
    }

    /// Any key will do, which shows that the core does not look into it.
    fn rkey(&self, key: &TransportKey, _: bool) -> Option<u64> {
        (self.tap.has_nic.get() && !key.is_empty()).then_some(1)
    }

    unsafe fn post(&self, work: &WorkRequest) -> Result<usize> {
        self.tap.work.set(Some(*work));
        Ok(work.length)
    }

    fn begin_batch(&self) -> bool {
        false
    }

    fn end_batch(&self) {}
}

impl DirectIo for TappedLink {
    fn take_read_fault(&self) -> bool {
        false
    }

    unsafe fn receive_rest(&self, into: Option<NonNull<u8>>, length: usize) -> Result<usize> {
        // SAFETY: promised by the caller.
        into.inspect(|into| unsafe { into.write_bytes(0x5a, length) });
        Ok(length)
    }
}

pub struct Solo {
    pub now: Cell<Millis>,
    pub has_pending_lane: Cell<bool>,
    /// What the worker last dialled.
    pub dialled: Cell<SessionIds>,
    regions: Regions,
    _slots: Vec<KeySlot>,
    rng: Rng,
}

impl Solo {
    pub fn worker(heap: &'static Heap, unexpected_budget: usize) -> Owned<Worker<Solo>> {
        let slots: Vec<KeySlot> = (0..2).map(|_| KeySlot::default()).collect();
        // SAFETY: the slots are zeroed, and go with the table.
        let regions = unsafe { Regions::new(NonNull::from(&slots[..])) };
        let (now, has_pending_lane, dialled) = Default::default();
        let platform =
            Solo { now, has_pending_lane, dialled, regions, _slots: slots, rng: Rng::new(0) };
        let settings = Settings {
            id: 2,
            source: heap,
            request_extension: Extension::default(),
            am_alignment: 8,
            unexpected_budget,
            unexpected_limit: usize::MAX,
            block_cache: 0,
            failover: false,
            failover_grace: 10_000,
            silence_limit: 30_000,
            checks_statuses: true,
            stripes: 2,
        };
        // SAFETY: the model forgets each handle when it releases it, and debug builds check that.
        unsafe { Worker::new(platform, settings) }.expect("there is memory")
    }

    /// Adds a lane that the peer has dialled, greeted and made its carrier.
    pub fn attach(worker: &Worker<Solo>, path: u64, local: bool, failover: bool) -> Rc<Tap> {
        Solo::attach_peer(worker, PEER, path, local, failover)
    }

    /// `attach`, for a peer with any even id from `PEER` on.
    pub fn attach_peer(
        worker: &Worker<Solo>,
        peer: u64,
        path: u64,
        local: bool,
        failover: bool,
    ) -> Rc<Tap> {
        Solo::attach_lane(worker, peer, LaneId { token: path, path }, local, failover)
    }

    /// `attach`, for one of several remote lanes on the same path. The lowest token is kept.
    pub fn attach_twin(worker: &Worker<Solo>, token: u64) -> Rc<Tap> {
        Solo::attach_lane(worker, PEER, LaneId { token, path: 0 }, false, false)
    }

    fn attach_lane(
        worker: &Worker<Solo>,
        peer: u64,
        id: LaneId,
        local: bool,
        failover: bool,
    ) -> Rc<Tap> {
        let session = SESSION + peer - PEER;
        let tap = Rc::new(Tap { room: Cell::new(usize::MAX), ..Tap::default() });
        let caps = Caps {
            rank: 0,
            is_local: local,
            max_frag: PIECE,
            max_bulk_frag: PIECE,
            rndv_thresh: 3 * PIECE,
            tag_rndv_thresh: usize::MAX,
            zcopy_thresh: 1,
            spin_limit: 1,
            max_reads: Caps::MAX_READS,
            can_pin: false,
        };
        let link = TappedLink {
            tap: tap.clone(),
            caps,
            room: RefCell::default(),
            lent: RefCell::default(),
        };
        let origin =
            Origin::Accepted(SessionIds { failover, session, ..SessionIds::default() }, &());
        let lane = peer::attach(worker, peer, origin, id, link);
        tap.lane.set(Some(lane.expect("the session is new")));
        tap.feed(Header::Greet { session, fails_fast: false }, &[]);
        tap.feed(Header::Resume { number: 0 }, &[]);
        tap
    }

    pub fn connect(worker: &Worker<Solo>, failover: bool) -> Result<Ref<Endpoint<Solo>>> {
        let mode = ErrorMode { handles_errors: true, failover };
        endpoint::connect(worker, &Remote { id: PEER, route: &() }, mode)
    }
}

impl Platform for Solo {
    type Link = TappedLink;
    type Route = ();
    type EndpointData = ();

    const GROWS_POOLS: bool = true;
    const DIALS: bool = true;
    const FAILOVER: bool = true;
    const FLOW_CONTROL: bool = true;
    const TRACKS_LOSS: bool = true;
    const MATCH_INDEXES: bool = true;
    const FAST_PATHS: bool = true;
    const CMA: bool = true;
    const RDMA: bool = true;
    const DIRECT_IO: bool = true;
    const COLLECTIVES: bool = true;

    fn dial(&self, (): &(), call: SessionIds, _: Option<u64>) {
        self.dialled.set(call);
    }

    fn has_pending_lane(&self, _: u64) -> bool {
        self.has_pending_lane.get()
    }

    fn cancel_dial(&self, _: u64) {}

    fn endpoint_failed(&self, _: Ref<Endpoint<Self>>, status: Status, _: bool) {
        assert!(status.is_error(), "an endpoint failed without an error");
    }

    fn regions(&self) -> &Regions {
        &self.regions
    }

    fn now(&self) -> Millis {
        self.now.get()
    }

    fn set_alarm(&self, _: Millis) {}

    fn wake_worker(&self) {}

    fn random(&self) -> u64 {
        self.rng.word()
    }

    fn log(&self, _: Level, _: fmt::Arguments<'_>) {}
}

impl EventSource for Solo {
    fn poll(_: &Worker<Self>) -> u32 {
        0
    }
}

impl Cpu for Solo {}
