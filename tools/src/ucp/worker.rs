//! A worker, and what is done with its endpoints.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::Result;
use ferrolane_core::Status;

use super::{Api, Context, blank, immediate, request_param, require};
use crate::abi::*;

/// Addresses and keys describe their own length, and UCX trusts it.
fn padded(bytes: &[u8]) -> Vec<u8> {
    [bytes, &[0; 4096]].concat()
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
        // SAFETY: the endpoint is open, and the request is freed after its last use.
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
        // SAFETY: the endpoint is open, and the entries that are counted name C strings.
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
        // SAFETY: the endpoint is open, and the key is padded to the length that is read.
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
