//! Endpoints: named ends of a conversation, multiplexed over their peer's lanes.
//!
//! Those made by address pair by count: a worker's nth to a peer pairs with the peer's nth to it.
//! Those made through a listener pair by a random channel that the client chose.

mod close;
mod pairing;

use core::cell::Cell;

pub use close::close;
pub(crate) use close::{advance_closing, cancel_close, on_alarm, on_close};
pub use pairing::{ErrorMode, Remote, accept, accepted, connect, connect_twin, refused, request};
pub(crate) use pairing::{for_channel, reach};

use crate::link::{Link, Profile};
use crate::memory::{Extension, Hook, Hooked, List, Map, Pool, Ref, Source};
use crate::peer::{Peer, outbox};
use crate::platform::UnusedOnBoards;
use crate::protocol::{rendezvous, rma, stream};
use crate::request::{OPEN, QUEUED};
use crate::wire::Header;
use crate::{Millis, Platform, Request, Status, Worker, log};

pub(crate) const OF_PEER: usize = 0;
pub(crate) const TURN_HOOK: usize = 1;
/// The hook for the worker's list of failures to report, or of endpoints that are closing.
const CHORE: usize = 2;
pub(crate) const READABLE: usize = 3;

/// Set in the channels of endpoints that a listener paired. The two halves differ in bit 0.
const BY_LISTENER: u64 = 1 << 63;

#[inline]
pub(crate) fn other_half(channel: u64) -> u64 {
    channel ^ u64::from(channel & BY_LISTENER != 0)
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    /// Made for an early arrival. The caller has never seen it.
    Hidden,
    /// Handed to an active-message handler, and still free for `connect` to adopt.
    Lent,
    Open,
    Closing(close::Stage),
    Closed,
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Endpoint<P: Platform> {
    /// Threads read this to find the lock, so unlike the peer it never changes.
    worker: Ref<Worker<P>>,
    peer: Cell<Ref<Peer<P>>>,
    pub(crate) queue: List<Request<P>, QUEUED>,
    /// Why new operations are refused, or `OK`.
    pub(crate) refusal: Cell<Status>,
    life: Cell<Life>,
    /// Whether its other half is told of a forced close.
    handles_errors: Cell<bool>,
    /// Whether a frame has named it, so that the peer may hold an endpoint for it.
    named: Cell<bool>,
    lost_requests: Cell<bool>,
    /// Whether its other half has closed, which ends its stream.
    pub(crate) has_heard_close: Cell<bool>,
    failure: Cell<Status>,
    channel: u64,
    pub(crate) rma: rma::Order,
    /// How many of its open sends were held back by a throttle.
    pub(crate) held_sends: UnusedOnBoards<Cell<u32>>,
    /// Operations that have left and wait for the peer.
    pub(crate) open: List<Request<P>, OPEN>,
    pub(crate) stream: stream::Inbox<P>,
    pub(crate) closer: Cell<Option<Ref<Request<P>>>>,
    pub(crate) hooks: [Hook<Self>; 4],
    pub data: P::EndpointData,
}

impl<P: Platform> Hooked for Endpoint<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

impl<P: Platform> Endpoint<P> {
    fn new(peer: Ref<Peer<P>>, channel: u64) -> Self {
        Endpoint {
            worker: peer.worker,
            peer: Cell::new(peer),
            queue: List::new(),
            refusal: Cell::new(Status::OK),
            life: Cell::new(Life::Hidden),
            handles_errors: Cell::new(false),
            named: Cell::new(false),
            lost_requests: Cell::new(false),
            has_heard_close: Cell::new(false),
            failure: Cell::new(Status::OK),
            channel,
            rma: rma::Order::default(),
            held_sends: UnusedOnBoards::new(Cell::default),
            open: List::new(),
            stream: stream::Inbox::new(),
            closer: Cell::new(None),
            hooks: [const { Hook::new() }; 4],
            data: P::EndpointData::default(),
        }
    }

    #[inline]
    pub(crate) fn peer(&self) -> Ref<Peer<P>> {
        self.peer.get()
    }

    #[inline]
    pub fn worker(&self) -> Ref<Worker<P>> {
        self.worker
    }

    /// The way to its peer, once that is known.
    pub fn route(&self) -> Option<P::Route> {
        self.peer().route.borrow().clone()
    }

    /// The protocol limits in force, once there is a lane.
    pub fn profile(&self) -> Option<Profile> {
        self.peer().session.profile()
    }

    /// Visits the links that carry its traffic.
    pub fn for_each_link(&self, mut visit: impl FnMut(&P::Link)) {
        for lane in self.peer().session.lanes.iter().filter(|lane| lane.is_usable()) {
            lane.link().inspect(|link| visit(link));
        }
    }

    /// The name by which its listener's answer finds it.
    pub fn channel(&self) -> u64 {
        self.channel
    }

    #[inline]
    pub fn refusal(&self) -> Option<Status> {
        Some(self.refusal.get()).filter(|status| status.is_error())
    }

    /// The channel of its other half, for a frame that names it.
    #[inline]
    pub(crate) fn name_remote(&self) -> u64 {
        self.named.set(true);
        other_half(self.channel)
    }

    /// The peer, if a frame with this much payload may leave at once and without a request.
    #[inline(always)]
    pub(crate) fn clear_for(&self, length: usize) -> Option<Ref<Peer<P>>> {
        let peer = self.peer();
        let clear = self.refusal.get() == Status::OK && self.queue.is_empty();
        (clear && peer.outbox.admits_short(length)).then_some(peer)
    }

    /// The shortest way out for a frame. It declines whatever is not plain.
    #[inline(always)]
    pub(crate) fn send_quickly(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        let peer = self.peer();
        let Some(lane) = peer.session.plain_lane() else { return false };
        let Some(link) = lane.link() else { return false };
        let sent = self.clear_for(parts[0].len() + parts[1].len()).is_some()
            && link.send_quickly(header, parts);
        if sent {
            peer.session.note_sent();
        }
        sent
    }

    /// Notes that the caller has seen the endpoint, so it lives until the caller closes it.
    pub(crate) fn lend(&self) {
        if self.life.get() == Life::Hidden {
            self.life.set(Life::Lent);
        }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.life.get() == Life::Hidden
    }

    /// Whether the program made it, and has not closed it.
    pub(crate) fn is_open(&self) -> bool {
        self.life.get() == Life::Open
    }

    /// Notes that stream data waits here, perhaps before the program has made the endpoint.
    #[inline]
    pub(crate) fn note_stream_data(&self) {
        if !P::IS_BOARD && self.is_hidden() && self.channel & BY_LISTENER == 0 {
            let last = &self.peer().last_early_stream;
            last.set(last.get().max(self.channel));
        }
    }

    pub(crate) fn reports_errors(&self) -> bool {
        self.handles_errors.get() || P::has_error_callback(self)
    }

    /// Whether the program made it, and it has neither failed nor finished closing.
    fn is_working(&self) -> bool {
        matches!(self.life.get(), Life::Open | Life::Closing(_)) && !self.failure.get().is_error()
    }

    /// Whether it works, and the program will hear of its failure.
    pub(crate) fn is_watched(&self) -> bool {
        self.is_working() && self.reports_errors()
    }

    /// Whether it works, and is in mode `NONE` without an error callback.
    pub(crate) fn is_unwatched(&self) -> bool {
        self.is_working() && !self.reports_errors()
    }

    /// Whether the caller has the endpoint, and has not closed it.
    pub fn is_in_use(&self) -> bool {
        matches!(self.life.get(), Life::Open | Life::Lent)
    }
}

/// A worker's endpoints.
pub(crate) struct Roster<P: Platform> {
    pub pool: Pool<Endpoint<P>>,
    /// Clients whose listener has not answered.
    pub unbound: Map<Ref<Endpoint<P>>>,
    /// The channel that the next `connect_twin` adopts, or zero.
    waiting_twin: Cell<u64>,
    failed: List<Endpoint<P>, CHORE>,
    closing: List<Endpoint<P>, CHORE>,
    /// When the closes that wait for a match are next looked at.
    review_at: UnusedOnBoards<Cell<Option<Millis>>>,
    /// Those with stream data that the caller has not been told of.
    pub readable: List<Endpoint<P>, READABLE>,
}

impl<P: Platform> Roster<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Roster {
            pool: Pool::new(source, Extension::default()),
            unbound: Map::new(source),
            waiting_twin: Cell::new(0),
            failed: List::new(),
            closing: List::new(),
            review_at: UnusedOnBoards::new(Cell::default),
            readable: List::new(),
        }
    }

    pub fn in_use(&self) -> usize {
        self.pool.in_use()
    }

    pub fn has_failures(&self) -> bool {
        !self.failed.is_empty()
    }

    pub fn has_closing(&self) -> bool {
        !self.closing.is_empty()
    }

    /// Each endpoint's requests end before its failure is reported.
    pub fn report_failures(&self, worker: &Worker<P>) -> u32 {
        let mut count = 0;
        while let Some(endpoint) = self.failed.first().filter(|_| !worker.requests.has_deferred()) {
            self.failed.remove(endpoint);
            let (status, lost) = (endpoint.failure.get(), endpoint.lost_requests.get());
            worker.platform.endpoint_failed(endpoint, status, lost);
            count += 1;
        }
        count
    }

    pub fn is_any_ready_to_close(&self) -> bool {
        self.closing.iter().any(|endpoint| close::is_ready(&endpoint))
    }

    /// Whether one waits for its links to empty, which no event announces.
    pub fn is_any_draining(&self) -> bool {
        self.closing.iter().any(|e| e.life.get() == Life::Closing(close::Stage::Draining))
    }
}

/// Ends an endpoint's operations, and leaves their callbacks to progress. Returns if it had any.
fn abort_operations<P: Platform>(endpoint: Ref<Endpoint<P>>, status: Status) -> bool {
    let peer = endpoint.peer();
    if !endpoint.open.is_empty() {
        rendezvous::withdraw_offers(&peer);
    }
    let next =
        || endpoint.open.first().or(endpoint.queue.first()).or(endpoint.stream.receives.first());
    let had_any = next().is_some();
    while let Some(request) = next() {
        let word_to_receiver = rendezvous::parting_word(&request);
        peer.worker.requests.abort(request, status);
        word_to_receiver.inspect(|&header| outbox::notify(peer, header));
    }
    had_any
}

/// Fails an endpoint whose peer lives on, and resets its other half.
pub(crate) fn give_up<P: Platform>(endpoint: Ref<Endpoint<P>>, status: Status) {
    fail(endpoint, status);
    outbox::notify(endpoint.peer(), Header::Close { channel: endpoint.name_remote(), reset: true });
}

/// Whether a hidden endpoint that has failed stays, for the program to read what was sent to it.
fn keeps_stream<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    let (peer, waiting) = (endpoint.peer(), endpoint.stream.waiting_bytes.get());
    // A board needs the peer's place for the next connection.
    if P::IS_BOARD || waiting == 0 || endpoint.channel & BY_LISTENER != 0 {
        return false;
    }
    let is_kept = peer.worker.peers.list_departed(peer);
    if !is_kept {
        log!(
            peer.worker,
            Warn,
            "dropped {waiting} bytes of a stream from worker {:#x}: its session ended, and no \
             endpoint was made to read them",
            peer.id
        );
    }
    is_kept
}

/// Fails an endpoint, once.
pub(crate) fn fail<P: Platform>(endpoint: Ref<Endpoint<P>>, status: Status) {
    if endpoint.failure.get().is_error() {
        return;
    }
    let worker = endpoint.worker();
    // A close must not confirm messages that have not left, nor a connection that never was.
    if !P::IS_BOARD
        && let Some(closer) = endpoint.closer.get()
    {
        let mut sends = endpoint.queue.iter().chain(endpoint.open.iter());
        if endpoint.route().is_none() || sends.any(|send| send.operation.get().is_message()) {
            closer.outcome.set(status);
        }
    }
    endpoint.failure.set(status);
    endpoint.refusal.set(status);
    endpoint.lost_requests.set(abort_operations(endpoint, status));
    match endpoint.life.get() {
        Life::Hidden if keeps_stream(&endpoint) => {}
        Life::Hidden => close::free(endpoint),
        Life::Lent | Life::Open => worker.endpoints.failed.push(endpoint),
        Life::Closing(_) | Life::Closed => {}
    }
    worker.call_for_chores();
}
