//! Which of this worker's ports are connected to which of a peer's.

use std::cmp::Reverse;

use ferrolane_core::wire::{Address, Port};

use crate::os::process;

/// The indices of two ports in their workers' addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Path {
    pub local: u8,
    pub remote: u8,
}

impl Path {
    /// Names the path, alike at both ends. Paths between earlier ports, which are faster, get lower
    /// keys.
    pub fn key(&self, own: &Address, remote: &Address) -> u64 {
        let (near, far) =
            (own.ports[usize::from(self.local)], remote.ports[usize::from(self.remote)]);
        let ends = [(near.gid, near.lid), (far.gid, far.lid)];
        let bytes = [ends[0].min(ends[1]), ends[0].max(ends[1])]
            .into_iter()
            .flat_map(|(gid, lid)| gid.to_le_bytes().into_iter().chain(lid.to_le_bytes()));
        u64::from(self.local + self.remote) << 56 | process::fingerprint(bytes) >> 8
    }
}

/// How likely two ports are to share a network, or `None` if they cannot talk at all.
fn closeness(near: &Port, far: &Port) -> Option<u32> {
    let common = (near.gid ^ far.gid).leading_zeros();
    let is_ipv4 = |port: &Port| port.gid >> 32 == 0xffff;
    match (near.lid, far.lid) {
        (0, 0) if is_ipv4(near) != is_ipv4(far) => None,
        _ if near.gid == far.gid => Some(u32::MAX),
        // The last bits of an address tell hosts apart, and say nothing about their network.
        (0, 0) => Some(common.min(if is_ipv4(near) { 120 } else { 64 })),
        (0, _) | (_, 0) => None,
        _ => (common >= 64).then_some(64),
    }
}

/// All pairs of ports that may work, the likeliest first, in the same order at both ends.
pub fn candidates(own: &Address, remote: &Address) -> Vec<Path> {
    let mut ranked = Vec::new();
    for (near, local) in own.ports.iter().zip(0u8..) {
        for (far, place) in remote.ports.iter().zip(0u8..) {
            let order = if own.worker < remote.worker { (local, place) } else { (place, local) };
            let rank = |score| (Reverse(score), local.abs_diff(place), order);
            let path = Path { local, remote: place };
            ranked.extend(closeness(near, far).map(|score| (rank(score), path)));
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, path)| path).collect()
}

/// Up to `most` of the candidates, of which no two share a port.
pub fn rails(candidates: &[Path], most: usize) -> Vec<Path> {
    let mut chosen: Vec<Path> = Vec::new();
    for path in candidates {
        let is_apart = |other: &Path| other.local != path.local && other.remote != path.remote;
        if chosen.len() < most && chosen.iter().all(is_apart) {
            chosen.push(*path);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    fn worker(id: u64, ports: &[(&str, u16)]) -> Address {
        let port = |&(gid, lid): &(&str, u16)| Port {
            gid: gid.parse::<Ipv6Addr>().unwrap().to_bits(),
            lid,
            ..Port::default()
        };
        Address { worker: id, ports: ports.iter().map(port).collect(), ..Address::default() }
    }

    /// Also checks that the other end chooses the same paths, under the same keys.
    fn chosen(own: &Address, remote: &Address) -> Vec<(u8, u8)> {
        let (ours, theirs) =
            (rails(&candidates(own, remote), 2), rails(&candidates(remote, own), 2));
        let keys = ours.iter().map(|path| path.key(own, remote));
        assert!(keys.eq(theirs.iter().map(|path| path.key(remote, own))));
        ours.iter().map(|path| (path.local, path.remote)).collect()
    }

    #[test]
    fn ethernet_ports_pair_by_subnet() {
        let own = worker(2, &[("::ffff:10.0.1.7", 0), ("::ffff:10.0.2.7", 0)]);
        let remote = worker(4, &[("::ffff:10.0.2.200", 0), ("::ffff:10.0.1.6", 0)]);
        assert_eq!(chosen(&own, &remote), [(0, 1), (1, 0)]);
    }

    #[test]
    fn infiniband_ports_of_one_fabric_pair_in_order() {
        let own = worker(4, &[("fe80::8", 1), ("fe80::1:0", 2), ("fe80::5", 5)]);
        let remote = worker(2, &[("fe80::1:1", 3), ("fe80::9", 4), ("fe80::6", 6)]);
        assert_eq!(chosen(&own, &remote), [(0, 0), (1, 1)]);
    }

    #[test]
    fn ports_of_different_networks_do_not_pair() {
        let own = worker(2, &[("fe80::1", 1), ("::ffff:10.0.0.1", 0)]);
        let remote = worker(4, &[("fec0::2", 2), ("fe80::3", 0)]);
        assert_eq!(chosen(&own, &remote), []);
    }
}
