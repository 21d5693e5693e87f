//! How data is laid out in the caller's memory.

use core::ffi::c_void;

use super::{ucp_mem_h, ucp_rkey_h, ucs_status_t};

/// A class from `ucp_dt_type` in the low bits, and that class's detail above them.
pub type ucp_datatype_t = u64;

c_enum! {
    /// The classes of datatype, and how to take one out of a `ucp_datatype_t`.
    pub enum ucp_dt_type: u64 {
        UCP_DATATYPE_CONTIG = 0,
        /// Reserved: no call takes it.
        UCP_DATATYPE_STRIDED = 1,
        /// The buffer is an array of `ucp_dt_iov_t`.
        UCP_DATATYPE_IOV = 2,
        /// The buffer is a `ucp_dt_local_sgl_t`.
        UCP_DATATYPE_SGL = 4,
        /// The caller's own functions pack and unpack it.
        UCP_DATATYPE_GENERIC = 7,
        UCP_DATATYPE_SHIFT = 3,
        UCP_DATATYPE_CLASS_MASK = (1 << UCP_DATATYPE_SHIFT) - 1,
    }
}

/// One piece of a scattered buffer. It may be empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_dt_iov {
    pub buffer: *mut c_void,
    pub length: usize,
}
pub type ucp_dt_iov_t = ucp_dt_iov;

c_enum! {
    /// Bits of `ucp_dt_local_sgl_t.field_mask`.
    pub enum ucp_dt_local_sgl_field: u64 {
        UCP_DT_LOCAL_SGL_FIELD_BUFFERS = 1 << 0,
        UCP_DT_LOCAL_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_LOCAL_SGL_FIELD_MEMHS = 1 << 2,
        UCP_DT_LOCAL_SGL_FIELD_COUNTS = 1 << 3,
        UCP_DT_LOCAL_SGL_FIELD_STRIDES = 1 << 4,
    }
}

/// The local side of a scatter-gather transfer, as parallel arrays.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_dt_local_sgl_t {
    pub field_mask: u64,
    pub buffers: *const *mut c_void,
    pub lengths: *const usize,
    pub memhs: *const ucp_mem_h,
    pub counts: *const usize,
    pub strides: *const usize,
}

c_enum! {
    /// Bits of `ucp_dt_remote_sgl_t.field_mask`.
    pub enum ucp_dt_remote_sgl_field: u64 {
        UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = 1 << 0,
        UCP_DT_REMOTE_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_REMOTE_SGL_FIELD_RKEYS = 1 << 2,
    }
}

/// The peer's side of a scatter-gather transfer, as parallel arrays.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_dt_remote_sgl_t {
    pub field_mask: u64,
    pub remote_addrs: *const u64,
    pub lengths: *const usize,
    pub rkeys: *const ucp_rkey_h,
}

/// The functions behind a generic datatype.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_generic_dt_ops {
    /// Begins a send, and returns the state that the later calls get.
    pub start_pack: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *const c_void,
            count: usize,
        ) -> *mut c_void,
    >,
    /// Begins a receive in the same way.
    pub start_unpack: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *mut c_void,
            count: usize,
        ) -> *mut c_void,
    >,
    /// Returns how many bytes the whole buffer packs into.
    pub packed_size: Option<unsafe extern "C" fn(state: *mut c_void) -> usize>,
    /// Writes packed bytes from `offset` on, and returns how many: possibly fewer than fit.
    pub pack: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            offset: usize,
            dest: *mut c_void,
            max_length: usize,
        ) -> usize,
    >,
    /// Takes in the packed bytes that belong at `offset`. An error fails the receive.
    pub unpack: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            offset: usize,
            src: *const c_void,
            length: usize,
        ) -> ucs_status_t,
    >,
    /// Ends what one of the start functions began.
    pub finish: Option<unsafe extern "C" fn(state: *mut c_void)>,
}
pub type ucp_generic_dt_ops_t = ucp_generic_dt_ops;

c_enum! {
    /// Bits of `ucp_datatype_attr_t.field_mask`.
    pub enum ucp_datatype_attr_field: u64 {
        UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = 1 << 0,
        UCP_DATATYPE_ATTR_FIELD_BUFFER = 1 << 1,
        UCP_DATATYPE_ATTR_FIELD_COUNT = 1 << 2,
    }
}

/// Asks how many bytes a buffer of some datatype packs into.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_datatype_attr {
    pub field_mask: u64,
    /// The answer.
    pub packed_size: usize,
    pub buffer: *const c_void,
    /// Without it, one element.
    pub count: usize,
}
pub type ucp_datatype_attr_t = ucp_datatype_attr;
