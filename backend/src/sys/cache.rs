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

/// Copies without bringing `to` into the caches, where the processor can. The two are equally long.
#[cfg(target_arch = "x86_64")]
pub fn copy_past(to: &mut [u8], from: &[u8]) -> bool {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};

    #[repr(C, align(64))]
    struct Line([__m256i; 2]);

    #[target_feature(enable = "avx")]
    fn stream(to: &mut [Line], from: &[u8]) {
        for (line, bytes) in to.iter_mut().zip(from.chunks_exact(size_of::<Line>())) {
            for (half, bytes) in line.0.iter_mut().zip(bytes.chunks_exact(size_of::<__m256i>())) {
                // SAFETY: both are as long as a vector, and the fence comes before any other access.
                unsafe { _mm256_stream_si256(half, _mm256_loadu_si256(bytes.as_ptr().cast())) };
            }
        }
        _mm_sfence();
    }

    if !is_x86_feature_detected!("avx") {
        return false;
    }
    // SAFETY: any bytes are a valid line.
    let (front, lines, back) = unsafe { to.align_to_mut::<Line>() };
    let (first, rest) = from.split_at(front.len());
    let (middle, last) = rest.split_at(size_of_val(lines));
    front.copy_from_slice(first);
    back.copy_from_slice(last);
    // SAFETY: the processor has the feature.
    unsafe { stream(lines, middle) };
    true
}

#[cfg(not(target_arch = "x86_64"))]
pub fn copy_past(_to: &mut [u8], _from: &[u8]) -> bool {
    false
}
