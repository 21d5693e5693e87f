//! The types in UCT's signatures. No object of any of them is ever made or read.

use core::ffi::{c_uint, c_void};

use crate::abi::ucs_status_t;

pub struct uct_component;
pub type uct_component_h = *mut uct_component;
pub struct uct_md;
pub type uct_md_h = *mut uct_md;
pub struct uct_worker;
pub type uct_worker_h = *mut uct_worker;
pub struct uct_iface;
pub type uct_iface_h = *mut uct_iface;
pub struct uct_ep;
pub type uct_ep_h = *mut uct_ep;
pub type uct_mem_h = *mut c_void;

pub struct uct_component_attr;
pub type uct_component_attr_t = uct_component_attr;
pub struct uct_md_attr;
pub type uct_md_attr_t = uct_md_attr;
pub struct uct_md_config;
pub type uct_md_config_t = uct_md_config;
pub struct uct_tl_resource_desc;
pub type uct_tl_resource_desc_t = uct_tl_resource_desc;
pub struct uct_rkey_bundle;
pub type uct_rkey_bundle_t = uct_rkey_bundle;
pub struct uct_iface_attr;
pub type uct_iface_attr_t = uct_iface_attr;
pub struct uct_iface_config;
pub type uct_iface_config_t = uct_iface_config;
pub struct uct_iface_params;
pub type uct_iface_params_t = uct_iface_params;
pub struct uct_iface_addr;
pub type uct_iface_addr_t = uct_iface_addr;
pub struct uct_device_addr;
pub type uct_device_addr_t = uct_device_addr;
pub struct uct_ep_params;
pub type uct_ep_params_t = uct_ep_params;
pub struct uct_ep_addr;
pub type uct_ep_addr_t = uct_ep_addr;

pub type uct_am_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        data: *mut c_void,
        length: usize,
        flags: c_uint,
    ) -> ucs_status_t,
>;
