//! Every protocol decision of Ferrolane. Nothing here allocates, reads a clock or calls the system:
//! a [`Platform`] supplies memory, time and links.
//!
//! # The layers
//!
//! Each uses only those before it.
//!
//! 1. `base`: statuses, pools, lists, maps, buffers, and `callout`, which runs the program's code.
//! 2. [`wire`] is the format of frames, addresses and keys, and the only parser of a peer's bytes.
//!    [`regions`] is the table of registered memory. [`shm`] is the ring and its control block.
//! 3. [`link`] is what a transport implements: `Link` for frames, and optionally `Cma` and `Rdma`.
//! 4. `request` has the request pools and ids. `matching` has the two tag queues.
//! 5. `conn` turns a peer's links into one ordered flow of frames: lanes, the session with its
//!    replay buffer, the send scheduler and the poller.
//! 6. `proto` has peers, endpoints and the protocols: [`tag`], [`am`], [`stream`], [`rma`], flow
//!    control and rendezvous. They share a [`Stack`], which holds one of each part above.
//! 7. [`coll`] runs collectives on those protocols.
//! 8. `worker` is progress: it polls the lanes, dispatches frames and runs deferred work.
//!
//! The parts in layers 4 and 5 know nothing of peers, endpoints or protocols. They are generic over
//! the types that they store, and return what has happened in place of acting on it.
//!
//! [`bare`] is the platform for a microcontroller, and [`serial`] a reliable link over a UART.
//!
//! To follow a message, start at [`tag::send`] and at [`Worker::progress`]. A large one goes on in
//! `proto/rndv`, and a failover in `conn/session.rs` and `proto/peer/lanes.rs`.
//!
//! # Pointers
//!
//! This is an internal crate. The program's callbacks re-enter it, and C holds handles into it, so
//! its objects change through cells and point at each other with [`Ref`], which has no lifetime.
//! Whoever calls [`Worker::new`] takes on the rule that no `Ref` is used after its object has been
//! freed. Debug builds check a generation on every use, except in a `Ref` that was made from a C handle.
#![no_std]

pub mod bare;
mod base;
pub mod coll;
mod conn;
pub mod link;
mod matching;
mod proto;
pub mod regions;
mod request;
pub mod serial;
pub mod shm;
pub mod wire;
mod worker;

pub use base::callout::{Callback, Extension, Handle, Report};
pub use base::{Buffer, Cpu, Features, Level, Millis, Owned, RawBytes, Ref, Result};
pub use base::{Segment, Source, Status, callbacks};
pub use conn::{Event as LaneEvent, LaneId, State as LaneState};
pub use proto::endpoint::{self, Endpoint};
pub use proto::rma::{self, RemoteKey, atomic, flush};
pub use proto::{Compound, Lane, Message, Platform, Request, Settings, Stack};
pub use proto::{am, cancel, peer, rdma, stream, tag};
pub use request::{Immediacy, Options, Started};
pub use worker::{EventSource, ObjectCounts, Worker, inspect};

macro_rules! log {
    ($stack:expr, $level:ident, $($text:tt)*) => {
        $stack.platform.log($crate::Level::$level, format_args!($($text)*))
    };
}
pub(crate) use log;

#[cfg(test)]
extern crate std;
