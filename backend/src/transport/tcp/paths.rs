//! Which addresses a worker listens on, and which of a peer's it tries in what order.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use ferrolane_core::wire::{self, Address, MOST_INTERFACES};
use rustix::net::sockopt;

use super::connect::TcpConnector;
use crate::config::{Config, Family};
use crate::log;
use crate::os::interfaces::{self, Interface};
use crate::os::{process, socket};
use crate::transport::outage::NamedPath;
use crate::transport::{LaneInfo, Resource};

fn family_rank(config: &Config, ip: IpAddr) -> Option<usize> {
    let family = if ip.is_ipv4() { Family::Inet } else { Family::Inet6 };
    config.tcp_families.iter().position(|&allowed| allowed == family)
}

/// One address of each family for each interface that the configuration allows.
pub fn usable_interfaces(config: &Config) -> io::Result<Vec<Interface>> {
    let mut usable: Vec<Interface> = Vec::new();
    for found in interfaces::list()? {
        // A link-local address means nothing without the peer's name for its own interface.
        let link_local = matches!(found.ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let is_duplicate = |other: &Interface| {
            other.name == found.name && other.ip.is_ipv4() == found.ip.is_ipv4()
        };
        let allowed =
            config.net_devices.allows(&found.name) && family_rank(config, found.ip).is_some();
        if allowed && !link_local && !usable.iter().any(is_duplicate) {
            usable.push(found);
        }
    }
    usable.sort_by_key(|interface| family_rank(config, interface.ip));
    if usable.len() > MOST_INTERFACES {
        log!(
            Diag,
            "TCP uses the first {MOST_INTERFACES} addresses; choose others with UCX_NET_DEVICES"
        );
        usable.truncate(MOST_INTERFACES);
    }
    Ok(usable)
}

/// A socket that listens at once after a restart, with the configured buffers for its connections.
pub fn listen_at(config: &Config, address: SocketAddr) -> io::Result<TcpListener> {
    let listener = buffered_socket(config, address)?;
    sockopt::set_socket_reuseaddr(&listener, true)?;
    socket::bind(&listener, address)?;
    socket::listen(&listener, config.listener_backlog)?;
    Ok(listener.into())
}

pub fn buffered_socket(config: &Config, address: SocketAddr) -> io::Result<OwnedFd> {
    let fd = socket::for_address(address)?;
    if let Some(size) = config.tcp_sndbuf {
        sockopt::set_socket_send_buffer_size(&fd, size)?;
    }
    if let Some(size) = config.tcp_rcvbuf {
        sockopt::set_socket_recv_buffer_size(&fd, size)?;
    }
    Ok(fd)
}

/// Listens on the first free port of the configured range.
pub fn listen_on(config: &Config, interface: &Interface) -> io::Result<(OwnedFd, wire::Interface)> {
    let attempts =
        config.tcp_port_range.clone().map(|port| listen_at(config, (interface.ip, port).into()));
    let mut attempts = attempts
        .skip_while(|tried| matches!(tried, Err(e) if e.kind() == io::ErrorKind::AddrInUse));
    let full = || io::Error::other("every port of UCX_TCP_PORT_RANGE is taken; widen the range");
    let listener = attempts.next().ok_or_else(full)??;
    let (ip, port) = (to_wire(interface.ip), listener.local_addr()?.port());
    Ok((listener.into(), wire::Interface { ip, prefix_length: interface.prefix_length, port }))
}

fn to_wire(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

pub fn from_wire(interface: &wire::Interface) -> SocketAddr {
    (Ipv6Addr::from_bits(interface.ip).to_canonical(), interface.port).into()
}

fn is_on_subnet(own: &Interface, ip: IpAddr) -> bool {
    let prefix = u32::from(own.prefix_length) + if own.ip.is_ipv4() { 96 } else { 0 };
    own.ip.is_ipv4() == ip.is_ipv4() && (to_wire(own.ip) ^ to_wire(ip)).leading_zeros() >= prefix
}

pub fn lane_info(interface: Option<&str>) -> LaneInfo {
    let resource = Resource { transport: "tcp", device: interface.unwrap_or("any").into() };
    LaneInfo { resource, latency: 10e-6, bandwidth: 2e9 }
}

/// The two addresses of a connection.
#[derive(Clone, Copy)]
pub struct Path {
    pub local: IpAddr,
    pub remote: IpAddr,
}

impl Path {
    /// Names the path. It is the same at both ends.
    pub fn key(&self) -> u64 {
        let ends = [self.local.min(self.remote), self.local.max(self.remote)];
        process::fingerprint(ends.into_iter().flat_map(|ip| to_wire(ip).to_le_bytes()))
    }

    pub fn named(&self, tcp: &TcpConnector, peer: &Address) -> NamedPath {
        let interface =
            tcp.interface_with(self.local).map_or_else(|| self.local.to_string(), str::to_owned);
        NamedPath::new(interface, self.remote, peer)
    }

    /// How to dial the path again, if the peer listens at its end.
    pub fn attempt(&self, remote: &Address) -> Option<Attempt> {
        let to = remote.interfaces.iter().map(from_wire).find(|to| to.ip() == self.remote)?;
        Some(Attempt { from: Some(self.local), to, round: 0 })
    }
}

#[derive(Clone, Copy)]
pub struct Attempt {
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
    /// Attempts of one round are made together, and only if earlier rounds have brought nothing.
    pub round: usize,
}

/// Addresses on a shared subnet come before routed ones, and within each the preferred family.
pub fn attempts(tcp: &TcpConnector, remote: &Address) -> Vec<Attempt> {
    let (config, own) = (&tcp.worker.config, &tcp.interfaces);
    let same_host = tcp.worker.shares_host_with(remote);
    let attempt = |to: SocketAddr| {
        // Such an address would lead back to this host. Container bridges often have equal
        // addresses.
        if !same_host && (to.ip().is_loopback() || own.iter().any(|own| own.ip == to.ip())) {
            return None;
        }
        let family = |own: &&Interface| {
            own.ip.is_ipv4() == to.is_ipv4() && (same_host || !own.ip.is_loopback())
        };
        let fallback = own.iter().find(family)?;
        let on_subnet = own.iter().find(|own| is_on_subnet(own, to.ip()));
        let from = on_subnet.or((!config.net_devices.is_all() && !same_host).then_some(fallback));
        let round = family_rank(config, to.ip())? + if on_subnet.is_some() { 0 } else { 2 };
        Some(Attempt { from: from.map(|own| own.ip), to, round })
    };
    let mut attempts: Vec<_> =
        remote.interfaces.iter().map(from_wire).filter_map(attempt).collect();
    attempts.sort_by_key(|attempt| (attempt.round, !attempt.to.ip().is_loopback()));
    if same_host {
        // All of them are the same loopback device, so one is enough.
        for (index, attempt) in attempts.iter_mut().enumerate() {
            attempt.round = index;
        }
    }
    attempts
}
