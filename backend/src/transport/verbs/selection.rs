//! Which ports a context uses, under which GID, and in which partition.

use std::net::Ipv6Addr;
use std::sync::Arc;

use super::ibv::abi::{
    IBV_LINK_LAYER_ETHERNET, IBV_MTU_1024, IBV_PORT_ACTIVE, IBV_QPF_GRH_REQUIRED, ibv_port_attr,
};
use super::ibv::{self, Device, Home};
use crate::config::Config;
use crate::log;

/// The bit of a partition key without which two members cannot talk to each other.
const FULL_MEMBER: u16 = 0x8000;

pub struct Candidate {
    pub device: Arc<Device>,
    pub number: u8,
    pub attributes: ibv_port_attr,
    pub gid: u128,
    pub gid_index: u8,
    partition: u16,
}

impl Candidate {
    pub fn name(&self) -> String {
        format!("{}:{}", self.device.name, self.number)
    }

    pub fn home(&self) -> Home {
        Home { port: self.number, partition: self.partition }
    }

    pub fn is_ethernet(&self) -> bool {
        self.attributes.link_layer == IBV_LINK_LAYER_ETHERNET
    }

    /// On InfiniBand, virtual functions are addressed by GID too.
    pub fn needs_gid(&self) -> bool {
        self.is_ethernet() || self.attributes.flags & IBV_QPF_GRH_REQUIRED != 0
    }

    /// In Mbit/s, from the width and speed as verbs encodes them.
    fn rate(&self) -> u32 {
        let by_bit = |table: &[u32], code: u8| table.get(code.trailing_zeros() as usize).copied();
        let lanes = by_bit(&[1, 4, 8, 12, 2], self.attributes.active_width);
        let speeds = [2500, 5000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000];
        lanes.unwrap_or(1) * by_bit(&speeds, self.attributes.active_speed).unwrap_or(0)
    }

    /// The kernel refills its table when an interface comes back, perhaps in another order.
    pub fn current_gid_index(&self) -> Option<u8> {
        let holds_gid = |&index: &u8| self.device.gid(self.number, index) == Some(self.gid);
        let moved = || self.indices().filter(holds_gid).find(|&index| self.is_roce_v2(index));
        Some(self.gid_index).filter(holds_gid).or_else(moved)
    }

    fn indices(&self) -> impl Iterator<Item = u8> + use<> {
        (0..=u8::MAX).take(self.attributes.gid_tbl_len as usize)
    }

    fn is_roce_v2(&self, index: u8) -> bool {
        let (device, port) = (&self.device.name, self.number);
        let path = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/types/{index}");
        std::fs::read(path).is_ok_and(|kind| kind.starts_with(b"RoCE v2"))
    }

    /// RoCE v2 comes before v1, and within each IPv4, then routable IPv6, then link-local.
    fn best_gid_index(&self) -> Option<u8> {
        if !self.is_ethernet() {
            return Some(0);
        }
        let mut best: Option<(u8, u8)> = None;
        for index in self.indices() {
            let Some(ip) = self.device.gid(self.number, index).map(Ipv6Addr::from_bits) else {
                continue;
            };
            let kind =
                u8::from(ip.to_ipv4_mapped().is_none()) + u8::from(ip.is_unicast_link_local());
            let rank = kind + if self.is_roce_v2(index) { 0 } else { 3 };
            best = best.into_iter().chain([(rank, index)]).min();
            if rank == 0 {
                break;
            }
        }
        best.map(|(_, index)| index)
    }
}

/// The place in a port's table of the `wanted` partition or any, with full membership if possible.
fn choose_partition(table: impl Iterator<Item = u16>, wanted: Option<u16>) -> Option<u16> {
    let mut limited = None;
    for (key, index) in table.zip(0..) {
        let partition = key & !FULL_MEMBER;
        if partition != 0 && wanted.is_none_or(|wanted| wanted == partition) {
            if key & FULL_MEMBER != 0 {
                return Some(index);
            }
            limited = limited.or(Some(index));
        }
    }
    limited
}

fn examine(config: &Config, device: &Arc<Device>, number: u8) -> Result<Candidate, String> {
    let attributes = device.port(number).map_err(|error| error.to_string())?;
    if attributes.state != IBV_PORT_ACTIVE {
        return Err("it is not active".into());
    }
    if attributes.active_mtu < IBV_MTU_1024 {
        return Err("a handshake does not fit its MTU; raise that to 1024 or more".into());
    }
    if device.limits.max_srq == 0 {
        return Err("it has no shared receive queues".into());
    }
    let table = (0..attributes.pkey_tbl_len).map(|index| device.partition_key(number, index));
    let partition = choose_partition(table, config.ib_partition)
        .ok_or("it is not in the partition; check UCX_IB_PKEY and the subnet manager")?;
    let mut found =
        Candidate { device: device.clone(), number, attributes, gid: 0, gid_index: 0, partition };
    found.gid_index = config.ib_gid_index.or_else(|| found.best_gid_index()).unwrap_or(0);
    found.gid = device.gid(number, found.gid_index).ok_or_else(|| {
        format!("it has no GID {}; check UCX_IB_GID_INDEX with ibv_devinfo -v", found.gid_index)
    })?;
    Ok(found)
}

/// The ports that the configuration allows and that work, the fastest first.
pub fn usable_ports(config: &Config) -> Vec<Candidate> {
    // A host without an RDMA device does not pay for loading libibverbs.
    if !config.transports.verbs || !std::path::Path::new("/dev/infiniband").exists() {
        return Vec::new();
    }
    let names = ibv::device_names().inspect_err(|error| log!(Diag, "verbs is not used: {error}"));
    let mut names = names.unwrap_or_default();
    names.sort();
    let is_by_choice = |why: &str| {
        config.ib_gid_index.is_some() && why.contains("UCX_IB_GID_INDEX")
            || config.ib_partition.is_some() && why.contains("UCX_IB_PKEY")
    };
    let mut usable = Vec::new();
    for name in names {
        let allowed = |port: &u8| config.net_devices.allows(&format!("{name}:{port}"));
        if !(1..=4).any(|port| allowed(&port)) {
            continue;
        }
        let device =
            Device::open(&name).inspect_err(|error| log!(Diag, "cannot open {name}: {error}"));
        let Ok(device) = device.map(Arc::new) else { continue };
        for number in (1..=device.limits.phys_port_cnt).filter(allowed) {
            match examine(config, &device, number) {
                Ok(found) => usable.push(found),
                Err(why) if is_by_choice(&why) => log!(Warn, "{name}:{number} is not used: {why}"),
                Err(why) => log!(Diag, "{name}:{number} is not used: {why}"),
            }
        }
    }
    usable.sort_by_key(|found| std::cmp::Reverse(found.rate()));
    usable
}

#[cfg(test)]
mod tests {
    use super::choose_partition;

    #[test]
    fn full_membership_comes_before_the_default_partition() {
        let chosen = |table: &[u16], wanted| choose_partition(table.iter().copied(), wanted);
        assert_eq!(chosen(&[0xffff, 0x8005], None), Some(0));
        assert_eq!(chosen(&[0x7fff, 0x8000, 0x8005], None), Some(2));
        assert_eq!(chosen(&[0, 0x7fff, 0x0005], None), Some(1));
        assert_eq!(chosen(&[0xffff, 0x0005, 0x8005], Some(5)), Some(2));
        assert_eq!(chosen(&[0xffff, 0], Some(5)), None);
    }
}
