//! Worker addresses.

use ferrolane_core::wire::{self, LONGEST_ADDRESS};
use ferrolane_core::{Result, Status};

use super::api_fn::ApiFn;
use super::blob;
use super::lock::with_worker;
use crate::abi::*;
use crate::platform::{ADDRESS_ROOM, Address, Worker, heap, worker};

pub(super) fn export(worker: &Worker, net_only: bool) -> Result<(*mut ucp_address_t, usize)> {
    with_worker(worker, || {
        let packed = worker::address(worker, net_only).pack();
        Ok((blob::export(&packed, ADDRESS_ROOM)?.cast(), packed.len()))
    })
}

/// # Safety
/// `address` is null, or the bytes of an address.
pub(crate) unsafe fn import(api: ApiFn, address: *const ucp_address_t) -> Result<Address> {
    if address.is_null() {
        return Err(api.null("the worker address"));
    }
    // SAFETY: the pointer is not null, so it is the start of a packed address.
    let packed = unsafe { blob::import(address.cast(), wire::Address::MAGIC, LONGEST_ADDRESS) };
    packed.and_then(Address::unpack).map_err(|flaw| {
        api.refuse(Status::INVALID_ADDR, format_args!("cannot use the worker address: {flaw}"))
    })
}

/// The older way to get the address that `ucp_worker_query` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_get_address(
    worker: ucp_worker_h,
    address_p: *mut *mut ucp_address_t,
    address_length_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: each is null or valid.
    ApiFn("ucp_worker_get_address").status(|api| unsafe {
        let (worker, address) = (api.object(worker)?, api.output(address_p, "address_p")?);
        let length = api.output(address_length_p, "address_length_p")?;
        (*address, *length) = export(&worker, false)?;
        Ok(())
    })
}

/// Frees an address that the worker gave. Copies of it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_release_address(
    _worker: ucp_worker_h,
    address: *mut ucp_address_t,
) {
    // SAFETY: it is null or came from `blob::export`, and the caller gives it up.
    unsafe { heap::free(address.cast()) };
}

/// Fills in the fields that `attr->field_mask` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_address_query(
    address: *mut ucp_address_t,
    attr: *mut ucp_worker_address_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_worker_address_query").status(|api| {
        // SAFETY: both are null or valid.
        let (address, attr) = unsafe { (import(api, address)?, api.output(attr, "attr")?) };
        if attr.field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID != 0 {
            attr.worker_uid = address.worker;
        }
        Ok(())
    })
}
