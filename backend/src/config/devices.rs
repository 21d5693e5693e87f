//! `UCX_NET_DEVICES`: which interfaces and NICs may carry traffic.

use std::fmt;

use super::pattern;
use super::value::{self, Parsed};

/// Bounds what a range such as `eth[0-99999999]` can allocate.
const MOST_NAMES: usize = 1024;

/// A choice of network devices. The default allows all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetDevices {
    /// Whether the two lists say what to leave out.
    negated: bool,
    names: Vec<String>,
    patterns: Vec<String>,
}

impl NetDevices {
    /// Whether `name`, such as `eth0` or `mlx5_0:1`, may be used. `mlx5_0` covers all its ports.
    pub fn allows(&self, name: &str) -> bool {
        let nic = name.split_once(':').map_or(name, |(nic, _port)| nic);
        let covers = |item: &String| pattern::matches(item, name) || pattern::matches(item, nic);
        self.names.iter().chain(&self.patterns).any(covers) != self.negated
    }

    pub fn is_all(&self) -> bool {
        self.negated && self.names.is_empty() && self.patterns.is_empty()
    }

    /// The devices asked for by name, so that a missing one can be reported. Wildcards and
    /// devices to leave out are not among them.
    pub fn named(&self) -> &[String] {
        if self.negated { &[] } else { &self.names }
    }

    pub(super) fn parse(text: &str) -> Parsed<NetDevices> {
        let negated = text.starts_with('^');
        let mut devices = NetDevices { negated, ..NetDevices::default() };
        for item in value::items(text) {
            if item.starts_with('^') && !negated {
                return Err("put ^ at the start, where it covers the whole list".to_owned());
            }
            match item.trim_start_matches('^') {
                "" => {}
                all if all.eq_ignore_ascii_case("all") || value::is_auto(all) => {
                    return Ok(NetDevices { negated: !negated, ..NetDevices::default() });
                }
                item => devices.add(item)?,
            }
        }
        Ok(devices)
    }

    fn add(&mut self, item: &str) -> Parsed<()> {
        let list = if item.contains(['*', '?']) { &mut self.patterns } else { &mut self.names };
        if !item.contains(['[', ']']) {
            list.push(item.to_owned());
            return Ok(());
        }
        let (head, first, last, tail) =
            split_range(item).ok_or("write one rising range in a name, as in mlx5_[0-3]:1")?;
        if (last - first).saturating_add(list.len()) >= MOST_NAMES {
            return Err(format!("name at most {MOST_NAMES} devices, or use a * wildcard"));
        }
        list.extend((first..=last).map(|number| format!("{head}{number}{tail}")));
        Ok(())
    }
}

fn split_range(item: &str) -> Option<(&str, usize, usize, &str)> {
    let (head, rest) = item.split_once('[')?;
    let (range, tail) = rest.split_once(']')?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    let is_single = !head.contains(']') && !tail.contains(['[', ']']);
    (is_single && first <= last).then_some((head, first, last, tail))
}

impl Default for NetDevices {
    fn default() -> NetDevices {
        NetDevices { negated: true, names: Vec::new(), patterns: Vec::new() }
    }
}

impl fmt::Display for NetDevices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_all() {
            return f.write_str("all");
        }
        let items = [self.names.as_slice(), &self.patterns].concat().join(",");
        write!(f, "{}{items}", if self.negated { "^" } else { "" })
    }
}
