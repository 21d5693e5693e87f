//! The operations of one worker that are in flight, and the callbacks that end them.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use anyhow::{Error, Result, anyhow};
use ferrolane_core::Status;
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Api, immediate, request_param};

use crate::payload::{self, Shape};

/// Memory as UCP's calls take it.
pub struct View {
    pub start: *mut c_void,
    pub count: usize,
    _list: Vec<ucp_dt_iov_t>,
}

impl View {
    pub fn new(memory: *mut u8, shape: &Shape) -> View {
        let entry = |range: &std::ops::Range<usize>| ucp_dt_iov_t {
            buffer: memory.wrapping_add(range.start).cast(),
            length: range.len(),
        };
        let mut list: Vec<_> = shape.entries.iter().map(entry).collect();
        let (start, count) = match shape.is_list {
            true => (list.as_mut_ptr().cast(), list.len()),
            false => (list[0].buffer, list[0].length),
        };
        View { start, count, _list: list }
    }
}

/// The operations in one direction.
pub struct Flow {
    api: &'static Api,
    pub started: Cell<u64>,
    pub ended: Cell<u64>,
    failure: RefCell<Option<Error>>,
    pub shape: Shape,
    /// The memory that all operations share, unless they are checked.
    pub view: View,
    pub param: ucp_request_param_t,
}

/// What is done with a checked operation's own memory.
#[derive(Clone, Copy)]
pub enum Contents {
    Outgoing(u64),
    Incoming(u64),
}

struct CheckedOp {
    flow: *const Flow,
    contents: Contents,
    memory: Vec<u8>,
    view: View,
}

impl Flow {
    /// It is boxed because its requests point at it.
    pub fn new(api: &'static Api, memory: *mut u8, shape: Shape) -> Box<Flow> {
        let mut param = request_param();
        param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        if shape.is_list {
            param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            param.datatype = UCP_DATATYPE_IOV;
        }
        let (view, (started, ended, failure)) = (View::new(memory, &shape), Default::default());
        Box::new(Flow { api, started, ended, failure, shape, view, param })
    }

    /// Picks the callback. It comes after all other changes, since it notes the flow's address.
    pub fn seal(&mut self, is_receive: bool, is_checked: bool) {
        // All kinds of receive pass one more register before the user's data.
        self.param.cb = match (is_receive, is_checked) {
            (false, false) => ucp_request_callback_t { send: Some(on_end::<false>) },
            (false, true) => ucp_request_callback_t { send: Some(on_end::<true>) },
            (true, false) => ucp_request_callback_t { recv_stream: Some(on_arrival::<false>) },
            (true, true) => ucp_request_callback_t { recv_stream: Some(on_arrival::<true>) },
        };
        self.param.user_data = (&raw const *self).cast_mut().cast();
    }

    #[inline(always)]
    pub fn in_flight(&self) -> u64 {
        self.started.get() - self.ended.get()
    }

    #[inline(always)]
    pub fn health(&self) -> Result<()> {
        if self.failure.borrow().is_none() {
            Ok(())
        } else {
            self.failure.take().map_or(Ok(()), Err)
        }
    }

    #[cold]
    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    #[inline(always)]
    pub fn end(&self, status: Status) {
        self.ended.set(self.ended.get() + 1);
        if status != UCS_OK {
            self.fail_with(status);
        }
    }

    #[cold]
    fn fail_with(&self, status: Status) {
        self.fail(anyhow!("an operation failed: {status}"));
    }

    /// `call` starts one operation. With `contents`, it gets memory of its own.
    #[inline(always)]
    pub fn start(
        &self,
        contents: Option<Contents>,
        call: impl FnOnce(&View, &ucp_request_param_t) -> ucs_status_ptr_t,
    ) {
        self.started.set(self.started.get() + 1);
        match contents {
            Some(contents) => self.start_checked(contents, call),
            None => _ = immediate(call(&self.view, &self.param)).map(|status| self.end(status)),
        }
    }

    #[cold]
    fn start_checked(
        &self,
        contents: Contents,
        call: impl FnOnce(&View, &ucp_request_param_t) -> ucs_status_ptr_t,
    ) {
        let mut memory = vec![0; self.shape.extent()];
        if let Contents::Outgoing(number) = contents {
            self.shape.fill(&mut memory, number);
        }
        let view = View::new(memory.as_mut_ptr(), &self.shape);
        let lent = View { _list: Vec::new(), ..view };
        let checked = Box::into_raw(Box::new(CheckedOp { flow: self, contents, memory, view }));
        // SAFETY: the parameters are plain data.
        let param = ucp_request_param_t {
            user_data: checked.cast(),
            ..unsafe { std::ptr::read(&self.param) }
        };
        if let Some(status) = immediate(call(&lent, &param)) {
            // SAFETY: without a request there is no callback, so the operation is still ours.
            unsafe { open(checked, status) };
        }
    }

    /// Checks bytes that the library handed over in its own memory.
    pub fn verify(&self, bytes: &[u8], number: u64, offset: usize) {
        payload::verify(bytes, number, offset).unwrap_or_else(|error| self.fail(error));
    }
}

/// # Safety
/// The operation has ended, and its flow outlives `'a`.
unsafe fn open<'a>(checked: *mut CheckedOp, status: Status) -> &'a Flow {
    // SAFETY: `start` boxed the operation, and it has ended, so nothing else uses it.
    let CheckedOp { flow, contents, memory, view } = *unsafe { Box::from_raw(checked) };
    drop(view);
    // SAFETY: the flow outlives its operations.
    let flow = unsafe { &*flow };
    flow.end(status);
    if let Contents::Incoming(number) = contents {
        flow.shape.verify(&memory, number).unwrap_or_else(|error| flow.fail(error));
    }
    flow
}

unsafe extern "C" fn on_end<const CHECKED: bool>(
    request: *mut c_void,
    status: Status,
    owner: *mut c_void,
) {
    // SAFETY: `start` passed a `CheckedOp` or a flow, flows outlive their worker, and the request is over.
    unsafe {
        let flow = if CHECKED { open(owner.cast(), status) } else { &*owner.cast::<Flow>() };
        if !CHECKED {
            flow.end(status);
        }
        (flow.api.ucp_request_free)(request);
    }
}

unsafe extern "C" fn on_arrival<const CHECKED: bool>(
    request: *mut c_void,
    status: Status,
    _length_or_info: usize,
    owner: *mut c_void,
) {
    // SAFETY: as for `on_end`.
    unsafe { on_end::<CHECKED>(request, status, owner) }
}
