//! Active messages and their handlers.

use core::ffi::{c_uint, c_void};
use core::mem::transmute;
use core::ptr::{null, null_mut};

use ferrolane_core::am::{self, DataOwnership, Delivery, Handler, Outgoing};
use ferrolane_core::{Result, Started, Status};

use super::api_fn::{ApiFn, field, invalid};
use super::completion::{self, pointer, received};
use super::datatype::{Data, Direction, contiguous_length};
use super::fast_path;
use super::handles::handle_of;
use super::lock::with_worker;
use super::request_params::RequestParams;
use crate::abi::*;
use crate::platform::{Features, Host, MAX_AM_HEADER, Worker};

const PROTOCOLS: u32 = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV;

unsafe fn deliver(handler: &Handler<Host>, delivery: &Delivery<'_, Host>) -> Status {
    let ownership = match delivery.ownership {
        DataOwnership::Borrowed => 0,
        DataOwnership::Keepable => UCP_AM_RECV_ATTR_FLAG_DATA,
        DataOwnership::Remote => UCP_AM_RECV_ATTR_FLAG_RNDV,
    };
    let param = ucp_am_recv_param_t {
        recv_attr: ownership | delivery.reply.map_or(0, |_| UCP_AM_RECV_ATTR_FIELD_REPLY_EP),
        reply_ep: delivery.reply.map_or(null_mut(), handle_of),
    };
    let Delivery { header, data, length, .. } = *delivery;
    let start = if header.is_empty() { null() } else { header.as_ptr().cast() };
    // SAFETY: `ucp_worker_set_am_recv_handler` stored a function of this type.
    unsafe {
        let target = transmute::<*const c_void, ucp_am_recv_callback_t>(handler.target);
        let data = data.as_ptr().cast();
        target.unwrap_unchecked()(handler.argument, start, header.len(), data, length, &param)
    }
}

unsafe fn deliver_older(handler: &Handler<Host>, delivery: &Delivery<'_, Host>) -> Status {
    let flags =
        if delivery.ownership == DataOwnership::Keepable { UCP_CB_PARAM_FLAG_DATA } else { 0 };
    let (data, reply) =
        (delivery.data.as_ptr().cast(), delivery.reply.map_or(null_mut(), handle_of));
    // SAFETY: `ucp_worker_set_am_handler` stored a function of this type.
    unsafe {
        let target = transmute::<*const c_void, ucp_am_callback_t>(handler.target);
        target.unwrap_unchecked()(handler.argument, data, delivery.length, reply, flags)
    }
}

unsafe fn set_handler(worker: &Worker, id: u16, handler: Option<Handler<Host>>) -> Result {
    with_worker(worker, || {
        // SAFETY: the C caller keeps a handler usable while it is set.
        unsafe { am::set_handler(worker, id, handler) }
    })
}

fn short_id(api: ApiFn, id: c_uint) -> Result<u16> {
    id.try_into().map_err(|_| invalid!(api, "the id {id} is too large; use one up to {}", u16::MAX))
}

#[inline(always)]
fn outgoing(id: u16, header: &[u8], flags: u32) -> Outgoing<'_> {
    Outgoing {
        id,
        header,
        wants_reply: flags & UCP_AM_SEND_FLAG_REPLY != 0,
        protocol: match flags & PROTOCOLS {
            0 => am::Protocol::Auto,
            UCP_AM_SEND_FLAG_EAGER => am::Protocol::Eager,
            _ => am::Protocol::Rndv,
        },
        copy_header: flags & UCP_AM_SEND_FLAG_COPY_HEADER != 0,
    }
}

#[inline(never)]
unsafe fn send(
    api: ApiFn,
    ep: ucp_ep_h,
    message: &Outgoing<'_>,
    data: Data,
    params: &RequestParams,
) -> Result<Started> {
    // SAFETY: these are the C caller's arguments, and it keeps a header that is not copied.
    unsafe {
        let (endpoint, worker) = api.endpoint_with(ep, Features::AM)?;
        with_worker(&worker, || {
            data.start(api, Direction::Out, move |buffer| {
                am::send(endpoint, message, buffer, &params.options)
            })
        })
    }
}

#[inline(never)]
unsafe fn send_nbx(
    ep: ucp_ep_h,
    id: c_uint,
    (header, header_length): (*const c_void, usize),
    (buffer, count): (*const c_void, usize),
    param: *const ucp_request_param_t,
) -> Result<Started> {
    let api = ApiFn("ucp_am_send_nbx");
    // SAFETY: this is the C caller's argument, with a callback for a send.
    let params = unsafe { RequestParams::read(api, param, completion::send) }?;
    if header_length > MAX_AM_HEADER {
        return Err(invalid!(
            api,
            "the header has {header_length} bytes and the limit is {MAX_AM_HEADER}; \
             move the rest into the payload"
        ));
    }
    if params.flags & PROTOCOLS == PROTOCOLS {
        return Err(invalid!(api, "the flags EAGER and RNDV exclude each other; set at most one"));
    }
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let header = api.array(header.cast(), header_length, "the header")?;
        let message = outgoing(short_id(api, id)?, header, params.flags);
        send(api, ep, &message, params.data(buffer, count), &params)
    }
}

/// Sets or removes the handler for an id. It runs inside `ucp_worker_progress`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_set_am_recv_handler(
    worker: ucp_worker_h,
    param: *const ucp_am_handler_param_t,
) -> ucs_status_t {
    ApiFn("ucp_worker_set_am_recv_handler").status(|api| {
        // SAFETY: both are null or valid.
        let (worker, param) =
            unsafe { (api.worker_with(worker, Features::AM)?, api.input(param, "param")?) };
        let id = field!(param.id, UCP_AM_HANDLER_PARAM_FIELD_ID)
            .ok_or_else(|| api.missing("UCP_AM_HANDLER_PARAM_FIELD_ID"))?;
        let target = field!(param.cb, UCP_AM_HANDLER_PARAM_FIELD_CB)
            .ok_or_else(|| api.missing("UCP_AM_HANDLER_PARAM_FIELD_CB"))?;
        let flags = field!(param.flags, UCP_AM_HANDLER_PARAM_FIELD_FLAGS).unwrap_or(0);
        let handler = target.map(|target| Handler {
            run: deliver,
            target: target as _,
            argument: field!(param.arg, UCP_AM_HANDLER_PARAM_FIELD_ARG).unwrap_or_default(),
            keeps_data: flags & UCP_AM_FLAG_PERSISTENT_DATA != 0,
            takes_rndv: true,
        });
        // SAFETY: `deliver` fits the target.
        unsafe { set_handler(&worker, short_id(api, id)?, handler) }
    })
}

/// The older form of `ucp_worker_set_am_recv_handler`, without headers and rendezvous.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_set_am_handler(
    worker: ucp_worker_h,
    id: u16,
    cb: ucp_am_callback_t,
    arg: *mut c_void,
    flags: u32,
) -> ucs_status_t {
    let handler = cb.map(|target| Handler {
        run: deliver_older,
        target: target as _,
        argument: arg,
        keeps_data: flags & UCP_AM_FLAG_PERSISTENT_DATA != 0,
        takes_rndv: false,
    });
    // SAFETY: the worker is null or live, and `deliver_older` fits the target.
    ApiFn("ucp_worker_set_am_handler").status(|api| unsafe {
        let worker = api.worker_with(worker, Features::AM)?;
        set_handler(&worker, id, handler)
    })
}

/// Has the peer run its handler for `id`. `param->flags` takes bits of `ucp_send_am_flags`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_send_nbx(
    ep: ucp_ep_h,
    id: c_uint,
    header: *const c_void,
    header_length: usize,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        let length = fast_path::tiny_length(param, count).filter(|_| header_length == 0);
        if sent_at_once(ep, id, (header, 0), (buffer, length), param) {
            return null_mut();
        }
        send_longer(ep, id, header, header_length, buffer, count, param)
    }
}

/// There is a `length` only if `param` is not null.
#[inline(always)]
unsafe fn sent_at_once(
    ep: ucp_ep_h,
    id: c_uint,
    (header, header_length): (*const c_void, usize),
    (buffer, length): (*const c_void, Option<usize>),
    param: *const ucp_request_param_t,
) -> bool {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        if let Some((endpoint, data)) = fast_path::open(ep, Features::AM, buffer, length)
            && header_length <= MAX_AM_HEADER
            && let (Ok(id), Some(header)) = (id.try_into(), fast_path::bytes(header, header_length))
        {
            let has_flags = (*param).op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS != 0;
            let message = outgoing(id, header, if has_flags { (*param).flags } else { 0 });
            return am::try_send(&endpoint, &message, data);
        }
        false
    }
}

#[inline(never)]
unsafe extern "C" fn send_longer(
    ep: ucp_ep_h,
    id: c_uint,
    header: *const c_void,
    header_length: usize,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: these are the C caller's arguments.
    unsafe {
        let length = fast_path::length(param, count);
        if sent_at_once(ep, id, (header, header_length), (buffer, length), param) {
            return null_mut();
        }
        pointer(send_nbx(ep, id, (header, header_length), (buffer, count), param))
    }
}

/// The older form of `ucp_am_send_nbx`: always eager, and without a header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_send_nb(
    ep: ucp_ep_h,
    id: u16,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_send_callback_t,
    flags: c_uint,
) -> ucs_status_ptr_t {
    let message = || outgoing(id, &[], flags & UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER);
    // SAFETY: the arguments are passed on under the same contract.
    unsafe {
        if let Some((endpoint, data)) =
            fast_path::open(ep, Features::AM, buffer, contiguous_length(datatype, count))
            && am::try_send(&endpoint, &message(), data)
        {
            return null_mut();
        }
        let params = RequestParams::older_send(datatype, 0, cb);
        pointer(send(ApiFn("ucp_am_send_nb"), ep, &message(), params.data(buffer, count), &params))
    }
}

/// Receives the data that a handler got with `UCP_AM_RECV_ATTR_FLAG_DATA` or `_RNDV`, and releases
/// `data_desc`. A rendezvous always gives a request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_recv_data_nbx(
    worker: ucp_worker_h,
    data_desc: *mut c_void,
    buffer: *mut c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    let api = ApiFn("ucp_am_recv_data_nbx");
    // SAFETY: the arguments are passed on under the same contract, with a callback for such data.
    // `param` is used again only after a receive has started, so it is not null then.
    unsafe {
        let started = RequestParams::read(api, param, completion::am_data).and_then(|params| {
            let worker = api.worker_with(worker, Features::AM)?;
            let message = api.kept_data(data_desc)?;
            with_worker(&worker, || {
                let buffer = params.data(buffer, count).buffer(api, Direction::In)?;
                Ok(am::receive(&worker, message, buffer, &params.options))
            })
        });
        if let Some(report) = received(&started)
            && (*param).op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO != 0
            && let Some(length) = (*param).recv_info.length.as_mut()
        {
            *length = report.length;
        }
        pointer(started)
    }
}

/// Gives back data that a handler kept by returning `UCS_INPROGRESS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_am_data_release(worker: ucp_worker_h, data: *mut c_void) {
    ApiFn("ucp_am_data_release").or_default(|api| {
        // SAFETY: both are null or live.
        let (worker, message) = unsafe { (api.object(worker)?, api.kept_data(data)?) };
        with_worker(&worker, || {
            // SAFETY: the program gives up the data that its handler kept.
            unsafe { am::release(&worker, message) };
            Ok(())
        })
    })
}
