//! The network interfaces that are up.

use std::ffi::CStr;
use std::io;
use std::net::IpAddr;

use super::checked;

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub ip: IpAddr,
    pub prefix_length: u8,
}

/// # Safety
/// `address` is null, or as long as its family says.
unsafe fn read_ip(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: each read has the type that the family names, for which the caller vouches.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let v4 = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some(v4.sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some(v6.sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}

/// One entry for each IP address.
pub fn list() -> io::Result<Vec<Interface>> {
    let (mut first, mut interfaces) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the entries, their names and their addresses are valid until `freeifaddrs`.
    unsafe {
        checked(libc::getifaddrs(&mut first))?;
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            if entry.ifa_flags & libc::IFF_UP as u32 != 0
                && let Some(ip) = read_ip(entry.ifa_addr)
                && let Some(mask) = read_ip(entry.ifa_netmask)
            {
                let prefix_length = match mask {
                    IpAddr::V4(mask) => mask.to_bits().count_ones() as u8,
                    IpAddr::V6(mask) => mask.to_bits().count_ones() as u8,
                };
                let name = CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned();
                interfaces.push(Interface { name, ip, prefix_length });
            }
        }
        libc::freeifaddrs(first);
    }
    Ok(interfaces)
}
