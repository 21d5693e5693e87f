//! A context.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use anyhow::Result;

use super::{Api, api, blank, require};
use crate::abi::*;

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
