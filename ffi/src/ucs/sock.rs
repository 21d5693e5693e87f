//! Socket addresses as text.

use core::ffi::{c_char, c_int};
use std::net::{Ipv4Addr, Ipv6Addr};

use super::c_text;
use crate::abi::{sockaddr, sockaddr_storage};

const _: () = assert!(size_of::<sockaddr_storage>() == size_of::<libc::sockaddr_storage>());
const _: () = assert!(align_of::<sockaddr_storage>() == align_of::<libc::sockaddr_storage>());

/// Enough room for any result of `ucs_sockaddr_str` with a short scope id.
#[allow(dead_code, reason = "C callers use it")]
pub const UCS_SOCKADDR_STRING_LEN: usize = 60;

/// Stores `ADDRESS:PORT`, or `ADDRESS%SCOPE:PORT` for IPv6, and returns `str`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_sockaddr_str(
    sock_addr: *const sockaddr,
    str: *mut c_char,
    max_size: usize,
) -> *const c_char {
    // SAFETY: the address is null or as long as its family says, and the buffer is as described.
    unsafe { c_text::store(str, max_size, describe(sock_addr)) };
    str
}

unsafe fn describe(address: *const sockaddr) -> String {
    if address.is_null() {
        return "<null>".into();
    }
    // SAFETY: every socket address starts with its family.
    match c_int::from(unsafe { address.cast::<u16>().read_unaligned() }) {
        libc::AF_INET => {
            // SAFETY: the family names the type.
            let v4 = unsafe { address.cast::<libc::sockaddr_in>().read_unaligned() };
            let host = Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr));
            format!("{host}:{}", u16::from_be(v4.sin_port))
        }
        libc::AF_INET6 => {
            // SAFETY: the family names the type.
            let v6 = unsafe { address.cast::<libc::sockaddr_in6>().read_unaligned() };
            let host = Ipv6Addr::from(v6.sin6_addr.s6_addr);
            format!("{host}%{}:{}", v6.sin6_scope_id, u16::from_be(v6.sin6_port))
        }
        _ => "<invalid address family>".into(),
    }
}
