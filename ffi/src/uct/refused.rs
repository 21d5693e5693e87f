//! The calls that Open MPI binds at load time, and reaches only through a component.
//!
//! Those that would make or use an object refuse. Those that would free one have none to free.

use core::ffi::{c_char, c_uint, c_void};

use ferrolane::internal::log;

use super::handle::*;
use crate::abi::{UCS_ERR_UNSUPPORTED, ucs_status_t, ucs_thread_mode_t};
use crate::ucs::async_context::ucs_async_context_t;

fn refuse(call: &str) -> ucs_status_t {
    log!(
        Error,
        "{call}: Ferrolane does not offer the UCT API; use UCP (in Open MPI, --mca pml ucx)"
    );
    UCS_ERR_UNSUPPORTED
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_component_query(
    _component: uct_component_h,
    _component_attr: *mut uct_component_attr_t,
) -> ucs_status_t {
    refuse("uct_component_query")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_open(
    _component: uct_component_h,
    _md_name: *const c_char,
    _config: *const uct_md_config_t,
    _md_p: *mut uct_md_h,
) -> ucs_status_t {
    refuse("uct_md_open")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_query_tl_resources(
    _md: uct_md_h,
    _resources_p: *mut *mut uct_tl_resource_desc_t,
    _num_resources_p: *mut c_uint,
) -> ucs_status_t {
    refuse("uct_md_query_tl_resources")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_worker_create(
    _context: *mut ucs_async_context_t,
    _thread_mode: ucs_thread_mode_t,
    _worker_p: *mut uct_worker_h,
) -> ucs_status_t {
    refuse("uct_worker_create")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_iface_config_read(
    _md: uct_md_h,
    _tl_name: *const c_char,
    _env_prefix: *const c_char,
    _filename: *const c_char,
    _config_p: *mut *mut uct_iface_config_t,
) -> ucs_status_t {
    refuse("uct_md_iface_config_read")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_open(
    _md: uct_md_h,
    _worker: uct_worker_h,
    _params: *const uct_iface_params_t,
    _config: *const uct_iface_config_t,
    _iface_p: *mut uct_iface_h,
) -> ucs_status_t {
    refuse("uct_iface_open")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_query(
    _iface: uct_iface_h,
    _iface_attr: *mut uct_iface_attr_t,
) -> ucs_status_t {
    refuse("uct_iface_query")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_get_device_address(
    _iface: uct_iface_h,
    _addr: *mut uct_device_addr_t,
) -> ucs_status_t {
    refuse("uct_iface_get_device_address")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_get_address(
    _iface: uct_iface_h,
    _addr: *mut uct_iface_addr_t,
) -> ucs_status_t {
    refuse("uct_iface_get_address")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_set_am_handler(
    _iface: uct_iface_h,
    _id: u8,
    _cb: uct_am_callback_t,
    _arg: *mut c_void,
    _flags: u32,
) -> ucs_status_t {
    refuse("uct_iface_set_am_handler")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_ep_create(
    _params: *const uct_ep_params_t,
    _ep_p: *mut uct_ep_h,
) -> ucs_status_t {
    refuse("uct_ep_create")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_ep_get_address(_ep: uct_ep_h, _addr: *mut uct_ep_addr_t) -> ucs_status_t {
    refuse("uct_ep_get_address")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_ep_connect_to_ep(
    _ep: uct_ep_h,
    _dev_addr: *const uct_device_addr_t,
    _ep_addr: *const uct_ep_addr_t,
) -> ucs_status_t {
    refuse("uct_ep_connect_to_ep")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_query(_md: uct_md_h, _md_attr: *mut uct_md_attr_t) -> ucs_status_t {
    refuse("uct_md_query")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_mem_reg(
    _md: uct_md_h,
    _address: *mut c_void,
    _length: usize,
    _flags: c_uint,
    _memh_p: *mut uct_mem_h,
) -> ucs_status_t {
    refuse("uct_md_mem_reg")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_mem_dereg(_md: uct_md_h, _memh: uct_mem_h) -> ucs_status_t {
    refuse("uct_md_mem_dereg")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_config_read(
    _component: uct_component_h,
    _env_prefix: *const c_char,
    _filename: *const c_char,
    _config_p: *mut *mut uct_md_config_t,
) -> ucs_status_t {
    refuse("uct_md_config_read")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_mkey_pack(
    _md: uct_md_h,
    _memh: uct_mem_h,
    _rkey_buffer: *mut c_void,
) -> ucs_status_t {
    refuse("uct_md_mkey_pack")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_rkey_unpack(
    _component: uct_component_h,
    _rkey_buffer: *const c_void,
    _rkey_ob: *mut uct_rkey_bundle_t,
) -> ucs_status_t {
    refuse("uct_rkey_unpack")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_rkey_release(
    _component: uct_component_h,
    _rkey_ob: *const uct_rkey_bundle_t,
) -> ucs_status_t {
    refuse("uct_rkey_release")
}

#[unsafe(no_mangle)]
pub extern "C" fn uct_md_close(_md: uct_md_h) {}

#[unsafe(no_mangle)]
pub extern "C" fn uct_release_tl_resource_list(_resources: *mut uct_tl_resource_desc_t) {}

#[unsafe(no_mangle)]
pub extern "C" fn uct_worker_destroy(_worker: uct_worker_h) {}

#[unsafe(no_mangle)]
pub extern "C" fn uct_config_release(_config: *mut c_void) {}

#[unsafe(no_mangle)]
pub extern "C" fn uct_iface_close(_iface: uct_iface_h) {}

#[unsafe(no_mangle)]
pub extern "C" fn uct_ep_destroy(_ep: uct_ep_h) {}
