//! Put and get.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::slice;

use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Buffer, Options, Ref, RemoteKey, Result, Started, rma};

use super::api_fn::ApiFn;
use super::completion::{self, pointer, wait};
use super::datatype::{BYTES, Data, Direction};
use super::handles::peek;
use super::lock::with_worker;
use super::request_params::RequestParams;
use super::{fast_path, scatter_gather};
use crate::abi::*;
use crate::platform::{Endpoint, Features};

/// The peer's side of a transfer.
#[derive(Clone, Copy)]
pub(super) struct Remote {
    pub address: u64,
    pub rkey: ucp_rkey_h,
}

#[inline(always)]
pub(super) fn start(
    direction: Direction,
    endpoint: Ref<Endpoint>,
    buffer: Buffer,
    address: u64,
    key: &RemoteKey,
    options: &Options,
) -> Started {
    match direction {
        Direction::Out => rma::put(endpoint, buffer, address, key, options),
        Direction::In => rma::get(endpoint, buffer, address, key, options),
    }
}

#[inline(always)]
unsafe fn transfer(
    api: ApiFn,
    direction: Direction,
    ep: ucp_ep_h,
    data: Data,
    remote: Remote,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = api.endpoint_with(ep, Features::RMA)?;
        with_worker(
            &worker,
            #[inline(always)]
            || {
                let Some(key) = peek(remote.rkey) else {
                    return without_key(api, direction, endpoint, data.count, &params.options);
                };
                data.start(
                    api,
                    direction,
                    #[inline(always)]
                    move |buffer| {
                        start(
                            direction,
                            endpoint,
                            buffer,
                            remote.address,
                            key.latest(),
                            &params.options,
                        )
                    },
                )
            },
        )
    }
}

/// Programs have no key for an empty window, and still transfer nothing to it.
#[cold]
#[inline(never)]
fn without_key(
    api: ApiFn,
    direction: Direction,
    endpoint: Ref<Endpoint>,
    count: usize,
    options: &Options,
) -> Result<Started> {
    if count > 0 {
        return Err(api.null_handle::<ucp_rkey>());
    }
    Ok(start(direction, endpoint, Buffer::EMPTY, 0, &RemoteKey::new(PackedKey::default()), options))
}

#[inline(always)]
unsafe fn try_fast_path<const PUT: bool>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    address: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        if let Some(length) = fast_path::length(param, count).filter(|_| !buffer.is_null())
            && let (Some(endpoint), Some(key)) =
                (fast_path::endpoint(ep, Features::RMA), peek(rkey))
            && if PUT {
                rma::try_put(&endpoint, slice::from_raw_parts(buffer.cast(), length), address, &key)
            } else {
                let buffer = Buffer::contiguous(buffer.cast_mut().cast(), length);
                rma::try_get(&endpoint, buffer, address, &key)
            }
        {
            return null_mut();
        }
        slow_path::<PUT>(ep, buffer, count, address, rkey, param)
    }
}

#[inline(never)]
unsafe extern "C" fn slow_path<const PUT: bool>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    address: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let (api, direction) = if PUT {
        (ApiFn("ucp_put_nbx"), Direction::Out)
    } else {
        (ApiFn("ucp_get_nbx"), Direction::In)
    };
    let remote = Remote { address, rkey };
    // SAFETY: these are the C caller's arguments.
    pointer(unsafe { transfer_nbx(api, direction, ep, (buffer, count), remote, param) })
}

#[inline(always)]
unsafe fn transfer_nbx(
    api: ApiFn,
    direction: Direction,
    ep: ucp_ep_h,
    (buffer, count): (*const c_void, usize),
    remote: Remote,
    param: *const ucp_request_param_t,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments, with a callback for a send. Once it was read,
    // `param` is known not to be null.
    unsafe {
        let params = RequestParams::read(api, param, completion::send)?;
        if params.datatype == UCP_DATATYPE_SGL
            || (*param).op_attr_mask & UCP_OP_ATTR_FIELD_REMOTE_DATATYPE != 0
        {
            let data = params.data(buffer, count);
            return scatter_gather::transfer(api, direction, ep, data, &*param, &params.options);
        }
        transfer(api, direction, ep, params.data(buffer, count), remote, &params)
    }
}

unsafe fn transfer_and_wait(
    api: ApiFn,
    direction: Direction,
    ep: ucp_ep_h,
    (buffer, length): (*const c_void, usize),
    remote: Remote,
) -> Result {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        wait(api.object(ep)?.worker(), |params| {
            transfer(api, direction, ep, params.data(buffer, length), remote, params)
        })
    }
}

/// Writes to a peer's memory. Completion frees the buffer; a flush tells that the data has arrived.
///
/// With `ucp_dt_make_sgl()` on both sides, `param->remote` replaces `remote_addr` and `rkey`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { try_fast_path::<true>(ep, buffer, count, remote_addr, rkey, param) }
}

/// Reads from a peer's memory. It takes the same datatypes as `ucp_put_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nbx(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { try_fast_path::<false>(ep, buffer, count, remote_addr, rkey, param) }
}

/// The older form of `ucp_put_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let (api, remote) = (ApiFn("ucp_put_nb"), Remote { address: remote_addr, rkey });
    let params = RequestParams::older_send(BYTES, 0, cb);
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe {
        transfer(api, Direction::Out, ep, params.data(buffer, length), remote, &params)
    })
}

/// The older form of `ucp_get_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nb(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let (api, remote) = (ApiFn("ucp_get_nb"), Remote { address: remote_addr, rkey });
    let params = RequestParams::older_send(BYTES, 0, cb);
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe {
        transfer(api, Direction::In, ep, params.data(buffer, length), remote, &params)
    })
}

/// A put without a request. After `UCS_INPROGRESS`, the buffer is in use until a flush completes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put_nbi(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_put_nbi"), Remote { address: remote_addr, rkey });
    let params = &RequestParams::DETACHED;
    // SAFETY: the arguments are passed on under the same contract.
    completion::status(unsafe {
        transfer(api, Direction::Out, ep, params.data(buffer, length), remote, params)
    })
}

/// A get without a request. After `UCS_INPROGRESS`, the data is there once a flush completes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get_nbi(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_get_nbi"), Remote { address: remote_addr, rkey });
    let params = &RequestParams::DETACHED;
    // SAFETY: the arguments are passed on under the same contract.
    completion::status(unsafe {
        transfer(api, Direction::In, ep, params.data(buffer, length), remote, params)
    })
}

/// A put that makes progress until the buffer is free again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_put(
    ep: ucp_ep_h,
    buffer: *const c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_put"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { transfer_and_wait(api, Direction::Out, ep, (buffer, length), remote) }.into()
}

/// A get that makes progress until the data is there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_get(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    length: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_get"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { transfer_and_wait(api, Direction::In, ep, (buffer, length), remote) }.into()
}
