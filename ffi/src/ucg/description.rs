//! A collective's parameters, checked and turned into what the core takes.
//!
//! As in MPI, a member's side is not looked at where only the root's matters, or in place.

use std::ffi::c_void;
use std::ptr::{self, null_mut};

use ferrolane_core::coll::{Description, Kind, Shape, Signature};
use ferrolane_core::{Result, Status};

use super::Group;
use super::blocks::{self, Table};
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};

const SOURCE: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_SOURCE;
const DESTINATION: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_DESTINATION;
const AGGREGATE: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE;
const BROADCAST: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_BROADCAST;
const LENGTHS: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_LENGTH;
const DATATYPES: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_DATATYPE;
const NEIGHBOR: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_NEIGHBOR;
const STABLE: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_STABLE;
const IN_PLACE: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_IN_PLACE;
const PERSISTENT: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_PERSISTENT;
const BARRIER: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_BARRIER;
const MOCK: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_MOCK_EPS;
const SCANS: u16 = UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_PARTIAL
    | UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_EXCLUDE;

fn kind(api: ApiFn, modifiers: u16) -> Result<Kind> {
    let pattern = modifiers & !(STABLE | IN_PLACE | PERSISTENT | BARRIER | MOCK);
    Ok(match pattern {
        0 => Kind::Alltoall,
        SOURCE => Kind::Scatter,
        DESTINATION => Kind::Gather,
        BROADCAST => Kind::Allgather,
        _ if pattern == AGGREGATE | BROADCAST => Kind::Allreduce,
        _ if pattern == SOURCE | BROADCAST => Kind::Bcast,
        _ if pattern == AGGREGATE | DESTINATION => Kind::Reduce,
        _ if pattern == AGGREGATE | SOURCE => Kind::ReduceScatter,
        _ if pattern == BROADCAST | LENGTHS => Kind::Allgatherv,
        _ if pattern == LENGTHS | DATATYPES => Kind::Alltoallw,
        _ if pattern == NEIGHBOR | LENGTHS | DATATYPES => Kind::Neighbours,
        _ if pattern & SCANS != 0 => {
            let why = format_args!("there are no scans; use an allgather and reduce locally");
            return Err(api.refuse(Status::UNSUPPORTED, why));
        }
        _ => {
            return Err(invalid!(
                api,
                "the modifiers {modifiers:#x} name no collective; start from an entry of \
                 ucg_predefined_modifiers"
            ));
        }
    })
}

/// A side with one count and one datatype.
#[derive(Clone, Copy)]
struct Side<'a>(&'static str, &'a ucg_collective_side);

impl Side<'_> {
    fn is_absent(self) -> bool {
        self.1.buf.addr() <= FERROLANE_UCG_IN_PLACE
    }

    fn element(self) -> usize {
        // SAFETY: an array's address, which is the other member, covers this one.
        unsafe { self.1.dt_len.one }
    }

    fn count(self) -> i32 {
        // SAFETY: an array's address, which is the other member, covers this one.
        unsafe { self.1.count.one }
    }

    /// The bytes of one block, of which there may be one for each of `size` members.
    fn length(self, api: ApiFn, size: usize) -> Result<usize> {
        let length = usize::try_from(self.count()).ok().and_then(|n| n.checked_mul(self.element()));
        let fits = |length: &usize| length.checked_mul(size).is_some_and(|n| n <= usize::MAX / 8);
        match length.filter(fits) {
            Some(length) if length == 0 || !self.is_absent() => Ok(length),
            fitting => Err(self.refuse(api, fitting.is_some())),
        }
    }

    #[cold]
    fn refuse(self, api: ApiFn, fits: bool) -> Status {
        let (name, count, element) = (self.0, self.count(), self.element());
        if fits {
            return invalid!(api, "{name}.buf is missing, but {name}.count is {count}");
        }
        invalid!(
            api,
            "{name}.count is {count}, with elements of {element} bytes; pass a count from zero up \
             that fits in memory"
        )
    }
}

/// The sides that this member reads and writes.
fn sides(
    kind: Kind,
    params: &ucg_collective_params_t,
    is_root: bool,
    asks_in_place: bool,
) -> [Option<Side<'_>>; 2] {
    let (send, recv) = (Side("send", &params.send), Side("recv", &params.recv));
    let marked = if kind == Kind::Scatter { recv } else { send };
    let in_place = asks_in_place || marked.1.buf.addr() == FERROLANE_UCG_IN_PLACE;
    let is_one_buffer = send.1.buf == recv.1.buf;
    match kind {
        Kind::Bcast if recv.is_absent() => [None, Some(send)],
        Kind::Bcast if !is_root || send.is_absent() => [None, Some(recv)],
        Kind::Reduce if !is_root && in_place && send.is_absent() => [Some(recv), None],
        Kind::Reduce | Kind::Gather if !is_root => [Some(send), None],
        Kind::Scatter if !is_root => [None, Some(recv)],
        Kind::Scatter if in_place => [Some(send), None],
        _ if in_place => [None, Some(recv)],
        Kind::Bcast | Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Alltoall
            if is_one_buffer =>
        {
            [None, Some(recv)]
        }
        _ => [Some(send), Some(recv)],
    }
}

#[inline(always)]
pub(super) fn signature(params: &ucg_collective_params_t) -> Signature {
    let (send, recv) = (Side("send", &params.send), Side("recv", &params.recv));
    let word = |pointer: *mut c_void| pointer.addr() as u64;
    [
        word(send.1.buf.cast()),
        word(recv.1.buf.cast()),
        params.type_.0,
        u64::from(send.count().cast_unsigned()) << 32 | u64::from(recv.count().cast_unsigned()),
        send.element() as u64,
        recv.element() as u64,
        word(send.1.dt_ext),
        word(recv.1.dt_ext),
        word(send.1.op_ext_or_displs),
        word(recv.1.op_ext_or_displs),
        params.comp_cb.map_or(0, |callback| word(callback as *mut c_void)),
    ]
}

/// For a kind of variable length, `complete` must follow.
pub(super) fn describe(
    api: ApiFn,
    group: &Group,
    params: &ucg_collective_params_t,
) -> Result<Description> {
    let (modifiers, root) = params.type_.split();
    let (mut kind, size) = (kind(api, modifiers)?, group.size());
    let root = if kind.has_root() { root } else { 0 };
    if root >= size as u64 {
        return Err(invalid!(api, "the root is {root}; pass one below member_count, {size}"));
    }
    let is_root = !kind.has_root() || root as usize == group.index();
    let [read, written] = sides(kind, params, is_root, modifiers & IN_PLACE != 0);
    let (mut length, mut element, mut operator, mut datatype) = (0, 1, null_mut(), null_mut());
    if let Some(first) = read.or(written).filter(|_| !kind.is_variable()) {
        length = first.length(api, size)?;
        if let Some(second) = read.and(written) {
            let received = second.length(api, size)?;
            if received != length {
                return Err(invalid!(
                    api,
                    "send describes {length} bytes for each member and recv {received}; make the \
                     counts agree"
                ));
            }
        }
        if kind.reduces() && length > 0 {
            (element, operator) = (first.element(), first.1.op_ext_or_displs);
            datatype = first.1.dt_ext;
        } else if kind == Kind::Allreduce && modifiers & BARRIER != 0 {
            kind = Kind::Barrier;
        }
    }
    let in_place = is_root && read.and(written).is_none();
    let stable = kind.reduces() && modifiers & STABLE != 0;
    Ok(Description {
        signature: signature(params),
        input: read.map_or(null_mut(), |side| side.1.buf),
        output: written.map_or(null_mut(), |side| side.1.buf),
        shape: Shape { kind, root: root as usize, length, element, in_place, stable },
        operator,
        datatype,
        callback: params.comp_cb.map_or(ptr::null(), |callback| callback as *const _),
        persistent: modifiers & PERSISTENT != 0,
        is_barrier: modifiers & BARRIER != 0,
        mock: modifiers & MOCK != 0,
    })
}

/// Reads the arrays of a kind of variable length.
///
/// # Safety
/// They are null, or have an item for each member or neighbour.
pub(super) unsafe fn complete(
    api: ApiFn,
    group: &Group,
    params: &ucg_collective_params_t,
    shape: &mut Shape,
) -> Result<Table> {
    let [sources, destinations] = match shape.kind {
        Kind::Neighbours if shape.in_place => {
            return Err(invalid!(api, "a neighbour exchange cannot be in place; pass send.buf"));
        }
        Kind::Neighbours => group.degrees(),
        _ => [group.size(); 2],
    };
    let gathers = shape.kind == Kind::Allgatherv;
    // SAFETY: each side's arrays are null, or have the `count` items that it is read with.
    let read = |name, side, count| unsafe { blocks::read(api, name, side, count, gathers) };
    let mut table = Table { received: read("recv", &params.recv, sources)?, ..Table::default() };
    match shape.in_place {
        true => {}
        false if gathers => shape.length = Side("send", &params.send).length(api, 1)?,
        false => table.sent = read("send", &params.send, destinations)?,
    }
    Ok(table)
}
