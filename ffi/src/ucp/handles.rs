//! Handles into references, and back.
//!
//! Each unsafe function here needs a handle that is null, or live for as long as the result is used.

use core::ffi::c_void;
use core::ptr::NonNull;

use ferrolane_core::{Ref, Result, Status};

use super::api_fn::{ApiFn, invalid};
use super::context::Context;
use crate::abi::*;
use crate::platform::heap::Box;
use crate::platform::{Endpoint, Features, Host, Key, Region, Worker};

pub(crate) type Request = ferrolane_core::Request<Host>;
pub(super) type Message = ferrolane_core::Message<Host>;

/// The C type of a handle, and the object behind it.
pub(crate) trait Opaque {
    type Object;
    const NAME: &str;
    const MAKER: &str;
}

macro_rules! opaque {
    ($($handle:ty => $object:ty, $name:literal, $maker:literal;)*) => {$(
        impl $crate::ucp::handles::Opaque for $handle {
            type Object = $object;
            const NAME: &str = $name;
            const MAKER: &str = $maker;
        }
    )*};
}
#[allow(unused_imports, reason = "a board has only the handles that are declared here")]
pub(crate) use opaque;

opaque! {
    ucp_context => Context, "context", "ucp_init";
    ucp_worker => Worker, "worker", "ucp_worker_create";
    ucp_ep => Endpoint, "endpoint", "ucp_ep_create";
    ucp_mem => Region, "memory handle", "ucp_mem_map";
    ucp_rkey => Key, "remote key", "ucp_ep_rkey_unpack";
    ucp_recv_desc => Message, "message", "ucp_tag_probe_nb";
}

#[inline(always)]
pub(crate) fn handle_of<H: Opaque>(object: Ref<H::Object>) -> *mut H {
    object.as_raw().as_ptr().cast()
}

/// Gives an object to the caller, until `ApiFn::take_boxed`.
pub(crate) fn into_handle<H: Opaque>(object: Box<H::Object>) -> *mut H {
    Box::into_raw(object).cast()
}

#[inline(always)]
pub(super) unsafe fn peek<H: Opaque>(handle: *mut H) -> Option<Ref<H::Object>> {
    // SAFETY: a live handle is the address of its object.
    NonNull::new(handle).map(|object| unsafe { Ref::from_raw(object.cast()) })
}

/// # Safety
/// `request` is null, a status or live.
#[inline(always)]
pub(super) unsafe fn peek_request(request: *mut c_void) -> Option<Ref<Request>> {
    let [first, last] = [UCS_ERR_LAST, UCS_INPROGRESS].map(|status| isize::from(status.0));
    let is_status = request.addr().wrapping_sub(first.cast_unsigned()) <= last.abs_diff(first);
    // SAFETY: it is no status, and null is one, so it is live.
    (!is_status).then(|| unsafe { Request::from_handle(NonNull::new_unchecked(request)) })
}

impl ApiFn {
    #[inline(always)]
    pub(crate) unsafe fn object<H: Opaque>(self, handle: *mut H) -> Result<Ref<H::Object>> {
        // SAFETY: the same contract.
        unsafe { peek(handle) }.ok_or_else(|| self.null_handle::<H>())
    }

    /// The handle came from `into_handle`, and is not used again.
    pub(crate) unsafe fn take_boxed<H: Opaque>(self, handle: *mut H) -> Result<Box<H::Object>> {
        // SAFETY: `into_handle` made it from a box.
        unsafe { Ok(Box::from_raw(self.object(handle)?.as_raw().as_ptr())) }
    }

    #[inline(always)]
    pub(super) unsafe fn worker_with(
        self,
        worker: ucp_worker_h,
        feature: Features,
    ) -> Result<Ref<Worker>> {
        // SAFETY: the same contract.
        let worker = unsafe { self.object(worker) }?;
        self.require(&worker, feature).map(|()| worker)
    }

    #[inline(always)]
    pub(super) unsafe fn endpoint_with(
        self,
        ep: ucp_ep_h,
        feature: Features,
    ) -> Result<(Ref<Endpoint>, Ref<Worker>)> {
        // SAFETY: the same contract.
        let endpoint = unsafe { self.object(ep) }?;
        let worker = endpoint.worker();
        self.require(&worker, feature).map(|()| (endpoint, worker))
    }

    /// The calls that return requests return statuses too, and callers mix them up.
    #[inline(always)]
    pub(crate) unsafe fn request(self, request: *mut c_void) -> Result<Ref<Request>> {
        // SAFETY: the pointer is null, a status or a live request.
        unsafe { peek_request(request) }.ok_or_else(|| self.no_request(request))
    }

    /// The message whose data was handed to the caller.
    #[inline(always)]
    pub(super) unsafe fn kept_data(self, data: *mut c_void) -> Result<Ref<Message>> {
        let data = NonNull::new(data).ok_or_else(|| self.null("the data"))?;
        // SAFETY: it is not null, so it is live.
        Ok(unsafe { Message::from_data(data.cast()) })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn null_handle<H: Opaque>(self) -> Status {
        invalid!(self, "the {} is NULL; pass one from {}", H::NAME, H::MAKER)
    }

    #[cold]
    #[inline(never)]
    fn no_request(self, request: *mut c_void) -> Status {
        let what = if request.is_null() { "NULL" } else { "a status" };
        invalid!(self, "the request is {what}; pass only a result for which UCS_PTR_IS_PTR holds")
    }
}
