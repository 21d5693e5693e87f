//! Long copies on x86-64, where the C library's is not the fastest. Both slices are equally long.

use std::arch::asm;
use std::arch::x86_64::{
    __m256i, _mm_lfence, _mm_mfence, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256, _rdtsc,
};

use ferrolane_core::RawBytes;
use ferrolane_core::shm::ring::LINE;

use super::cache::prefetch_for_read;
use super::processor::cpu_tuning;

/// From about this length on, the C library copies with `rep movsb`.
const STRING_FROM: usize = 2048;
const AHEAD: usize = 1024;

/// Copies from or to lines that another core may hold.
#[inline(always)]
pub fn foreign(to: &mut [u8], from: RawBytes<'_>) {
    if from.len() < STRING_FROM { from.copy_to(to) } else { long_foreign(to, from) }
}

#[inline(never)]
fn long_foreign(to: &mut [u8], from: RawBytes<'_>) {
    if cpu_tuning().has_slow_rep_movsb && is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the feature.
        unsafe { by_vectors(to, from) }
    } else {
        from.copy_to(to);
    }
}

#[target_feature(enable = "avx")]
fn by_vectors(to: &mut [u8], from: RawBytes<'_>) {
    let length = from.len();
    assert!(to.len() == length && length >= AHEAD);
    let (to, from) = (to.as_mut_ptr(), from.as_ptr());
    // The compiler would turn a loop of plain loads and stores into the C library's copy again.
    macro_rules! copy_line {
        ($at:expr) => {
            // SAFETY: each use names a line's length within both slices.
            unsafe {
                asm!(
                    "vmovdqu {a}, [{from} + {at}]",
                    "vmovdqu {b}, [{from} + {at} + 32]",
                    "vmovdqu [{to} + {at}], {a}",
                    "vmovdqu [{to} + {at} + 32], {b}",
                    from = in(reg) from, to = in(reg) to, at = in(reg) $at,
                    a = out(ymm_reg) _, b = out(ymm_reg) _,
                    options(nostack, preserves_flags),
                )
            }
        };
    }
    for line in 1..AHEAD / LINE {
        prefetch_for_read(from.wrapping_add(line * LINE));
    }
    copy_line!(0_usize);
    let mut at = LINE - to.addr() % LINE;
    // The prefetch stops at the end of the source, since the next frame may be being written there.
    while at < length - AHEAD {
        prefetch_for_read(from.wrapping_add(at + AHEAD));
        copy_line!(at);
        at += LINE;
    }
    while at < length - LINE {
        copy_line!(at);
        at += LINE;
    }
    copy_line!(length - LINE);
    // SAFETY: no vector register is live here. Without `vzeroupper`, later SSE code is slow.
    unsafe { asm!("vzeroupper", clobber_abi("C"), options(nomem, nostack, preserves_flags)) };
}

/// Copies with non-temporal stores. Returns false if the processor has none.
pub fn non_temporal(to: &mut [u8], from: RawBytes<'_>) -> bool {
    #[repr(C, align(64))]
    struct Line([__m256i; 2]);

    #[target_feature(enable = "avx")]
    fn stream(to: &mut [Line], from: RawBytes<'_>) {
        assert!(from.len() == size_of_val(to));
        for (index, half) in to.iter_mut().flat_map(|line| &mut line.0).enumerate() {
            // SAFETY: `from` is as long as `to`, and the fence comes before any other access.
            unsafe {
                _mm256_stream_si256(
                    half,
                    _mm256_loadu_si256(from.as_ptr().cast::<__m256i>().add(index)),
                )
            };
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
    first.copy_to(front);
    last.copy_to(back);
    // SAFETY: the processor has the feature.
    unsafe { stream(lines, middle) };
    true
}

/// The TSC cycles that `work` and its stores take. Zero means unknown.
#[inline(always)]
pub fn cycles_for(work: impl FnOnce()) -> u64 {
    // SAFETY: every x86-64 processor has these instructions.
    let now = || unsafe {
        _mm_mfence();
        _mm_lfence();
        _rdtsc()
    };
    let start = now();
    work();
    now().wrapping_sub(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(copy: impl Fn(&mut [u8], RawBytes<'_>)) {
        let source: Vec<u8> = (0..5000).map(|at| (at % 251 + 1) as u8).collect();
        for length in (AHEAD..AHEAD + 2 * LINE).chain([STRING_FROM, 4097]) {
            for start in 0..=LINE {
                let (mut room, from) = (vec![0; 5000], &source[start * 7 % LINE..][..length]);
                copy(&mut room[start..][..length], from.into());
                assert_eq!(&room[start..][..length], from);
                assert_eq!(room.iter().filter(|&&byte| byte != 0).count(), length);
            }
        }
    }

    #[test]
    fn each_copy_writes_its_bytes_and_no_others_at_any_alignment() {
        assert!(is_x86_feature_detected!("avx"), "this test needs a processor with AVX");
        check(foreign);
        check(|to, from| assert!(non_temporal(to, from)));
        // SAFETY: the processor has the feature.
        check(|to, from| unsafe { by_vectors(to, from) });
    }
}
