//! What the protocols need from the machine that they run on.

use core::fmt;

use super::Stack;
use super::endpoint::Endpoint;
use crate::link::Link;
use crate::regions::Regions;
use crate::wire::{SessionIds, TransportKey};
use crate::{Cpu, Extension, Level, Millis, Ref, Source, Status};

/// A platform names its abilities one by one, and the compiler drops the code for those it lacks.
/// Firmware has none of them.
pub trait Platform: Cpu + Sized + 'static {
    type Link: Link;
    /// What it takes to dial a peer.
    type Route: Clone;
    /// What the layers above keep in each endpoint.
    type EndpointData: Default;

    /// Pools take more memory when they are empty. Otherwise their sizes are fixed.
    const GROWS_POOLS: bool = false;
    /// Sessions are dialled, may follow each other, and time out. Otherwise links are wired.
    const DIALS: bool = false;
    /// A session may have several lanes, and survive the loss of one. It needs `DIALS`.
    const FAILOVER: bool = false;
    /// Unexpected data is counted for each peer, and senders are throttled.
    const FLOW_CONTROL: bool = false;
    /// Lost data is reported in mode `NONE`, and a forced close ends matched receives. It needs
    /// `FLOW_CONTROL`, which records each message's sender.
    const TRACKS_LOSS: bool = false;
    /// Deep tag queues get hash indexes.
    const MATCH_INDEXES: bool = false;
    /// Common frames have a second, shorter way through the receive loop.
    const FAST_PATHS: bool = false;
    /// Links may have [`crate::link::Cma`], [`crate::link::Rdma`] or [`crate::link::DirectIo`].
    const CMA: bool = false;
    const RDMA: bool = false;
    const DIRECT_IO: bool = false;
    const COLLECTIVES: bool = false;

    /// Where waiting messages are kept, if not with everything else.
    fn message_source(&self) -> Option<&'static dyn Source> {
        None
    }

    /// Starts to make lanes: all that it can, or again and again the one on `path`. The results
    /// come through [`crate::peer::attach`] and [`crate::peer::unreachable`].
    fn dial(&self, route: &Self::Route, ids: SessionIds, path: Option<u64>);

    /// Stops dialling for a session, and ends its exposed buffers.
    fn cancel_dial(&self, session: u64);

    /// Whether a connection from the worker `id` is accepted and not yet attached. Its caller may
    /// have sent on it already, so the peer does not fail before that lane has been read.
    fn has_pending_lane(&self, _id: u64) -> bool {
        false
    }

    /// Runs the error callback, once for an endpoint and after its requests have ended.
    fn endpoint_failed(&self, endpoint: Ref<Endpoint<Self>>, status: Status, lost_requests: bool);

    /// Whether the program has given the endpoint an error callback, whatever its error mode.
    fn has_error_callback(_endpoint: &Endpoint<Self>) -> bool {
        false
    }

    /// A request has lost its data, and the program may not look at its status. If `is_fatal`, the
    /// program must not go on.
    fn data_lost(&self, _route: Option<&Self::Route>, _cause: Status, _is_fatal: bool) {}

    fn regions(&self) -> &Regions;

    fn now(&self) -> Millis;

    /// A fine clock that is cheap to read. Without one, no message is timed.
    fn nanoseconds(&self) -> Option<u64> {
        None
    }

    /// Asks for a call of `Worker::on_alarm`, in place of any that was asked for before.
    fn set_alarm(&self, at: Millis);

    /// Wakes the worker if it sleeps, because a call has left work for progress.
    fn wake_worker(&self);

    fn random(&self) -> u64;

    fn log(&self, level: Level, text: fmt::Arguments<'_>);

    /// Registers a send's `bytes` for remote read through the `ports` that have a bit, until
    /// `unexpose` or `cancel_dial`. Returns the key, which is empty if that fails, and the epoch.
    fn expose(&self, _session: u64, _send: u64, _ports: u8, _bytes: &[u8]) -> (TransportKey, u32) {
        (TransportKey::EMPTY, 0)
    }

    fn unexpose(&self, _session: u64, _send: u64) {}

    /// Raises the epoch that peers read, so that they distrust all that was exposed so far.
    fn invalidate_exposed(&self) {}

    /// Returns once no work request of this request touches its buffer, or reads one that the peer
    /// has exposed. Unless it `may_wait`, or if that takes too long, the lane is broken instead.
    /// None of the program's code runs.
    fn wait_for_rdma(_stack: &Stack<Self>, _request: u64, _may_wait: bool) {}
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// The worker's id among its peers. Its lowest bit is ignored.
    pub id: u64,
    pub source: &'static dyn Source,
    pub request_extension: Extension,
    /// A power of two.
    pub am_alignment: usize,
    pub unexpected_budget: usize,
    pub unexpected_limit: usize,
    /// How many bytes of free message blocks are kept for reuse.
    pub block_cache: usize,
    /// Whether every session asks for failover, also one that the other side has started.
    pub failover: bool,
    pub failover_grace: Millis,
    /// How long endpoints in mode `NONE` wait for a lane under failover.
    pub silence_limit: Millis,
    /// Whether the program checks every status, even of endpoints in mode `NONE`.
    pub checks_statuses: bool,
    /// How many lanes share a large message.
    pub stripes: usize,
}
