//! Ferrolane on Linux: everything that touches the machine.

pub mod config;
mod context;
mod dial;
pub mod endpoint;
mod greeting;
mod host;
pub mod inspect;
mod key;
mod link;
mod listener;
pub mod lock;
pub mod log;
mod mail;
mod region;
mod service;
mod shm;
pub mod sleep;
mod station;
mod switchboard;
mod sys;
mod tap;
mod tcp;
#[cfg_attr(not(feature = "verbs"), path = "verbs/absent.rs")]
mod verbs;
pub mod witness;
pub mod worker;

pub use context::{Context, Features, Resource};
pub use endpoint::{EndpointData, ErrorMode};
pub use host::Host;
pub use key::Key;
pub use listener::{ConnectionRequest, Listener};
pub use region::Region;
pub use sys::memory::Placement;
pub use worker::WorkerParams;

pub type Worker = ferrolane_core::Worker<Host>;
pub type Endpoint = ferrolane_core::Endpoint<Host>;

/// The longest header of an active message, on any transport.
pub const MAX_AM_HEADER: usize = link::SHM_PIECE;
