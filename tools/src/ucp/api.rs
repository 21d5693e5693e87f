//! The functions of whichever `libucp.so.0` the loader finds, be it ours or another UCX's.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use libc::FILE;

use crate::abi::*;

type Param = *const ucp_request_param_t;
type Data = *const c_void;
type Room = *mut c_void;

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        fn bind() -> Result<Api> {
            Ok(Api {$(
                // SAFETY: the signature is that of UCX 1.22's header.
                $name: unsafe { symbol(concat!(stringify!($name), "\0")) }?,
            )*})
        }
    };
}

api! {
    ucp_get_version_string() -> *const c_char;
    ucp_config_read(*const c_char, *const c_char, *mut *mut ucp_config_t) -> ucs_status_t;
    ucp_config_modify(*mut ucp_config_t, *const c_char, *const c_char) -> ucs_status_t;
    ucp_config_release(*mut ucp_config_t);
    ucp_init_version(c_uint, c_uint, *const ucp_params_t, *const ucp_config_t, *mut ucp_context_h)
        -> ucs_status_t;
    ucp_cleanup(ucp_context_h);
    ucp_context_print_info(ucp_context_h, *mut FILE);
    ucp_worker_print_info(ucp_worker_h, *mut FILE);
    ucp_ep_print_info(ucp_ep_h, *mut FILE);
    ucp_mem_print_info(*const c_char, ucp_context_h, *mut FILE);
    ucp_worker_create(ucp_context_h, *const ucp_worker_params_t, *mut ucp_worker_h) -> ucs_status_t;
    ucp_worker_destroy(ucp_worker_h);
    ucp_worker_query(ucp_worker_h, *mut ucp_worker_attr_t) -> ucs_status_t;
    ucp_worker_release_address(ucp_worker_h, *mut ucp_address_t);
    ucp_worker_progress(ucp_worker_h) -> c_uint;
    ucp_worker_wait(ucp_worker_h) -> ucs_status_t;
    ucp_worker_get_efd(ucp_worker_h, *mut c_int) -> ucs_status_t;
    ucp_worker_arm(ucp_worker_h) -> ucs_status_t;
    ucp_worker_fence(ucp_worker_h) -> ucs_status_t;
    ucp_worker_set_am_recv_handler(ucp_worker_h, *const ucp_am_handler_param_t) -> ucs_status_t;
    ucp_ep_create(ucp_worker_h, *const ucp_ep_params_t, *mut ucp_ep_h) -> ucs_status_t;
    ucp_ep_query(ucp_ep_h, *mut ucp_ep_attr_t) -> ucs_status_t;
    ucp_ep_flush_nbx(ucp_ep_h, Param) -> ucs_status_ptr_t;
    ucp_ep_close_nbx(ucp_ep_h, Param) -> ucs_status_ptr_t;
    ucp_mem_map(ucp_context_h, *const ucp_mem_map_params_t, *mut ucp_mem_h) -> ucs_status_t;
    ucp_mem_query(ucp_mem_h, *mut ucp_mem_attr_t) -> ucs_status_t;
    ucp_mem_unmap(ucp_context_h, ucp_mem_h) -> ucs_status_t;
    ucp_rkey_pack(ucp_context_h, ucp_mem_h, *mut Room, *mut usize) -> ucs_status_t;
    ucp_rkey_buffer_release(Room);
    ucp_ep_rkey_unpack(ucp_ep_h, Data, *mut ucp_rkey_h) -> ucs_status_t;
    ucp_rkey_destroy(ucp_rkey_h);
    ucp_request_check_status(Room) -> ucs_status_t;
    ucp_request_free(Room);
    ucp_tag_send_nbx(ucp_ep_h, Data, usize, ucp_tag_t, Param) -> ucs_status_ptr_t;
    ucp_tag_send_sync_nbx(ucp_ep_h, Data, usize, ucp_tag_t, Param) -> ucs_status_ptr_t;
    ucp_tag_recv_nbx(ucp_worker_h, Room, usize, ucp_tag_t, ucp_tag_t, Param) -> ucs_status_ptr_t;
    ucp_tag_probe_nb(ucp_worker_h, ucp_tag_t, ucp_tag_t, c_int, *mut ucp_tag_recv_info_t)
        -> ucp_tag_message_h;
    ucp_stream_send_nbx(ucp_ep_h, Data, usize, Param) -> ucs_status_ptr_t;
    ucp_stream_recv_nbx(ucp_ep_h, Room, usize, *mut usize, Param) -> ucs_status_ptr_t;
    ucp_stream_recv_data_nb(ucp_ep_h, *mut usize) -> ucs_status_ptr_t;
    ucp_stream_data_release(ucp_ep_h, Room);
    ucp_am_send_nbx(ucp_ep_h, c_uint, Data, usize, Data, usize, Param) -> ucs_status_ptr_t;
    ucp_am_recv_data_nbx(ucp_worker_h, Room, Room, usize, Param) -> ucs_status_ptr_t;
    ucp_put_nbx(ucp_ep_h, Data, usize, u64, ucp_rkey_h, Param) -> ucs_status_ptr_t;
    ucp_get_nbx(ucp_ep_h, Room, usize, u64, ucp_rkey_h, Param) -> ucs_status_ptr_t;
    ucp_atomic_op_nbx(ucp_ep_h, ucp_atomic_op_t, Data, usize, u64, ucp_rkey_h, Param)
        -> ucs_status_ptr_t;
}

/// Loads a library so that `symbol` finds what it exports.
pub fn open_library(name: &CStr) -> Result<()> {
    // SAFETY: the name is a C string, and a failure leaves one for `dlerror`.
    unsafe {
        if libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL).is_null() {
            bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
        }
    }
    Ok(())
}

/// # Safety
/// `name` ends in a zero, and `T` is the pointer type of that symbol.
pub unsafe fn symbol<T: Copy>(name: &str) -> Result<T> {
    // SAFETY: `name` is a C string, and `T` is the pointer type of its symbol.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr().cast());
        if address.is_null() {
            bail!("the library has no {}", name.trim_end_matches('\0'));
        }
        Ok(std::mem::transmute_copy(&address))
    }
}

pub fn api() -> Result<&'static Api> {
    static API: OnceLock<Api> = OnceLock::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    if let Err(error) = open_library(c"libucp.so.0") {
        bail!("{error}; keep the bin and lib folders together, or set LD_LIBRARY_PATH");
    }
    let api = bind()?;
    Ok(API.get_or_init(|| api))
}

impl Api {
    pub fn version(&self) -> String {
        // SAFETY: the library owns the string for good.
        unsafe { CStr::from_ptr((self.ucp_get_version_string)()) }.to_string_lossy().into()
    }

    /// The file that serves the calls.
    pub fn path(&self) -> String {
        // SAFETY: zeroes are a valid `Dl_info`, and after a success its name is a C string.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(self.ucp_get_version_string as *const c_void, &mut info) == 0 {
                return "unknown".into();
            }
            let path = CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned();
            std::fs::canonicalize(&path).map_or(path, |real| real.display().to_string())
        }
    }
}
