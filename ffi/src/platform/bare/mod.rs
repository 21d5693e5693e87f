//! A board under the C API, and the calls of `ferrolane/bare.h`.
#![allow(non_camel_case_types)]

mod board;
pub mod children;
pub mod context;
pub mod endpoint;
pub mod heap;
mod limits;
mod link;
pub mod memory;
pub mod name;
mod report;
mod serial_link;
mod shared_link;
pub mod sleep;
pub mod worker;

pub use core::hint::spin_loop as yield_now;

pub use ferrolane_core::bare::MAX_AM_HEADER;
pub use ferrolane_core::wire::ShortAddress as Address;
pub use memory::{Key, Region};
pub(crate) use report::{log, write_log};

use crate::abi::*;

pub type Host = ferrolane_core::bare::Bare<worker::Firmware>;
pub type Worker = ferrolane_core::Worker<Host>;
pub type Endpoint = ferrolane_core::Endpoint<Host>;

pub const ADDRESS_ROOM: usize = Address::LENGTH;
pub const WIDEST_THREAD_MODE: ucs_thread_mode_t = UCS_THREAD_MODE_SERIALIZED;
