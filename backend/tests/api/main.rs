//! The safe Rust API, between two workers of one thread.

mod failures;
mod handlers;
mod memory;
mod messages;
mod ownership;
mod pair;
mod waiting;
