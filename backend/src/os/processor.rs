//! Copy tuning for the processors that were measured. Their feature flags do not tell these things.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuTuning {
    /// A line that another core has read is written faster once it has left that core's cache.
    pub favours_cold_lines: bool,
    /// `rep movsb` copies another core's lines at less than half the speed of vector loads, for
    /// seconds at a time. On other processors it beats both those and non-temporal stores.
    pub has_slow_rep_movsb: bool,
    /// From this many lines on, a transfer buffer saves more than the line of its descriptor costs.
    pub transfer_buffer_lines: usize,
}

/// For processors that were not measured, and the base for those that were.
const USUAL: CpuTuning =
    CpuTuning { favours_cold_lines: true, has_slow_rep_movsb: false, transfer_buffer_lines: 3 };

pub fn cpu_tuning() -> CpuTuning {
    // `cpuid` is slow in a virtual machine, so it runs once.
    static TUNING: LazyLock<CpuTuning> = LazyLock::new(identify);
    *TUNING
}

#[cfg(not(target_arch = "x86_64"))]
fn identify() -> CpuTuning {
    USUAL
}

#[cfg(target_arch = "x86_64")]
use x86::identify;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{CpuTuning, USUAL};

    const ICE_LAKE: CpuTuning = CpuTuning { favours_cold_lines: false, ..USUAL };
    const ZEN_3: CpuTuning = CpuTuning { has_slow_rep_movsb: true, ..USUAL };
    const ZEN_5: CpuTuning = CpuTuning { transfer_buffer_lines: 6, ..USUAL };
    const FAMILY_OF_ZEN_5: u32 = 0x1a;

    pub fn identify() -> CpuTuning {
        #[allow(unused_unsafe, reason = "older compilers call it unsafe")]
        // SAFETY: every x86-64 processor has the instruction.
        let [vendor, model] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
        nearest_measured(vendor.ebx.to_le_bytes(), model.eax)
    }

    fn nearest_measured(vendor: [u8; 4], signature: u32) -> CpuTuning {
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        match &vendor {
            b"Genu" => ICE_LAKE,
            b"Auth" if family >= FAMILY_OF_ZEN_5 => ZEN_5,
            b"Auth" | b"Hygo" => ZEN_3,
            _ => USUAL,
        }
    }

    #[test]
    fn a_processor_is_told_by_its_vendor_and_family() {
        assert_eq!(nearest_measured(*b"Genu", 0x0006_06a6), ICE_LAKE);
        assert_eq!(nearest_measured(*b"Auth", 0x00a0_0f11), ZEN_3);
        assert_eq!(nearest_measured(*b"Auth", 0x00b0_0f21), ZEN_5);
        assert_eq!(nearest_measured(*b"Cent", 0x00b0_0f21), USUAL);
    }
}
