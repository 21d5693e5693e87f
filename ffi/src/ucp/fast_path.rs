//! The test for a send that needs no lock, no request and no conversion.
//!
//! It refuses nothing: whatever fails it takes the slow path, where the checks are.

use core::ffi::c_void;
use core::slice;

use ferrolane_core::Ref;

use super::api_fn::is_host_memory;
use super::datatype::contiguous_length;
use super::handles::peek;
use super::lock::needs_lock;
use crate::abi::*;
use crate::platform::{Endpoint, Features};

/// Up to this length, a frame fits a cache line. The fast path then needs no call and no saved
/// register, so it is compiled twice: inline for these lengths, and out of line for longer ones.
const TINY: usize = 40;

/// The fields that matter only to an operation that has to wait.
pub(super) const CALLBACK: u32 = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;

/// The length in bytes, if the parameters allow the fast path.
///
/// # Safety
/// `param` is null or readable.
#[inline(always)]
pub(super) unsafe fn length(param: *const ucp_request_param_t, count: usize) -> Option<usize> {
    const RELEVANT: u32 = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMORY_TYPE | NEVER;
    const NEVER: u32 = UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE;
    // SAFETY: `param` is null or readable.
    let param = unsafe { param.as_ref() }?;
    let has = |bits| param.op_attr_mask & bits != 0;
    if !has(RELEVANT) {
        return Some(count);
    }
    if has(NEVER) || has(UCP_OP_ATTR_FIELD_MEMORY_TYPE) && !is_host_memory(param.memory_type) {
        return None;
    }
    if has(UCP_OP_ATTR_FIELD_DATATYPE) {
        contiguous_length(param.datatype, count)
    } else {
        Some(count)
    }
}

/// `length`, if that is tiny.
///
/// # Safety
/// As for `length`.
#[inline(always)]
pub(super) unsafe fn tiny_length(param: *const ucp_request_param_t, count: usize) -> Option<usize> {
    // SAFETY: `param` is null or readable.
    if count > TINY { None } else { unsafe { length(param, count) }.filter(|&it| it <= TINY) }
}

/// # Safety
/// `start` is null, or `length` bytes there are readable for `'a`.
#[inline(always)]
pub(super) unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    if start.is_null() {
        return (length == 0).then_some(&[]);
    }
    // SAFETY: `start` is not null, so `length` bytes there are readable.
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
    // SAFETY: `ep` is null or live, and `start` is null or has `length` readable bytes.
    unsafe { bytes(start, length?).and_then(|bytes| Some((endpoint(ep, feature)?, bytes))) }
}

/// # Safety
/// `ep` is null or live.
#[inline(always)]
pub(super) unsafe fn endpoint(ep: ucp_ep_h, feature: Features) -> Option<Ref<Endpoint>> {
    // SAFETY: `ep` is null or live.
    let endpoint = unsafe { peek(ep) }?;
    let worker = endpoint.worker();
    (worker.platform.features.intersects(feature) && !needs_lock(&worker)).then_some(endpoint)
}
