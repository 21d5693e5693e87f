//! Ferrolane on Linux: everything that touches the machine.

pub mod log;
