//! Where messages arrive, and the handler that takes active ones there.
#![allow(unsafe_code)]

use std::ffi::c_void;

use anyhow::{Result, anyhow};
use ferrolane_core::Status;
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Api, require};

use super::flow::{Contents, Flow};

pub const AM_ID: u32 = 0;

pub struct Receiver {
    pub api: &'static Api,
    pub worker: ucp_worker_h,
    pub flow: Box<Flow>,
    pub memory: *mut u8,
    pub length: usize,
    pub check: bool,
    pub copy: bool,
}

impl Receiver {
    /// The receiver must stay in place for as long as its worker.
    pub fn install(&self) -> Result<()> {
        let handler = ucp_am_handler_param_t {
            field_mask: UCP_AM_HANDLER_PARAM_FIELD_ID
                | UCP_AM_HANDLER_PARAM_FIELD_CB
                | UCP_AM_HANDLER_PARAM_FIELD_ARG,
            id: AM_ID,
            flags: 0,
            cb: Some(on_message),
            arg: (&raw const *self).cast_mut().cast(),
        };
        // SAFETY: the worker is live.
        require(
            unsafe { (self.api.ucp_worker_set_am_recv_handler)(self.worker, &handler) },
            "set a handler",
        )
    }
}

unsafe extern "C" fn on_message(
    receiver: *mut c_void,
    _header: *const c_void,
    _header_length: usize,
    data: *mut c_void,
    length: usize,
    param: *const ucp_am_recv_param_t,
) -> Status {
    // SAFETY: `install` passed the receiver, and the library passes live parameters.
    let (receiver, attributes) = unsafe { (&*receiver.cast::<Receiver>(), (*param).recv_attr) };
    let (flow, number) = (&receiver.flow, receiver.flow.started.get());
    if length != receiver.length {
        flow.fail(anyhow!("bad data in message {number}: it has {length} bytes"));
    } else if attributes & UCP_AM_RECV_ATTR_FLAG_RNDV != 0 {
        // SAFETY: the descriptor is this message's, and the view lasts until the receive has ended.
        flow.start(receiver.check.then_some(Contents::Incoming(number)), |view, param| unsafe {
            (receiver.api.ucp_am_recv_data_nbx)(
                receiver.worker,
                data,
                view.start,
                view.count,
                param,
            )
        });
        return UCS_OK;
    } else if length > 0 && receiver.check {
        // SAFETY: the data has that length during the call.
        flow.verify(unsafe { std::slice::from_raw_parts(data.cast(), length) }, number, 0);
    } else if length > 0 && receiver.copy {
        // SAFETY: the data has that length, and the memory at least as much.
        unsafe { receiver.memory.copy_from_nonoverlapping(data.cast(), length) };
    }
    flow.started.set(number + 1);
    flow.end(UCS_OK);
    UCS_OK
}
