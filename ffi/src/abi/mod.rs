//! The types and constants of UCX 1.22's C API, under their C names and with their C layouts.
//!
//! Everything here needs only `core`. `make headers` turns these files into `include/`, so a doc
//! comment on an item is written for the C programmer.
#![allow(non_camel_case_types)]

/// Declares what C knows as an enum. Rust gets an integer alias and constants, because a caller
/// may pass any value. For flags, the integer is that of the field in which they are stored.
macro_rules! c_enum {
    (
        $(#[$doc:meta])*
        pub enum $name:ident: $integer:ty {
            $($(#[$constant_doc:meta])* $constant:ident = $value:expr,)*
        }
    ) => {
        $(#[$doc])*
        #[allow(dead_code, reason = "C callers use it")]
        pub type $name = $integer;
        $(
            $(#[$constant_doc])*
            #[allow(dead_code, reason = "C callers use it")]
            pub const $constant: $name = $value;
        )*
    };
}
#[allow(unused_imports, reason = "a board has only the enums that are declared here")]
pub(crate) use c_enum;

mod active_message;
mod atomic;
mod config_types;
mod context;
mod cpu_set;
mod datatype;
mod endpoint;
mod handle;
mod listener;
mod memory;
mod memory_type;
mod request;
mod status;
mod stream;
mod system;
mod tag;
mod thread_mode;
mod ucg_collective;
mod ucg_def;
mod ucg_mpi;
mod version;
mod worker;

pub use active_message::*;
pub use atomic::*;
pub use config_types::*;
pub use context::*;
pub use cpu_set::*;
pub use datatype::*;
pub use endpoint::*;
pub use handle::*;
pub use listener::*;
pub use memory::*;
pub use memory_type::*;
pub use request::*;
pub use status::*;
pub use stream::*;
pub use system::*;
pub use tag::*;
pub use thread_mode::*;
pub use ucg_collective::*;
pub use ucg_def::*;
pub use ucg_mpi::*;
pub use version::*;
pub use worker::*;
