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

mod alarm;
mod api;
mod client;
mod config;
mod context;
mod dial;
mod endpoint;
mod greeting;
mod host;
mod inspect;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
#[cfg(not(feature = "internal"))]
mod internal;
mod key;
mod link;
mod listener;
mod lock;
mod log;
mod mail;
mod outage;
mod patience;
mod redial;
mod region;
mod route;
mod serial;
mod service;
mod shm;
mod sleep;
mod station;
mod switchboard;
mod sys;
mod tap;
mod tcp;
mod teardown;
#[cfg_attr(not(feature = "verbs"), path = "verbs/absent.rs")]
mod verbs;
mod witness;
mod worker;

pub use api::*;

use crate::__log as log;
