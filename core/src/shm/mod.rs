//! What two processes, or two cores, keep in the memory that they share.

pub mod bounce;
mod control;
pub mod ring;
pub mod transfer_buffers;

pub use control::{CachePadded, ControlBlock, LocalPeer, Permit, Window};
