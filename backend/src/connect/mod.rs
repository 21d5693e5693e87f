//! Making connections: which transport to dial, and listeners.

pub mod client;
pub mod dial;
pub mod listener;
pub mod redial;
