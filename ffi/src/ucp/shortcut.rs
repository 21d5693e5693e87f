//! The test for a send that needs no lock, no request and no conversion.
//!
//! It refuses nothing: whatever fails it takes the full way, where the checks are.

use core::ffi::c_void;
use core::slice;

use ferrolane_core::Ref;

use super::call::is_host_memory;
use super::datatype::contiguous_length;
use super::handles::peek;
use crate::abi::*;
use crate::platform::{Endpoint, Features};

/// The length in bytes, if the parameters allow the shortcut.
///
/// # Safety
/// `param` is null or readable.
#[inline(always)]
pub(super) unsafe fn length(param: *const ucp_request_param_t, count: usize) -> Option<usize> {
    const RELEVANT: u32 =
        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    // SAFETY: the caller's promise.
    let param = unsafe { param.as_ref() }?;
    let has = |bits| param.op_attr_mask & bits != 0;
    if !has(RELEVANT) {
        return Some(count);
    }
    if has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
        || has(UCP_OP_ATTR_FIELD_MEMORY_TYPE) && !is_host_memory(param.memory_type)
    {
        return None;
    }
    if has(UCP_OP_ATTR_FIELD_DATATYPE) {
        contiguous_length(param.datatype, count)
    } else {
        Some(count)
    }
}

/// # Safety
/// `start` is null, or `length` bytes there are readable for `'a`.
#[inline(always)]
pub(super) unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    if start.is_null() {
        return (length == 0).then_some(&[]);
    }
    // SAFETY: the caller's promise.
    Some(unsafe { slice::from_raw_parts(start.cast(), length) })
}

/// # Safety
/// `ep` is null or live, and `start` is as for `bytes`.
#[inline(always)]
pub(super) unsafe fn open<'a>(
    ep: ucp_ep_h,
    feature: Features,
    start: *const c_void,
    length: Option<usize>,
) -> Option<(Ref<Endpoint>, &'a [u8])> {
    // SAFETY: the caller's promise.
    let (endpoint, bytes) = unsafe { (peek(ep)?, bytes(start, length?)?) };
    let host = &endpoint.worker().platform;
    (host.features.intersects(feature) && !host.lock.is_multi()).then_some((endpoint, bytes))
}
