//! Endpoints. All endpoints to one peer share its session, and a frame selects one by its channel.
//!
//! Each pairs with a remote endpoint. Those made by address pair by count: a worker's nth to a peer
//! pairs with the peer's nth to it. Those made through a listener pair by a random channel that the
//! client chose.

mod close;
mod pairing;
mod table;

use core::cell::Cell;

pub(crate) use table::{Channels, EndpointTable, report_failures};

use super::{Peer, Platform, Request, Stack, rma, rndv, stream, tx};
use crate::base::peek::{At, Peek, field};
use crate::base::{Hook, Hooked, HostOnly, List};
use crate::link::Caps;
use crate::request::{OUTSTANDING, QUEUED};
use crate::wire::Header;
use crate::{Ref, Status, log};

pub use close::close;
pub(crate) use close::{advance_closing, cancel_close, on_alarm, on_close, on_unmatched};
pub use pairing::{
    ErrorMode, Remote, accept, accepted, connect, connect_loopback, refused, request,
};
pub(crate) use pairing::{for_channel, reach};

const OF_PEER: usize = 0;
/// The hook for the worker's list of failures to report, or of endpoints that are closing.
const PENDING: usize = 2;
const READABLE: usize = 3;

/// Set in the channels of endpoints that a listener paired. Client and server differ in bit 0.
const BY_LISTENER: u64 = 1 << 63;

/// The channel of the remote endpoint that pairs with this one.
#[inline]
pub(crate) fn remote_channel(channel: u64) -> u64 {
    channel ^ u64::from(channel & BY_LISTENER != 0)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Made for a frame that arrived before the program's `connect`. The program has not seen it.
    Hidden,
    /// Given to an AM handler as its reply endpoint. `connect` may still adopt it.
    Shown,
    Open,
    Closing(close::Stage),
    Closed,
}

// What every message touches comes first, and so shares a few cache lines.
#[cfg_attr(not(target_os = "none"), repr(C))]
pub struct Endpoint<P: Platform> {
    /// Threads read this to find the worker's lock, so unlike `peer` it never changes.
    stack: Ref<Stack<P>>,
    peer: Cell<Ref<Peer<P>>>,
    pub(crate) queue: List<Request<P>, QUEUED>,
    /// Why new operations are refused, or `OK`.
    refusal: Cell<Status>,
    state: Cell<State>,
    /// Whether the remote endpoint is told of a forced close.
    handles_errors: Cell<bool>,
    /// Whether a frame has carried its channel, so that the peer may have made an endpoint for it.
    is_known_remotely: Cell<bool>,
    lost_requests: Cell<bool>,
    /// Whether the remote endpoint has closed, which ends the stream.
    has_heard_close: Cell<bool>,
    failure: Cell<Status>,
    channel: u64,
    pub(crate) rma: rma::Order,
    /// How many of its outstanding sends are a rendezvous only because of a throttle.
    pub(crate) auto_fetch_sends: HostOnly<Cell<u32>>,
    /// Operations that have left and wait for the peer.
    pub(crate) outstanding: List<Request<P>, OUTSTANDING>,
    pub(crate) stream: stream::Incoming<P>,
    close_request: Cell<Option<Ref<Request<P>>>>,
    hooks: [Hook<Self>; 4],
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
            stack: peer.stack,
            peer: Cell::new(peer),
            queue: List::new(),
            refusal: Cell::new(Status::OK),
            state: Cell::new(State::Hidden),
            handles_errors: Cell::new(false),
            is_known_remotely: Cell::new(false),
            lost_requests: Cell::new(false),
            has_heard_close: Cell::new(false),
            failure: Cell::new(Status::OK),
            channel,
            rma: rma::Order::default(),
            auto_fetch_sends: HostOnly::default(),
            outstanding: List::new(),
            stream: stream::Incoming::new(),
            close_request: Cell::new(None),
            hooks: [const { Hook::new() }; 4],
            data: P::EndpointData::default(),
        }
    }

    #[inline]
    pub(crate) fn peer(&self) -> Ref<Peer<P>> {
        self.peer.get()
    }

    #[inline]
    pub(crate) fn stack(&self) -> Ref<Stack<P>> {
        self.stack
    }

    /// The route to its peer, once that is known.
    pub fn route(&self) -> Option<P::Route> {
        self.peer().route()
    }

    /// The protocol limits in force, once there is a lane.
    pub fn caps(&self) -> Option<Caps> {
        self.peer().session.caps()
    }

    /// Visits the links that carry its traffic.
    pub fn for_each_link(&self, mut visit: impl FnMut(&P::Link)) {
        for lane in self.peer().session.lanes().filter(|lane| lane.is_usable()) {
            if let Some(link) = lane.link() {
                visit(link);
            }
        }
    }

    /// The channel by which the listener's answer finds a client's endpoint.
    pub fn channel(&self) -> u64 {
        self.channel
    }

    #[inline]
    pub fn refusal(&self) -> Option<Status> {
        Some(self.refusal.get()).filter(|status| status.is_error())
    }

    /// The remote endpoint's channel, to be put in a frame. From here on a close is sent too.
    #[inline]
    pub(crate) fn use_remote_channel(&self) -> u64 {
        self.is_known_remotely.set(true);
        remote_channel(self.channel)
    }

    /// The peer, if a frame with this much payload may leave at once and without a request.
    #[inline(always)]
    pub(crate) fn peer_for_short(&self, length: usize) -> Option<Ref<Peer<P>>> {
        let peer = self.peer();
        let clear = self.refusal.get() == Status::OK && self.queue.is_empty();
        (clear && peer.tx.admits_short(length)).then_some(peer)
    }

    /// The fast path of `send_short`. It may always decline.
    #[inline(always)]
    pub(crate) fn send_fast(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        self.peer().session.send_fast(
            header,
            parts,
            #[inline(always)]
            || self.peer_for_short(parts[0].len() + parts[1].len()).is_some(),
        )
    }

    /// Sends a frame without a request, if nothing is queued before it.
    pub(crate) fn send_short(&self, header: Header, payload: &[u8]) -> bool {
        self.peer_for_short(payload.len()).is_some_and(|peer| peer.session.send(header, payload))
    }

    pub(crate) fn has_heard_close(&self) -> bool {
        self.has_heard_close.get()
    }

    pub(crate) fn close_request(&self) -> Option<Ref<Request<P>>> {
        self.close_request.get()
    }

    /// The status of another thread's endpoint, and whether it is closing.
    pub(crate) fn inspect(endpoint: At<Self>, memory: &impl Peek) -> (Status, bool) {
        (
            field!(endpoint, Self, refusal).get(memory),
            field!(endpoint, Self, close_request).get(memory).is_some(),
        )
    }

    /// Notes that the program has seen the endpoint, so it lives until the program closes it.
    pub(crate) fn show(&self) {
        if self.state.get() == State::Hidden {
            self.state.set(State::Shown);
        }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.state.get() == State::Hidden
    }

    /// Whether the program made it, and has not closed it.
    pub(crate) fn is_open(&self) -> bool {
        self.state.get() == State::Open
    }

    /// Notes that stream data waits here, perhaps before the program has made the endpoint.
    #[inline]
    pub(crate) fn note_stream_data(&self) {
        if P::DIALS && self.is_hidden() && self.channel & BY_LISTENER == 0 {
            let last = &self.peer().endpoints.last_early_stream;
            last.set(last.get().max(self.channel));
        }
    }

    pub(crate) fn reports_errors(&self) -> bool {
        self.handles_errors.get() || P::has_error_callback(self)
    }

    /// Whether the program made it, and it has neither failed nor finished closing.
    fn is_working(&self) -> bool {
        matches!(self.state.get(), State::Open | State::Closing(_))
            && !self.failure.get().is_error()
    }

    /// Whether it works, and the program will hear of its failure.
    pub(crate) fn has_error_handling(&self) -> bool {
        self.is_working() && self.reports_errors()
    }

    /// Whether it works, and is in mode `NONE` without an error callback.
    pub(crate) fn lacks_error_handling(&self) -> bool {
        self.is_working() && !self.reports_errors()
    }

    /// Whether the program has the endpoint, and has not closed it.
    pub fn is_in_use(&self) -> bool {
        matches!(self.state.get(), State::Open | State::Shown)
    }
}

/// Ends an endpoint's operations, and leaves their callbacks to progress. Returns if it had any.
fn abort_operations<P: Platform>(endpoint: Ref<Endpoint<P>>, status: Status) -> bool {
    let peer = endpoint.peer();
    if !endpoint.outstanding.is_empty() {
        rndv::invalidate_rts(&peer);
    }
    let next = || {
        endpoint.outstanding.first().or(endpoint.queue.first()).or(endpoint.stream.first_receive())
    };
    let had_any = next().is_some();
    while let Some(request) = next() {
        let fin = rndv::early_fin(&request, Status::CONNECTION_RESET);
        peer.stack.complete_deferred(request, status);
        if let Some(fin) = fin {
            tx::notify(peer, fin);
        }
    }
    had_any
}

/// Fails an endpoint whose peer lives on, and resets the remote endpoint.
pub(crate) fn reset<P: Platform>(endpoint: Ref<Endpoint<P>>, status: Status) {
    fail(endpoint, status);
    tx::notify(
        endpoint.peer(),
        Header::Close { channel: endpoint.use_remote_channel(), reset: true },
    );
}

/// Whether a hidden endpoint that has failed stays, for the program to read what was sent to it.
fn keeps_stream<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    let (peer, waiting) = (endpoint.peer(), endpoint.stream.waiting_bytes());
    // Firmware needs the peer's slot for the next connection.
    if !P::DIALS || waiting == 0 || endpoint.channel & BY_LISTENER != 0 {
        return false;
    }
    let is_kept = peer.stack.peers.list_departed(peer);
    if !is_kept {
        log!(
            peer.stack,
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
    let stack = endpoint.stack();
    // A close must not report success for unsent messages, or for a connection that never existed.
    if P::DIALS
        && let Some(close_request) = endpoint.close_request.get()
    {
        let mut sends = endpoint.queue.iter().chain(endpoint.outstanding.iter());
        if endpoint.route().is_none() || sends.any(|send| send.operation.get().is_message()) {
            close_request.outcome.set(status);
        }
    }
    endpoint.failure.set(status);
    endpoint.refusal.set(status);
    endpoint.lost_requests.set(abort_operations(endpoint, status));
    match endpoint.state.get() {
        State::Hidden if keeps_stream(&endpoint) => {}
        State::Hidden => close::free(endpoint),
        State::Shown | State::Open => stack.endpoints.failed.push(endpoint),
        State::Closing(_) | State::Closed => {}
    }
    stack.defer_work();
}

#[cfg(test)]
mod tests {
    use super::{BY_LISTENER, remote_channel};

    #[test]
    fn endpoints_made_by_address_pair_under_one_channel() {
        assert_eq!([1, 2].map(remote_channel), [1, 2]);
    }

    #[test]
    fn a_client_and_its_server_differ_so_that_one_worker_can_be_both() {
        let (client, server) = (BY_LISTENER | 7, BY_LISTENER | 6);
        assert_eq!([client, server].map(remote_channel), [server, client]);
    }
}
