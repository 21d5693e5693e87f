//! Shared memory: a ring each way for every pair of workers on a host.

pub mod doorbell;
pub mod handshake;
pub mod keys;
mod lines;
pub mod link;
pub mod regions;
pub mod revoke;
pub mod segment;
mod socket;
mod stores;
