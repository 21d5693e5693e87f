//! What goes into and comes out of a context.

use core::ffi::{c_char, c_int, c_void};

use super::{UCP_ENTITY_NAME_MAX, ucs_thread_mode_t};

c_enum! {
    /// Bits of `ucp_params_t.field_mask`.
    pub enum ucp_params_field: u64 {
        UCP_PARAM_FIELD_FEATURES = 1 << 0,
        UCP_PARAM_FIELD_REQUEST_SIZE = 1 << 1,
        UCP_PARAM_FIELD_REQUEST_INIT = 1 << 2,
        UCP_PARAM_FIELD_REQUEST_CLEANUP = 1 << 3,
        UCP_PARAM_FIELD_TAG_SENDER_MASK = 1 << 4,
        UCP_PARAM_FIELD_MT_WORKERS_SHARED = 1 << 5,
        UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = 1 << 6,
        UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = 1 << 7,
        UCP_PARAM_FIELD_NAME = 1 << 8,
        UCP_PARAM_FIELD_NODE_LOCAL_ID = 1 << 9,
    }
}

c_enum! {
    /// The families of calls that a program asks for.
    pub enum ucp_feature: u64 {
        UCP_FEATURE_TAG = 1 << 0,
        UCP_FEATURE_RMA = 1 << 1,
        /// Atomics on 4 bytes.
        UCP_FEATURE_AMO32 = 1 << 2,
        /// Atomics on 8 bytes.
        UCP_FEATURE_AMO64 = 1 << 3,
        /// Sleeping until a worker has something to do.
        UCP_FEATURE_WAKEUP = 1 << 4,
        UCP_FEATURE_STREAM = 1 << 5,
        UCP_FEATURE_AM = 1 << 6,
        UCP_FEATURE_EXPORTED_MEMH = 1 << 7,
        /// Calls from GPU kernels, which Ferrolane does not offer.
        UCP_FEATURE_DEVICE = 1 << 8,
    }
}

/// Prepares the caller's part of a request. It runs once per pool slot, not once per operation.
pub type ucp_request_init_callback_t = Option<unsafe extern "C" fn(request: *mut c_void)>;

/// Undoes `request_init` when the slot's memory is given back.
pub type ucp_request_cleanup_callback_t = Option<unsafe extern "C" fn(request: *mut c_void)>;

/// Arguments for making a context.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_params {
    /// Only fields whose bit is set are read. The same holds for every mask in this API.
    pub field_mask: u64,
    /// Bits of `ucp_feature`. Mandatory.
    pub features: u64,
    /// Bytes for the caller's own use at the address of each request.
    pub request_size: usize,
    pub request_init: ucp_request_init_callback_t,
    pub request_cleanup: ucp_request_cleanup_callback_t,
    /// The bits of a tag that identify its sender.
    pub tag_sender_mask: u64,
    /// Non-zero if this context's workers run on several threads.
    pub mt_workers_shared: c_int,
    /// A hint: how many endpoints there will be.
    pub estimated_num_eps: usize,
    /// A hint: how many processes share this host.
    pub estimated_num_ppn: usize,
    /// A label for diagnostics.
    pub name: *const c_char,
    /// A hint: this process's rank on its host.
    pub node_local_id: usize,
}
pub type ucp_params_t = ucp_params;

c_enum! {
    /// Bits of `ucp_lib_attr_t.field_mask`.
    pub enum ucp_lib_attr_field: u64 {
        UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = 1 << 0,
    }
}

/// Facts about the library itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_lib_attr {
    pub field_mask: u64,
    pub max_thread_level: ucs_thread_mode_t,
}
pub type ucp_lib_attr_t = ucp_lib_attr;

c_enum! {
    /// Bits of `ucp_context_attr_t.field_mask`.
    pub enum ucp_context_attr_field: u64 {
        UCP_ATTR_FIELD_REQUEST_SIZE = 1 << 0,
        UCP_ATTR_FIELD_THREAD_MODE = 1 << 1,
        UCP_ATTR_FIELD_MEMORY_TYPES = 1 << 2,
        UCP_ATTR_FIELD_NAME = 1 << 3,
        UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = 1 << 4,
    }
}

/// Facts about a context. The caller sets the mask, and the library fills those fields.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_context_attr {
    pub field_mask: u64,
    /// Bytes that must precede the address of a request that the caller supplies.
    pub request_size: usize,
    pub thread_mode: ucs_thread_mode_t,
    /// Bit n is set if memory type n can be used.
    pub memory_types: u64,
    pub name: [c_char; UCP_ENTITY_NAME_MAX],
    pub device_counter_size: usize,
}
pub type ucp_context_attr_t = ucp_context_attr;
