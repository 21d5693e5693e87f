//! Serial lines.

use ferrolane::internal::endpoint;
use ferrolane_core::Status;

use super::ADDRESS_ROOM;
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;
use crate::ucp::blob;

/// Gives the address of whoever is at the other end of a serial device. `index` counts the devices
/// of `FERROLANE_SERIAL_DEVICES` from zero. The other end need not be up, and the address stays good
/// when it restarts. Pass it to `ucp_ep_create`, and free it with `ucp_worker_release_address`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_worker_get_serial_address(
    worker: ucp_worker_h,
    index: std::ffi::c_uint,
    address_p: *mut *mut ucp_address_t,
) -> ucs_status_t {
    ApiFn("ferrolane_worker_get_serial_address").status(|api| {
        // SAFETY: each is null or valid.
        let (worker, output) =
            unsafe { (api.object(worker)?, api.output(address_p, "address_p")?) };
        let address = endpoint::serial_address(&worker, index as usize).ok_or_else(|| {
            let why = format_args!(
                "the worker has no serial device {index}; name it in FERROLANE_SERIAL_DEVICES, \
                 let UCX_TLS include serial, and use the first worker of the context"
            );
            api.refuse(Status::NO_DEVICE, why)
        })?;
        *output = blob::export(&address.pack(), ADDRESS_ROOM)?.cast();
        Ok(())
    })
}
