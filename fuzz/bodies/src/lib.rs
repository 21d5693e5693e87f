//! The bodies of the fuzz targets. Each takes any bytes, and panics if a guarantee does not hold.
#![allow(unsafe_code, reason = "the core's callers vouch for buffers and callbacks, as C does")]

mod input;
mod parsers;
mod ring;
mod serial;
mod worker;

pub use input::FRAME_CODES;
pub use parsers::{address, config, frame, key, uses_key};
pub use ring::ring;
pub use serial::serial;
pub use worker::{frames_handled, worker};
