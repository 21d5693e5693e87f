//! Linux as the core's platform: contexts, workers, endpoints and keys.
//!
//! This is the only layer that names the core's `Worker`. It passes the core's calls to the
//! transports, and their events to the core.

mod alarm;
pub mod context;
mod dials;
pub mod endpoint;
mod events;
pub mod host;
pub mod key;
mod lane_map;
pub mod lifecycle;
pub mod listener;
mod lock;
pub mod route;
pub mod sleep;

use self::host::Host;

pub type Worker = ferrolane_core::Worker<Host>;
pub type Endpoint = ferrolane_core::Endpoint<Host>;

/// The names of the backend's tasks in the worker's callback queue.
mod task {
    pub const READ_EVENTS: usize = 1;
    pub const ALARM: usize = 2;
    pub const YIELD: usize = 3;
    /// Followed by one for each further kind of transport.
    pub const FIRST_POLL: usize = 4;
}
