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
