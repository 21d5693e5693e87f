//! Socket addresses, between C's form and Rust's.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6};

use ferrolane_core::Result;
use libc::{AF_INET, AF_INET6, in_addr, in6_addr, sa_family_t, sockaddr_in, sockaddr_in6};

use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};

/// # Safety
/// The address is null, or as long as it says.
pub(super) unsafe fn import(api: ApiFn, given: ucs_sock_addr_t) -> Result<SocketAddr> {
    let (start, length) = (given.addr, given.addrlen as usize);
    if start.is_null() {
        return Err(api.null("the socket address"));
    }
    // SAFETY: each read is within the length.
    unsafe {
        let family = (length >= size_of::<sa_family_t>())
            .then(|| i32::from(start.cast::<sa_family_t>().read_unaligned()));
        match family {
            Some(AF_INET) if length >= size_of::<sockaddr_in>() => {
                let v4 = start.cast::<sockaddr_in>().read_unaligned();
                let ip = Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr));
                Ok((ip, u16::from_be(v4.sin_port)).into())
            }
            Some(AF_INET6) if length >= size_of::<sockaddr_in6>() => {
                let v6 = start.cast::<sockaddr_in6>().read_unaligned();
                let (ip, port) = (v6.sin6_addr.s6_addr.into(), u16::from_be(v6.sin6_port));
                Ok(SocketAddrV6::new(ip, port, v6.sin6_flowinfo, v6.sin6_scope_id).into())
            }
            _ => Err(invalid!(
                api,
                "the socket address of {length} bytes is neither IPv4 nor IPv6; \
                 pass a sockaddr_in or a sockaddr_in6 with its size"
            )),
        }
    }
}

pub(super) fn export(address: SocketAddr) -> sockaddr_storage {
    let mut storage = sockaddr_storage { ss_family: 0, ss_data: [0; 126], ss_align: [] };
    let (place, port) = (&raw mut storage, address.port().to_be());
    // SAFETY: the storage is large enough, and aligned, for any socket address.
    unsafe {
        match address {
            SocketAddr::V4(v4) => place.cast::<sockaddr_in>().write(sockaddr_in {
                sin_family: AF_INET as sa_family_t,
                sin_port: port,
                sin_addr: in_addr { s_addr: v4.ip().to_bits().to_be() },
                sin_zero: [0; 8],
            }),
            SocketAddr::V6(v6) => place.cast::<sockaddr_in6>().write(sockaddr_in6 {
                sin6_family: AF_INET6 as sa_family_t,
                sin6_port: port,
                sin6_flowinfo: v6.flowinfo(),
                sin6_addr: in6_addr { s6_addr: v6.ip().octets() },
                sin6_scope_id: v6.scope_id(),
            }),
        }
    }
    storage
}
