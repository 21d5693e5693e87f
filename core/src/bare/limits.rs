//! The sizes of a worker's pools, and the memory that they come to.

use super::port::PortEntry;
use super::{Arena, Bare, Board};
use crate::am::Handler;
use crate::base::{Map, Pool, Ref};
use crate::link::Caps;
use crate::peer::Peer;
use crate::{Endpoint, Lane, Request, Result, Worker};

/// What one worker can hold at a time. No count is above `u16::MAX`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub links: usize,
    pub endpoints: usize,
    /// The caller's operations in flight, and the requests that it has not freed.
    pub requests: usize,
    /// The caller's own bytes in each request.
    pub request_size: usize,
    pub am_handlers: usize,
    /// For messages that wait in the library.
    pub message_bytes: usize,
}

impl Limits {
    /// Two for each link: a failed peer stays beside its successor until its endpoints are closed.
    const fn peers(&self) -> usize {
        2 * self.links
    }

    /// For each link, the replies that may be queued and one for the frame being handled. For each
    /// endpoint, the flush or the last frame of its close.
    const fn internal_requests(&self) -> usize {
        self.links * (Caps::MIN_READS as usize + 1) + self.endpoints
    }

    const fn request_ids(&self) -> usize {
        self.requests + self.endpoints
    }

    /// What a worker takes of its arena at most, without what its ports are made of.
    pub const fn arena_size<B: Board>(&self) -> usize {
        type Channels<B> = Map<Ref<Endpoint<Bare<B>>>>;
        Arena::footprint(size_of::<Worker<Bare<B>>>())
            + Arena::footprint(self.message_bytes + Arena::OVERHEAD)
            + Pool::<Request<Bare<B>>>::fixed_size(self.requests, self.request_size)
            + Pool::<Request<Bare<B>>>::fixed_size(self.internal_requests(), 0)
            + Pool::<Endpoint<Bare<B>>>::fixed_size(self.endpoints, 0)
            + Pool::<Peer<Bare<B>>>::fixed_size(self.peers(), 0)
            + Pool::<Lane<Bare<B>>>::fixed_size(self.links, 0)
            + Map::<Ref<Request<Bare<B>>>>::size_for(self.request_ids())
            + Map::<Handler<Bare<B>>>::size_for(self.am_handlers)
            + Map::<Ref<Peer<Bare<B>>>>::size_for(self.links)
            // These grow as they are used, and the gaps that they leave may be too small to serve.
            + self.peers() * 2 * Channels::<B>::size_for(self.endpoints)
    }

    /// What `add_port` takes for a port of this type.
    pub const fn port_size<B: Board, P>() -> usize {
        Arena::footprint(size_of::<PortEntry<B, P>>())
    }

    pub(super) fn apply<B: Board>(&self, worker: &Worker<Bare<B>>) -> Result {
        worker.requests.fix(self.requests, self.internal_requests(), self.request_ids())?;
        worker.endpoints.fix(self.endpoints)?;
        worker.peers.fix(self.peers(), self.links)?;
        worker.handlers.reserve_for(self.am_handlers)
    }
}
