//! Tables from an enum's value to its name.
//!
//! Programs copy these at load time, so each has exactly the length that it has in UCX 1.22.

use core::ffi::{CStr, c_char};

/// An entry of a table: a static string, or null to end the choices.
#[repr(transparent)]
pub struct Name(*const c_char);

// SAFETY: it points at constant text or nowhere.
unsafe impl Sync for Name {}

const END: Name = Name(core::ptr::null());

const fn name(text: &'static CStr) -> Name {
    Name(text.as_ptr())
}

/// Indexed by `ucs_memory_type_t`.
#[unsafe(no_mangle)]
pub static ucs_memory_type_names: [Name; 12] = [
    name(c"host"),
    name(c"cuda"),
    name(c"cuda-managed"),
    name(c"rocm"),
    name(c"rocm-managed"),
    name(c"rdma"),
    name(c"ze-host"),
    name(c"ze-device"),
    name(c"ze-managed"),
    name(c"gaudi"),
    name(c"unknown"),
    END,
];

/// Indexed by `ucs_memory_type_t`: longer names, for people.
#[unsafe(no_mangle)]
pub static ucs_memory_type_descs: [Name; 11] = [
    name(c"System memory"),
    name(c"CUDA device memory"),
    name(c"CUDA managed memory"),
    name(c"ROCm device memory"),
    name(c"ROCm managed memory"),
    name(c"Memory on an RDMA adapter"),
    name(c"Level Zero host memory"),
    name(c"Level Zero device memory"),
    name(c"Level Zero managed memory"),
    name(c"Gaudi device memory"),
    name(c"unknown"),
];

/// Indexed by `ucs_thread_mode_t`.
#[unsafe(no_mangle)]
pub static ucs_thread_mode_names: [Name; 3] =
    [name(c"single"), name(c"serialized"), name(c"multi")];

/// Indexed by `ucs_async_mode_t`.
#[unsafe(no_mangle)]
pub static ucs_async_mode_names: [Name; 5] =
    [name(c"signal"), name(c"thread_spinlock"), name(c"thread_mutex"), name(c"poll"), END];

/// Indexed by `ucs_log_level_t`.
#[unsafe(no_mangle)]
pub static ucs_log_level_names: [Name; 14] = [
    name(c"FATAL"),
    name(c"ERROR"),
    name(c"WARN"),
    name(c"DIAG"),
    name(c"INFO"),
    name(c"DEBUG"),
    name(c"TRACE"),
    name(c"REQ"),
    name(c"DATA"),
    name(c"ASYNC"),
    name(c"FUNC"),
    name(c"POLL"),
    END,
    name(c"PRINT"),
];

/// Indexed by `enum ucs_profile_mode`.
#[unsafe(no_mangle)]
pub static ucs_profile_mode_names: [Name; 3] = [name(c"accum"), name(c"log"), END];
