//! What tools learn about a running process.

pub mod inspect;
