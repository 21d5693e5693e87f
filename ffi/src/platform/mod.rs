//! The one seam between the UCP calls and what lies under them.
//!
//! Each side offers the same names, and the calls use nothing else of it.
#![allow(unsafe_code)]

mod linux;

pub use ferrolane_core::Features;
pub use linux::*;
pub use name::Name;
