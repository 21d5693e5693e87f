//! Atomic operations on a peer's memory.

use core::ffi::{c_uint, c_void};
use core::ptr::{NonNull, null_mut};

use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::{Buffer, Result, Started, Status};

use super::api_fn::{ApiFn, invalid};
use super::completion::{self, pointer, wait};
use super::datatype::{BYTES, element};
use super::handles::peek;
use super::lock::{needs_lock, with_worker};
use super::request_params::RequestParams;
use super::rma::Remote;
use crate::abi::*;
use crate::platform::Features;

#[derive(Clone, Copy)]
struct Operation {
    opcode: Opcode,
    width: usize,
    operand: u64,
    /// Null, or where the old value goes. It brings the new value of a compare-and-swap.
    reply: *mut c_void,
}

/// # Safety
/// Four bytes at `place` are readable, or eight if that is the `width`.
#[inline(always)]
unsafe fn load(place: *const c_void, width: usize) -> u64 {
    // SAFETY: that many bytes at `place` are readable, and the reads need no alignment.
    unsafe {
        match width {
            8 => place.cast::<u64>().read_unaligned(),
            _ => place.cast::<u32>().read_unaligned().into(),
        }
    }
}

#[inline(always)]
unsafe fn start(
    api: ApiFn,
    ep: ucp_ep_h,
    operation: Operation,
    remote: Remote,
    params: &RequestParams,
) -> Result<Started> {
    let Operation { opcode, width, operand, reply } = operation;
    let feature = match width {
        4 => Features::AMO32,
        8 => Features::AMO64,
        _ => return Err(bad_size(api, 1, width)),
    };
    // SAFETY: these are the C caller's arguments, and a reply buffer is as wide as the atomic.
    let ((endpoint, worker), key, replacement, reply) = unsafe {
        let replacement = match opcode {
            Opcode::CompareSwap if reply.is_null() => return Err(api.null("the reply buffer")),
            Opcode::CompareSwap => load(reply, width),
            _ => 0,
        };
        let reply = Buffer::contiguous(reply.cast(), if reply.is_null() { 0 } else { width });
        (api.endpoint_with(ep, feature)?, api.object(remote.rkey)?, replacement, reply)
    };
    let atomic = Atomic { opcode, wide: width == 8, operand, replacement };
    with_worker(
        &worker,
        #[inline(always)]
        || {
            Ok(atomic::start(
                endpoint,
                atomic,
                remote.address,
                key.latest(),
                reply,
                &params.options,
            ))
        },
    )
}

unsafe fn post(api: ApiFn, ep: ucp_ep_h, operation: Operation, remote: Remote) -> Status {
    // SAFETY: these are the C caller's arguments.
    completion::status(unsafe { start(api, ep, operation, remote, &RequestParams::DETACHED) })
}

/// `swap` is the new value of a compare-and-swap.
unsafe fn fetch_and_wait<T: Copy + Into<u64>>(
    api: ApiFn,
    ep: ucp_ep_h,
    (opcode, operand, swap): (Opcode, T, Option<T>),
    remote: Remote,
    result: *mut T,
) -> Result {
    let mut word = swap.unwrap_or(operand);
    let reply = (&raw mut word).cast();
    let operation = Operation { opcode, width: size_of::<T>(), operand: operand.into(), reply };
    // SAFETY: these are the C caller's arguments, and `word` outlasts the wait.
    unsafe {
        let worker = api.object(ep)?.worker();
        if result.is_null() {
            return Err(api.null("result"));
        }
        wait(worker, |params| start(api, ep, operation, remote, params))?;
        result.write(word);
    }
    Ok(())
}

#[cold]
#[inline(never)]
fn bad_size(api: ApiFn, count: usize, width: usize) -> Status {
    invalid!(
        api,
        "an atomic cannot have {count} contiguous elements of {width} bytes; use one of 4 or 8"
    )
}

#[cold]
#[inline(never)]
fn bad_opcode(api: ApiFn, opcode: c_uint) -> Status {
    invalid!(api, "there is no atomic operation {opcode}; pass a constant of the opcode's type")
}

/// Applies an atomic operation to one word of 4 or 8 bytes, as `param->datatype` says.
///
/// The operand in `buffer` is copied. With a `reply_buffer` the old value is fetched; without one,
/// only a flush tells that the operation has taken effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_op_nbx(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let remote = Remote { address: remote_addr, rkey };
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        match applied_at_once(ep, opcode, buffer, count, remote, param) {
            Some(()) => null_mut(),
            None => start_nbx(ep, opcode, buffer, count, remote_addr, rkey, param),
        }
    }
}

/// It refuses nothing: whatever it declines takes the slow path, where the checks are.
#[inline(always)]
unsafe fn applied_at_once(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: *const c_void,
    count: usize,
    remote: Remote,
    param: *const ucp_request_param_t,
) -> Option<()> {
    const RELEVANT: u32 =
        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    // SAFETY: these are the C caller's arguments, and a reply buffer is as wide as the atomic.
    unsafe {
        let param = param
            .as_ref()
            .filter(|param| param.op_attr_mask & RELEVANT == UCP_OP_ATTR_FIELD_DATATYPE)?;
        let (endpoint, key) = (peek(ep)?, peek(remote.rkey)?);
        let (wide, feature) = match element(param.datatype)? {
            8 => (true, Features::AMO64),
            4 => (false, Features::AMO32),
            _ => return None,
        };
        let worker = endpoint.worker();
        if count != 1
            || buffer.is_null()
            || !worker.platform.features.intersects(feature)
            || needs_lock(&worker)
        {
            return None;
        }
        let fetches = param.op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER != 0;
        let reply = NonNull::new(if fetches { param.reply_buffer } else { null_mut() });
        let (opcode, width) = (Opcode::from_number(opcode)?, if wide { 8 } else { 4 });
        let replacement =
            if opcode == Opcode::CompareSwap { load(reply?.as_ptr(), width) } else { 0 };
        let atomic = Atomic { opcode, wide, operand: load(buffer, width), replacement };
        match (atomic::try_apply(&endpoint, atomic, remote.address, &key)?, reply) {
            (old, Some(reply)) if wide => reply.cast::<u64>().write_unaligned(old),
            (old, Some(reply)) => reply.cast::<u32>().write_unaligned(old as u32),
            (_, None) => {}
        }
        Some(())
    }
}

#[inline(never)]
unsafe extern "C" fn start_nbx(
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: *const c_void,
    count: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let (api, remote) = (ApiFn("ucp_atomic_op_nbx"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract, with a callback for a send. Once
    // it was read, `param` is known not to be null.
    pointer(unsafe {
        RequestParams::read(api, param, completion::send).and_then(|params| {
            let opcode = Opcode::from_number(opcode).ok_or_else(|| bad_opcode(api, opcode))?;
            let width = element(params.datatype).unwrap_or(0);
            let operand = match (count, width) {
                (1, 4 | 8) if buffer.is_null() => return Err(api.null("the operand")),
                (1, 4 | 8) => load(buffer, width),
                _ => return Err(bad_size(api, count, width)),
            };
            let fetches = (*param).op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER != 0;
            let reply = if fetches { (*param).reply_buffer } else { null_mut() };
            start(api, ep, Operation { opcode, width, operand, reply }, remote, &params)
        })
    })
}

/// The older form of `ucp_atomic_op_nbx` without a reply buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_post(
    ep: ucp_ep_h,
    opcode: ucp_atomic_post_op_t,
    value: u64,
    op_size: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_post"), Remote { address: remote_addr, rkey });
    let opcode = match opcode {
        UCP_ATOMIC_POST_OP_ADD => Opcode::Add,
        UCP_ATOMIC_POST_OP_AND => Opcode::And,
        UCP_ATOMIC_POST_OP_OR => Opcode::Or,
        UCP_ATOMIC_POST_OP_XOR => Opcode::Xor,
        _ => return bad_opcode(api, opcode),
    };
    let operation = Operation { opcode, width: op_size, operand: value, reply: null_mut() };
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { post(api, ep, operation, remote) }
}

/// The older form of `ucp_atomic_op_nbx` with `result` as the reply buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fetch_nb(
    ep: ucp_ep_h,
    opcode: ucp_atomic_fetch_op_t,
    value: u64,
    result: *mut c_void,
    op_size: usize,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    let (api, remote) = (ApiFn("ucp_atomic_fetch_nb"), Remote { address: remote_addr, rkey });
    // Its operations are numbered like those of `ucp_atomic_op_t`.
    pointer(Opcode::from_number(opcode).ok_or_else(|| bad_opcode(api, opcode)).and_then(|opcode| {
        if result.is_null() {
            return Err(api.null("result"));
        }
        let operation = Operation { opcode, width: op_size, operand: value, reply: result };
        // SAFETY: the arguments are passed on under the same contract.
        unsafe { start(api, ep, operation, remote, &RequestParams::older_send(BYTES, 0, cb)) }
    }))
}

/// Adds to a word of 4 bytes. A flush tells that it has taken effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_add32(
    ep: ucp_ep_h,
    add: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_add32"), Remote { address: remote_addr, rkey });
    let operation =
        Operation { opcode: Opcode::Add, width: 4, operand: add.into(), reply: null_mut() };
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { post(api, ep, operation, remote) }
}

/// Adds to a word of 8 bytes. A flush tells that it has taken effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_add64(
    ep: ucp_ep_h,
    add: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_add64"), Remote { address: remote_addr, rkey });
    let operation = Operation { opcode: Opcode::Add, width: 8, operand: add, reply: null_mut() };
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { post(api, ep, operation, remote) }
}

/// Adds to a word of 4 bytes, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fadd32(
    ep: ucp_ep_h,
    add: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_fadd32"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::Add, add, None), remote, result) }.into()
}

/// Adds to a word of 8 bytes, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_fadd64(
    ep: ucp_ep_h,
    add: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_fadd64"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::Add, add, None), remote, result) }.into()
}

/// Replaces a word of 4 bytes, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_swap32(
    ep: ucp_ep_h,
    swap: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_swap32"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::Swap, swap, None), remote, result) }.into()
}

/// Replaces a word of 8 bytes, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_swap64(
    ep: ucp_ep_h,
    swap: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_swap64"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::Swap, swap, None), remote, result) }.into()
}

/// Replaces a word of 4 bytes if it equals `compare`, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_cswap32(
    ep: ucp_ep_h,
    compare: u32,
    swap: u32,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u32,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_cswap32"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::CompareSwap, compare, Some(swap)), remote, result) }
        .into()
}

/// Replaces a word of 8 bytes if it equals `compare`, and waits for its old value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_atomic_cswap64(
    ep: ucp_ep_h,
    compare: u64,
    swap: u64,
    remote_addr: u64,
    rkey: ucp_rkey_h,
    result: *mut u64,
) -> ucs_status_t {
    let (api, remote) = (ApiFn("ucp_atomic_cswap64"), Remote { address: remote_addr, rkey });
    // SAFETY: the arguments are passed on under the same contract.
    unsafe { fetch_and_wait(api, ep, (Opcode::CompareSwap, compare, Some(swap)), remote, result) }
        .into()
}
