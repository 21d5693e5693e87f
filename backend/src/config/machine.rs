//! The facts about a machine by which a section of `ucx.conf` limits itself.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::OnceLock;

use super::{pattern, value};

/// Vendor, x86 family or 0, models or Arm part numbers, and UCX's name for them.
const MODELS: &[(&str, u32, &[u32], &str)] = &[
    ("Intel", 6, &[0x1a, 0x1e, 0x1f, 0x2e], "Nehalem"),
    ("Intel", 6, &[0x25, 0x2c, 0x2f], "Westmere"),
    ("Intel", 6, &[0x2a, 0x2d], "SandyBridge"),
    ("Intel", 6, &[0x3a, 0x3e], "IvyBridge"),
    ("Intel", 6, &[0x3c, 0x3f, 0x45, 0x46], "Haswell"),
    ("Intel", 6, &[0x3d, 0x47, 0x4f, 0x56], "Broadwell"),
    ("Intel", 6, &[0x4e, 0x55, 0x5e], "Skylake"),
    ("Intel", 6, &[0x6a, 0x6c, 0x7d, 0x7e], "Icelake"),
    ("Intel", 6, &[0xcf], "Emerald Rapids"),
    ("AMD", 0x17, &[0x01], "Naples"),
    ("AMD", 0x17, &[0x31], "Rome"),
    ("AMD", 0x19, &[0x00, 0x01], "Milan"),
    ("AMD", 0x19, &[0x11], "Genoa"),
    ("AMD", 0x1a, &[0x02, 0x11], "Turin"),
    ("Fujitsu ARM", 0, &[0x001], "FUJITSU-A64FX"),
    ("Generic ARM", 0, &[0xd4f], "Grace"),
];

#[derive(Clone, Copy, Debug)]
pub enum Fact {
    Vendor,
    Model,
    Product,
}

impl Fact {
    pub fn named(name: &str) -> Option<Fact> {
        use Fact::{Model, Product, Vendor};
        value::lookup(
            name,
            &[("CPU vendor", Vendor), ("CPU model", Model), ("Product name", Product)],
        )
    }
}

/// A line such as `CPU vendor=AMD`.
#[derive(Clone, Debug)]
pub struct Condition {
    pub fact: Fact,
    pub pattern: String,
}

pub struct Machine {
    vendor: &'static str,
    model: &'static str,
    product: String,
}

impl Machine {
    /// This machine. The first call reads `/proc`, so make it only to judge a condition.
    pub fn this() -> &'static Machine {
        static THIS: OnceLock<Machine> = OnceLock::new();
        THIS.get_or_init(|| {
            let lines = File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
            let lines = lines.into_iter().flatten().map_while(Result::ok);
            let first_cpu: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let product = fs::read_to_string("/sys/devices/virtual/dmi/id/product_name");
            Machine::described(&first_cpu.join("\n"), &product.unwrap_or_default())
        })
    }

    pub fn unknown() -> &'static Machine {
        static UNKNOWN: Machine =
            Machine { vendor: "unknown", model: "unknown", product: String::new() };
        &UNKNOWN
    }

    pub fn meets(&self, condition: &Condition) -> bool {
        let fact = match condition.fact {
            Fact::Vendor => self.vendor,
            Fact::Model => self.model,
            Fact::Product => &self.product,
        };
        pattern::matches(&condition.pattern, fact)
    }

    fn described(cpuinfo: &str, product: &str) -> Machine {
        let field = |name: &str| {
            let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        let number = |name: &str| match field(name)?.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => field(name)?.parse().ok(),
        };
        let vendor = match (field("vendor_id"), number("CPU implementer")) {
            (Some("GenuineIntel"), _) => "Intel",
            (Some("AuthenticAMD"), _) => "AMD",
            (_, Some(0x46)) => "Fujitsu ARM",
            (_, Some(_)) => "Generic ARM",
            _ => "unknown",
        };
        let family = number("cpu family").unwrap_or(0);
        let part = number("model").or_else(|| number("CPU part")).unwrap_or(u32::MAX);
        let model = MODELS
            .iter()
            .find(|known| (known.0, known.1) == (vendor, family) && known.2.contains(&part))
            .map_or("unknown", |known| known.3);
        Machine { vendor, model, product: product.trim().to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_get_the_names_that_ucx_gives_them() {
        for (cpuinfo, expected) in [
            ("vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1", ("AMD", "Milan")),
            ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85", ("Intel", "Skylake")),
            ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 1", ("Intel", "unknown")),
            ("CPU implementer : 0x46\nCPU part : 0x001", ("Fujitsu ARM", "FUJITSU-A64FX")),
            ("", ("unknown", "unknown")),
        ] {
            let machine = Machine::described(cpuinfo, "");
            assert_eq!((machine.vendor, machine.model), expected);
        }
    }
}
