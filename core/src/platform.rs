//! What the core needs from the machine that it runs on.

use core::fmt;

use crate::link::Link;
use crate::memory::{Extension, Ref, Source};
use crate::regions::Regions;
use crate::wire::{Call, Grants};
use crate::{Endpoint, Level, Status, Worker};

/// Milliseconds on a clock that never goes back.
pub type Millis = u64;

/// The length of a table that no board uses.
pub(crate) const fn unused_on_boards(length: usize) -> usize {
    if cfg!(target_os = "none") { 1 } else { length }
}

/// State that takes no room on a board. Every use is behind a test of `Platform::IS_BOARD`.
pub(crate) struct UnusedOnBoards<T> {
    pub slot: [T; cfg!(not(target_os = "none")) as usize],
}

impl<T> UnusedOnBoards<T> {
    pub fn new(make: impl Fn() -> T) -> Self {
        UnusedOnBoards { slot: core::array::from_fn(|_| make()) }
    }
}

impl<T> core::ops::Deref for UnusedOnBoards<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.slot.first().expect("a board has no such state")
    }
}

pub trait Platform: Sized + 'static {
    type Link: Link;
    /// What it takes to call a peer.
    type Route: Clone;
    /// What the layers above keep in each endpoint.
    type EndpointData: Default;

    /// Whether this is a board: its pools are fixed and its links wired. The code for collectives,
    /// failover, neighbours, adapters, throttles and indexes is then left out.
    const IS_BOARD: bool = false;

    /// Where waiting messages are kept, if not with everything else.
    fn message_source(&self) -> Option<&'static dyn Source> {
        None
    }

    /// Whether `poll` may have anything to do. Progress is fastest where a few loads can say no.
    #[inline(always)]
    fn has_news(&self) -> bool {
        true
    }

    /// Looks for news at the start of every progress call. Returns how many events it handled.
    fn poll(worker: &Worker<Self>) -> u32;

    /// Starts to make lanes: all that it can, or again and again the one on `path`. The results
    /// come through [`crate::peer::attach`] and [`crate::peer::unreachable`].
    fn dial(&self, route: &Self::Route, call: Call, path: Option<u64>);

    /// Stops dialling for a session.
    fn hang_up(&self, session: u64);

    /// Whether a connection from the worker `id` is accepted and not yet attached. Its caller may
    /// have sent on it already, so the peer does not fail before that lane has been read.
    fn has_pending_lane(&self, _id: u64) -> bool {
        false
    }

    /// Called once for an endpoint that failed, after its requests have ended.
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

    /// A fine clock that is cheap to read. Without one, a neighbour's messages are not timed.
    fn nanoseconds(&self) -> Option<u64> {
        None
    }

    /// Asks for a call of [`Worker::on_alarm`], in place of any that was asked for before.
    fn set_alarm(&self, at: Millis);

    /// Asks for a sleeping worker to be woken, because a call has left work for progress.
    fn stir(&self);

    fn random(&self) -> u64;

    /// Copies bytes that have arrived, and so may lie in another core's cache.
    #[inline(always)]
    fn copy_arrived(to: &mut [u8], from: &[u8]) {
        to.copy_from_slice(from);
    }

    /// Copies part of a message of `total` bytes to its receiver's buffer, if there is a faster way
    /// for one of that length than the usual copy.
    fn copy_large(_to: &mut [u8], _from: &[u8], _total: usize) -> bool {
        false
    }

    fn log(&self, level: Level, text: fmt::Arguments<'_>);

    /// Lets adapters read `bytes` through the `ports` that have a bit, until `take_back` or until
    /// the session is hung up. Returns the keys, if any, and the epoch.
    fn lend(&self, _session: u64, _send: u64, _ports: u8, _bytes: &[u8]) -> (Grants, u32) {
        (Grants::default(), 0)
    }

    fn take_back(&self, _session: u64, _send: u64) {}

    /// Raises the epoch that peers read.
    fn recall_loans(&self) {}

    /// Returns once no work with this ticket touches its buffer, or reads a buffer that the peer has
    /// lent. Without `patience`, or if the work takes too long, its lane is broken. None of the
    /// caller's code runs.
    fn wait_out(_worker: &Worker<Self>, _ticket: u64, _patience: bool) {}
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// The worker's name among its peers. Its lowest bit is ignored.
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
