//! `copy.rs` for processors on which the C library's copy is the only one.

#[inline(always)]
pub fn foreign(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

pub fn past_caches(_to: &mut [u8], _from: &[u8]) -> bool {
    false
}

pub fn cycles_for(work: impl FnOnce()) -> u64 {
    work();
    0
}
