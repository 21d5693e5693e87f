//! How endpoints are found: by their channel within a peer, and by what they wait for in a worker.

use core::cell::Cell;

use super::{Endpoint, OF_PEER, PENDING, READABLE, State, close};
use crate::base::peek::{At, Peek, field};
use crate::base::{HostOnly, List, Map, Pool, PoolView, callout};
use crate::conn::Timer;
use crate::proto::{Platform, Stack};
use crate::{Extension, Ref, Result, Source};

/// A peer's endpoints.
pub(crate) struct Channels<P: Platform> {
    pub(super) all: List<Endpoint<P>, OF_PEER>,
    pub(super) by_channel: Map<Ref<Endpoint<P>>>,
    /// How many endpoints the program has made to the peer's address.
    pub(super) created: Cell<u64>,
    /// The highest channel whose stream has data, and waits for the program to make its endpoint.
    pub(super) last_early_stream: HostOnly<Cell<u64>>,
}

impl<P: Platform> Channels<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        let (created, last_early_stream) = Default::default();
        Channels { all: List::new(), by_channel: Map::new(source), created, last_early_stream }
    }

    #[inline]
    pub fn get(&self, channel: u64) -> Option<Ref<Endpoint<P>>> {
        self.by_channel.get(channel)
    }

    pub fn iter(&self) -> impl Iterator<Item = Ref<Endpoint<P>>> {
        self.all.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether stream data waits for an endpoint that the program has yet to make.
    pub fn has_early_stream(&self) -> bool {
        self.last_early_stream.get() > self.created.get()
    }

    /// Returns the memory of a peer that is being freed.
    pub fn clear(&self) {
        self.by_channel.clear();
    }

    pub fn inspect(
        channels: At<Self>,
        memory: &impl Peek,
    ) -> impl Iterator<Item = At<Endpoint<P>>> {
        field!(channels, Self, all).walk(memory, |endpoint| field!(endpoint, Endpoint<P>, hooks))
    }
}

/// A worker's endpoints.
pub(crate) struct EndpointTable<P: Platform> {
    pub(super) pool: Pool<Endpoint<P>>,
    /// Clients whose listener has not answered, by their channel.
    pub(super) unbound: HostOnly<Map<Ref<Endpoint<P>>>>,
    /// The channel that the next `connect_loopback` adopts, or zero.
    pub(super) waiting_loopback: HostOnly<Cell<u64>>,
    pub(super) failed: List<Endpoint<P>, PENDING>,
    pub(super) closing: List<Endpoint<P>, PENDING>,
    /// When the closes that wait for a match are next checked.
    pub(super) close_check: HostOnly<Timer>,
    /// The endpoints with stream data that `stream::poll` has yet to report.
    pub readable: List<Endpoint<P>, READABLE>,
}

impl<P: Platform> EndpointTable<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        EndpointTable {
            pool: Pool::new(source, Extension::default()),
            unbound: HostOnly::new(|| Map::new(source)),
            waiting_loopback: HostOnly::default(),
            failed: List::new(),
            closing: List::new(),
            close_check: HostOnly::default(),
            readable: List::new(),
        }
    }

    /// Gives a new table all the memory that it will ever have.
    pub fn fix(&self, endpoints: usize) -> Result {
        self.pool.fix(endpoints)
    }

    /// A client whose listener has not answered.
    pub fn find_client(&self, channel: u64) -> Option<Ref<Endpoint<P>>> {
        if P::DIALS { self.unbound.get(channel) } else { None }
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

    pub fn is_any_ready_to_close(&self) -> bool {
        self.closing.iter().any(|endpoint| close::is_ready(&endpoint))
    }

    /// Whether a close waits for its links to empty, which no event announces.
    pub fn is_any_delivering(&self) -> bool {
        self.closing
            .iter()
            .any(|endpoint| endpoint.state.get() == State::Closing(close::Stage::Delivering))
    }

    pub fn inspect_pool(table: At<Self>, memory: &impl Peek) -> PoolView {
        Pool::inspect(field!(table, Self, pool), memory)
    }
}

/// Runs the error callbacks, each after its endpoint's requests have ended. Returns how many.
pub(crate) fn report_failures<P: Platform>(stack: &Stack<P>) -> u32 {
    let mut count = 0;
    while !stack.requests.has_deferred()
        && let Some(endpoint) = stack.endpoints.failed.pop()
    {
        let (status, lost) = (endpoint.failure.get(), endpoint.lost_requests.get());
        callout::unrestricted(|| stack.platform.endpoint_failed(endpoint, status, lost));
        count += 1;
    }
    count
}
