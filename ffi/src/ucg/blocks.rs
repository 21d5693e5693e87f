//! The arrays of counts and displacements, checked and turned into blocks of bytes.

use std::ffi::c_int;

use ferrolane_core::Result;
use ferrolane_core::coll::{Block, Blocks};

use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};

#[derive(Default)]
pub(super) struct Table {
    pub sent: Vec<Block>,
    pub received: Vec<Block>,
}

impl Blocks for Table {
    fn sent(&self, index: usize) -> Block {
        self.sent[index]
    }

    fn received(&self, index: usize) -> Block {
        self.received[index]
    }
}

/// With one datatype, displacements count elements. With one for each block, they count bytes.
///
/// # Safety
/// The side's arrays are null or have `count` items.
pub(super) unsafe fn read(
    api: ApiFn,
    name: &str,
    side: &ucg_collective_side,
    count: usize,
    one_datatype: bool,
) -> Result<Vec<Block>> {
    // SAFETY: the arrays are null or have `count` items. The kind selects the union member.
    let (counts, displacements, lengths) = unsafe {
        let displacements = side.op_ext_or_displs.cast::<c_int>();
        let lengths = if one_datatype {
            std::slice::from_ref(&side.dt_len.one)
        } else {
            api.array(side.dt_len.each, count, &format!("{name}.dts_len"))?
        };
        (
            api.array(side.count.each, count, &format!("{name}.counts"))?,
            api.array(displacements, count, &format!("{name}.displs"))?,
            lengths,
        )
    };
    let mut total = 0_isize;
    let block = |index: usize| {
        let (count, element) = (counts[index], lengths[index % lengths.len()]);
        let mut measure = || {
            let element = isize::try_from(element).ok()?;
            let length = element.checked_mul(count as isize).filter(|_| count >= 0)?;
            let unit = if one_datatype { element } else { 1 };
            let offset = unit.checked_mul(displacements[index] as isize)?;
            total = total.checked_add(length).filter(|_| offset.checked_add(length).is_some())?;
            Some(Block { offset, length: length.cast_unsigned() })
        };
        measure().ok_or_else(|| {
            invalid!(
                api,
                "{name}.counts[{index}] is {count}, with elements of {element} bytes; pass a count \
                 from zero up that fits in memory"
            )
        })
    };
    let blocks = (0..count).map(block).collect::<Result<Vec<_>>>()?;
    if total > 0 && side.buf.addr() <= FERROLANE_UCG_IN_PLACE {
        return Err(invalid!(api, "{name}.buf is missing, but not all of its counts are zero"));
    }
    Ok(blocks)
}
