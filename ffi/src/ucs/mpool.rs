//! Pools of equal objects for C callers.
//!
//! UCC reads the word before an object to find its pool, and `data->ops` to free them, so these
//! layouts are UCX's. A pool is not thread-safe. No reference is held across a caller's callback.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr;

use ferrolane::internal::log;

use super::c_text;
use super::string::ucs_string_buffer_t;
use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_ERR_NO_MEMORY, UCS_OK, ucs_status_t};

/// The word before each object.
#[repr(C)]
pub union ucs_mpool_elem {
    /// While the object is free.
    pub next: *mut ucs_mpool_elem,
    /// While it is in use.
    pub mpool: *mut ucs_mpool,
}
pub type ucs_mpool_elem_t = ucs_mpool_elem;

/// The start of each block that `chunk_alloc` provided.
#[repr(C)]
pub struct ucs_mpool_chunk {
    pub next: *mut ucs_mpool_chunk,
    pub elems: *mut c_void,
    pub num_elems: c_uint,
}
pub type ucs_mpool_chunk_t = ucs_mpool_chunk;

/// A pool. It must not move between `ucs_mpool_init` and `ucs_mpool_cleanup`.
#[repr(C)]
pub struct ucs_mpool {
    pub freelist: *mut ucs_mpool_elem_t,
    pub data: *mut ucs_mpool_data_t,
}
pub type ucs_mpool_t = ucs_mpool;

/// What a pool needs only to grow and to end. Sizes and offsets include the `ucs_mpool_elem_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_mpool_data {
    pub elem_size: usize,
    pub alignment: usize,
    pub align_offset: usize,
    pub grow_factor: f64,
    pub max_chunk_size: usize,
    pub elems_per_chunk: c_uint,
    /// How many more objects the pool may make.
    pub quota: c_uint,
    pub malloc_safe: c_int,
    pub tail: *mut ucs_mpool_elem_t,
    pub chunks: *mut ucs_mpool_chunk_t,
    pub ops: *const ucs_mpool_ops,
    pub name: *mut c_char,
}
pub type ucs_mpool_data_t = ucs_mpool_data;

/// Provides at least `*size_p` bytes, and may raise that number.
pub type ucs_mpool_chunk_alloc_func_t = Option<
    unsafe extern "C" fn(
        mp: *mut ucs_mpool,
        size_p: *mut usize,
        chunk_p: *mut *mut c_void,
    ) -> ucs_status_t,
>;
pub type ucs_mpool_chunk_release_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool, chunk: *mut c_void)>;
/// Runs once for each object, when its chunk is added.
pub type ucs_mpool_obj_init_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool, obj: *mut c_void, chunk: *mut c_void)>;
/// Runs for each object that is free when the pool ends.
pub type ucs_mpool_obj_cleanup_func_t =
    Option<unsafe extern "C" fn(mp: *mut ucs_mpool, obj: *mut c_void)>;
/// Ferrolane never calls it.
pub type ucs_mpool_obj_str_func_t = Option<
    unsafe extern "C" fn(mp: *mut ucs_mpool, obj: *mut c_void, strb: *mut ucs_string_buffer_t),
>;

/// A pool's callbacks, of which the first two are mandatory. They must outlive the pool.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_mpool_ops {
    pub chunk_alloc: ucs_mpool_chunk_alloc_func_t,
    pub chunk_release: ucs_mpool_chunk_release_func_t,
    pub obj_init: ucs_mpool_obj_init_func_t,
    pub obj_cleanup: ucs_mpool_obj_cleanup_func_t,
    pub obj_str: ucs_mpool_obj_str_func_t,
}
pub type ucs_mpool_ops_t = ucs_mpool_ops;

/// Arguments for making a pool. Start from `ucs_mpool_params_reset`.
#[repr(C)]
pub struct ucs_mpool_params {
    /// Bytes for the caller's own use, at `ucs_mpool_priv`.
    pub priv_size: usize,
    pub elem_size: usize,
    /// The byte of each object that is to be aligned.
    pub align_offset: usize,
    /// A power of two.
    pub alignment: usize,
    pub malloc_safe: c_int,
    pub elems_per_chunk: c_uint,
    pub max_chunk_size: usize,
    pub max_elems: c_uint,
    /// Each chunk holds this many times the objects of the one before.
    pub grow_factor: f64,
    pub ops: *const ucs_mpool_ops_t,
    pub name: *const c_char,
}
pub type ucs_mpool_params_t = ucs_mpool_params;

const ELEMENT_HEADER: usize = size_of::<ucs_mpool_elem>();

impl ucs_mpool_data {
    fn stride(&self) -> usize {
        self.elem_size.next_multiple_of(self.alignment)
    }

    /// The bytes of a chunk that may hold no object.
    fn overhead(&self) -> usize {
        size_of::<ucs_mpool_chunk>() + self.alignment
    }
}

impl ucs_mpool_params {
    fn fault(&self, ops: Option<&ucs_mpool_ops>) -> Option<&'static str> {
        let smallest_chunk = self.elem_size.saturating_add(self.alignment.saturating_mul(2));
        if self.elem_size == 0 || self.align_offset > self.elem_size {
            Some("elem_size must be positive and at least align_offset")
        } else if !self.alignment.is_power_of_two() {
            Some("alignment must be a power of two")
        } else if self.elems_per_chunk == 0 || self.elems_per_chunk > self.max_elems {
            Some("elems_per_chunk must be between 1 and max_elems")
        } else if self.grow_factor.is_nan() || self.grow_factor < 1.0 {
            Some("grow_factor must be at least 1")
        } else if self.elem_size > self.max_chunk_size || smallest_chunk > isize::MAX as usize {
            Some("an object must fit in max_chunk_size")
        } else if !ops.is_some_and(|ops| ops.chunk_alloc.is_some() && ops.chunk_release.is_some()) {
            Some("ops must have chunk_alloc and chunk_release")
        } else {
            None
        }
    }
}

/// Sets every parameter to its default. `elem_size` and `ops` are then still to be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_params_reset(params: *mut ucs_mpool_params_t) {
    let defaults = ucs_mpool_params {
        priv_size: 0,
        elem_size: 0,
        align_offset: 0,
        alignment: 64,
        malloc_safe: 0,
        elems_per_chunk: 128,
        max_chunk_size: 128 << 20,
        max_elems: c_uint::MAX,
        grow_factor: 1.0,
        ops: ptr::null(),
        name: c"".as_ptr(),
    };
    if !params.is_null() {
        // SAFETY: the caller gave a place for the parameters.
        unsafe { params.write(defaults) };
    }
}

/// Makes an empty pool. Chunks are added as objects are taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_init(
    params: *const ucs_mpool_params_t,
    mp: *mut ucs_mpool_t,
) -> ucs_status_t {
    // SAFETY: the parameters are null or valid.
    let (Some(params), false) = (unsafe { params.as_ref() }, mp.is_null()) else {
        log!(Error, "ucs_mpool_init: pass parameters and a pool, not null");
        return UCS_ERR_INVALID_PARAM;
    };
    // SAFETY: so is what they point to.
    let (ops, name) = unsafe { (params.ops.as_ref(), c_text::text(params.name)) };
    if let Some(fault) = params.fault(ops) {
        log!(Error, "pool \"{name}\": {fault}");
        return UCS_ERR_INVALID_PARAM;
    }
    // One block holds the pool's data, the caller's private area and the name.
    let name_offset = size_of::<ucs_mpool_data>().saturating_add(params.priv_size);
    // SAFETY: every write stays within the new block or the caller's pool.
    unsafe {
        let data =
            libc::calloc(1, name_offset.saturating_add(name.len() + 1)).cast::<ucs_mpool_data>();
        if data.is_null() {
            return UCS_ERR_NO_MEMORY;
        }
        data.write(ucs_mpool_data {
            elem_size: ELEMENT_HEADER + params.elem_size,
            alignment: params.alignment,
            align_offset: ELEMENT_HEADER + params.align_offset,
            grow_factor: params.grow_factor,
            max_chunk_size: params.max_chunk_size,
            elems_per_chunk: params.elems_per_chunk,
            quota: params.max_elems,
            malloc_safe: params.malloc_safe,
            tail: ptr::null_mut(),
            chunks: ptr::null_mut(),
            ops: params.ops,
            name: data.byte_add(name_offset).cast(),
        });
        c_text::store((*data).name, name.len() + 1, &*name);
        mp.write(ucs_mpool { freelist: ptr::null_mut(), data });
    }
    UCS_OK
}

/// Ends a pool and gives back its chunks. With `leak_check`, objects still in use get a warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_cleanup(mp: *mut ucs_mpool_t, leak_check: c_int) {
    // SAFETY: the pool is null or initialised, so its lists and callbacks are valid.
    unsafe {
        if mp.is_null() || (*mp).data.is_null() {
            return;
        }
        let data = (*mp).data;
        let ops = *(*data).ops;
        let (mut made, mut free) = (0u64, 0u64);
        while let Some(object) = take_free(mp) {
            free += 1;
            if let Some(cleanup) = ops.obj_cleanup {
                cleanup(mp, object);
            }
        }
        while !(*data).chunks.is_null() {
            let chunk = (*data).chunks;
            let header = chunk.read_unaligned();
            (*data).chunks = header.next;
            made += u64::from(header.num_elems);
            if let Some(release) = ops.chunk_release {
                release(mp, chunk.cast());
            }
        }
        if leak_check != 0 && made > free {
            let name = c_text::text((*data).name);
            log!(
                Warn,
                "pool \"{name}\" ends with {} objects in use: put them back first",
                made - free
            );
        }
        (*mp).data = ptr::null_mut();
        libc::free(data.cast());
    }
}

/// Returns the `priv_size` bytes that belong to the caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_priv(mp: *mut ucs_mpool_t) -> *mut c_void {
    // SAFETY: the pool is null or initialised, and the area follows its data.
    unsafe { mp.as_ref().map_or(ptr::null_mut(), |pool| pool.data.add(1).cast()) }
}

/// Takes an object. Returns null at `max_elems`, or when no chunk can be had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_get(mp: *mut ucs_mpool_t) -> *mut c_void {
    if mp.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: the pool is initialised.
    unsafe {
        if (*mp).freelist.is_null() && !(*mp).data.is_null() {
            grow(mp);
        }
        take_free(mp).unwrap_or(ptr::null_mut())
    }
}

/// Gives an object back to its pool, with its content untouched. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_put(obj: *mut c_void) {
    if !obj.is_null() {
        // SAFETY: the word before an object in use names its pool.
        unsafe {
            let element = obj.byte_sub(ELEMENT_HEADER).cast::<ucs_mpool_elem>();
            add_free(element.read_unaligned().mpool, element);
        }
    }
}

unsafe fn add_free(pool: *mut ucs_mpool, element: *mut ucs_mpool_elem) {
    // SAFETY: the element is the pool's. The caller's alignment may leave its header unaligned.
    unsafe {
        element.write_unaligned(ucs_mpool_elem { next: (*pool).freelist });
        (*pool).freelist = element;
    }
}

unsafe fn take_free(pool: *mut ucs_mpool) -> Option<*mut c_void> {
    // SAFETY: the free list holds only elements of live chunks.
    unsafe {
        let element = ptr::NonNull::new((*pool).freelist)?.as_ptr();
        (*pool).freelist = element.read_unaligned().next;
        element.write_unaligned(ucs_mpool_elem { mpool: pool });
        Some(element.byte_add(ELEMENT_HEADER).cast())
    }
}

/// Adds one chunk, if the quota and `chunk_alloc` allow it.
#[cold]
unsafe fn grow(pool: *mut ucs_mpool) {
    // SAFETY: the pool is initialised.
    let (data, ops) = unsafe { (*(*pool).data, *(*(*pool).data).ops) };
    let (Some(allocate), 1..) = (ops.chunk_alloc, data.quota) else { return };
    let most = (data.max_chunk_size.saturating_sub(data.overhead()) / data.stride()).max(1);
    let wanted = (data.elems_per_chunk.min(data.quota) as usize).min(most);
    let mut size = data.overhead() + wanted * data.stride();
    let mut chunk = ptr::null_mut();
    // SAFETY: the callback gets its pool and two places for results.
    let status = unsafe { allocate(pool, &mut size, &mut chunk) };
    if status != UCS_OK || chunk.is_null() {
        // SAFETY: the pool owns its name.
        let name = unsafe { c_text::text(data.name) };
        log!(Error, "pool \"{name}\" got no chunk of {size} bytes: {status}");
        return;
    }

    let anchor = chunk.addr() + size_of::<ucs_mpool_chunk>() + data.align_offset;
    let start = anchor.next_multiple_of(data.alignment) - data.align_offset - chunk.addr();
    let count = (size.saturating_sub(start) / data.stride()).min(data.quota as usize);
    // SAFETY: the header and `count` elements from `start` on lie within the chunk's `size` bytes.
    unsafe {
        let elems = chunk.byte_add(start);
        let data_now = &mut *(*pool).data;
        let header = ucs_mpool_chunk { next: data_now.chunks, elems, num_elems: count as c_uint };
        data_now.chunks = chunk.cast();
        data_now.chunks.write_unaligned(header);
        data_now.quota -= count as c_uint;
        data_now.elems_per_chunk = ((count as f64 * data.grow_factor) as c_uint).max(1);
        for index in (0..count).rev() {
            let element = elems.byte_add(index * data.stride());
            if let Some(init) = ops.obj_init {
                init(pool, element.byte_add(ELEMENT_HEADER), chunk);
            }
            add_free(pool, element.cast());
        }
    }
}
