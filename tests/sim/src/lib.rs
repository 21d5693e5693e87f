//! The real core on several workers, with a virtual clock and faults drawn from a seed.
//!
//! `net` stands in for the machines and their NICs, `model` for the programs and what they may
//! expect, and `run` leads them through one seed. `solo` is a single worker whose peer is played
//! by hand. `caches` is memory that two cores share without coherence.
#![allow(unsafe_code, reason = "the core's callers vouch for buffers and callbacks, as C does")]

pub mod caches;
pub mod groups;
mod heap;
pub mod line;
mod model;
mod net;
mod rng;
mod run;
pub mod solo;
mod world;

pub use heap::Heap;
pub use rng::Rng;
pub use run::{Tally, run_seeds};
