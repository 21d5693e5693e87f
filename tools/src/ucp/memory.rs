//! Memory that peers may access.

use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::Result;

use super::{Context, blank, require};
use crate::abi::*;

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
