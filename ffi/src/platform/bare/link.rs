//! What adding a link of any kind comes to.

use ferrolane_core::bare::{Port, add_port};
use ferrolane_core::{Result, Status};

use super::{ADDRESS_ROOM, Address, heap};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;

/// Adds the port, and stores the address of its other end.
///
/// # Safety
/// `worker` is null or live, and `peer_p` is null or writable.
pub(super) unsafe fn add(
    api: ApiFn,
    worker: ucp_worker_h,
    (longest_frame, port): (usize, impl Port + 'static),
    peer_p: *mut *mut ucp_address_t,
) -> Result {
    // SAFETY: both pointers are null or valid. The block is new, and as long as an address.
    unsafe {
        let (worker, peer) = (api.object(worker)?, api.output(peer_p, "peer_p")?);
        // A link cannot be taken back, so what else may fail comes first.
        let block = heap::zeroed(ADDRESS_ROOM);
        if block.is_null() {
            return Err(Status::NO_MEMORY);
        }
        let id = add_port(&worker, port, longest_frame).inspect_err(|_| heap::free(block))?;
        block.cast::<[u8; ADDRESS_ROOM]>().write(Address { worker: id }.pack());
        *peer = block.cast();
    }
    Ok(())
}
