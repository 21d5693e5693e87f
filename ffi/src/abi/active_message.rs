//! Active messages and their handlers.

use core::ffi::{c_uint, c_void};

use super::{ucp_ep_h, ucs_status_t};

c_enum! {
    /// Flags for sending an active message.
    pub enum ucp_send_am_flags: u32 {
        /// Give the handler an endpoint back to the sender.
        UCP_AM_SEND_FLAG_REPLY = 1 << 0,
        /// The payload travels with the header, whatever its size.
        UCP_AM_SEND_FLAG_EAGER = 1 << 1,
        /// The payload waits until the receiver asks for it.
        UCP_AM_SEND_FLAG_RNDV = 1 << 2,
        /// The header's memory may be reused once the call returns.
        UCP_AM_SEND_FLAG_COPY_HEADER = 1 << 3,
        UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY,
    }
}

c_enum! {
    /// Flags for setting a handler.
    pub enum ucp_am_cb_flags: u32 {
        /// One call for each message, however it was cut on the way.
        UCP_AM_FLAG_WHOLE_MSG = 1 << 0,
        /// Every eager payload may be kept after the handler returns.
        UCP_AM_FLAG_PERSISTENT_DATA = 1 << 1,
    }
}

c_enum! {
    /// The `flags` that a `ucp_am_callback_t` gets.
    pub enum ucp_cb_param_flags: c_uint {
        /// Returning `UCS_INPROGRESS` keeps the data until `ucp_am_data_release`.
        UCP_CB_PARAM_FLAG_DATA = 1 << 0,
    }
}

c_enum! {
    /// Bits of `ucp_am_recv_param_t.recv_attr`.
    pub enum ucp_am_recv_attr_t: u64 {
        UCP_AM_RECV_ATTR_FIELD_REPLY_EP = 1 << 0,
        /// Returning `UCS_INPROGRESS` keeps the data until `ucp_am_data_release`.
        UCP_AM_RECV_ATTR_FLAG_DATA = 1 << 16,
        /// `data` is no payload, but a ticket for `ucp_am_recv_data_nbx`.
        UCP_AM_RECV_ATTR_FLAG_RNDV = 1 << 17,
    }
}

/// Tells a handler how its message came.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_am_recv_param {
    pub recv_attr: u64,
    pub reply_ep: ucp_ep_h,
}
pub type ucp_am_recv_param_t = ucp_am_recv_param;

/// A handler for `ucp_worker_set_am_handler`.
pub type ucp_am_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        data: *mut c_void,
        length: usize,
        reply_ep: ucp_ep_h,
        flags: c_uint,
    ) -> ucs_status_t,
>;

/// A handler for `ucp_worker_set_am_recv_handler`. The header is gone once it returns.
pub type ucp_am_recv_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        header: *const c_void,
        header_length: usize,
        data: *mut c_void,
        length: usize,
        param: *const ucp_am_recv_param_t,
    ) -> ucs_status_t,
>;

/// Completes `ucp_am_recv_data_nbx`, with the number of bytes delivered.
pub type ucp_am_recv_data_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        length: usize,
        user_data: *mut c_void,
    ),
>;

c_enum! {
    /// Bits of `ucp_am_handler_param_t.field_mask`.
    pub enum ucp_am_handler_param_field: u64 {
        UCP_AM_HANDLER_PARAM_FIELD_ID = 1 << 0,
        UCP_AM_HANDLER_PARAM_FIELD_FLAGS = 1 << 1,
        UCP_AM_HANDLER_PARAM_FIELD_CB = 1 << 2,
        UCP_AM_HANDLER_PARAM_FIELD_ARG = 1 << 3,
    }
}

/// Binds a handler to a message id.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_am_handler_param {
    pub field_mask: u64,
    pub id: c_uint,
    /// Bits of `ucp_am_cb_flags`.
    pub flags: u32,
    /// Null removes the handler.
    pub cb: ucp_am_recv_callback_t,
    pub arg: *mut c_void,
}
pub type ucp_am_handler_param_t = ucp_am_handler_param;
