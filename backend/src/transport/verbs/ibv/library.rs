//! The functions of libibverbs, found at run time so that hosts without it need not have it.
//!
//! Posting and polling go through a table in the device's context, and need no symbol.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::io;
use std::sync::OnceLock;

use super::abi::*;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        /// # Safety
        /// The handle is that of libibverbs.
        unsafe fn resolve(handle: *mut c_void) -> Option<Library> {
            // SAFETY: the types are those of verbs.h, and a missing symbol becomes `None`.
            unsafe {
                Some(Library {$(
                    $name: std::mem::transmute::<
                        *mut c_void,
                        Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>,
                    >(libc::dlsym(handle, concat!("ibv_", stringify!($name), "\0").as_ptr().cast()))?,
                )*})
            }
        }
    };
}

functions! {
    fork_init() -> c_int;
    get_device_list(*mut c_int) -> *mut *mut ibv_device;
    free_device_list(*mut *mut ibv_device);
    open_device(*mut ibv_device) -> *mut ibv_context;
    close_device(*mut ibv_context) -> c_int;
    query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    query_gid(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
    query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ack_async_event(*mut ibv_async_event);
    alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    dealloc_pd(*mut ibv_pd) -> c_int;
    reg_mr(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    dereg_mr(*mut ibv_mr) -> c_int;
    create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    destroy_cq(*mut ibv_cq) -> c_int;
    get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ack_cq_events(*mut ibv_cq, c_uint);
    create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    destroy_srq(*mut ibv_srq) -> c_int;
    create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
    destroy_qp(*mut ibv_qp) -> c_int;
    create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    destroy_ah(*mut ibv_ah) -> c_int;
}

pub fn load() -> io::Result<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let missing = || io::Error::other("libibverbs.so.1 cannot be loaded; install rdma-core");
    LIBRARY.get_or_init(|| open(c"libibverbs.so.1")).as_ref().ok_or_else(missing)
}

fn open(name: &CStr) -> Option<Library> {
    // SAFETY: the names are C strings, the library stays loaded, and the type is that of verbs.h.
    unsafe {
        let handle = super::made(libc::dlopen(name.as_ptr(), libc::RTLD_NOW)).ok()?.as_ptr();
        let library = resolve(handle)?;
        let fork_state: Option<unsafe extern "C" fn() -> u32> =
            std::mem::transmute(libc::dlsym(handle, c"ibv_is_fork_initialized".as_ptr()));
        if fork_state.is_none_or(|state| state() != IBV_FORK_UNNEEDED) {
            // It fails if the program has registered memory already, and then it is too late.
            (library.fork_init)();
        }
        Some(library)
    }
}
