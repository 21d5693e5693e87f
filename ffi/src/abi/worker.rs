//! What goes into and comes out of a worker.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::{UCP_ENTITY_NAME_MAX, ucp_address_t, ucs_cpu_set_t, ucs_thread_mode_t};

c_enum! {
    /// Bits of `ucp_worker_params_t.field_mask`.
    pub enum ucp_worker_params_field: u64 {
        UCP_WORKER_PARAM_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_PARAM_FIELD_CPU_MASK = 1 << 1,
        UCP_WORKER_PARAM_FIELD_EVENTS = 1 << 2,
        UCP_WORKER_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_WORKER_PARAM_FIELD_EVENT_FD = 1 << 4,
        UCP_WORKER_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_WORKER_PARAM_FIELD_NAME = 1 << 6,
        UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = 1 << 7,
        UCP_WORKER_PARAM_FIELD_CLIENT_ID = 1 << 8,
    }
}

c_enum! {
    /// Bits of `ucp_worker_params_t.flags`.
    pub enum ucp_worker_flags_t: u64 {
        /// No warning if requests are still held when the worker ends.
        UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = 1 << 0,
    }
}

c_enum! {
    /// What ends a worker's sleep.
    pub enum ucp_wakeup_event_types: c_uint {
        UCP_WAKEUP_RMA = 1 << 0,
        UCP_WAKEUP_AMO = 1 << 1,
        UCP_WAKEUP_TAG_SEND = 1 << 2,
        UCP_WAKEUP_TAG_RECV = 1 << 3,
        /// Any outgoing operation that finishes.
        UCP_WAKEUP_TX = 1 << 10,
        /// Anything that arrives.
        UCP_WAKEUP_RX = 1 << 11,
        /// Only new events count, not those that are already waiting.
        UCP_WAKEUP_EDGE = 1 << 16,
    }
}
pub type ucp_wakeup_event_t = ucp_wakeup_event_types;

/// Arguments for making a worker.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_worker_params {
    pub field_mask: u64,
    pub thread_mode: ucs_thread_mode_t,
    /// A hint: the processors on which the worker will run.
    pub cpu_mask: ucs_cpu_set_t,
    /// Bits of `ucp_wakeup_event_t`.
    pub events: c_uint,
    /// What epoll hands back for this worker's events on `event_fd`.
    pub user_data: *mut c_void,
    /// An epoll descriptor of the caller's, to which the worker adds itself.
    pub event_fd: c_int,
    pub flags: u64,
    /// A label for diagnostics.
    pub name: *const c_char,
    /// A power of two to which active message payloads are aligned.
    pub am_alignment: usize,
    /// What servers learn under `UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID`.
    pub client_id: u64,
}
pub type ucp_worker_params_t = ucp_worker_params;

c_enum! {
    /// Bits of `ucp_worker_attr_t.field_mask`.
    pub enum ucp_worker_attr_field: u64 {
        UCP_WORKER_ATTR_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_ATTR_FIELD_ADDRESS = 1 << 1,
        UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = 1 << 2,
        UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = 1 << 3,
        UCP_WORKER_ATTR_FIELD_NAME = 1 << 4,
        UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = 1 << 5,
    }
}

c_enum! {
    /// Bits of `ucp_worker_attr_t.address_flags`.
    pub enum ucp_worker_address_flags_t: u32 {
        /// An address for peers on other hosts only.
        UCP_WORKER_ADDRESS_FLAG_NET_ONLY = 1 << 0,
    }
}

/// Facts about a worker.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_worker_attr {
    pub field_mask: u64,
    pub thread_mode: ucs_thread_mode_t,
    /// An input: the kind of address that is wanted.
    pub address_flags: u32,
    /// The caller gives it back with `ucp_worker_release_address`.
    pub address: *mut ucp_address_t,
    pub address_length: usize,
    /// The longest header that an active message may carry.
    pub max_am_header: usize,
    pub name: [c_char; UCP_ENTITY_NAME_MAX],
    /// The room that `ucp_request_query` needs for its text.
    pub max_debug_string: usize,
}
pub type ucp_worker_attr_t = ucp_worker_attr;

c_enum! {
    /// Bits of `ucp_worker_address_attr_t.field_mask`.
    pub enum ucp_worker_address_attr_field: u64 {
        UCP_WORKER_ADDRESS_ATTR_FIELD_UID = 1 << 0,
    }
}

/// Facts about a worker's address.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_worker_address_attr {
    pub field_mask: u64,
    /// Equal in all addresses of one worker.
    pub worker_uid: u64,
}
pub type ucp_worker_address_attr_t = ucp_worker_address_attr;
