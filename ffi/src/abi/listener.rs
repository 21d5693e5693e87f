//! Listeners and the clients that they take.

use core::ffi::c_void;

use super::{sockaddr_storage, ucp_conn_request_h, ucp_ep_h, ucs_sock_addr_t};

/// Hands over the endpoint of a client that has already been accepted.
pub type ucp_listener_accept_callback_t =
    Option<unsafe extern "C" fn(ep: ucp_ep_h, arg: *mut c_void)>;

/// An accept callback with its argument. New code uses `ucp_listener_conn_handler_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_accept_handler {
    pub cb: ucp_listener_accept_callback_t,
    pub arg: *mut c_void,
}
pub type ucp_listener_accept_handler_t = ucp_listener_accept_handler;

/// Announces a client, which must go to `ucp_ep_create` or `ucp_listener_reject`.
pub type ucp_listener_conn_callback_t =
    Option<unsafe extern "C" fn(conn_request: ucp_conn_request_h, arg: *mut c_void)>;

/// A connection callback with its argument.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_conn_handler {
    pub cb: ucp_listener_conn_callback_t,
    pub arg: *mut c_void,
}
pub type ucp_listener_conn_handler_t = ucp_listener_conn_handler;

c_enum! {
    /// Bits of `ucp_listener_params_t.field_mask`.
    pub enum ucp_listener_params_field: u64 {
        UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = 1 << 0,
        UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = 1 << 1,
        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = 1 << 2,
    }
}

/// Arguments for making a listener: an address, and one of the two handlers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_params {
    pub field_mask: u64,
    pub sockaddr: ucs_sock_addr_t,
    pub accept_handler: ucp_listener_accept_handler_t,
    pub conn_handler: ucp_listener_conn_handler_t,
}
pub type ucp_listener_params_t = ucp_listener_params;

c_enum! {
    /// Bits of `ucp_listener_attr_t.field_mask`.
    pub enum ucp_listener_attr_field: u64 {
        UCP_LISTENER_ATTR_FIELD_SOCKADDR = 1 << 0,
    }
}

/// Facts about a listener.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_attr {
    pub field_mask: u64,
    /// Holds the real port if port 0 was asked for.
    pub sockaddr: sockaddr_storage,
}
pub type ucp_listener_attr_t = ucp_listener_attr;

c_enum! {
    /// Bits of `ucp_conn_request_attr_t.field_mask`.
    pub enum ucp_conn_request_attr_field: u64 {
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = 1 << 0,
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = 1 << 1,
    }
}

/// Facts about a waiting client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_conn_request_attr {
    pub field_mask: u64,
    pub client_address: sockaddr_storage,
    pub client_id: u64,
}
pub type ucp_conn_request_attr_t = ucp_conn_request_attr;
