//! Every protocol decision of Ferrolane. Nothing here allocates, reads a clock or calls the system.
#![no_std]

mod level;
mod status;

pub use level::Level;
pub use status::{Result, Status};
