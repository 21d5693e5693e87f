//! Ferrolane on Linux: everything that touches the machine.

pub mod config;
pub mod lock;
pub mod log;
