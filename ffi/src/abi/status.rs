//! Results. Their C side is written by hand, since cbindgen cannot express a packed enum.

use core::ffi::c_void;

pub type ucs_status_t = ferrolane_core::Status;

/// Null for success, an error code, or the address of a request.
pub type ucs_status_ptr_t = *mut c_void;

pub const UCS_OK: ucs_status_t = ucs_status_t::OK;
pub const UCS_INPROGRESS: ucs_status_t = ucs_status_t::IN_PROGRESS;
pub const UCS_ERR_NO_MESSAGE: ucs_status_t = ucs_status_t::NO_MESSAGE;
pub const UCS_ERR_NO_RESOURCE: ucs_status_t = ucs_status_t::NO_RESOURCE;
pub const UCS_ERR_IO_ERROR: ucs_status_t = ucs_status_t::IO_ERROR;
pub const UCS_ERR_NO_MEMORY: ucs_status_t = ucs_status_t::NO_MEMORY;
pub const UCS_ERR_INVALID_PARAM: ucs_status_t = ucs_status_t::INVALID_PARAM;
pub const UCS_ERR_UNREACHABLE: ucs_status_t = ucs_status_t::UNREACHABLE;
pub const UCS_ERR_INVALID_ADDR: ucs_status_t = ucs_status_t::INVALID_ADDR;
pub const UCS_ERR_NOT_IMPLEMENTED: ucs_status_t = ucs_status_t::NOT_IMPLEMENTED;
pub const UCS_ERR_MESSAGE_TRUNCATED: ucs_status_t = ucs_status_t::MESSAGE_TRUNCATED;
pub const UCS_ERR_NO_PROGRESS: ucs_status_t = ucs_status_t::NO_PROGRESS;
pub const UCS_ERR_BUFFER_TOO_SMALL: ucs_status_t = ucs_status_t::BUFFER_TOO_SMALL;
pub const UCS_ERR_NO_ELEM: ucs_status_t = ucs_status_t::NO_ELEM;
pub const UCS_ERR_SOME_CONNECTS_FAILED: ucs_status_t = ucs_status_t::SOME_CONNECTS_FAILED;
pub const UCS_ERR_NO_DEVICE: ucs_status_t = ucs_status_t::NO_DEVICE;
pub const UCS_ERR_BUSY: ucs_status_t = ucs_status_t::BUSY;
pub const UCS_ERR_CANCELED: ucs_status_t = ucs_status_t::CANCELED;
pub const UCS_ERR_SHMEM_SEGMENT: ucs_status_t = ucs_status_t::SHMEM_SEGMENT;
pub const UCS_ERR_ALREADY_EXISTS: ucs_status_t = ucs_status_t::ALREADY_EXISTS;
pub const UCS_ERR_OUT_OF_RANGE: ucs_status_t = ucs_status_t::OUT_OF_RANGE;
pub const UCS_ERR_TIMED_OUT: ucs_status_t = ucs_status_t::TIMED_OUT;
pub const UCS_ERR_EXCEEDS_LIMIT: ucs_status_t = ucs_status_t::EXCEEDS_LIMIT;
pub const UCS_ERR_UNSUPPORTED: ucs_status_t = ucs_status_t::UNSUPPORTED;
pub const UCS_ERR_REJECTED: ucs_status_t = ucs_status_t::REJECTED;
pub const UCS_ERR_NOT_CONNECTED: ucs_status_t = ucs_status_t::NOT_CONNECTED;
pub const UCS_ERR_CONNECTION_RESET: ucs_status_t = ucs_status_t::CONNECTION_RESET;
pub const UCS_ERR_ENDPOINT_TIMEOUT: ucs_status_t = ucs_status_t::ENDPOINT_TIMEOUT;

pub const UCS_ERR_FIRST_LINK_FAILURE: ucs_status_t = ferrolane_core::Status(-40);
pub const UCS_ERR_LAST_LINK_FAILURE: ucs_status_t = ferrolane_core::Status(-59);
pub const UCS_ERR_FIRST_ENDPOINT_FAILURE: ucs_status_t = ferrolane_core::Status(-60);
pub const UCS_ERR_LAST_ENDPOINT_FAILURE: ucs_status_t = ferrolane_core::Status(-89);
pub const UCS_ERR_LAST: ucs_status_t = ferrolane_core::Status(-100);
