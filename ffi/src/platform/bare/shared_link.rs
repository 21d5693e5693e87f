//! The link over memory that two cores share.

use core::ffi::{c_uint, c_void};
use core::ptr::NonNull;

use ferrolane_core::bare::{CoreHooks, Limits, SharedPort};

use super::link;
use super::worker::Firmware;
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};

pub(super) const PORT_SIZE: usize = Limits::port_size::<Firmware, SharedPort<Hooks>>();

/// Writes the cache back, or makes it forget, and returns when that is done. `start` and `length`
/// are multiples of 64.
pub type ferrolane_cache_hook_t =
    Option<unsafe extern "C" fn(arg: *mut c_void, start: *mut c_void, length: usize)>;

/// One side of a link through shared memory. Each function gets `arg`, and may be NULL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ferrolane_shared_link_t {
    /// Aligned to 64 bytes. It may hold anything, and start-up code must leave it alone.
    pub region: *mut c_void,
    /// The same on both sides: see `FERROLANE_SHARED_SIZE`.
    pub size: usize,
    /// 0 on one core, and 1 on the other.
    pub side: c_uint,
    pub arg: *mut c_void,
    /// Ends the other core's sleep. It is called after each change that the other should see.
    pub doorbell: Option<unsafe extern "C" fn(arg: *mut c_void)>,
    /// These two are for a core whose data cache covers the region.
    pub clean: ferrolane_cache_hook_t,
    pub invalidate: ferrolane_cache_hook_t,
}

#[derive(Clone, Copy)]
struct Hooks {
    arg: *mut c_void,
    doorbell: Option<unsafe extern "C" fn(*mut c_void)>,
    clean: ferrolane_cache_hook_t,
    invalidate: ferrolane_cache_hook_t,
}

impl Hooks {
    fn maintain(&self, hook: ferrolane_cache_hook_t, lines: NonNull<[u8]>) {
        // SAFETY: the hook gets its own argument, and lines of its region.
        hook.inspect(|hook| unsafe { hook(self.arg, lines.as_ptr().cast(), lines.len()) });
    }
}

impl CoreHooks for Hooks {
    fn wake_other(&self) {
        // SAFETY: the hook gets its own argument.
        self.doorbell.inspect(|hook| unsafe { hook(self.arg) });
    }

    fn clean(&self, lines: NonNull<[u8]>) {
        self.maintain(self.clean, lines);
    }

    fn invalidate(&self, lines: NonNull<[u8]>) {
        self.maintain(self.invalidate, lines);
    }
}

/// Gives a worker a link for the rest of its life. The other core may come before or after.
///
/// `peer_p` gets the address of whoever is at the other end, now or after a restart. It serves
/// this worker's `ucp_ep_create`, and is freed by `ucp_worker_release_address`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_worker_add_shared_link(
    worker: ucp_worker_h,
    link: *const ferrolane_shared_link_t,
    peer_p: *mut *mut ucp_address_t,
) -> ucs_status_t {
    // SAFETY: each is null or valid, and the firmware leaves the region to the link.
    ApiFn("ferrolane_worker_add_shared_link").status(|api| unsafe {
        let ferrolane_shared_link_t { region, size, side, arg, doorbell, clean, invalidate } =
            *api.input(link, "link")?;
        let start = NonNull::new(region.cast()).ok_or_else(|| api.null("region"))?;
        let region = NonNull::slice_from_raw_parts(start, size);
        let port = SharedPort::new(region, side == 1, Hooks { arg, doorbell, clean, invalidate });
        let port = port.filter(|_| side <= 1).ok_or_else(|| {
            invalid!(
                api,
                "cannot be side {side} of {size} bytes at {start:p}; \
                 pass side 0 or 1, and at least 1152 bytes at a multiple of 64"
            )
        })?;
        link::add(api, worker, (port.longest_frame(), port), peer_p)
    })
}
