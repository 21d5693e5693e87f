//! RDMA verbs: one reliable connection for each path between two workers.
//!
//! A context has `ports`. On each of them a worker has a `berth`, which it shares with the service
//! thread, and a `rail`, which is its own. The service thread makes queue pairs by a `handshake`
//! through the berth's `door`. The worker's `hub` turns them into lanes, and polls.

mod berth;
mod cache;
mod connection;
mod door;
mod handshake;
mod health;
mod hub;
mod ibv;
mod link;
mod loans;
mod paths;
mod ports;
mod rail;
mod receives;
mod selection;
mod slots;
mod tally;
mod ticker;
mod unmaps;
mod work;

pub use berth::Berths;
pub use handshake::{dial, redial};
pub use hub::{Hub, on_news, wait_out};
pub use link::VerbsLink;
pub use paths::first_device_to;
pub use ports::{Exposure, Ports};

/// A buffer for one frame, with its prefix.
const BUFFER: usize = 8192;
const PREFIX: usize = <ferrolane_core::wire::Prefix as ferrolane_core::wire::Field>::SIZE;
