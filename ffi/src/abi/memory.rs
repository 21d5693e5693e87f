//! Registered memory and remote keys.

use core::ffi::{c_uint, c_void};

use super::{ucp_rkey_h, ucs_memory_type_t};

/// cbindgen:ignore
pub const UCP_REMOTE_ADDR_INVALID: u64 = u64::MAX;

/// cbindgen:ignore
pub const UCP_RKEY_INVALID: ucp_rkey_h = core::ptr::null_mut();

c_enum! {
    /// Bits of `ucp_mem_map_params_t.field_mask`.
    pub enum ucp_mem_map_params_field: u64 {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_MAP_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_MAP_PARAM_FIELD_FLAGS = 1 << 2,
        UCP_MEM_MAP_PARAM_FIELD_PROT = 1 << 3,
        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = 1 << 4,
        UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = 1 << 5,
    }
}

c_enum! {
    /// Bits of `ucp_mem_map_params_t.flags`.
    pub enum ucp_mem_map_flags: c_uint {
        /// Pages may be brought in on first use.
        UCP_MEM_MAP_NONBLOCK = 1 << 0,
        /// The library provides the memory, and frees it on unmap.
        UCP_MEM_MAP_ALLOCATE = 1 << 1,
        /// With `UCP_MEM_MAP_ALLOCATE`: put it exactly at `address`, a page boundary.
        UCP_MEM_MAP_FIXED = 1 << 2,
        /// A hint: peers map alike, and their keys will be compared.
        UCP_MEM_MAP_SYMMETRIC_RKEY = 1 << 3,
        /// Keep the pages resident.
        UCP_MEM_MAP_LOCK = 1 << 4,
    }
}

c_enum! {
    /// Bits of `ucp_mem_map_params_t.prot`.
    pub enum ucp_mem_map_prot: c_uint {
        UCP_MEM_MAP_PROT_LOCAL_READ = 1 << 0,
        UCP_MEM_MAP_PROT_LOCAL_WRITE = 1 << 1,
        UCP_MEM_MAP_PROT_REMOTE_READ = 1 << 8,
        UCP_MEM_MAP_PROT_REMOTE_WRITE = 1 << 9,
    }
}

/// Arguments for registering or allocating memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_mem_map_params {
    pub field_mask: u64,
    pub address: *mut c_void,
    pub length: usize,
    pub flags: c_uint,
    /// Without it, every access is allowed.
    pub prot: c_uint,
    pub memory_type: ucs_memory_type_t,
    /// What `ucp_memh_pack` made under `UCP_MEMH_PACK_FLAG_EXPORT`.
    pub exported_memh_buffer: *const c_void,
}
pub type ucp_mem_map_params_t = ucp_mem_map_params;

c_enum! {
    /// Bits of `ucp_mem_attr_t.field_mask`.
    pub enum ucp_mem_attr_field: u64 {
        UCP_MEM_ATTR_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ATTR_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ATTR_FIELD_MEM_TYPE = 1 << 2,
    }
}

/// Facts about registered memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_mem_attr {
    pub field_mask: u64,
    pub address: *mut c_void,
    pub length: usize,
    pub mem_type: ucs_memory_type_t,
}
pub type ucp_mem_attr_t = ucp_mem_attr;

c_enum! {
    /// How memory is about to be used.
    pub enum ucp_mem_advice: c_uint {
        UCP_MADV_NORMAL = 0,
        /// Soon, so bringing the pages in now pays.
        UCP_MADV_WILLNEED = 1,
    }
}
pub type ucp_mem_advice_t = ucp_mem_advice;

c_enum! {
    /// Bits of `ucp_mem_advise_params_t.field_mask`.
    pub enum ucp_mem_advise_params_field: u64 {
        UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = 1 << 2,
    }
}

/// Advice on a part of a registered range.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_mem_advise_params {
    pub field_mask: u64,
    pub address: *mut c_void,
    pub length: usize,
    pub advice: ucp_mem_advice_t,
}
pub type ucp_mem_advise_params_t = ucp_mem_advise_params;

c_enum! {
    /// Bits of `ucp_memh_pack_params_t.field_mask`.
    pub enum ucp_memh_pack_params_field: u64 {
        UCP_MEMH_PACK_PARAM_FIELD_FLAGS = 1 << 0,
    }
}

c_enum! {
    /// Bits of `ucp_memh_pack_params_t.flags`.
    pub enum ucp_memh_pack_flags: u64 {
        /// Pack for a peer's `ucp_mem_map`, not as a remote key.
        UCP_MEMH_PACK_FLAG_EXPORT = 1 << 0,
    }
}

/// Arguments for packing a memory handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_memh_pack_params {
    pub field_mask: u64,
    pub flags: u64,
}
pub type ucp_memh_pack_params_t = ucp_memh_pack_params;

/// Arguments for freeing a packed handle. The mask has no bits yet.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_memh_buffer_release_params {
    pub field_mask: u64,
}
pub type ucp_memh_buffer_release_params_t = ucp_memh_buffer_release_params;

/// Arguments for ordering two remote keys. The mask has no bits yet.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_rkey_compare_params {
    pub field_mask: u64,
}
pub type ucp_rkey_compare_params_t = ucp_rkey_compare_params;
