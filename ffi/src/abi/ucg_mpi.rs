//! The collectives that UCG knows by name.

c_enum! {
    /// Indexes `ucg_predefined_modifiers`.
    pub enum ucg_predefined: core::ffi::c_uint {
        UCG_PRIMITIVE_BARRIER = 0,
        UCG_PRIMITIVE_REDUCE = 1,
        UCG_PRIMITIVE_GATHER = 2,
        UCG_PRIMITIVE_BCAST = 3,
        UCG_PRIMITIVE_SCATTER = 4,
        UCG_PRIMITIVE_ALLREDUCE = 5,
        UCG_PRIMITIVE_ALLTOALL = 6,
        UCG_PRIMITIVE_REDUCE_SCATTER = 7,
        UCG_PRIMITIVE_ALLGATHER = 8,
        UCG_PRIMITIVE_ALLGATHERV = 9,
        UCG_PRIMITIVE_ALLTOALLW = 10,
        UCG_PRIMITIVE_NEIGHBOR_ALLTOALLW = 11,
    }
}
