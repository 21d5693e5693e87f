//! UCP-style communication between threads, processes and hosts, over shared memory, TCP and RDMA
//! verbs: tagged messages, active messages, byte streams and remote memory access.
//!
//! A [`Context`] holds the settings and the [`Region`]s. Each thread makes a [`Worker`], passes its
//! [`Address`] to its peers by any means, and connects [`Endpoint`]s to theirs. An operation takes
//! its buffer and returns a [`Request`], which gives the buffer back.
//!
//! ```
//! use ferrolane::{Context, ErrorMode, Worker};
//!
//! let context = Context::with_settings(&[("UCX_TLS", "self,sm")])?;
//! let worker = Worker::new(&context)?;
//! let to_myself = worker.connect(&worker.address(), ErrorMode::Peer)?;
//!
//! let receive = worker.receive_tag(7, u64::MAX, vec![0; 64]);
//! to_myself.send_tag(7, b"hello".to_vec()).wait()?;
//! assert_eq!(receive.wait()?.bytes(), b"hello");
//! # Ok::<(), ferrolane::Error>(())
//! ```
//!
//! A peer may be a C program on Ferrolane's `libucp`, but not one on stock UCX.
//!
//! # Inside the crate
//!
//! The protocols are in `ferrolane-core`, which makes no system call. This crate is its platform for
//! Linux, in layers. Each uses only those above it, and all of them are private.
//!
//! | Module | Owns |
//! |---|---|
//! | `os` | System calls |
//! | `config`, `log` | The settings; log lines |
//! | `service` | The background thread that dials, accepts and watches connections |
//! | `memory` | Regions, their keys, and the registration cache |
//! | `transport` | The traits of a transport, and shared memory, TCP, verbs and serial lines |
//! | `connect` | Which transports a dial uses; clients and listeners |
//! | `worker` | Contexts, and the core's `Platform`, which joins the core to the transports |
//! | `diag` | The answers to `ferrolane inspect` |
//! | `internal`, `api` | What the C API is built on; the types on this page |
//!
//! To follow a connection, read `worker/dials.rs`, `connect/dial.rs`, a transport's `connect.rs` and
//! `worker/lane_map.rs`. To follow a message, read `transport/dispatch/link.rs` and a transport's
//! `link.rs`. To add a transport, start at `transport/mod.rs`.
// Much of the backend is there for the C API and the tools alone.
#![cfg_attr(not(feature = "internal"), allow(dead_code, unused_imports))]

mod api;
mod config;
mod connect;
mod diag;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
#[cfg(not(feature = "internal"))]
mod internal;
mod log;
mod memory;
mod os;
mod service;
mod transport;
mod worker;

pub use api::*;

use self::log::log_line as log;
