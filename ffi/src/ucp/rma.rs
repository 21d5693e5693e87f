//! Put and get.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::slice;

use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Buffer, Options, Ref, RemoteKey, Result, Started, rma};

use super::call::Call;
use super::completion::{self, pointer, wait};
use super::datatype::{BYTES, Data, Direction};
use super::handles::peek;
use super::lock::with_worker;
use super::terms::Terms;
use super::{scatter_gather, shortcut};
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
    call: Call,
    direction: Direction,
    ep: ucp_ep_h,
    data: Data,
    remote: Remote,
    terms: &Terms,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let (endpoint, worker) = call.endpoint_with(ep, Features::RMA)?;
        with_worker(
            &worker,
            #[inline(always)]
            || {
                let Some(key) = peek(remote.rkey) else {
                    return without_key(call, direction, endpoint, data.count, &terms.options);
                };
                data.start(
                    call,
                    direction,
                    #[inline(always)]
                    move |buffer| {
                        start(
                            direction,
                            endpoint,
                            buffer,
                            remote.address,
                            key.latest(),
                            &terms.options,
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
    call: Call,
    direction: Direction,
    endpoint: Ref<Endpoint>,
    count: usize,
    options: &Options,
) -> Result<Started> {
    if count > 0 {
        return Err(call.null_handle::<ucp_rkey>());
    }
    Ok(start(direction, endpoint, Buffer::EMPTY, 0, &RemoteKey::new(PackedKey::default()), options))
}

#[inline(always)]
unsafe fn shortest_way<const PUT: bool>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    address: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        if let Some(length) = shortcut::length(param, count).filter(|_| !buffer.is_null())
            && let (Some(endpoint), Some(key)) = (shortcut::endpoint(ep, Features::RMA), peek(rkey))
            && if PUT {
                rma::try_put(&endpoint, slice::from_raw_parts(buffer.cast(), length), address, &key)
            } else {
                let buffer = Buffer::contiguous(buffer.cast_mut().cast(), length);
                rma::try_get(&endpoint, buffer, address, &key)
            }
        {
            return null_mut();
        }
        full_way::<PUT>(ep, buffer, count, address, rkey, param)
    }
}

#[inline(never)]
unsafe extern "C" fn full_way<const PUT: bool>(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    address: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let (call, direction) = if PUT {
        (Call("ucp_put_nbx"), Direction::Out)
    } else {
        (Call("ucp_get_nbx"), Direction::In)
    };
    let remote = Remote { address, rkey };
    // SAFETY: these are the C caller's arguments.
    pointer(unsafe { transfer_nbx(call, direction, ep, (buffer, count), remote, param) })
}

#[inline(always)]
unsafe fn transfer_nbx(
    call: Call,
    direction: Direction,
    ep: ucp_ep_h,
    (buffer, count): (*const c_void, usize),
    remote: Remote,
    param: *const ucp_request_param_t,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments, with a callback for a send. Once it was read,
    // `param` is known not to be null.
    unsafe {
        let terms = Terms::read(call, param, completion::send)?;
        if terms.datatype == UCP_DATATYPE_SGL
            || (*param).op_attr_mask & UCP_OP_ATTR_FIELD_REMOTE_DATATYPE != 0
        {
            let data = terms.data(buffer, count);
            return scatter_gather::transfer(call, direction, ep, data, &*param, &terms.options);
        }
        transfer(call, direction, ep, terms.data(buffer, count), remote, &terms)
    }
}

unsafe fn transfer_and_wait(
    call: Call,
    direction: Direction,
    ep: ucp_ep_h,
    (buffer, length): (*const c_void, usize),
    remote: Remote,
) -> Result {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        wait(call.object(ep)?.worker(), |terms| {
            transfer(call, direction, ep, terms.data(buffer, length), remote, terms)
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
    unsafe { shortest_way::<true>(ep, buffer, count, remote_addr, rkey, param) }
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
    unsafe { shortest_way::<false>(ep, buffer, count, remote_addr, rkey, param) }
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
    let (call, remote) = (Call("ucp_put_nb"), Remote { address: remote_addr, rkey });
    let terms = Terms::older_send(BYTES, 0, cb);
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe {
        transfer(call, Direction::Out, ep, terms.data(buffer, length), remote, &terms)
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
    let (call, remote) = (Call("ucp_get_nb"), Remote { address: remote_addr, rkey });
    let terms = Terms::older_send(BYTES, 0, cb);
    // SAFETY: the arguments are passed on under the same contract.
    pointer(unsafe {
        transfer(call, Direction::In, ep, terms.data(buffer, length), remote, &terms)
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
    let (call, remote) = (Call("ucp_put_nbi"), Remote { address: remote_addr, rkey });
    let terms = &Terms::DETACHED;
    // SAFETY: the arguments are passed on under the same contract.
    completion::status(unsafe {
        transfer(call, Direction::Out, ep, terms.data(buffer, length), remote, terms)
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
    let (call, remote) = (Call("ucp_get_nbi"), Remote { address: remote_addr, rkey });
    let terms = &Terms::DETACHED;
    // SAFETY: the arguments are passed on under the same contract.
    completion::status(unsafe {
        transfer(call, Direction::In, ep, terms.data(buffer, length), remote, terms)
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
    let (call, remote) = (Call("ucp_put"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { transfer_and_wait(call, Direction::Out, ep, (buffer, length), remote) }.into()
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
    let (call, remote) = (Call("ucp_get"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { transfer_and_wait(call, Direction::In, ep, (buffer, length), remote) }.into()
}
