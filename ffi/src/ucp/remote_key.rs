//! Remote keys: packed by the owner of the memory, and unpacked by its peers.

use core::ffi::{c_int, c_void};

use ferrolane_core::Result;
use ferrolane_core::wire::{LONGEST_KEY, PackedKey};

use super::api_fn::{ApiFn, invalid};
use super::blob;
use super::handles::into_handle;
use super::lock::with_worker;
use crate::abi::*;
use crate::platform::{Key, heap};

/// # Safety
/// `packed` is null or a packed key.
pub(super) unsafe fn import(api: ApiFn, packed: *const c_void) -> Result<PackedKey> {
    if packed.is_null() {
        return Err(api.null("the packed key"));
    }
    // SAFETY: the pointer is the start of a packed key.
    unsafe { blob::import(packed.cast(), PackedKey::MAGIC, LONGEST_KEY) }
        .and_then(PackedKey::unpack)
        .map_err(|flaw| invalid!(api, "cannot use the remote key: {flaw}"))
}

unsafe fn pack(api: ApiFn, memh: ucp_mem_h, buffer: *mut *mut c_void, size: *mut usize) -> Result {
    // SAFETY: these are the C caller's arguments.
    let (region, buffer, size) = unsafe {
        let (region, buffer) = (api.object(memh)?, api.output(buffer, "the place for the buffer")?);
        (region, buffer, api.output(size, "the place for the size")?)
    };
    let packed = region.key().pack();
    (*buffer, *size) = (blob::export(&packed, LONGEST_KEY)?, packed.len());
    Ok(())
}

/// Packs the key to mapped memory, for peers' `ucp_ep_rkey_unpack`. Whoever has it may reach that
/// memory until it is unmapped. Free the buffer with `ucp_memh_buffer_release`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_memh_pack(
    memh: ucp_mem_h,
    params: *const ucp_memh_pack_params_t,
    buffer_p: *mut *mut c_void,
    buffer_size_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: each is null or valid.
    ApiFn("ucp_memh_pack").status(|api| unsafe {
        // A key serves as an exported handle too, so the flags make no difference.
        api.input(params, "params")?;
        pack(api, memh, buffer_p, buffer_size_p)
    })
}

/// The older form of `ucp_memh_pack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_pack(
    context: ucp_context_h,
    memh: ucp_mem_h,
    rkey_buffer_p: *mut *mut c_void,
    size_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: each is null or valid.
    ApiFn("ucp_rkey_pack").status(|api| unsafe {
        api.object(context)?;
        pack(api, memh, rkey_buffer_p, size_p)
    })
}

/// Frees a packed key. Copies of it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_memh_buffer_release(
    buffer: *mut c_void,
    _params: *const ucp_memh_buffer_release_params_t,
) {
    // SAFETY: it is null or came from `blob::export`, and the caller gives it up.
    unsafe { heap::free(buffer) };
}

/// The older form of `ucp_memh_buffer_release`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_buffer_release(rkey_buffer: *mut c_void) {
    // SAFETY: it is null or came from `blob::export`, and the caller gives it up.
    unsafe { heap::free(rkey_buffer) };
}

/// Makes a peer's packed key usable on an endpoint to that peer, until `ucp_rkey_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_rkey_unpack(
    ep: ucp_ep_h,
    rkey_buffer: *const c_void,
    rkey_p: *mut ucp_rkey_h,
) -> ucs_status_t {
    ApiFn("ucp_ep_rkey_unpack").status(|api| {
        // SAFETY: both are null or valid.
        let (endpoint, result) = unsafe { (api.object(ep)?, api.output(rkey_p, "rkey_p")?) };
        // SAFETY: it is null or a packed key.
        let packed = unsafe { import(api, rkey_buffer) }?;
        let worker = endpoint.worker();
        with_worker(&worker, || {
            *result = into_handle(heap::boxed(Key::open(&endpoint, packed))?);
            Ok(())
        })
    })
}

/// Frees a key, and with it the pointers from `ucp_rkey_ptr`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_destroy(rkey: ucp_rkey_h) {
    // SAFETY: it is null or live, and the caller gives it up.
    drop(unsafe { ApiFn("ucp_rkey_destroy").take_boxed(rkey) });
}

/// Gives a local pointer to a remote address. Memory that is not mapped into this process gives
/// `UCS_ERR_UNREACHABLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_ptr(
    rkey: ucp_rkey_h,
    raddr: u64,
    addr_p: *mut *mut c_void,
) -> ucs_status_t {
    ApiFn("ucp_rkey_ptr").status(|api| {
        // SAFETY: both are null or valid.
        let (key, result) = unsafe { (api.object(rkey)?, api.output(addr_p, "addr_p")?) };
        *result = match key.pointer(raddr) {
            Err(status @ UCS_ERR_INVALID_ADDR) => {
                let why = format_args!("the key does not cover {raddr:#x}; use one that does");
                return Err(api.refuse(status, why));
            }
            other => other?.cast(),
        };
        Ok(())
    })
}

/// Orders two keys, as `memcmp` does. They are equal only if they came from one memory handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_rkey_compare(
    worker: ucp_worker_h,
    rkey1: ucp_rkey_h,
    rkey2: ucp_rkey_h,
    params: *const ucp_rkey_compare_params_t,
    result: *mut c_int,
) -> ucs_status_t {
    // SAFETY: each is null or valid.
    ApiFn("ucp_rkey_compare").status(|api| unsafe {
        let (_, first, second) = (api.object(worker)?, api.object(rkey1)?, api.object(rkey2)?);
        if api.input(params, "params")?.field_mask != 0 {
            return Err(invalid!(api, "params has no fields; set its mask to 0"));
        }
        *api.output(result, "result")? = first.packed.cmp(&second.packed) as c_int;
        Ok(())
    })
}
