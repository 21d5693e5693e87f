//! Looking into a worker from another thread, while its own may be running.
//!
//! The worker does not take part, so this costs it nothing and works even if its thread is stuck.
//! No reference into it is ever made: [`Peek`] copies each value into an integer. A read that races
//! with a change gives a wrong number, never undefined behaviour, and the caller detects that by
//! reading twice.

pub use crate::base::PoolView;
pub use crate::base::peek::{At, Peek};
pub use crate::conn::LaneView;
pub use crate::proto::inspect::RequestView;

use super::Worker;
use crate::Status;
use crate::base::{List, peek::field};
use crate::conn::{Poller, RANKS, Session};
use crate::matching::{Posted, Unexpected};
use crate::proto::endpoint::{Channels, Endpoint, EndpointTable};
use crate::proto::flow::{Budget, Throttle};
use crate::proto::message::{MessageInfo, Messages};
use crate::proto::peer::PeerTable;
use crate::proto::stream::Incoming;
use crate::proto::{Message, Peer, Platform, Request, Stack, inspect};
use crate::request::{Place, RequestTable};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkerView {
    /// The count wraps around.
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
    /// The bytes that are here. The rest is in flight, or waits at the sender of an RTS.
    pub arrived: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeerView {
    pub worker: u64,
    pub failover: bool,
    /// Whether the peer has throttled this worker, for lack of room.
    pub throttles_us: bool,
    pub frames_sent: u64,
    pub frames_received: u64,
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
        field!(worker, Worker<P>, stack.ticks).get(self.0)
    }

    pub fn worker<P: Platform>(&self, worker: At<Worker<P>>) -> WorkerView {
        let (stack, memory) = (field!(worker, Worker<P>, stack), self.0);
        let [requests, internal] = RequestTable::inspect(field!(stack, Stack<P>, requests), memory);
        let endpoints = EndpointTable::inspect_pool(field!(stack, Stack<P>, endpoints), memory);
        let lanes = PeerTable::inspect_lane_pool(field!(stack, Stack<P>, peers), memory);
        let budget = field!(stack, Stack<P>, budget).inner();
        WorkerView {
            progress_calls: self.progress_calls(worker),
            frames: Poller::inspect_frames(field!(stack, Stack<P>, poller), memory),
            unexpected_bytes: Messages::inspect_charged(field!(stack, Stack<P>, messages), memory),
            unexpected_budget: Budget::inspect_bytes(budget, memory),
            pools: [
                ("requests", requests),
                ("internal_requests", internal),
                ("endpoints", endpoints),
                ("lanes", lanes),
            ],
        }
    }

    fn requests<P: Platform, const HOOK: usize>(
        &self,
        list: At<List<Request<P>, HOOK>>,
    ) -> impl Iterator<Item = At<Request<P>>> {
        list.walk(self.0, Request::hooks_at)
    }

    pub fn posted<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = At<Request<P>>> {
        self.requests(Posted::queue_at(field!(worker, Worker<P>, stack.posted)))
    }

    pub fn request<P: Platform>(&self, request: At<Request<P>>) -> RequestView {
        inspect::view(request, self.0)
    }

    pub fn unexpected<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = MessageView> {
        let queue = Unexpected::queue_at(field!(worker, Worker<P>, stack.unexpected));
        queue.walk(self.0, Message::hooks_at).map(|message| {
            let (info, arrived) = Message::inspect(message, self.0);
            MessageView {
                tag: field!(info, MessageInfo<P>, tag).get(self.0),
                length: field!(info, MessageInfo<P>, length).get(self.0),
                arrived,
            }
        })
    }

    pub fn peers<P: Platform>(
        &self,
        worker: At<Worker<P>>,
    ) -> impl Iterator<Item = PeerInspector<'_, M, P>> {
        PeerTable::inspect_peers(field!(worker, Worker<P>, stack.peers), self.0)
            .map(|peer| PeerInspector { peer, inspector: self })
    }

    pub fn endpoint<P: Platform>(&self, endpoint: At<Endpoint<P>>) -> EndpointView {
        let (status, closing) = Endpoint::inspect(endpoint, self.0);
        let unread_stream_bytes =
            Incoming::parts_at(field!(endpoint, Endpoint<P>, stream)).0.get(self.0);
        EndpointView { address: endpoint.0, status, closing, unread_stream_bytes }
    }

    pub fn pending<P: Platform>(
        &self,
        endpoint: At<Endpoint<P>>,
    ) -> impl Iterator<Item = (Wait, At<Request<P>>)> {
        // A request may have its id before it has left the queue.
        let has_left = |&request: &At<Request<P>>| {
            field!(request, Request<P>, place).first_byte(self.0) != Place::Endpoint as u8
        };
        let outstanding =
            self.requests(field!(endpoint, Endpoint<P>, outstanding)).filter(has_left);
        let streams = self.requests(Incoming::parts_at(field!(endpoint, Endpoint<P>, stream)).1);
        let queued = self.requests(field!(endpoint, Endpoint<P>, queue));
        let on_peer = outstanding.chain(streams).map(|request| (Wait::Peer, request));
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
        let (failover, frames_sent, frames_received) =
            Session::inspect(field!(peer, Peer<P>, session), memory);
        let throttles_us = Throttle::inspect(field!(peer, Peer<P>, throttle), memory);
        let worker = field!(peer, Peer<P>, id).get(memory);
        PeerView { worker, failover, throttles_us, frames_sent, frames_received }
    }

    pub fn lanes(&self) -> impl Iterator<Item = LaneView> {
        Session::inspect_lanes(field!(self.peer, Peer<P>, session), self.inspector.0)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = At<Endpoint<P>>> {
        Channels::inspect(field!(self.peer, Peer<P>, endpoints), self.inspector.0)
    }

    /// Receives that have matched, and wait for this peer's data.
    pub fn receives(&self) -> impl Iterator<Item = At<Request<P>>> {
        self.inspector.requests(field!(self.peer, Peer<P>, outstanding))
    }
}
