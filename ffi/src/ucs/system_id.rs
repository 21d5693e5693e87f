//! Telling hosts apart.

use std::fs;
use std::sync::OnceLock;

/// A number that all processes of one running kernel share, and other hosts do not.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_get_system_id() -> u64 {
    static ID: OnceLock<u64> = OnceLock::new();
    // SAFETY: `gethostid` has no preconditions.
    *ID.get_or_init(|| boot_id().unwrap_or_else(|| unsafe { libc::gethostid() } as u64))
}

fn boot_id() -> Option<u64> {
    let uuid = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let bits = u128::from_str_radix(&uuid.trim().replace('-', ""), 16).ok()?;
    Some((bits >> 64) as u64 ^ bits as u64)
}
