//! What was measured to differ between processors, where their feature flags do not say it.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Habits {
    /// A line that another core has read is written faster once it has left that core's cache.
    pub favours_cold_lines: bool,
    /// The string instruction copies another core's lines at less than half the speed of vectors,
    /// for seconds at a time. Elsewhere it is ahead of them, and of stores that pass the caches.
    pub has_slow_strings: bool,
}

pub fn habits() -> Habits {
    // Asking the processor is slow in a virtual machine.
    static HABITS: LazyLock<Habits> = LazyLock::new(identify);
    *HABITS
}

/// The cases were measured on Intel's Ice Lake, and on AMD's Zen 3 and Zen 5.
#[cfg(target_arch = "x86_64")]
fn of_x86(is_intel: bool, signature: u32) -> Habits {
    const ZEN_5: u32 = 0x1a;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    Habits { favours_cold_lines: !is_intel, has_slow_strings: !is_intel && family < ZEN_5 }
}

#[cfg(target_arch = "x86_64")]
fn identify() -> Habits {
    #[allow(unused_unsafe, reason = "older compilers call it unsafe")]
    // SAFETY: every x86-64 processor has the instruction.
    let [vendor, model] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
    of_x86(vendor.ebx.to_le_bytes() == *b"Genu", model.eax)
}

#[cfg(not(target_arch = "x86_64"))]
fn identify() -> Habits {
    Habits { favours_cold_lines: true, has_slow_strings: false }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn each_measured_processor_is_told_by_its_signature() {
        let habits =
            |favours_cold_lines, has_slow_strings| Habits { favours_cold_lines, has_slow_strings };
        assert_eq!(of_x86(true, 0x0006_06a6), habits(false, false), "Ice Lake");
        assert_eq!(of_x86(false, 0x00a0_0f11), habits(true, true), "Zen 3");
        assert_eq!(of_x86(false, 0x00b0_0f21), habits(true, false), "Zen 5");
    }
}
