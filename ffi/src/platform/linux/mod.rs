//! Linux under the C API, and the calls that need an operating system.

pub mod children;
mod config;
pub mod context;
pub mod endpoint;
pub mod heap;
pub mod info;
mod listener;
pub mod memory;
pub mod name;
mod serial;
mod socket_address;
pub mod worker;

pub use std::thread::yield_now;

pub use ferrolane::internal::{Endpoint, Host, Key, MAX_AM_HEADER, Region, Worker, log, sleep};
pub use ferrolane_core::wire::Address;

use crate::abi::*;

/// MPICH copies this much of every address, whatever its length.
pub const ADDRESS_ROOM: usize = 4096;
pub const WIDEST_THREAD_MODE: ucs_thread_mode_t = UCS_THREAD_MODE_MULTI;
