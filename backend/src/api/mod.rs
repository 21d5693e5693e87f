//! The safe Rust API. It decides who owns what, and leaves every protocol decision to the core.
//!
//! Three rules keep it memory-safe. Every handle keeps its worker alive, so handles may be dropped
//! in any order. A buffer is freed or given back only after its operation has ended. And user code
//! never runs inside the core: handlers are queued, and run after the core's progress has returned.
//! Races on the contents of a [`Region`] are the exception, and are described there.
#![deny(missing_docs, missing_debug_implementations)]

mod active_message;
mod address;
mod context;
mod endpoint;
mod engine;
mod error;
mod pending;
mod region;
mod request;
mod rma;
mod stream;
mod tag;
mod worker;

pub use active_message::{ActiveMessage, Reply};
pub use address::Address;
pub use context::Context;
pub use endpoint::{Endpoint, ErrorMode};
pub use error::{Error, ErrorKind, Result};
pub use region::{Access, Region};
pub use request::{Received, Request};
pub use rma::{Atomic, RemoteKey, Word};
pub use tag::Probed;
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

/// Implements `Debug` with the type's name alone, since its fields are private.
macro_rules! opaque_debug {
    ($name:ident $(<$parameter:ident>)?) => {
        impl$(<$parameter>)? std::fmt::Debug for $name$(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use opaque_debug;
