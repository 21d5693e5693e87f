//! What goes into and comes out of an endpoint.

use core::ffi::{c_char, c_uint, c_void};

use super::{
    UCP_ENTITY_NAME_MAX, sockaddr_storage, ucp_address_t, ucp_conn_request_h, ucp_ep_h,
    ucs_sock_addr_t, ucs_status_t,
};

c_enum! {
    /// What an endpoint promises when something breaks.
    pub enum ucp_err_handling_mode_t: c_uint {
        /// Nothing.
        UCP_ERR_HANDLING_MODE_NONE = 0,
        /// Every request still completes, with an error if the peer is lost.
        UCP_ERR_HANDLING_MODE_PEER = 1,
        /// As above, and traffic moves to another lane when one fails.
        UCP_ERR_HANDLING_MODE_FAILOVER = 2,
    }
}

/// Reports that an endpoint has failed. The endpoint must still be closed.
pub type ucp_err_handler_cb_t =
    Option<unsafe extern "C" fn(arg: *mut c_void, ep: ucp_ep_h, status: ucs_status_t)>;

/// An error callback with its argument.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_err_handler {
    pub cb: ucp_err_handler_cb_t,
    pub arg: *mut c_void,
}
pub type ucp_err_handler_t = ucp_err_handler;

c_enum! {
    /// Bits of `ucp_ep_params_t.field_mask`.
    pub enum ucp_ep_params_field: u64 {
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = 1 << 0,
        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = 1 << 1,
        UCP_EP_PARAM_FIELD_ERR_HANDLER = 1 << 2,
        UCP_EP_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_EP_PARAM_FIELD_SOCK_ADDR = 1 << 4,
        UCP_EP_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_EP_PARAM_FIELD_CONN_REQUEST = 1 << 6,
        UCP_EP_PARAM_FIELD_NAME = 1 << 7,
        UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = 1 << 8,
    }
}

c_enum! {
    /// Bits of `ucp_ep_params_t.flags`.
    pub enum ucp_ep_params_flags_field: c_uint {
        /// Connect to the listener at `sockaddr`.
        UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = 1 << 0,
        /// An endpoint to its own worker pairs with a second one, not with itself.
        UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = 1 << 1,
        /// Tell the listener this worker's `client_id`.
        UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = 1 << 2,
    }
}

/// Arguments for making an endpoint. One of `address`, `sockaddr` and `conn_request` names the
/// peer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_ep_params {
    pub field_mask: u64,
    pub address: *const ucp_address_t,
    pub err_mode: ucp_err_handling_mode_t,
    pub err_handler: ucp_err_handler_t,
    /// Comes back from `ucp_ep_query` and `ucp_stream_worker_poll`.
    pub user_data: *mut c_void,
    pub flags: c_uint,
    pub sockaddr: ucs_sock_addr_t,
    pub conn_request: ucp_conn_request_h,
    /// A label for diagnostics.
    pub name: *const c_char,
    /// The address from which a client connects.
    pub local_sockaddr: ucs_sock_addr_t,
}
pub type ucp_ep_params_t = ucp_ep_params;

c_enum! {
    /// Bits of `ucp_request_param_t.flags` for `ucp_ep_close_nbx`.
    pub enum ucp_ep_close_flags_t: u32 {
        /// Cancel what is outstanding instead of waiting for it.
        UCP_EP_CLOSE_FLAG_FORCE = 1 << 0,
    }
}

c_enum! {
    /// The modes of `ucp_ep_close_nb`.
    pub enum ucp_ep_close_mode: c_uint {
        UCP_EP_CLOSE_MODE_FORCE = 0,
        UCP_EP_CLOSE_MODE_FLUSH = 1,
    }
}

/// One lane of an endpoint. The library owns the strings.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_transport_entry_t {
    pub transport_name: *const c_char,
    pub device_name: *const c_char,
}

/// The caller's array for the lanes of an endpoint.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_transports_t {
    pub entries: *mut ucp_transport_entry_t,
    /// The array's capacity going in, and the number filled coming out.
    pub num_entries: c_uint,
    /// The caller's `sizeof(ucp_transport_entry_t)`.
    pub entry_size: usize,
}

c_enum! {
    /// Bits of `ucp_ep_attr_t.field_mask`.
    pub enum ucp_ep_attr_field: u64 {
        UCP_EP_ATTR_FIELD_NAME = 1 << 0,
        UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = 1 << 1,
        UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = 1 << 2,
        UCP_EP_ATTR_FIELD_TRANSPORTS = 1 << 3,
        UCP_EP_ATTR_FIELD_USER_DATA = 1 << 4,
    }
}

/// Facts about an endpoint. It has socket addresses only if it came about through a listener.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_ep_attr {
    pub field_mask: u64,
    pub name: [c_char; UCP_ENTITY_NAME_MAX],
    pub local_sockaddr: sockaddr_storage,
    pub remote_sockaddr: sockaddr_storage,
    pub transports: ucp_transports_t,
    pub user_data: *mut c_void,
}
pub type ucp_ep_attr_t = ucp_ep_attr;

c_enum! {
    /// Bits of `ucp_ep_evaluate_perf_param_t.field_mask`.
    pub enum ucp_ep_perf_param_field: u64 {
        UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = 1 << 0,
    }
}
pub type ucp_ep_perf_param_field_t = ucp_ep_perf_param_field;

/// The transfer whose cost is asked for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_ep_evaluate_perf_param_t {
    pub field_mask: u64,
    pub message_size: usize,
}

c_enum! {
    /// Bits of `ucp_ep_evaluate_perf_attr_t.field_mask`.
    pub enum ucp_ep_perf_attr_field: u64 {
        UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = 1 << 0,
    }
}
pub type ucp_ep_perf_attr_field_t = ucp_ep_perf_attr_field;

/// The expected cost of a transfer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_ep_evaluate_perf_attr_t {
    pub field_mask: u64,
    /// In seconds.
    pub estimated_time: f64,
}
