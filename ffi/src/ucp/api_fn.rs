//! The C function in progress: the checks that all calls share, and the one log line of a refusal.

use core::fmt;

use ferrolane_core::{Result, Status};

use crate::abi::*;
use crate::platform::{Features, Worker, log};

/// The name of the C function.
#[derive(Clone, Copy)]
pub(crate) struct ApiFn(pub &'static str);

/// Logs the cause and the remedy, and gives `INVALID_PARAM`.
macro_rules! invalid {
    ($api:expr, $($text:tt)*) => {
        $api.refuse(ferrolane_core::Status::INVALID_PARAM, format_args!($($text)*))
    };
}
pub(crate) use invalid;

/// The value of a field, which is read only if its bit is set.
macro_rules! field {
    ($params:ident.$field:ident, $bit:expr) => {
        if $params.field_mask & $bit != 0 { Some($params.$field) } else { None }
    };
}
pub(crate) use field;

impl ApiFn {
    /// Runs the body of a call that returns a status.
    #[inline(always)]
    pub fn status(self, body: impl FnOnce(ApiFn) -> Result) -> Status {
        body(self).into()
    }

    /// Runs the body of a call that has no way to return a refusal, except the log.
    #[inline(always)]
    pub fn or_default<T: Default>(self, body: impl FnOnce(ApiFn) -> Result<T>) -> T {
        body(self).unwrap_or_default()
    }

    #[cold]
    #[inline(never)]
    pub fn refuse(self, status: Status, why: fmt::Arguments<'_>) -> Status {
        log!(Error, "{}: {why}", self.0);
        status
    }

    #[cold]
    #[inline(never)]
    pub fn null(self, name: &str) -> Status {
        invalid!(self, "{name} is NULL; pass a valid address")
    }

    #[cold]
    pub fn missing(self, bit: &str) -> Status {
        invalid!(self, "a mandatory field is missing; fill it in and set {bit} in the mask")
    }

    /// # Safety
    /// `pointer` is null, or readable for `'a`.
    #[inline(always)]
    pub unsafe fn input<'a, T>(self, pointer: *const T, name: &str) -> Result<&'a T> {
        // SAFETY: the pointer is null, or readable for `'a`.
        unsafe { pointer.as_ref() }.ok_or_else(|| self.null(name))
    }

    /// # Safety
    /// `pointer` is null, or writable for `'a`.
    #[inline(always)]
    pub unsafe fn output<'a, T: Copy>(self, pointer: *mut T, name: &str) -> Result<&'a mut T> {
        // SAFETY: the pointer is null, or writable for `'a`.
        unsafe { pointer.as_mut() }.ok_or_else(|| self.null(name))
    }

    /// # Safety
    /// `start` is null, or `count` elements there are readable for `'a`.
    #[inline(always)]
    pub unsafe fn array<'a, T>(self, start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
        match count {
            0 => Ok(&[]),
            _ if start.is_null() => Err(self.null(name)),
            // SAFETY: `start` is not null, so `count` elements there are readable.
            _ => Ok(unsafe { core::slice::from_raw_parts(start, count) }),
        }
    }

    #[inline(always)]
    pub fn require(self, worker: &Worker, feature: Features) -> Result {
        if worker.platform.features.intersects(feature) { Ok(()) } else { Err(self.lacks(feature)) }
    }

    #[cold]
    #[inline(never)]
    fn lacks(self, feature: Features) -> Status {
        let name = feature.iter_names().next().map_or("", |(name, _)| name);
        invalid!(self, "the context lacks UCP_FEATURE_{name}; add it to the features for ucp_init")
    }

    #[inline(always)]
    pub fn require_host_memory(self, kind: ucs_memory_type_t) -> Result {
        if is_host_memory(kind) { Ok(()) } else { Err(self.foreign_memory(kind)) }
    }

    #[cold]
    #[inline(never)]
    fn foreign_memory(self, kind: ucs_memory_type_t) -> Status {
        if kind > UCS_MEMORY_TYPE_LAST {
            return invalid!(self, "there is no memory type {kind}; pass UCS_MEMORY_TYPE_HOST");
        }
        self.refuse(
            Status::UNSUPPORTED,
            format_args!(
                "memory type {kind} belongs to a device, and Ferrolane moves host memory only; \
                 copy the data to a host buffer"
            ),
        )
    }
}

#[inline(always)]
pub(super) fn is_host_memory(kind: ucs_memory_type_t) -> bool {
    kind == UCS_MEMORY_TYPE_HOST || kind == UCS_MEMORY_TYPE_UNKNOWN
}
