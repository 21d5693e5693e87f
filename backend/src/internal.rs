//! What the C API and the tools are built on. It may change in any release.

pub use crate::__log as log;
pub use crate::context::{Context, Features, Resource};
pub use crate::endpoint::{EndpointData, ErrorMode};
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
    pub use crate::config::*;
}

pub mod endpoint {
    pub use crate::endpoint::*;
}

pub mod inspect {
    pub use crate::inspect::*;
}

pub mod lock {
    pub use crate::lock::*;
}

pub mod log {
    pub use crate::log::*;
}

pub mod sleep {
    pub use crate::sleep::*;
}

pub mod witness {
    pub use crate::witness::*;
}

pub mod worker {
    pub use crate::worker::*;
}
