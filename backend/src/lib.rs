//! Ferrolane on Linux: everything that touches the machine.

mod config;
mod context;
mod dial;
mod endpoint;
mod greeting;
mod host;
mod inspect;
pub mod internal;
mod key;
mod link;
mod listener;
mod lock;
mod log;
mod mail;
mod region;
mod service;
mod shm;
mod sleep;
mod station;
mod switchboard;
mod sys;
mod tap;
mod tcp;
#[cfg_attr(not(feature = "verbs"), path = "verbs/absent.rs")]
mod verbs;
mod witness;
mod worker;

use crate::__log as log;
