//! The functions of `ucp.h` and `ucp_compat.h`, one file for each C object.
//!
//! They share one contract with the C caller, which the safety comments rely on: a handle is null
//! or live, any other pointer is null or valid as the header describes it, a buffer lasts until its
//! operation ends, and threads keep to the worker's thread mode.
#![allow(unsafe_code)]

mod active_message;
pub(crate) mod address;
pub(crate) mod api_fn;
mod atomic;
pub(crate) mod blob;
pub(crate) mod completion;
pub(crate) mod context;
mod datatype;
mod endpoint;
mod endpoint_close;
mod fast_path;
mod flush;
pub(crate) mod handles;
mod library;
pub(crate) mod lock;
mod memory;
mod remote_key;
pub(crate) mod request;
mod request_params;
mod rma;
mod scatter_gather;
mod stream;
mod tag_receive;
mod tag_send;
mod wakeup;
pub(crate) mod worker;
