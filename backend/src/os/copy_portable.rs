//! `copy.rs` for processors on which the C library's copy is the only one.

use ferrolane_core::RawBytes;

#[inline(always)]
pub fn foreign(to: &mut [u8], from: RawBytes<'_>) {
    from.copy_to(to);
}

pub fn non_temporal(_to: &mut [u8], _from: RawBytes<'_>) -> bool {
    false
}

pub fn cycles_for(work: impl FnOnce()) -> u64 {
    work();
    0
}
