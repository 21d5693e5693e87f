//! Put and get between two lists: one request for a transfer per element.

use ferrolane_core::{Buffer, Compound, Options, Result, Started};

use super::api_fn::{ApiFn, field, invalid};
use super::datatype::{Data, Direction};
use super::handles::peek;
use super::lock::with_worker;
use super::rma;
use crate::abi::*;
use crate::platform::Features;

/// Parallel arrays. An element's local blocks lie a stride apart, and its remote ones end to end.
struct Lists<'a> {
    buffers: &'a [*mut core::ffi::c_void],
    lengths: &'a [usize],
    counts: Option<&'a [usize]>,
    strides: Option<&'a [usize]>,
    addresses: &'a [u64],
    keys: &'a [ucp_rkey_h],
}

impl Lists<'_> {
    /// Checks all that can be checked before the first element moves.
    unsafe fn read(api: ApiFn, data: Data, param: &ucp_request_param_t) -> Result<Self> {
        const REMOTE: u32 = UCP_OP_ATTR_FIELD_REMOTE_DATATYPE
            | UCP_OP_ATTR_FIELD_REMOTE
            | UCP_OP_ATTR_FIELD_REMOTE_COUNT;
        let count = data.count;
        if param.op_attr_mask & REMOTE != REMOTE
            || [data.datatype, param.remote_datatype] != [UCP_DATATYPE_SGL; 2]
            || param.remote_count != count
        {
            return Err(invalid!(
                api,
                "the two sides differ; set datatype and remote_datatype to ucp_dt_make_sgl(), \
                 remote to its list, and remote_count to {count}"
            ));
        }
        macro_rules! array {
            ($list:ident.$field:ident, $bit:ident) => {
                field!($list.$field, $bit)
                    .map(|start| api.array(start, count, stringify!($field)))
                    .transpose()?
            };
            ($list:ident.$field:ident, mandatory $bit:ident) => {
                array!($list.$field, $bit).ok_or_else(|| api.missing(stringify!($bit)))?
            };
        }
        // SAFETY: the descriptors are null or valid, and each of their arrays has `count` entries.
        let (lists, remote_lengths) = unsafe {
            let local = api.input(data.start.cast::<ucp_dt_local_sgl_t>(), "the local list")?;
            let remote =
                api.input(param.remote.cast::<ucp_dt_remote_sgl_t>(), "the remote list")?;
            let lists = Lists {
                buffers: array!(local.buffers, mandatory UCP_DT_LOCAL_SGL_FIELD_BUFFERS),
                lengths: array!(local.lengths, mandatory UCP_DT_LOCAL_SGL_FIELD_LENGTHS),
                counts: array!(local.counts, UCP_DT_LOCAL_SGL_FIELD_COUNTS),
                strides: array!(local.strides, UCP_DT_LOCAL_SGL_FIELD_STRIDES),
                addresses: array!(remote.remote_addrs, mandatory UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS),
                keys: array!(remote.rkeys, mandatory UCP_DT_REMOTE_SGL_FIELD_RKEYS),
            };
            (lists, array!(remote.lengths, UCP_DT_REMOTE_SGL_FIELD_LENGTHS))
        };
        for (index, &length) in lists.lengths.iter().enumerate() {
            let total = length.checked_mul(lists.blocks(index));
            let matches = |remote: &[usize]| [total, Some(length)].contains(&Some(remote[index]));
            if total.is_none() || !remote_lengths.is_none_or(matches) {
                return Err(invalid!(
                    api,
                    "the lengths of element {index} differ; make them equal"
                ));
            }
            if total != Some(0) && (lists.buffers[index].is_null() || lists.keys[index].is_null()) {
                return Err(invalid!(
                    api,
                    "element {index} has a NULL buffer or key; fill in both"
                ));
            }
        }
        Ok(lists)
    }

    fn blocks(&self, index: usize) -> usize {
        self.counts.map_or(1, |counts| counts[index])
    }
}

/// # Safety
/// The arguments are those of `ucp_put_nbx` or `ucp_get_nbx`.
#[cold]
#[inline(never)]
pub(super) unsafe fn transfer(
    api: ApiFn,
    direction: Direction,
    ep: ucp_ep_h,
    data: Data,
    param: &ucp_request_param_t,
    options: &Options,
) -> Result<Started> {
    // SAFETY: `ep` is null or live, and `data` and `param` describe the lists of this call.
    let ((endpoint, worker), lists) =
        unsafe { (api.endpoint_with(ep, Features::RMA)?, Lists::read(api, data, param)?) };
    with_worker(&worker, || {
        let compound = Compound::begin(&worker, options)?;
        'elements: for (index, &length) in lists.lengths.iter().enumerate() {
            // SAFETY: a key is null or live.
            let Some(key) = unsafe { peek(lists.keys[index]) }.filter(|_| length > 0) else {
                continue;
            };
            let stride = lists.strides.map_or(0, |strides| strides[index]);
            for block in 0..lists.blocks(index) {
                let local = lists.buffers[index].wrapping_byte_add(block.wrapping_mul(stride));
                let address = lists.addresses[index].wrapping_add((block * length) as u64);
                // SAFETY: the list describes this block, which lasts until the request has ended.
                let buffer = unsafe { Buffer::contiguous(local.cast(), length) };
                let mut refused = false;
                compound.add(|options| {
                    let started = rma::start(direction, endpoint, buffer, address, &key, options);
                    refused =
                        matches!(started, Started::Finished(report) if report.status.is_error());
                    started
                });
                if refused {
                    break 'elements;
                }
            }
        }
        Ok(compound.finish())
    })
}
