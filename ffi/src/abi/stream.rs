//! Byte streams.

use core::ffi::{c_uint, c_void};

use super::{ucp_ep_h, ucs_status_t};

c_enum! {
    /// Flags for receiving from a stream.
    pub enum ucp_stream_recv_flags_t: u32 {
        /// Complete only once the buffer is full.
        UCP_STREAM_RECV_FLAG_WAITALL = 1 << 0,
    }
}

/// Completes `ucp_stream_recv_nb`, with the number of bytes delivered.
pub type ucp_stream_recv_callback_t =
    Option<unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t, length: usize)>;

/// Completes `ucp_stream_recv_nbx`, with the number of bytes delivered.
pub type ucp_stream_recv_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        length: usize,
        user_data: *mut c_void,
    ),
>;

/// An endpoint on which stream data waits.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_stream_poll_ep {
    pub ep: ucp_ep_h,
    pub user_data: *mut c_void,
    pub flags: c_uint,
    pub reserved: [u8; 16],
}
pub type ucp_stream_poll_ep_t = ucp_stream_poll_ep;
