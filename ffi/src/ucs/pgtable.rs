//! A map from addresses to the caller's regions, which never overlap.
//!
//! Callers embed the table, so its size is UCX's. Behind it is an ordered map, not a radix tree.

use core::ffi::{c_uint, c_ulong, c_void};
use core::ptr;
use std::collections::BTreeMap;

use ferrolane::internal::log;

use crate::abi::{
    UCS_ERR_ALREADY_EXISTS, UCS_ERR_INVALID_PARAM, UCS_ERR_NO_ELEM, UCS_OK, ucs_status_t,
};

pub const UCS_PGT_ADDR_SHIFT: c_ulong = 4;
/// Regions start and end at multiples of this.
pub const UCS_PGT_ADDR_ALIGN: c_ulong = 1 << UCS_PGT_ADDR_SHIFT;

pub type ucs_pgt_addr_t = c_ulong;

/// The addresses from `start` up to, but without, `end`. It must not move while it is in a table.
#[repr(C)]
pub struct ucs_pgt_region {
    pub start: ucs_pgt_addr_t,
    pub end: ucs_pgt_addr_t,
}
pub type ucs_pgt_region_t = ucs_pgt_region;

#[repr(C)]
pub struct ucs_pgt_entry {
    pub value: ucs_pgt_addr_t,
}
pub type ucs_pgt_entry_t = ucs_pgt_entry;

/// What the callbacks of `ucs_pgtable_init` deal in.
#[repr(C)]
pub struct ucs_pgt_dir {
    pub entries: [ucs_pgt_entry_t; 16],
    pub count: c_uint,
}
pub type ucs_pgt_dir_t = ucs_pgt_dir;

pub type ucs_pgt_dir_alloc_callback_t =
    Option<unsafe extern "C" fn(pgtable: *const ucs_pgtable) -> *mut ucs_pgt_dir_t>;
pub type ucs_pgt_dir_release_callback_t =
    Option<unsafe extern "C" fn(pgtable: *const ucs_pgtable, pgdir: *mut ucs_pgt_dir_t)>;
/// Gets each region that a search or a purge finds.
pub type ucs_pgt_search_callback_t = Option<
    unsafe extern "C" fn(
        pgtable: *const ucs_pgtable,
        region: *mut ucs_pgt_region_t,
        arg: *mut c_void,
    ),
>;

/// A table of regions. It is not thread-safe, and only `num_regions` is for the caller to read.
#[repr(C)]
pub struct ucs_pgtable {
    pub root: ucs_pgt_entry_t,
    pub base: ucs_pgt_addr_t,
    pub mask: ucs_pgt_addr_t,
    pub shift: c_uint,
    pub num_regions: c_uint,
    pub pgd_alloc_cb: ucs_pgt_dir_alloc_callback_t,
    pub pgd_release_cb: ucs_pgt_dir_release_callback_t,
}
pub type ucs_pgtable_t = ucs_pgtable;

/// Each region's end and address, by its start.
type Regions = BTreeMap<ucs_pgt_addr_t, (ucs_pgt_addr_t, *mut ucs_pgt_region)>;

impl ucs_pgtable {
    /// `root` is zero, or the address of a map that only this table knows.
    fn map(&self) -> *mut Regions {
        ptr::with_exposed_provenance_mut(self.root.value as usize)
    }

    /// The regions with an address in `first..=last`, from the highest down.
    fn touching(
        &self,
        first: ucs_pgt_addr_t,
        last: ucs_pgt_addr_t,
    ) -> impl Iterator<Item = *mut ucs_pgt_region> {
        // SAFETY: see `map`.
        let regions = unsafe { self.map().as_ref() };
        let candidates = regions.into_iter().flat_map(move |regions| regions.range(..=last).rev());
        candidates.map_while(move |(_, &(end, region))| (end > first).then_some(region))
    }

    /// The map exists only while it has entries, so an emptied table holds no memory.
    fn change<T>(&mut self, edit: impl FnOnce(&mut Regions) -> T) -> T {
        let map = self.map();
        let mut regions = Box::default();
        if !map.is_null() {
            // SAFETY: see `map`; `root` is overwritten below.
            regions = unsafe { Box::from_raw(map) };
        }
        let result = edit(&mut regions);
        self.num_regions = regions.len() as c_uint;
        self.root.value =
            if regions.is_empty() { 0 } else { Box::into_raw(regions).expose_provenance() as _ };
        result
    }
}

/// Makes an empty table. Its nodes come from the heap, so the two callbacks are never called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_init(
    pgtable: *mut ucs_pgtable_t,
    alloc_cb: ucs_pgt_dir_alloc_callback_t,
    release_cb: ucs_pgt_dir_release_callback_t,
) -> ucs_status_t {
    if pgtable.is_null() {
        return UCS_ERR_INVALID_PARAM;
    }
    let empty = ucs_pgtable {
        root: ucs_pgt_entry { value: 0 },
        base: 0,
        mask: 0,
        shift: 0,
        num_regions: 0,
        pgd_alloc_cb: alloc_cb,
        pgd_release_cb: release_cb,
    };
    // SAFETY: the caller gave a place for the table.
    unsafe { pgtable.write(empty) };
    UCS_OK
}

/// Ends a table, with a warning if it still has regions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_cleanup(pgtable: *mut ucs_pgtable_t) {
    // SAFETY: the table is null or initialised.
    let Some(table) = (unsafe { pgtable.as_mut() }) else { return };
    if table.num_regions != 0 {
        log!(Warn, "a page table ends with {} regions: purge it first", table.num_regions);
    }
    table.change(Regions::clear);
}

/// Adds a region. One that overlaps another gets `UCS_ERR_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_insert(
    pgtable: *mut ucs_pgtable_t,
    region: *mut ucs_pgt_region_t,
) -> ucs_status_t {
    // SAFETY: both are null or valid.
    let (Some(table), Some(&ucs_pgt_region { start, end })) =
        (unsafe { (pgtable.as_mut(), region.as_ref()) })
    else {
        return UCS_ERR_INVALID_PARAM;
    };
    if start >= end || (start | end) % UCS_PGT_ADDR_ALIGN != 0 {
        log!(Error, "region {start:#x}..{end:#x} is empty or not aligned to {UCS_PGT_ADDR_ALIGN}");
        return UCS_ERR_INVALID_PARAM;
    }
    if table.touching(start, end - 1).next().is_some() {
        return UCS_ERR_ALREADY_EXISTS;
    }
    table.change(|regions| regions.insert(start, (end, region)));
    UCS_OK
}

/// Takes a region out. One that is not in the table gets `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_remove(
    pgtable: *mut ucs_pgtable_t,
    region: *mut ucs_pgt_region_t,
) -> ucs_status_t {
    // SAFETY: both are null or valid.
    let (Some(table), Some(&ucs_pgt_region { start, .. })) =
        (unsafe { (pgtable.as_mut(), region.as_ref()) })
    else {
        return UCS_ERR_INVALID_PARAM;
    };
    if table.touching(start, start).next() != Some(region) {
        return UCS_ERR_NO_ELEM;
    }
    table.change(|regions| regions.remove(&start));
    UCS_OK
}

/// Returns the region that holds `address`, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_lookup(
    pgtable: *const ucs_pgtable_t,
    address: ucs_pgt_addr_t,
) -> *mut ucs_pgt_region_t {
    // SAFETY: the table is null or initialised.
    let table = unsafe { pgtable.as_ref() };
    table.and_then(|table| table.touching(address, address).next()).unwrap_or(ptr::null_mut())
}

/// Calls `cb`, in rising order, for each region with an address between `from` and `to` inclusive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_search_range(
    pgtable: *const ucs_pgtable_t,
    from: ucs_pgt_addr_t,
    to: ucs_pgt_addr_t,
    cb: ucs_pgt_search_callback_t,
    arg: *mut c_void,
) {
    // SAFETY: the table is null or initialised.
    let (Some(table), Some(visit), true) = (unsafe { pgtable.as_ref() }, cb, from <= to) else {
        return;
    };
    let found: Vec<_> = table.touching(from, to).collect();
    for region in found.into_iter().rev() {
        // SAFETY: the table is no longer borrowed, so the callback may change it.
        unsafe { visit(pgtable, region, arg) };
    }
}

/// Empties the table, and then calls `cb` for each region that was in it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_purge(
    pgtable: *mut ucs_pgtable_t,
    cb: ucs_pgt_search_callback_t,
    arg: *mut c_void,
) {
    // SAFETY: the table is null or initialised.
    let Some(table) = (unsafe { pgtable.as_mut() }) else { return };
    let removed = table.change(core::mem::take);
    let Some(visit) = cb else { return };
    for (_, region) in removed.into_values() {
        // SAFETY: the table is no longer borrowed, so the callback may change it.
        unsafe { visit(pgtable, region, arg) };
    }
}
