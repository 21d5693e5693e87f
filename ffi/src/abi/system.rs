//! The system's types that appear in the API, with Linux's layouts. C takes them from its own headers.

use core::ffi::{c_char, c_ulong};

pub type ssize_t = isize;
pub type socklen_t = u32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct sockaddr {
    pub sa_family: u16,
    pub sa_data: [c_char; 14],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct sockaddr_storage {
    pub ss_family: u16,
    pub ss_data: [u8; 126],
    pub ss_align: [c_ulong; 0],
}
