//! Looking into a worker from another thread, while its own may be running.
//!
//! The worker does not take part, so this costs it nothing and works wherever its thread is. In
//! return nothing of it is ever referenced: every read is a copy by [`Peek`], into an integer. A
//! read that races with a change gives a wrong number, never undefined behaviour, and the caller
//! finds that out by reading twice.

mod foreign;
mod requests;

use foreign::LONGEST_WALK;
pub use foreign::{At, Peek};
pub use requests::RequestView;

use self::foreign::field;
use crate::lane::poll::RANKS;
use crate::memory::{Chunk, List, Pool};
use crate::peer::Peer;
use crate::protocol::budget::Budget;
use crate::request::Place;
use crate::wire::Header;
use crate::{Endpoint, Lane, LaneState, Message, Platform, Request, Status, Worker};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolView {
    pub in_use: usize,
    pub slots: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkerView {
    /// It wraps around.
    pub progress_calls: u32,
    /// Frames received, by the rank of their link.
    pub frames: [u64; RANKS],
    pub unexpected_bytes: usize,
    pub unexpected_budget: usize,
    pub pools: [(&'static str, PoolView); 4],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MessageView {
    pub tag: u64,
    pub length: usize,
    /// The rest is on its way, or with a sender that waits for the receive.
    pub arrived: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeerView {
    pub worker: u64,
    pub failover: bool,
    /// Whether it has asked us to hold back, for lack of room.
    pub throttles_us: bool,
    pub frames_sent: u64,
    pub frames_received: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaneView {
    pub rank: u8,
    pub state: Option<LaneState>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EndpointView {
    pub address: usize,
    pub status: Status,
    pub closing: bool,
    pub unread_stream_bytes: usize,
}

/// What an unfinished request waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Room, a lane, or an earlier operation.
    Turn,
    Peer,
}

pub struct Inspector<'a, M>(pub &'a M);

impl<M: Peek> Inspector<'_, M> {
    pub fn progress_calls<P: Platform>(&self, worker: At<Worker<P>>) -> u32 {
        field!(worker, Worker<P>, ticks).get(self.0)
    }

    pub fn worker<P: Platform>(&self, worker: At<Worker<P>>) -> WorkerView {
        let frames = field!(worker, Worker<P>, poller.frames);
        let budget = field!(worker, Worker<P>, budget.slot).index(0);
        WorkerView {
            progress_calls: self.progress_calls(worker),
            frames: core::array::from_fn(|rank| frames.index(rank).get(self.0)),
            unexpected_bytes: field!(worker, Worker<P>, blocks.charged).get(self.0),
            unexpected_budget: field!(budget, Budget<P>, bytes).get(self.0),
            pools: [
                ("requests", self.pool(field!(worker, Worker<P>, requests.pooled))),
                ("internal_requests", self.pool(field!(worker, Worker<P>, requests.internal))),
                ("endpoints", self.pool(field!(worker, Worker<P>, endpoints.pool))),
                ("lanes", self.pool(field!(worker, Worker<P>, peers.lane_pool))),
            ],
        }
    }

    fn pool<T>(&self, pool: At<Pool<T>>) -> PoolView {
        use core::iter::successors;
        let older = |&chunk: &At<Chunk>| field!(chunk, Chunk, older).pointer(self.0);
        let chunks = successors(field!(pool, Pool<T>, newest).pointer(self.0), older);
        let (used, slots) = chunks.take(LONGEST_WALK).fold((0_usize, 0_usize), |sums, chunk| {
            let used = sums.0.saturating_add(field!(chunk, Chunk, used).get(self.0));
            (used, sums.1.saturating_add(field!(chunk, Chunk, slots).get(self.0)))
        });
        // A free slot's link lies just before its object.
        let next = |object: &At<T>| {
            object.offset::<usize>(size_of::<usize>().wrapping_neg()).pointer(self.0)
        };
        let free = successors(field!(pool, Pool<T>, free).pointer(self.0), next);
        PoolView { in_use: used - free.take(used.min(16 * LONGEST_WALK)).count(), slots }
    }

    fn requests<P: Platform, const HOOK: usize>(
        &self,
        list: At<List<Request<P>, HOOK>>,
    ) -> impl Iterator<Item = At<Request<P>>> {
        list.walk(self.0, |request| field!(request, Request<P>, hooks))
    }

    pub fn posted<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = At<Request<P>>> {
        self.requests(field!(worker, Worker<P>, posted.queue))
    }

    pub fn request<P: Platform>(&self, request: At<Request<P>>) -> RequestView {
        requests::view(request, self.0)
    }

    pub fn unexpected<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = MessageView> {
        let queue = field!(worker, Worker<P>, unexpected.queue);
        queue.walk(self.0, |message| field!(message, Message<P>, hooks)).map(|message| {
            MessageView {
                tag: field!(message, Message<P>, tag).get(self.0),
                length: field!(message, Message<P>, length).get(self.0),
                arrived: field!(message, Message<P>, filled).get(self.0),
            }
        })
    }

    pub fn peers<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = PeerInspector<'_, M, P>> {
        let all = field!(worker, Worker<P>, peers.all);
        all.walk(self.0, |peer| field!(peer, Peer<P>, hooks))
            .map(|peer| PeerInspector { peer, inspector: self })
    }

    pub fn endpoint<P: Platform>(&self, endpoint: At<Endpoint<P>>) -> EndpointView {
        EndpointView {
            address: endpoint.0,
            status: field!(endpoint, Endpoint<P>, refusal).get(self.0),
            closing: field!(endpoint, Endpoint<P>, closer).get(self.0).is_some(),
            unread_stream_bytes: field!(endpoint, Endpoint<P>, stream.waiting_bytes).get(self.0),
        }
    }

    pub fn pending<P: Platform>(
        &self,
        endpoint: At<Endpoint<P>>,
    ) -> impl Iterator<Item = (Wait, At<Request<P>>)> {
        // A request may have its name for the wire before it has left the queue.
        let has_left = |&request: &At<Request<P>>| {
            field!(request, Request<P>, place).first_byte(self.0) != Place::Endpoint as u8
        };
        let open = self.requests(field!(endpoint, Endpoint<P>, open)).filter(has_left);
        let streams = self.requests(field!(endpoint, Endpoint<P>, stream.receives));
        let queued = self.requests(field!(endpoint, Endpoint<P>, queue));
        let on_peer = open.chain(streams).map(|request| (Wait::Peer, request));
        on_peer.chain(queued.map(|request| (Wait::Turn, request)))
    }
}

pub struct PeerInspector<'a, M, P: Platform> {
    peer: At<Peer<P>>,
    inspector: &'a Inspector<'a, M>,
}

impl<M: Peek, P: Platform> PeerInspector<'_, M, P> {
    pub fn view(&self) -> PeerView {
        let (peer, memory) = (self.peer, self.inspector.0);
        PeerView {
            worker: field!(peer, Peer<P>, id).get(memory),
            failover: field!(peer, Peer<P>, failover).get(memory),
            throttles_us: field!(peer, Peer<P>, outbox.holding_back).get(memory),
            frames_sent: field!(peer, Peer<P>, session.sent).get(memory),
            frames_received: field!(peer, Peer<P>, session.received).get(memory),
        }
    }

    pub fn lanes(&self) -> impl Iterator<Item = LaneView> {
        use LaneState::{Active, Closed, Connecting, Discarding, Failed, Recovering, Suspect};
        let (lanes, memory) = (field!(self.peer, Peer<P>, session.lanes), self.inspector.0);
        lanes.walk(memory, |lane| field!(lane, Lane<P>, hooks)).map(|lane| {
            let states = [Connecting, Active, Suspect, Failed, Discarding, Recovering, Closed];
            let code = field!(lane, Lane<P>, state).first_byte(memory);
            let state = states.into_iter().find(|&state| state as u8 == code);
            LaneView { rank: field!(lane, Lane<P>, profile.rank).get(memory), state }
        })
    }

    pub fn endpoints(&self) -> impl Iterator<Item = At<Endpoint<P>>> {
        let endpoints = field!(self.peer, Peer<P>, endpoints);
        endpoints.walk(self.inspector.0, |endpoint| field!(endpoint, Endpoint<P>, hooks))
    }

    /// Receives that have matched, and wait for this peer's data.
    pub fn receives(&self) -> impl Iterator<Item = At<Request<P>>> {
        self.inspector.requests(field!(self.peer, Peer<P>, open))
    }
}

impl<P: Platform> Worker<P> {
    /// Notes a frame that two workers would exchange even if their programs had nothing to say.
    #[inline]
    pub(crate) fn count_upkeep(&self, header: &Header) {
        let is_upkeep = matches!(
            header,
            Header::Flush { .. } | Header::Done { .. } | Header::Close { .. } | Header::Leave {}
        );
        if is_upkeep || !header.is_numbered() {
            self.upkeep.set(self.upkeep.get() + 1);
        }
    }

    /// How many frames have brought something that a program sent.
    pub fn payload_frames(&self) -> u64 {
        self.traffic().iter().sum::<u64>().saturating_sub(self.upkeep.get())
    }
}
