//! The network interfaces that are up.

use std::ffi::CStr;
use std::io;
use std::net::IpAddr;

use super::{checked, socket};

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub ip: IpAddr,
    pub prefix_length: u8,
}

/// One entry for each address.
pub fn list() -> io::Result<Vec<Interface>> {
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is read as the C library documents it, and freed once.
    unsafe {
        checked(libc::getifaddrs(&mut first))?;
        let entries = std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref());
        let up = entries.filter(|entry| entry.ifa_flags & libc::IFF_UP as u32 != 0);
        let interfaces = up.filter_map(|entry| {
            let ip = socket::read_address(entry.ifa_addr)?.ip();
            let prefix_length = match socket::read_address(entry.ifa_netmask)?.ip() {
                IpAddr::V4(mask) => mask.to_bits().count_ones(),
                IpAddr::V6(mask) => mask.to_bits().count_ones(),
            };
            let name = CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned();
            Some(Interface { name, ip, prefix_length: prefix_length as u8 })
        });
        let interfaces = interfaces.collect();
        libc::freeifaddrs(first);
        Ok(interfaces)
    }
}
