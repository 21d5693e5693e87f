//! Groups.

use std::ffi::{c_uint, c_void};
use std::mem::transmute;
use std::ptr::null_mut;

use ferrolane::internal::{Host, Worker, endpoint};
use ferrolane_core::coll::{GroupParams, LARGEST_ID, Location, MOST_MEMBERS, Resolver};
use ferrolane_core::wire::Address;
use ferrolane_core::{Ref, Result, Stack, Status};

use super::Group;
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, field, invalid};
use crate::ucp::handles::{Opaque, handle_of};
use crate::ucp::lock::with_worker;
use crate::ucp::{address, worker};

type Resolve =
    unsafe extern "C" fn(*mut c_void, u64, *mut *mut ucp_address_t, *mut usize) -> Status;
type Release = unsafe extern "C" fn(*mut ucp_address_t);

impl Opaque for ucg_group {
    type Object = Group;
    const NAME: &str = "group";
    const MAKER: &str = "ucg_group_create";
}

unsafe fn locate(
    resolver: &Resolver<Host>,
    stack: &Stack<Host>,
    index: usize,
) -> Result<Location<Host>> {
    let api = ApiFn("resolve_address_f");
    let [resolve, release, object] = resolver.context;
    let (mut given, mut length) = (null_mut(), 0);
    // SAFETY: `resolver` stored functions of these types, and only a lone member lacks the first.
    let address: Address = unsafe {
        let status = transmute::<*mut c_void, Resolve>(resolve)(
            object,
            index as u64,
            &raw mut given,
            &raw mut length,
        );
        if status != Status::OK {
            let why = format_args!("it gave no address for member {index}: {status}");
            return Err(api.refuse(Status::final_from(status.0), why));
        }
        let address = address::import(api, given);
        transmute::<*mut c_void, Option<Release>>(release).inspect(|release| release(given));
        address?
    };
    endpoint::locate(&stack.worker(), address)
}

fn resolver(api: ApiFn, params: &ucg_group_params_t, size: usize) -> Result<Resolver<Host>> {
    const BIT: u64 = UCG_GROUP_PARAM_FIELD_RESOLVER_CB;
    let context = match field!(params.resolve_address_f, BIT) {
        Some(Some(resolve)) => {
            let release = params.release_address_f.map_or(null_mut(), |f| f as *mut c_void);
            [resolve as *mut c_void, release, params.cb_group_obj]
        }
        _ if size == 1 => [null_mut(); 3],
        Some(None) => return Err(api.null("resolve_address_f")),
        None => return Err(api.missing("UCG_GROUP_PARAM_FIELD_RESOLVER_CB")),
    };
    Ok(Resolver { run: locate, context })
}

fn first_on_host(api: ApiFn, distances: &[u8], index: usize) -> Result<Option<usize>> {
    let is_wrong = |&(member, &distance): &(usize, &u8)| {
        distance == UCG_GROUP_MEMBER_DISTANCE_LAST
            || (distance == UCG_GROUP_MEMBER_DISTANCE_SELF) != (member == index)
    };
    if let Some((member, distance)) = distances.iter().enumerate().find(is_wrong) {
        return Err(invalid!(
            api,
            "distance[{member}] is {distance}; give SELF to member_index {index} alone, and \
             CACHE, SOCKET, HOST or NET to the others"
        ));
    }
    let is_local = |&distance: &u8| distance <= UCG_GROUP_MEMBER_DISTANCE_HOST;
    Ok(distances.iter().position(is_local).filter(|_| !distances.iter().all(is_local)))
}

/// The sources and the destinations.
unsafe fn neighbours(api: ApiFn, params: &ucg_group_params_t) -> Result<Option<[Vec<u32>; 2]>> {
    if params.field_mask & FERROLANE_UCG_GROUP_PARAM_FIELD_NEIGHBORS == 0 {
        return Ok(None);
    }
    let size = params.member_count;
    let list = |start, count, name| {
        // SAFETY: it is null or has that many items.
        let list: &[u64] = unsafe { api.array(start, count, name) }?;
        match list.iter().find(|&&member| member >= size) {
            Some(member) => Err(invalid!(api, "{name} names member {member} of a group of {size}")),
            None => Ok(list.iter().map(|&member| member as u32).collect::<Vec<_>>()),
        }
    };
    let sources = list(params.sources, params.source_count, "sources")?;
    let destinations = list(params.destinations, params.destination_count, "destinations")?;
    let loops =
        |list: &[u32]| list.iter().filter(|&&m| u64::from(m) == params.member_index).count();
    if loops(&sources) != loops(&destinations) {
        return Err(invalid!(
            api,
            "the member must be its own source as often as its own destination"
        ));
    }
    Ok(Some([sources, destinations]))
}

/// The count of members, and the index of this one.
fn place(api: ApiFn, params: &ucg_group_params_t) -> Result<(usize, usize)> {
    let size = field!(params.member_count, UCG_GROUP_PARAM_FIELD_MEMBER_COUNT)
        .ok_or_else(|| api.missing("UCG_GROUP_PARAM_FIELD_MEMBER_COUNT"))?;
    let index = field!(params.member_index, UCG_GROUP_PARAM_FIELD_MEMBER_INDEX)
        .ok_or_else(|| api.missing("UCG_GROUP_PARAM_FIELD_MEMBER_INDEX"))?;
    if !(1..=MOST_MEMBERS as u64).contains(&size) {
        return Err(invalid!(api, "member_count is {size}; pass 1 to {MOST_MEMBERS}"));
    }
    if index >= size {
        return Err(invalid!(api, "member_index is {index}; pass one below member_count, {size}"));
    }
    Ok((size as usize, index as usize))
}

/// # Safety
/// As for `ucg_group_create`.
unsafe fn create(
    api: ApiFn,
    worker: Ref<Worker>,
    params: &ucg_group_params_t,
    group_p: *mut ucg_group_h,
) -> Result {
    // SAFETY: each pointer is null or valid, and the callbacks last as long as the group.
    unsafe {
        let (result, (size, index)) = (api.output(group_p, "group_p")?, place(api, params)?);
        let id = field!(params.id, FERROLANE_UCG_GROUP_PARAM_FIELD_ID);
        if let Some(id) = id.filter(|&id| id > LARGEST_ID.into()) {
            return Err(invalid!(api, "id is {id}; pass one up to {LARGEST_ID}"));
        }
        let distances = field!(params.distance, UCG_GROUP_PARAM_FIELD_DISTANCES)
            .map_or(Ok(&[][..]), |distances| api.array(distances, size, "distance"))?;
        let neighbours = neighbours(api, params)?;
        let params = GroupParams {
            id: id.map(|id| id as u32),
            size,
            index,
            first_on_host: first_on_host(api, distances, index)?,
            neighbours: neighbours.as_ref().map(|[from, to]| [&from[..], &to[..]]),
            reducer: field!(params.mpi_reduce_f, UCG_GROUP_PARAM_FIELD_REDUCE_CB).flatten(),
            resolver: resolver(api, params, size)?,
            tuning: worker.platform.context.collective_tuning(),
            first_number: 0,
        };
        *result = handle_of(Group::create(worker.groups(), params)?);
    }
    Ok(())
}

/// Makes this worker's side of a group. It contacts nobody, and keeps none of the arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_group_create(
    worker: ucp_worker_h,
    params: *const ucg_group_params_t,
    group_p: *mut ucg_group_h,
) -> ucs_status_t {
    // SAFETY: each is null or valid, and the callbacks last as long as the group.
    ApiFn("ucg_group_create").status(|api| unsafe {
        let (worker, params) = (api.object(worker)?, api.input(params, "params")?);
        with_worker(&worker, || {
            let created = create(api, worker, params, group_p);
            if created.is_err() && params.field_mask & FERROLANE_UCG_GROUP_PARAM_FIELD_ID == 0 {
                Group::note_refused_creation(worker.groups());
            }
            created
        })
    })
}

/// Ends a group with all its collective handles. Collectives that still run are cancelled; their
/// callbacks run in a later progress call, and their requests must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_group_destroy(group: ucg_group_h) {
    // SAFETY: it is null or live.
    let Ok(group) = (unsafe { ApiFn("ucg_group_destroy").object(group) }) else { return };
    let worker = group.worker();
    with_worker(&worker, || {
        // SAFETY: the program gives up its handle to the group with this call.
        _ = unsafe { Group::destroy(group) };
    })
}

/// The same as `ucg_worker_progress` on the group's worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucg_group_progress(group: ucg_group_h) -> c_uint {
    // SAFETY: it is null or live, and so is its worker.
    ApiFn("ucg_group_progress").or_default(|api| unsafe {
        Ok(worker::ucp_worker_progress(handle_of(api.object(group)?.worker())))
    })
}

/// Reads one of the group's counters, which a `ferrolane_ucg_counter` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_ucg_group_counter(
    group: ucg_group_h,
    counter: c_uint,
    value_p: *mut u64,
) -> ucs_status_t {
    ApiFn("ferrolane_ucg_group_counter").status(|api| {
        // SAFETY: both are null or valid.
        let (group, value) = unsafe { (api.object(group)?, api.output(value_p, "value_p")?) };
        let worker = group.worker();
        with_worker(&worker, || {
            let counters = group.counters();
            *value = match counter {
                FERROLANE_UCG_PLANS_CREATED => counters.plans_created,
                FERROLANE_UCG_PLANS_REUSED => counters.plans_reused,
                FERROLANE_UCG_OPERATIONS_CREATED => counters.operations_created,
                FERROLANE_UCG_OPERATIONS_REUSED => counters.operations_reused,
                FERROLANE_UCG_OPERATIONS_STARTED => counters.operations_started,
                FERROLANE_UCG_OPERATIONS_IMMEDIATE => counters.operations_immediate,
                FERROLANE_UCG_MEMBERS_CONNECTED => counters.members_connected,
                FERROLANE_UCG_PLANS_CACHED => counters.plans_cached,
                FERROLANE_UCG_OPERATIONS_CACHED => counters.operations_cached,
                _ => {
                    return Err(invalid!(
                        api,
                        "there is no counter {counter}; pass a ferrolane_ucg_counter"
                    ));
                }
            };
            Ok(())
        })
    })
}
