//! Sets of processors.

use core::ffi::c_ulong;

pub const UCS_CPU_SETSIZE: usize = 1024;

/// One word of a processor set.
pub type ucs_cpu_mask_t = c_ulong;

/// cbindgen:ignore
pub const UCS_NCPUBITS: usize = ucs_cpu_mask_t::BITS as usize;

pub const UCS_CPU_SET_WORDS: usize = UCS_CPU_SETSIZE / UCS_NCPUBITS;

/// One bit for each processor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_cpu_set_t {
    pub ucs_bits: [ucs_cpu_mask_t; UCS_CPU_SET_WORDS],
}
