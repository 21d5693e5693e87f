//! RDMA verbs: one reliable connection for each path between two workers.
//!
//! A context has `ports`. On each port a worker has `resources` (a CQ, an SRQ and a wireup QP), which
//! it shares with the service thread, and a `rail`, which is its own. The service thread connects RC
//! queue pairs by a handshake over the wireup QP (`connect`). `progress` makes links of them, and polls.

mod connect;
mod connection;
mod exposed;
mod health;
mod ibv;
mod link;
mod paths;
mod ports;
mod progress;
mod rail;
mod receives;
mod resources;
mod selection;
mod slots;
mod stats;
mod ticker;
mod wireup;

mod rdma;

pub use self::ports::Registrations;
pub use self::progress::VerbsTransport;

/// A buffer for one frame, with its prefix.
const BUFFER: usize = 8192;
const PREFIX: usize = <ferrolane_core::wire::Prefix as ferrolane_core::wire::Field>::SIZE;
