//! What the C API and the tools are built on. It may change in any release.

pub use crate::__log as log;
pub use crate::connect::listener::{ConnectionRequest, Listener};
pub use crate::memory::region::Region;
pub use crate::os::memory::Placement;
pub use crate::worker::WorkerParams;
pub use crate::worker::context::{Context, Features};
pub use crate::worker::endpoint::ErrorMode;
pub use crate::worker::host::Host;
pub use crate::worker::key::Key;

pub type Worker = ferrolane_core::Worker<Host>;
pub type Endpoint = ferrolane_core::Endpoint<Host>;

/// The longest header of an active message, on any transport.
pub const MAX_AM_HEADER: usize = crate::transport::link::SHM_PIECE;

pub mod config {
    pub use crate::config::{AtomicMode, Config, Family, PrintOptions, manual, parse_size};
}

pub mod endpoint {
    pub use crate::worker::endpoint::{
        accept, connect, connect_twin, locate, request, serial_address,
    };
    pub use crate::worker::route::{estimate, transports};
}

pub mod inspect {
    pub use crate::diag::inspect::{Call, worker_of_socket};
}

pub mod log {
    pub use crate::log::{Level, enabled, level, write};
}

pub mod reserve {
    pub use crate::os::reserve::{WithReserve, contains};
}

pub mod sleep {
    pub use crate::worker::sleep::{arm, block, descriptor, signal};
}

pub mod witness {
    pub use crate::diag::witness::{TRAFFIC, VARIABLE, WORKER_ENDED, WORKER_STARTED};
}

pub mod worker {
    pub use crate::worker::{create, destroy};
}
