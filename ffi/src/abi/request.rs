//! The options and the completion of one operation.

use core::ffi::{c_char, c_void};

use super::{
    ucp_am_recv_data_nbx_callback_t, ucp_datatype_t, ucp_mem_h, ucp_stream_recv_nbx_callback_t,
    ucp_tag_recv_info_t, ucp_tag_recv_nbx_callback_t, ucs_memory_type_t, ucs_status_t,
};

/// Completes a send, a remote access or a flush that an `_nb` call began.
pub type ucp_send_callback_t =
    Option<unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t)>;

/// Completes a send, a remote access, a flush or a close that an `_nbx` call began.
pub type ucp_send_nbx_callback_t = Option<
    unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t, user_data: *mut c_void),
>;

c_enum! {
    /// Bits of `ucp_request_param_t.op_attr_mask`.
    pub enum ucp_op_attr_t: u32 {
        UCP_OP_ATTR_FIELD_REQUEST = 1 << 0,
        UCP_OP_ATTR_FIELD_CALLBACK = 1 << 1,
        UCP_OP_ATTR_FIELD_USER_DATA = 1 << 2,
        UCP_OP_ATTR_FIELD_DATATYPE = 1 << 3,
        UCP_OP_ATTR_FIELD_FLAGS = 1 << 4,
        UCP_OP_ATTR_FIELD_REPLY_BUFFER = 1 << 5,
        UCP_OP_ATTR_FIELD_MEMORY_TYPE = 1 << 6,
        UCP_OP_ATTR_FIELD_RECV_INFO = 1 << 7,
        UCP_OP_ATTR_FIELD_MEMH = 1 << 8,
        UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = 1 << 9,
        UCP_OP_ATTR_FIELD_REMOTE = 1 << 10,
        UCP_OP_ATTR_FIELD_REMOTE_COUNT = 1 << 11,
        /// Return a request even if the work is already done.
        UCP_OP_ATTR_FLAG_NO_IMM_CMPL = 1 << 16,
        /// A hint: getting the buffer back matters more than delivery time.
        UCP_OP_ATTR_FLAG_FAST_CMPL = 1 << 17,
        /// Finish within the call, or fail with `UCS_ERR_NO_RESOURCE`.
        UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = 1 << 18,
        /// A hint: more operations follow at once.
        UCP_OP_ATTR_FLAG_MULTI_SEND = 1 << 19,
    }
}

/// The completion callback. The call that takes it decides which member counts.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ucp_request_callback_t {
    pub send: ucp_send_nbx_callback_t,
    pub recv: ucp_tag_recv_nbx_callback_t,
    pub recv_stream: ucp_stream_recv_nbx_callback_t,
    pub recv_am: ucp_am_recv_data_nbx_callback_t,
}

/// Where a receive that finishes within the call leaves its result.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ucp_request_recv_info_t {
    pub length: *mut usize,
    pub tag_info: *mut ucp_tag_recv_info_t,
}

/// The options of an `_nbx` call. A mask of zero means plain bytes and no callback.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_request_param_t {
    pub op_attr_mask: u32,
    /// Their meaning depends on the call.
    pub flags: u32,
    /// The caller's own request: the address just past `ucp_context_attr_t.request_size` bytes.
    pub request: *mut c_void,
    pub cb: ucp_request_callback_t,
    pub datatype: ucp_datatype_t,
    /// The callback's last argument.
    pub user_data: *mut c_void,
    /// Where a fetching atomic leaves the old value.
    pub reply_buffer: *mut c_void,
    pub memory_type: ucs_memory_type_t,
    pub recv_info: ucp_request_recv_info_t,
    /// A registration that covers the buffer.
    pub memh: ucp_mem_h,
    pub remote_datatype: ucp_datatype_t,
    /// The peer's side of the transfer, in the form that `remote_datatype` names.
    pub remote: *const c_void,
    pub remote_count: usize,
}

c_enum! {
    /// Bits of `ucp_request_attr_t.field_mask`.
    pub enum ucp_req_attr_field: u64 {
        UCP_REQUEST_ATTR_FIELD_INFO_STRING = 1 << 0,
        UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = 1 << 1,
        UCP_REQUEST_ATTR_FIELD_STATUS = 1 << 2,
        UCP_REQUEST_ATTR_FIELD_MEM_TYPE = 1 << 3,
    }
}

/// Facts about a request.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_request_attr_t {
    pub field_mask: u64,
    /// The caller's buffer for a description.
    pub debug_string: *mut c_char,
    pub debug_string_size: usize,
    pub status: ucs_status_t,
    pub mem_type: ucs_memory_type_t,
}
