//! Tagged messages.

use core::ffi::c_void;

use super::ucs_status_t;

/// What a receive is matched on, under its mask.
pub type ucp_tag_t = u64;

/// Describes a matched message.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_tag_recv_info {
    pub sender_tag: ucp_tag_t,
    /// In bytes, as sent: after a truncation it exceeds the buffer.
    pub length: usize,
}
pub type ucp_tag_recv_info_t = ucp_tag_recv_info;

/// Completes a receive that an `_nb` call posted.
pub type ucp_tag_recv_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        info: *mut ucp_tag_recv_info_t,
    ),
>;

/// Completes a receive that an `_nbx` call posted.
pub type ucp_tag_recv_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        tag_info: *const ucp_tag_recv_info_t,
        user_data: *mut c_void,
    ),
>;
