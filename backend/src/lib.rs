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
