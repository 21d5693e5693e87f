//! Hints to the processor's caches.

use std::ptr::NonNull;

/// Starts to fetch a line that this core will write.
#[inline(always)]
pub fn prefetch_for_write(line: NonNull<u8>) {
    // SAFETY: a prefetch has no effect that the program can see, and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) line.as_ptr(), options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) line.as_ptr(), options(nostack, readonly, preserves_flags));
    }
}

/// Starts to fetch a line that this core will read.
#[inline(always)]
pub fn prefetch_for_read(line: *const u8) {
    // SAFETY: as for `prefetch_for_write`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
}

/// Whether a line that another core has read is written faster once it has left that core's cache.
/// That was measured to be so on an AMD EPYC, and not on an Intel Xeon.
#[cfg(target_arch = "x86_64")]
pub fn favours_cold_lines() -> bool {
    // The instruction is slow in a virtual machine.
    static ANSWER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "older compilers call it unsafe")]
        // SAFETY: every x86-64 processor has the instruction.
        let vendor = unsafe { std::arch::x86_64::__cpuid(0) };
        vendor.ebx.to_le_bytes() != *b"Genu"
    });
    *ANSWER
}

#[cfg(not(target_arch = "x86_64"))]
pub fn favours_cold_lines() -> bool {
    true
}
