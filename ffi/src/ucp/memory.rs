//! Memory handles.

use core::ffi::c_void;

use ferrolane_core::regions::Rights;
use ferrolane_core::{Result, Status};

use super::api_fn::{ApiFn, field, invalid};
use super::context::Context;
use super::handles::into_handle;
use super::remote_key;
use crate::abi::*;
use crate::platform::children::{self, Kind};
use crate::platform::memory::{self, is_page_start};
use crate::platform::{Region, heap};

/// Host memory is of use only in its own process, so that is as far as a handle can be taken.
unsafe fn import(api: ApiFn, context: &Context, exported: *const c_void) -> Result<Region> {
    // SAFETY: it is null or a packed handle.
    let key = unsafe { remote_key::import(api, exported) }?;
    if !children::has_key(&key) {
        let why = "the exported memory is unmapped, or belongs to another process; \
                   reach another process's memory with a remote key";
        return Err(api.refuse(Status::UNREACHABLE, format_args!("{why}")));
    }
    let start = core::ptr::with_exposed_provenance_mut(key.base as usize);
    let rights = Rights::from_bits_truncate(key.rights);
    // SAFETY: the C caller keeps the exported handle for as long as this one.
    unsafe { Region::register(&context.shared, start, key.length as usize, rights) }
}

fn rights(params: &ucp_mem_map_params_t) -> Rights {
    let Some(prot) = field!(params.prot, UCP_MEM_MAP_PARAM_FIELD_PROT) else {
        return Rights::all();
    };
    let mut rights = Rights::empty();
    rights.set(Rights::READ, prot & UCP_MEM_MAP_PROT_REMOTE_READ != 0);
    rights.set(Rights::WRITE, prot & UCP_MEM_MAP_PROT_REMOTE_WRITE != 0);
    rights
}

unsafe fn map(api: ApiFn, context: &Context, params: &ucp_mem_map_params_t) -> Result<Region> {
    if let Some(exported) =
        field!(params.exported_memh_buffer, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER)
    {
        // SAFETY: it is the C caller's argument.
        return unsafe { import(api, context, exported) };
    }
    if let Some(kind) = field!(params.memory_type, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE) {
        api.require_host_memory(kind)?;
    }
    let length = field!(params.length, UCP_MEM_MAP_PARAM_FIELD_LENGTH)
        .ok_or_else(|| api.missing("UCP_MEM_MAP_PARAM_FIELD_LENGTH"))?;
    let address: *mut u8 =
        field!(params.address, UCP_MEM_MAP_PARAM_FIELD_ADDRESS).unwrap_or_default().cast();
    let flags = field!(params.flags, UCP_MEM_MAP_PARAM_FIELD_FLAGS).unwrap_or(0);
    let has = |flag| flags & flag != 0;
    if has(UCP_MEM_MAP_FIXED) && !(has(UCP_MEM_MAP_ALLOCATE) && is_page_start(address)) {
        return Err(invalid!(
            api,
            "cannot place memory at {address:p}; UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and \
             the address of a page"
        ));
    }
    let region = if has(UCP_MEM_MAP_ALLOCATE) {
        let (populate, place) =
            (!has(UCP_MEM_MAP_NONBLOCK), has(UCP_MEM_MAP_FIXED).then_some(address));
        // SAFETY: with the flag for a place the C caller gives up the range, as with `mmap`.
        unsafe { memory::allocate(&context.shared, length, place, populate, rights(params)) }?
    } else if address.is_null() && length > 0 {
        return Err(invalid!(api, "the address is NULL; pass one, or set UCP_MEM_MAP_ALLOCATE"));
    } else if address.addr().checked_add(length).is_none() {
        return Err(invalid!(api, "{length} bytes do not fit at {address:p}; check the length"));
    } else {
        // SAFETY: the C caller keeps the memory until it unmaps it.
        unsafe { Region::register(&context.shared, address, length, rights(params)) }?
    };
    if has(UCP_MEM_MAP_LOCK) {
        region.lock_pages()?;
    }
    Ok(region)
}

/// Opens memory to peers, or allocates such memory. Peers on the same host reach allocated memory
/// fastest, since they can map it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_map(
    context: ucp_context_h,
    params: *const ucp_mem_map_params_t,
    memh_p: *mut ucp_mem_h,
) -> ucs_status_t {
    // SAFETY: each is null or valid, and the fields of `params` are as the header says.
    ApiFn("ucp_mem_map").status(|api| unsafe {
        let (owner, params) = (api.object(context)?, api.input(params, "params")?);
        let result = api.output(memh_p, "memh_p")?;
        *result = into_handle(heap::boxed(map(api, &owner, params)?)?);
        children::add(context, *result, Kind::Memory);
        Ok(())
    })
}

/// Closes memory to peers, whose keys stop working, and frees it if the library allocated it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_unmap(context: ucp_context_h, memh: ucp_mem_h) -> ucs_status_t {
    // SAFETY: both are null or live, and the caller gives up the memory handle.
    ApiFn("ucp_mem_unmap").status(|api| unsafe {
        api.object(context)?;
        children::remove(memh);
        api.take_boxed(memh).map(drop)
    })
}

/// Fills in the fields that `attr->field_mask` names. The address is the one that was mapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_query(memh: ucp_mem_h, attr: *mut ucp_mem_attr_t) -> ucs_status_t {
    ApiFn("ucp_mem_query").status(|api| {
        // SAFETY: both are null or valid.
        let (region, attr) = unsafe { (api.object(memh)?, api.output(attr, "attr")?) };
        if attr.field_mask & UCP_MEM_ATTR_FIELD_ADDRESS != 0 {
            attr.address = region.address().cast();
        }
        if attr.field_mask & UCP_MEM_ATTR_FIELD_LENGTH != 0 {
            attr.length = region.length();
        }
        if attr.field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE != 0 {
            attr.mem_type = UCS_MEMORY_TYPE_HOST;
        }
        Ok(())
    })
}

/// Says how a part of mapped memory is about to be used. All three fields are mandatory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_advise(
    context: ucp_context_h,
    memh: ucp_mem_h,
    params: *mut ucp_mem_advise_params_t,
) -> ucs_status_t {
    const ALL: u64 = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS
        | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH
        | UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
    ApiFn("ucp_mem_advise").status(|api| {
        // SAFETY: each is null or valid.
        let (_, region, params) =
            unsafe { (api.object(context)?, api.object(memh)?, api.input(params, "params")?) };
        if params.field_mask & ALL != ALL {
            return Err(api.missing("the bits for address, length and advice"));
        }
        let ucp_mem_advise_params_t { address, length, advice, .. } = *params;
        let offset = address.addr().wrapping_sub(region.address().addr());
        if region.length().checked_sub(offset).is_none_or(|room| length > room) {
            return Err(invalid!(
                api,
                "{length} bytes at {address:p} are outside the memory handle; pass a part of it"
            ));
        }
        match advice {
            UCP_MADV_NORMAL => {}
            UCP_MADV_WILLNEED => region.will_need(address.cast(), length),
            _ => {
                return Err(invalid!(api, "there is no advice {advice}; pass a ucp_mem_advice_t"));
            }
        }
        Ok(())
    })
}
