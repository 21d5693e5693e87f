//! UCP's objects through the C ABI. Each keeps alive what it was made from.
#![allow(unsafe_code)]

mod api;
mod context;
mod memory;
mod worker;

use anyhow::Result;
pub use api::{Api, api, open_library, symbol};
pub use context::{Context, ContextParams};
use ferrolane_core::Status;
pub use memory::Memory;
pub use worker::Worker;

use crate::abi::*;
use crate::native::Explain;

/// Parameters with no field set.
macro_rules! blank {
    ($type:ty) => {
        // SAFETY: UCP's parameters are C structures, in which zeroes are valid.
        unsafe { std::mem::zeroed::<$type>() }
    };
}
use blank;

pub fn request_param() -> ucp_request_param_t {
    blank!(ucp_request_param_t)
}

pub fn require(status: Status, action: &str) -> Result<()> {
    if status.is_error() { Err(status).or_cannot(action) } else { Ok(()) }
}

/// The status of a call that returned no request.
#[inline(always)]
pub fn immediate(result: ucs_status_ptr_t) -> Option<Status> {
    let code = result as isize;
    (isize::from(UCS_ERR_LAST.0)..=0).contains(&code).then_some(Status(code as i8))
}
