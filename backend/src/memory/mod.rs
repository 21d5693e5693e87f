//! Registered memory.

pub mod region;
