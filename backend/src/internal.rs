//! What the C API and the tools are built on. It may change in any release.

pub use crate::__log as log;
pub use crate::context::{Context, Features};
pub use crate::endpoint::ErrorMode;
pub use crate::host::Host;
pub use crate::key::Key;
pub use crate::listener::{ConnectionRequest, Listener};
pub use crate::region::Region;
pub use crate::sys::memory::Placement;
pub use crate::worker::WorkerParams;

pub type Worker = ferrolane_core::Worker<Host>;
pub type Endpoint = ferrolane_core::Endpoint<Host>;

/// The longest header of an active message, on any transport.
pub const MAX_AM_HEADER: usize = crate::link::SHM_PIECE;

pub mod config {
    pub use crate::config::{AtomicMode, Config, Family, PrintOptions, manual, parse_size};
}

pub mod endpoint {
    pub use crate::endpoint::{accept, connect, connect_twin, locate, request, serial_address};
    pub use crate::route::{estimate, transports};
}

pub mod inspect {
    pub use crate::inspect::{Call, worker_of_socket};
}

pub mod log {
    pub use crate::log::{Level, enabled, level, write};
}

pub mod reserve {
    pub use crate::sys::reserve::{WithReserve, contains};
}

pub mod sleep {
    pub use crate::sleep::{arm, block, descriptor, signal};
}

pub mod witness {
    pub use crate::witness::{TRAFFIC, VARIABLE, WORKER_ENDED, WORKER_STARTED};
}

pub mod worker {
    pub use crate::worker::{create, destroy};
}
