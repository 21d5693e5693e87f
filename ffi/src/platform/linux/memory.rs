//! Memory that the library maps for the caller.

use ferrolane::internal::{Placement, Region};
use ferrolane_core::Result;
use ferrolane_core::regions::Rights;

use super::context::Shared;

pub fn is_page_start(address: *mut u8) -> bool {
    !address.is_null() && address.addr().is_multiple_of(rustix::param::page_size())
}

/// # Safety
/// Whatever lies at `place` is given up.
pub unsafe fn allocate(
    context: &Shared,
    length: usize,
    place: Option<*mut u8>,
    populate: bool,
    rights: Rights,
) -> Result<Region> {
    let mut placement = Placement::default();
    placement.populate = populate;
    if let Some(address) = place {
        // SAFETY: the program has given up whatever lies at that address.
        unsafe { placement.fix_at(address) };
    }
    Region::allocate(context, length, placement, rights)
}
