//! The parameters of an operation, from a `ucp_request_param_t` or the arguments of an older call.

use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};

use ferrolane_core::{Callback, Immediacy, Options, Result, Status};

use super::api_fn::{ApiFn, invalid};
use super::completion::Trampoline;
use super::datatype::{BYTES, Data};
use super::handles::Request;
use crate::abi::*;

#[derive(Clone, Copy)]
pub(super) struct RequestParams {
    pub datatype: ucp_datatype_t,
    pub flags: u32,
    pub options: Options,
}

impl RequestParams {
    /// For an operation that only a flush waits for.
    pub const DETACHED: RequestParams =
        RequestParams { datatype: BYTES, flags: 0, options: Options::DETACHED };

    #[inline(always)]
    pub fn of(datatype: ucp_datatype_t, flags: u32) -> RequestParams {
        RequestParams { datatype, flags, options: Options::default() }
    }

    /// # Safety
    /// `param` is null or readable, and `trampoline` fits the callback in it.
    #[inline(always)]
    pub unsafe fn read(
        api: ApiFn,
        param: *const ucp_request_param_t,
        trampoline: Trampoline,
    ) -> Result<RequestParams> {
        const UNUSUAL: u32 = UCP_OP_ATTR_FIELD_REQUEST
            | UCP_OP_ATTR_FIELD_MEMORY_TYPE
            | UCP_OP_ATTR_FLAG_NO_IMM_CMPL
            | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
        // SAFETY: `param` is null or readable.
        let param = unsafe { api.input(param, "param") }?;
        let has = |bits| param.op_attr_mask & bits != 0;
        let mut params = RequestParams::of(
            if has(UCP_OP_ATTR_FIELD_DATATYPE) { param.datatype } else { BYTES },
            if has(UCP_OP_ATTR_FIELD_FLAGS) { param.flags } else { 0 },
        );
        params.options.is_blocking =
            cfg!(not(target_os = "none")) && has(UCP_OP_ATTR_FLAG_FAST_CMPL);
        // SAFETY: the trampoline is the one for the callback of this C function.
        params = unsafe { params.with_callback_of(param, trampoline) };
        if !has(UNUSUAL) {
            return Ok(params);
        }
        if has(UCP_OP_ATTR_FIELD_MEMORY_TYPE) {
            api.require_host_memory(param.memory_type)?;
        }
        if has(UCP_OP_ATTR_FIELD_REQUEST) {
            // SAFETY: the header asks for room before this address.
            params = unsafe { params.stored_before(api, param.request) }?;
        }
        params.options.immediacy =
            match (has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL), has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
                (false, false) => Immediacy::Allowed,
                (true, false) => Immediacy::Never,
                (false, true) => Immediacy::Required,
                (true, true) => return Err(contradiction(api)),
            };
        Ok(params)
    }

    /// # Safety
    /// `trampoline` fits the callback in `param`.
    #[inline(always)]
    pub unsafe fn with_callback_of(
        self,
        param: &ucp_request_param_t,
        trampoline: Trampoline,
    ) -> RequestParams {
        let has = |bits| param.op_attr_mask & bits != 0;
        if !has(UCP_OP_ATTR_FIELD_CALLBACK) {
            return self;
        }
        let user_data = if has(UCP_OP_ATTR_FIELD_USER_DATA) { param.user_data } else { null_mut() };
        // SAFETY: every member of the union is a function pointer, and the trampoline fits it.
        unsafe { self.calling(trampoline, param.cb.send.map(|f| f as _), user_data) }
    }

    /// # Safety
    /// `trampoline` fits the function at `target`.
    #[inline(always)]
    pub unsafe fn calling(
        mut self,
        trampoline: Trampoline,
        target: Option<*const c_void>,
        user_data: *mut c_void,
    ) -> RequestParams {
        if let Some(target) = target {
            // SAFETY: the trampoline is made for the type of `target`.
            unsafe { self.options.set_callback(Callback { run: trampoline, target, user_data }) };
        }
        self
    }

    /// The parameters of an older call that takes a `ucp_send_callback_t`.
    #[inline(always)]
    pub fn older_send(
        datatype: ucp_datatype_t,
        flags: u32,
        cb: ucp_send_callback_t,
    ) -> RequestParams {
        let trampoline = super::completion::older_send;
        // SAFETY: that is the trampoline for this type of callback.
        unsafe {
            RequestParams::of(datatype, flags).calling(trampoline, cb.map(|f| f as _), null_mut())
        }
    }

    /// # Safety
    /// `handle` is null, or has room for a request before it until the operation has ended.
    #[inline(always)]
    pub unsafe fn stored_before(
        mut self,
        api: ApiFn,
        handle: *mut c_void,
    ) -> Result<RequestParams> {
        let usable = NonNull::new(handle).filter(|handle| handle.cast::<Request>().is_aligned());
        // SAFETY: the handle is aligned, and the program keeps room for a request before it.
        unsafe { self.options.set_storage(usable.ok_or_else(|| misplaced(api, handle))?) };
        Ok(self)
    }

    #[inline(always)]
    pub fn always_with_request(mut self) -> RequestParams {
        self.options.immediacy = Immediacy::Never;
        self
    }

    #[inline(always)]
    pub fn data(&self, start: *const c_void, count: usize) -> Data {
        Data { start: start.cast_mut(), count, datatype: self.datatype }
    }
}

#[cold]
#[inline(never)]
fn contradiction(api: ApiFn) -> Status {
    invalid!(api, "NO_IMM_CMPL and FORCE_IMM_CMPL exclude each other; set at most one")
}

#[cold]
#[inline(never)]
fn misplaced(api: ApiFn, handle: *mut c_void) -> Status {
    invalid!(
        api,
        "the caller's request at {handle:p} is NULL or misaligned; pass the end of request_size \
         bytes, at a multiple of {}",
        align_of::<Request>()
    )
}
