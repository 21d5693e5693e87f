//! The one seam between the UCP calls and what lies under them.
//!
//! Each side offers the same names, and the calls use nothing else of it.
#![allow(unsafe_code)]

#[cfg_attr(target_os = "none", path = "bare/mod.rs")]
#[cfg_attr(not(target_os = "none"), path = "linux/mod.rs")]
mod side;

pub use ferrolane_core::Features;
pub use name::Name;
pub use side::*;
