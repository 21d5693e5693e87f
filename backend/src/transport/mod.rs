//! The transports: shared memory, TCP, RDMA verbs and serial lines. None of them knows another.
//!
//! A transport implements one trait at each scope:
//!
//! | Trait | One for each | Runs on |
//! |---|---|---|
//! | [`Devices`] | context | any thread |
//! | [`Connector`] | worker | the service thread: it dials, accepts and watches connections |
//! | [`Transport`] | worker | the worker's thread: it turns connections into links, and polls |
//! | [`TransportLink`], with the core's `Link` | connection | the worker's thread: the data path |
//!
//! A connector passes its results to its transport as events, through an [`EventSender`]. The
//! transport reports to the worker through a [`LinkSink`]. [`dispatch`] lists the transports.

pub mod dial;
pub mod dispatch;
pub mod doorbell;
pub mod handshake;
pub mod linger;
pub mod outage;
mod serial;
mod shared;
pub mod shm;
pub mod tcp;
mod verbs;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::link::Link;
use ferrolane_core::link::WorkCompletion;
use ferrolane_core::wire::{Address, SessionIds};
use ferrolane_core::{LaneEvent, Result};

use self::dial::DialState;
use self::linger::Linger;
pub use self::shared::*;
use crate::os::events::Epoll;

/// The payload that fits a buffer of 8 KiB with its header, in whole elements of any basic type.
/// Every link except a serial one can carry that much in a frame.
pub const COMMON_FRAGMENT: usize = 42 * 192;

/// A transport on a device, under UCX's names.
#[derive(Clone, PartialEq)]
pub struct Resource {
    pub transport: &'static str,
    pub device: String,
}

/// A resource that a lane uses, with a rough model of its speed.
pub struct LaneInfo {
    pub resource: Resource,
    /// In seconds.
    pub latency: f64,
    /// In bytes per second.
    pub bandwidth: f64,
}

/// What a transport keeps for all workers of a context.
pub trait Devices: Sized {
    /// Finds the devices that the settings allow. To find none is not an error.
    fn discover(context: &Arc<ContextShared>) -> Result<Self>;

    fn resources(&self) -> Vec<Resource>;

    /// Whether the transport should have found this entry of `UCX_NET_DEVICES`.
    fn expects_device(&self, _name: &str) -> bool {
        false
    }
}

/// The half of a worker's transport that the service thread uses.
#[allow(async_fn_in_trait, reason = "the futures stay on the service thread")]
pub trait Connector: Send + Sync + 'static {
    /// The resources that a dial to `remote` tries first, or none if this transport cannot reach it.
    fn preview(&self, remote: &Address) -> Vec<LaneInfo>;

    /// Makes a connection on every path that works, and records each result in `state`. A transport
    /// whose [`Transport::start_dial`] takes all of its dials does not need this.
    async fn dial(self: &Arc<Self>, _remote: &Arc<Address>, _call: SessionIds, _state: &DialState) {
    }
}

/// What a transport gets from its worker when it starts.
pub struct Setup<'a, T: Transport> {
    pub devices: &'a T::Devices,
    pub bound: T::Bound,
    pub worker: Arc<WorkerShared>,
    /// What is posted here comes to [`Transport::on_event`].
    pub events: EventSender<T::Event>,
    /// The worker sleeps on this set. A descriptor's token is its link's id, or `u64::MAX`.
    pub epoll: &'a Rc<Epoll>,
}

/// The half of a worker's transport that the worker's thread uses.
pub trait Transport: Sized {
    type Devices: Devices;
    type Connector: Connector;
    type Link: TransportLink;
    type Event: Send;
    /// What `bind` leaves for `start`.
    type Bound;

    /// Opens what peers connect to, and adds it to the worker's address.
    fn bind(devices: &Self::Devices, address: &mut Address) -> io::Result<Self::Bound>;

    /// Starts to accept connections. The worker's address is complete by now.
    fn start(setup: Setup<Self>) -> Result<Self>;

    fn connector(&self) -> &Arc<Self::Connector>;

    /// Starts a dial that only this transport can serve, such as one that restores its lost `path`.
    /// Returns false for any other dial.
    fn start_dial(&self, remote: &Arc<Address>, ids: SessionIds, path: Option<u64>) -> bool;

    fn on_event(&self, event: Self::Event, sink: &impl LinkSink<Self::Link>);

    /// Runs in every progress call while [`LinkSink::set_polled`] is on. Wakes the lanes that have
    /// frames, and returns how many other events it handled.
    fn poll(&self, _sink: &impl LinkSink<Self::Link>) -> u32 {
        0
    }

    /// Arranges that new work makes the epoll set readable. Returns false if there is work already.
    fn arm(&self, _sink: &impl LinkSink<Self::Link>) -> bool {
        true
    }

    /// The worker is about to drop its links.
    fn begin_close(&self) {}

    /// The links are gone. Waits, within `linger`, until peers have taken what they sent.
    fn finish_close(&self, _linger: &mut Linger) {}
}

/// What the backend needs of a link, beyond the core's data path.
pub trait TransportLink: Link {
    fn info(&self) -> Vec<LaneInfo>;

    /// For a worker that ends: a number that changes as the peer takes more data, or `None` if there
    /// is nothing to wait for. The link drops all that arrives, since the peer may be ending too.
    fn drain(&self) -> Option<usize> {
        None
    }

    /// The worker has stopped waiting for `drain`.
    fn drain_timed_out(&self) {}
}

/// The worker, as a transport with links of type `L` sees it.
///
/// Links are named by [`NewLane::id`]. A call for an id that has no lane does nothing.
pub trait LinkSink<L> {
    /// Makes sure that the next `attach` has memory. If not, the transport must keep the connection
    /// and try later, since the peer may have sent on it.
    fn reserve_lane(&self) -> bool;

    /// Makes a lane of `link`, or drops it if no session wants it. `path` is the same at both ends,
    /// and comes back to [`Transport::start_dial`] if the lane is lost.
    fn attach(&self, lane: &NewLane, path: u64, link: L);

    fn with_link<R>(&self, id: u64, call: impl FnOnce(&L) -> R) -> Option<R>;

    /// Has progress poll the link.
    fn wake(&self, id: u64);

    fn report_health(&self, id: u64, event: LaneEvent);

    /// The link has been silent for as long as an endpoint that handles errors waits.
    fn report_overdue(&self, id: u64);

    /// Whether an endpoint that uses the link wants to hear of a silence early.
    fn has_error_handling(&self, id: u64) -> bool;

    /// Reports the end of an RDMA operation. This may run user code.
    fn complete_rdma(&self, finished: &WorkCompletion);

    /// Turns the calls of [`Transport::poll`] on or off.
    fn set_polled(&self, is_polled: bool);
}
