//! UCG's handles and groups.

use core::ffi::{c_char, c_uint, c_void};

use super::{ucg_group_member_distance_t, ucp_address_t, ucs_status_t};

/// A UCP context under another name. A cast turns it into a `ucp_context_h`, and back.
pub type ucg_context_h = *mut ucg_context;
#[repr(C)]
pub struct ucg_context([u8; 0]);

/// Workers that run collectives together.
pub type ucg_group_h = *mut ucg_group;
#[repr(C)]
pub struct ucg_group([u8; 0]);

/// A collective with its buffers, ready to be started.
pub type ucg_coll_h = *mut c_void;

c_enum! {
    /// What a collective does. `ucg_mpi.h` has the combinations that are known.
    pub enum ucg_collective_modifiers: u16 {
        UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_SOURCE = 1 << 0,
        UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_DESTINATION = 1 << 1,
        UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE = 1 << 2,
        UCG_GROUP_COLLECTIVE_MODIFIER_BROADCAST = 1 << 3,
        UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_LENGTH = 1 << 4,
        /// A scan, which is refused with `UCS_ERR_UNSUPPORTED`.
        UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_PARTIAL = 1 << 5,
        UCG_GROUP_COLLECTIVE_MODIFIER_NEIGHBOR = 1 << 6,
        /// Combines operands in the order of the members, for operators that do not commute.
        UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_STABLE = 1 << 7,
        /// An exclusive scan, which is refused with `UCS_ERR_UNSUPPORTED`.
        UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_EXCLUDE = 1 << 8,
        /// Has the meaning of `MPI_IN_PLACE`.
        UCG_GROUP_COLLECTIVE_MODIFIER_IN_PLACE = 1 << 9,
        UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_DATATYPE = 1 << 10,
        /// The handle outlives the collective's end, and can be started again.
        UCG_GROUP_COLLECTIVE_MODIFIER_PERSISTENT = 1 << 11,
        /// The group's later collectives wait for the end of this one.
        UCG_GROUP_COLLECTIVE_MODIFIER_BARRIER = 1 << 12,
        /// Makes a plan without contacting anyone. It can be printed, but not started.
        UCG_GROUP_COLLECTIVE_MODIFIER_MOCK_EPS = 1 << 15,
        UCG_GROUP_COLLECTIVE_MODIFIER_MASK = 0xffff,
    }
}

c_enum! {
    pub enum ucg_group_params_field: u64 {
        UCG_GROUP_PARAM_FIELD_MEMBER_COUNT = 1 << 0,
        UCG_GROUP_PARAM_FIELD_MEMBER_INDEX = 1 << 1,
        UCG_GROUP_PARAM_FIELD_DISTANCES = 1 << 2,
        UCG_GROUP_PARAM_FIELD_REDUCE_CB = 1 << 3,
        /// Covers `resolve_address_f`, `release_address_f` and `cb_group_obj`.
        UCG_GROUP_PARAM_FIELD_RESOLVER_CB = 1 << 4,
        FERROLANE_UCG_GROUP_PARAM_FIELD_ID = 1 << 16,
        /// Covers the sources, the destinations and their counts.
        FERROLANE_UCG_GROUP_PARAM_FIELD_NEIGHBORS = 1 << 17,
    }
}

/// A member's place in its group, from zero.
pub type ucg_group_member_index_t = u64;

/// Runs in progress, for a collective that did not end within the call that started it.
pub type ucg_collective_callback_t =
    Option<unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t)>;

pub type ucg_group_params_t = ucg_group_params;
#[repr(C)]
pub struct ucg_group_params {
    /// Bits of `ucg_group_params_field`. The count and the index are mandatory, and so is the
    /// resolver if there are other members.
    pub field_mask: u64,
    pub member_count: ucg_group_member_index_t,
    pub member_index: ucg_group_member_index_t,
    /// The distance from this member to each. All members give their distances, or none does.
    pub distance: *mut ucg_group_member_distance_t,
    /// Sets `dst[i]` to `src[i]` combined with `dst[i]`, in that order. It must not write to `src`.
    pub mpi_reduce_f: Option<
        unsafe extern "C" fn(
            mpi_op: *mut c_void,
            src: *mut c_char,
            dst: *mut c_char,
            count: c_uint,
            mpi_dtype: *mut c_void,
        ),
    >,
    /// Gives the address of a member's worker, when a collective first needs that member.
    pub resolve_address_f: Option<
        unsafe extern "C" fn(
            cb_group_obj: *mut c_void,
            index: ucg_group_member_index_t,
            addr: *mut *mut ucp_address_t,
            addr_len: *mut usize,
        ) -> ucs_status_t,
    >,
    /// Takes back each address that was given. It may be NULL.
    pub release_address_f: Option<unsafe extern "C" fn(addr: *mut ucp_address_t)>,
    pub cb_group_obj: *mut c_void,
    /// Below 2^31, and the same on all members. Without it, a worker's nth group without an id
    /// meets the nth of the other workers.
    pub id: u64,
    /// Whom the neighbour exchange receives from, in the order of its arrays.
    pub sources: *const ucg_group_member_index_t,
    pub source_count: usize,
    /// Whom it sends to.
    pub destinations: *const ucg_group_member_index_t,
    pub destination_count: usize,
}

c_enum! {
    pub enum ferrolane_ucg_counter: c_uint {
        FERROLANE_UCG_PLANS_CREATED = 0,
        FERROLANE_UCG_PLANS_REUSED = 1,
        FERROLANE_UCG_OPERATIONS_CREATED = 2,
        /// Handles that came from the cache, with their plan.
        FERROLANE_UCG_OPERATIONS_REUSED = 3,
        FERROLANE_UCG_OPERATIONS_STARTED = 4,
        /// Those that succeeded within the call that started them.
        FERROLANE_UCG_OPERATIONS_IMMEDIATE = 5,
        FERROLANE_UCG_MEMBERS_CONNECTED = 6,
        /// This and the next say what the caches hold now.
        FERROLANE_UCG_PLANS_CACHED = 7,
        FERROLANE_UCG_OPERATIONS_CACHED = 8,
    }
}
