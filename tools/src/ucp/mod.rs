//! UCP's objects through the C ABI. Each keeps alive what it was made from.
#![allow(unsafe_code)]

mod api;

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use anyhow::Result;
pub use api::{Api, api, open_library, symbol};
use ferrolane_core::Status;

use crate::abi::*;
use crate::native::Explain;

/// Parameters with no field set.
macro_rules! blank {
    ($type:ty) => {
        // SAFETY: UCP's parameters are C structures, in which zeroes are valid.
        unsafe { std::mem::zeroed::<$type>() }
    };
}

pub fn request_param() -> ucp_request_param_t {
    blank!(ucp_request_param_t)
}

pub fn require(status: Status, action: &str) -> Result<()> {
    if status.is_error() { Err(status).or_cannot(action) } else { Ok(()) }
}

/// The status of a call that returned no request.
#[inline(always)]
pub fn immediate(result: ucs_status_ptr_t) -> Option<Status> {
    let code = result as isize;
    (isize::from(UCS_ERR_LAST.0)..=0).contains(&code).then_some(Status(code as i8))
}

/// Addresses and keys describe their own length, and UCX trusts it.
fn padded(bytes: &[u8]) -> Vec<u8> {
    [bytes, &[0; 4096]].concat()
}

#[derive(Default)]
pub struct ContextParams<'a> {
    pub features: u64,
    pub shared_by_threads: bool,
    pub endpoints: usize,
    pub processes_per_node: usize,
    pub transports: Option<&'a str>,
}

pub struct Context {
    pub api: &'static Api,
    pub handle: ucp_context_h,
}

// SAFETY: a context that threads share is made with `mt_workers_shared`.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(wanted: &ContextParams) -> Result<Arc<Context>> {
        let api = api()?;
        let params = ucp_params_t {
            field_mask: UCP_PARAM_FIELD_FEATURES
                | UCP_PARAM_FIELD_MT_WORKERS_SHARED
                | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS
                | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
            features: wanted.features,
            mt_workers_shared: wanted.shared_by_threads.into(),
            estimated_num_eps: wanted.endpoints.max(1),
            estimated_num_ppn: wanted.processes_per_node.max(1),
            ..blank!(ucp_params_t)
        };
        let transports = wanted.transports.map(CString::new).transpose()?;
        let (mut config, mut handle) = (null_mut(), null_mut());
        // SAFETY: every pointer is live, and the configuration is released after its last use.
        unsafe {
            require((api.ucp_config_read)(null(), null(), &mut config), "read the configuration")?;
            let mut status = transports.map_or(UCS_OK, |transports| {
                (api.ucp_config_modify)(config, c"TLS".as_ptr(), transports.as_ptr())
            });
            if status == UCS_OK {
                status = (api.ucp_init_version)(
                    UCP_API_MAJOR,
                    UCP_API_MINOR,
                    &params,
                    config,
                    &mut handle,
                );
            }
            (api.ucp_config_release)(config);
            require(status, "create a context")?;
        }
        Ok(Arc::new(Context { api, handle }))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: all that was made from it has gone.
        unsafe { (self.api.ucp_cleanup)(self.handle) };
    }
}

pub struct Worker {
    pub api: &'static Api,
    pub handle: ucp_worker_h,
    _context: Arc<Context>,
}

impl Worker {
    pub fn new(context: &Arc<Context>, thread_mode: ucs_thread_mode_t) -> Result<Worker> {
        let field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        let params = ucp_worker_params_t { field_mask, thread_mode, ..blank!(ucp_worker_params_t) };
        let (api, mut handle) = (context.api, null_mut());
        // SAFETY: every pointer is live.
        let status = unsafe { (api.ucp_worker_create)(context.handle, &params, &mut handle) };
        require(status, "create a worker")?;
        Ok(Worker { api, handle, _context: context.clone() })
    }

    /// With `net_only`, it offers nothing that works only within a host.
    pub fn address(&self, net_only: bool) -> Result<Vec<u8>> {
        let mut attr = ucp_worker_attr_t {
            field_mask: UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
            address_flags: if net_only { UCP_WORKER_ADDRESS_FLAG_NET_ONLY } else { 0 },
            ..blank!(ucp_worker_attr_t)
        };
        // SAFETY: the address has that length until it is released.
        unsafe {
            require((self.api.ucp_worker_query)(self.handle, &mut attr), "get an address")?;
            let bytes =
                std::slice::from_raw_parts(attr.address.cast(), attr.address_length).to_vec();
            (self.api.ucp_worker_release_address)(self.handle, attr.address);
            Ok(bytes)
        }
    }

    /// Returns whether anything happened.
    #[inline(always)]
    pub fn progress(&self) -> bool {
        // SAFETY: the worker is live.
        unsafe { (self.api.ucp_worker_progress)(self.handle) != 0 }
    }

    /// The endpoint ends with the worker at the latest.
    pub fn connect(&self, address: &[u8], handle_errors: bool) -> Result<ucp_ep_h> {
        unsafe extern "C" fn leave_to_requests(_: *mut libc::c_void, _: ucp_ep_h, _: Status) {}
        let address = padded(address);
        let mut params = ucp_ep_params_t {
            field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            address: address.as_ptr().cast(),
            err_mode: UCP_ERR_HANDLING_MODE_PEER,
            err_handler: ucp_err_handler_t { cb: Some(leave_to_requests), arg: null_mut() },
            ..blank!(ucp_ep_params_t)
        };
        if handle_errors {
            params.field_mask |=
                UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        }
        let mut endpoint = null_mut();
        // SAFETY: every pointer is live.
        let status = unsafe { (self.api.ucp_ep_create)(self.handle, &params, &mut endpoint) };
        require(status, "create an endpoint")?;
        Ok(endpoint)
    }

    /// Waits until earlier operations have taken effect, or with `close`, until the endpoint is gone.
    ///
    /// # Safety
    /// The endpoint is an open one of this worker.
    pub unsafe fn flush(&self, endpoint: ucp_ep_h, close: bool, mut idle: impl FnMut()) -> Status {
        let start = if close { self.api.ucp_ep_close_nbx } else { self.api.ucp_ep_flush_nbx };
        // SAFETY: promised by the caller, and the request is freed after its last use.
        unsafe {
            let request = start(endpoint, &request_param());
            immediate(request).unwrap_or_else(|| {
                while (self.api.ucp_request_check_status)(request) == UCS_INPROGRESS {
                    if !self.progress() {
                        idle();
                    }
                }
                let status = (self.api.ucp_request_check_status)(request);
                (self.api.ucp_request_free)(request);
                status
            })
        }
    }

    /// Its lanes, each as `transport/device`.
    ///
    /// # Safety
    /// As for `flush`.
    pub unsafe fn lanes(&self, endpoint: ucp_ep_h) -> Result<Vec<String>> {
        let mut entries = blank!([ucp_transport_entry_t; 32]);
        let mut attr = blank!(ucp_ep_attr_t);
        attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
        attr.transports = ucp_transports_t {
            entries: entries.as_mut_ptr(),
            num_entries: entries.len() as u32,
            entry_size: size_of::<ucp_transport_entry_t>(),
        };
        // SAFETY: promised by the caller, and the entries that are counted name C strings.
        unsafe {
            require((self.api.ucp_ep_query)(endpoint, &mut attr), "query an endpoint")?;
            let text = |name| CStr::from_ptr(name).to_string_lossy();
            let used = entries.iter().take(attr.transports.num_entries as usize);
            Ok(used
                .map(|e| format!("{}/{}", text(e.transport_name), text(e.device_name)))
                .collect())
        }
    }

    /// # Safety
    /// As for `flush`.
    pub unsafe fn unpack_key(&self, endpoint: ucp_ep_h, packed: &[u8]) -> Result<ucp_rkey_h> {
        let (packed, mut key) = (padded(packed), null_mut());
        // SAFETY: promised by the caller.
        let status =
            unsafe { (self.api.ucp_ep_rkey_unpack)(endpoint, packed.as_ptr().cast(), &mut key) };
        require(status, "unpack a remote key").map(|()| key)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: the worker is live, and is not used again.
        unsafe { (self.api.ucp_worker_destroy)(self.handle) };
    }
}

/// Zeroed memory that the library allocated.
pub struct Memory {
    pub handle: ucp_mem_h,
    pub start: *mut u8,
    context: Arc<Context>,
}

impl Memory {
    pub fn new(context: &Arc<Context>, length: usize, lazy: bool) -> Result<Memory> {
        let params = ucp_mem_map_params_t {
            field_mask: UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
            length,
            flags: UCP_MEM_MAP_ALLOCATE | if lazy { UCP_MEM_MAP_NONBLOCK } else { 0 },
            ..blank!(ucp_mem_map_params_t)
        };
        let mut attr =
            ucp_mem_attr_t { field_mask: UCP_MEM_ATTR_FIELD_ADDRESS, ..blank!(ucp_mem_attr_t) };
        let (api, mut handle) = (context.api, null_mut());
        // SAFETY: every pointer is live, and the memory has the length that was asked for.
        unsafe {
            let status = (api.ucp_mem_map)(context.handle, &params, &mut handle);
            require(status, &format!("allocate {length} bytes"))?;
            require((api.ucp_mem_query)(handle, &mut attr), "query memory")?;
            attr.address.cast::<u8>().write_bytes(0, length);
        }
        Ok(Memory { handle, start: attr.address.cast(), context: context.clone() })
    }

    pub fn packed_key(&self) -> Result<Vec<u8>> {
        let Context { api, handle } = &*self.context;
        let (mut packed, mut length) = (null_mut(), 0);
        // SAFETY: the key has that length until it is released.
        unsafe {
            let status = (api.ucp_rkey_pack)(*handle, self.handle, &mut packed, &mut length);
            require(status, "pack a remote key")?;
            let bytes = std::slice::from_raw_parts(packed.cast(), length).to_vec();
            (api.ucp_rkey_buffer_release)(packed);
            Ok(bytes)
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the memory is mapped, and is not used again.
        unsafe { (self.context.api.ucp_mem_unmap)(self.context.handle, self.handle) };
    }
}
