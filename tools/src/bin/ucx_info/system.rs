//! The build and the machine.

use std::fs;

use anyhow::Result;
use ferrolane_core::wire;
use ferrolane_tools::abi::{UCP_API_MAJOR, UCP_API_MINOR};
use ferrolane_tools::{clock, printable, system_fact, ucp};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn print_version() -> Result<()> {
    let api = ucp::api()?;
    println!("# Library version: {}", api.version());
    println!("# Library path: {}", printable(&api.path()));
    println!("# API headers version: {UCP_API_MAJOR}.{UCP_API_MINOR}.0");
    println!("# Ferrolane version: {VERSION}");
    Ok(())
}

/// Scripts look for `ENABLE_MT` and for the GPU runtimes.
pub fn print_build() {
    let quoted = |text: &str| format!("{text:?}");
    let facts = [
        ("PACKAGE_NAME", quoted("ferrolane")),
        ("PACKAGE_VERSION", quoted(VERSION)),
        ("UCP_API_MAJOR", UCP_API_MAJOR.to_string()),
        ("UCP_API_MINOR", UCP_API_MINOR.to_string()),
        ("ENABLE_MT", "1".into()),
        ("ENABLE_PARAMS_CHECK", "1".into()),
        ("FERROLANE_WIRE_VERSION", wire::VERSION.to_string()),
        ("FERROLANE_TARGET", quoted(env!("BUILD_TARGET"))),
        ("FERROLANE_COMPILER", quoted(env!("BUILD_COMPILER"))),
    ];
    facts.iter().for_each(|(name, value)| println!("#define {name:<25} {value}"));
}

pub fn read_line(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| printable(text.trim()))
}

fn limit(name: &str) -> Option<String> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    let values = limits.lines().find_map(|line| line.strip_prefix(name))?;
    values.split_whitespace().next().map(String::from)
}

pub fn print_machine() {
    let facts = [
        ("Timer frequency", Some(format!("{:.3} MHz", clock::ticks_per_second() / 1e6))),
        ("CPU vendor", system_fact("/proc/cpuinfo", "vendor_id")),
        ("CPU model", system_fact("/proc/cpuinfo", "model name")),
        ("Product name", read_line("/sys/devices/virtual/dmi/id/product_name")),
        ("Usable CPUs", system_fact("/proc/self/status", "Cpus_allowed_list")),
        ("Memory", system_fact("/proc/meminfo", "MemTotal")),
        ("Huge pages", read_line("/sys/kernel/mm/transparent_hugepage/enabled")),
        ("Kernel", read_line("/proc/sys/kernel/osrelease")),
        ("Limit on open files", limit("Max open files")),
        ("Limit on locked bytes", limit("Max locked memory")),
    ];
    for (name, value) in facts {
        println!("# {name}: {}", value.as_deref().unwrap_or("unknown"));
    }
}
