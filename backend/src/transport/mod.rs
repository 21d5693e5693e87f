//! The transports, and what they have in common.

pub mod greeting;
pub mod link;
pub mod outage;
pub mod patience;
pub mod serial;
pub mod shm;
pub mod station;
pub mod tap;
pub mod tcp;
pub mod verbs;
