//! Every protocol decision of Ferrolane. Nothing here allocates, reads a clock or calls the system.
//!
//! A [`Platform`] supplies memory, time and [`link::Link`]s. Everything else hangs off a [`Worker`].
#![no_std]

pub mod adapter;
pub mod bare;
mod buffer;
pub mod callbacks;
pub mod collective;
pub mod endpoint;
mod features;
pub mod inspect;
mod lane;
mod level;
pub mod link;
mod matching;
mod memory;
mod message;
mod neighbour;
pub mod parcels;
pub mod peer;
mod platform;
mod protocol;
pub mod regions;
mod request;
pub mod ring;
pub mod serial;
mod status;
pub mod tray;
pub mod wire;
mod worker;

pub use buffer::{Buffer, Segment};
pub use endpoint::Endpoint;
pub use features::Features;
pub use lane::{Event as LaneEvent, Lane, LaneId, State as LaneState};
pub use level::Level;
pub use memory::{Extension, Owned, Ref, Source};
pub use message::Message;
pub use platform::{Millis, Platform, Settings};
pub use protocol::key::RemoteKey;
pub use protocol::{am, atomic, cancel, flush, rma, stream, tag};
pub use request::{Callback, Group, Handle, Immediacy, Options, Report, Request, Started};
pub use status::{Result, Status};
pub use worker::{Census, Worker};

macro_rules! log {
    ($worker:expr, $level:ident, $($text:tt)*) => {
        $worker.platform.log($crate::Level::$level, format_args!($($text)*))
    };
}
pub(crate) use log;

#[cfg(test)]
extern crate std;
#[cfg(test)]
mod tests;
