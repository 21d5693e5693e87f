//! libibverbs, loaded when it is first needed, with an owner for each of its objects.
//!
//! Each object keeps those that it was made from, so they are destroyed in the order that verbs
//! demands. The library lets any thread use any of them.
#![allow(unsafe_code)]

pub mod abi;
mod device;
mod library;
mod queue_pair;
mod queues;
mod requests;

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

pub use device::{Access, Device, Pinned, Registration, device_names};
pub use queue_pair::{Destination, Far, Home, QueuePair, Route};
pub use queues::{Completion, CompletionQueue, ReceiveQueue};
pub use requests::{Chain, Send};

fn made<T>(object: *mut T) -> io::Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(io::Error::last_os_error)
}

/// Most calls return an error number, and some providers -1.
fn succeeded(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        code if code > 0 => Err(io::Error::from_raw_os_error(code)),
        _ => Err(io::Error::last_os_error()),
    }
}
