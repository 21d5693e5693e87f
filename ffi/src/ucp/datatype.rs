//! Datatypes, and the buffers that they describe. A generic one is a boxed `Generic` plus its class.

use core::ffi::c_void;
use core::ptr;

use ferrolane_core::{Buffer, Result, Segment, Started, Status};

use super::api_fn::{ApiFn, field, invalid};
use crate::abi::*;
use crate::platform::heap::{self, Box};

pub(super) const BYTES: ucp_datatype_t = contiguous(1);

/// The alignment leaves the low bits of its address to the class.
#[repr(align(8))]
struct Generic {
    ops: ucp_generic_dt_ops_t,
    context: *mut c_void,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Out,
    In,
}

/// A buffer as C describes it.
#[derive(Clone, Copy)]
pub(super) struct Data {
    pub start: *mut c_void,
    pub count: usize,
    pub datatype: ucp_datatype_t,
}

pub(super) const fn contiguous(element: usize) -> ucp_datatype_t {
    (element as ucp_datatype_t) << UCP_DATATYPE_SHIFT | UCP_DATATYPE_CONTIG
}

/// The size of an element, if the datatype is contiguous.
#[inline(always)]
pub(super) fn element(datatype: ucp_datatype_t) -> Option<usize> {
    let size = usize::try_from(datatype >> UCP_DATATYPE_SHIFT).ok();
    size.filter(|_| datatype & UCP_DATATYPE_CLASS_MASK == UCP_DATATYPE_CONTIG)
}

#[inline(always)]
pub(super) fn contiguous_length(datatype: ucp_datatype_t, count: usize) -> Option<usize> {
    element(datatype)?.checked_mul(count)
}

fn generic(datatype: ucp_datatype_t) -> *mut Generic {
    ptr::with_exposed_provenance_mut((datatype & !UCP_DATATYPE_CLASS_MASK) as usize)
}

impl Data {
    /// Hands the buffer to `start`, which is compiled once more for the contiguous case alone.
    ///
    /// # Safety
    /// The memory is as the datatype says until the operation has ended.
    #[inline(always)]
    pub unsafe fn start(
        self,
        api: ApiFn,
        direction: Direction,
        start: impl FnOnce(Buffer) -> Started,
    ) -> Result<Started> {
        // SAFETY: the program keeps the described memory until the operation ends.
        unsafe {
            match contiguous_length(self.datatype, self.count) {
                Some(length) if !self.start.is_null() || length == 0 => {
                    Ok(start(Buffer::contiguous(self.start.cast(), length)))
                }
                _ => self.start_otherwise(api, direction, start),
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_otherwise(
        self,
        api: ApiFn,
        direction: Direction,
        start: impl FnOnce(Buffer) -> Started,
    ) -> Result<Started> {
        // SAFETY: promised to `Data::start`.
        unsafe { self.buffer(api, direction) }.map(start)
    }

    /// # Safety
    /// As for `start`. The result must reach an operation, or be finished.
    #[inline(never)]
    pub unsafe fn buffer(self, api: ApiFn, direction: Direction) -> Result<Buffer> {
        const { assert!(size_of::<Segment>() == size_of::<ucp_dt_iov_t>()) };
        let Data { start, count, datatype } = self;
        // SAFETY: the memory lasts as for `start`, and a `Segment` mirrors a `ucp_dt_iov_t`.
        unsafe {
            match datatype & UCP_DATATYPE_CLASS_MASK {
                UCP_DATATYPE_CONTIG => match contiguous_length(datatype, count) {
                    None => Err(too_long(api)),
                    Some(1..) if start.is_null() => Err(api.null("the buffer")),
                    Some(length) => Ok(Buffer::contiguous(start.cast(), length)),
                },
                UCP_DATATYPE_IOV => {
                    let list = api.array(start.cast::<Segment>(), count, "the iov array")?;
                    if list.iter().any(|segment| segment.start.is_null() && segment.length > 0) {
                        return Err(api.null("the buffer of an iov entry"));
                    }
                    Buffer::segments(list).map_err(|_| too_long(api))
                }
                UCP_DATATYPE_GENERIC if !generic(datatype).is_null() => {
                    (*generic(datatype)).begin(self, direction).ok_or_else(|| {
                        invalid!(
                            api,
                            "the generic datatype lacks a function that this call needs; \
                             fill in all of ucp_generic_dt_ops_t"
                        )
                    })
                }
                _ => Err(invalid!(
                    api,
                    "it does not take the datatype {datatype:#x}; use ucp_dt_make_contig, \
                     ucp_dt_make_iov or ucp_dt_create_generic"
                )),
            }
        }
    }
}

fn too_long(api: ApiFn) -> Status {
    invalid!(api, "the buffer would be longer than the address space; check count and datatype")
}

impl Generic {
    unsafe fn begin(&self, data: Data, direction: Direction) -> Option<Buffer> {
        extern "C" fn nothing(_: *mut c_void) {}
        let (ops, context) = (self.ops, self.context);
        let (size, finish) = (ops.packed_size?, ops.finish.unwrap_or(nothing));
        // SAFETY: the functions get what their declarations ask for.
        unsafe {
            Some(match direction {
                Direction::Out => {
                    let (pack, state) =
                        (ops.pack?, ops.start_pack?(context, data.start, data.count));
                    Buffer::packed(state, size(state), pack, finish)
                }
                Direction::In => {
                    let unpack = ops.unpack?;
                    let state = ops.start_unpack?(context, data.start, data.count);
                    Buffer::unpacked(state, size(state), unpack, finish)
                }
            })
        }
    }
}

/// Makes a datatype that the functions in `ops` pack and unpack. The table is copied, and `context`
/// is passed to the two start functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_create_generic(
    ops: *const ucp_generic_dt_ops_t,
    context: *mut c_void,
    datatype_p: *mut ucp_datatype_t,
) -> ucs_status_t {
    ApiFn("ucp_dt_create_generic").status(|api| {
        // SAFETY: both are null or valid.
        let (&ops, datatype) =
            unsafe { (api.input(ops, "ops")?, api.output(datatype_p, "datatype_p")?) };
        let address = Box::into_raw(heap::boxed(Generic { ops, context })?).expose_provenance();
        *datatype = address as ucp_datatype_t | UCP_DATATYPE_GENERIC;
        Ok(())
    })
}

/// Frees a generic datatype. Operations that have started go on. Other datatypes are passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_destroy(datatype: ucp_datatype_t) {
    if datatype & UCP_DATATYPE_CLASS_MASK == UCP_DATATYPE_GENERIC && !generic(datatype).is_null() {
        // SAFETY: `ucp_dt_create_generic` made this box, and the caller gives it up.
        drop(unsafe { Box::from_raw(generic(datatype)) });
    }
}

/// Works out how many bytes a buffer packs into. Only a contiguous datatype needs no `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_dt_query(
    datatype: ucp_datatype_t,
    attr: *mut ucp_datatype_attr_t,
) -> ucs_status_t {
    ApiFn("ucp_dt_query").status(|api| {
        // SAFETY: it is null or valid.
        let attr = unsafe { api.output(attr, "attr") }?;
        if attr.field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE == 0 {
            return Ok(());
        }
        let count = field!(attr.count, UCP_DATATYPE_ATTR_FIELD_COUNT).unwrap_or(1);
        if element(datatype).is_some() {
            attr.packed_size = contiguous_length(datatype, count).ok_or_else(|| too_long(api))?;
            return Ok(());
        }
        let start = field!(attr.buffer, UCP_DATATYPE_ATTR_FIELD_BUFFER)
            .ok_or_else(|| api.missing("UCP_DATATYPE_ATTR_FIELD_BUFFER"))?;
        let data = Data { start: start.cast_mut(), count, datatype };
        // SAFETY: the buffer is as the datatype says, and is finished at once.
        let buffer = unsafe { data.buffer(api, Direction::Out) }?;
        attr.packed_size = buffer.length();
        buffer.finish();
        Ok(())
    })
}
