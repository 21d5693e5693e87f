/* The helpers of ucg_mpi.h. Each fills in the parameters and calls `ucg_collective_create`.
 *
 * All end in the same arguments: the group, a completion callback or NULL, the operator of a
 * reduction, the root, further modifiers, and the place for the handle. A `len` is the size of an
 * element in bytes. */

#ifndef UCG_API_UCG_MPI_INLINE_H
#define UCG_API_UCG_MPI_INLINE_H

#include <ucg/api/ucg_mpi.h>

#include <string.h>

#define UCG_M_(name) UCG_GROUP_COLLECTIVE_MODIFIER_##name
#define UCG_ENTRY_(bits) (enum ucg_collective_modifiers)(bits)

/** By `ucg_predefined`. */
static const enum ucg_collective_modifiers ucg_predefined_modifiers[] = {
    /* barrier */
    UCG_ENTRY_(UCG_M_(AGGREGATE) | UCG_M_(BROADCAST) | UCG_M_(BARRIER)),
    /* reduce */
    UCG_ENTRY_(UCG_M_(AGGREGATE) | UCG_M_(SINGLE_DESTINATION)),
    /* gather */
    UCG_ENTRY_(UCG_M_(SINGLE_DESTINATION)),
    /* bcast */
    UCG_ENTRY_(UCG_M_(BROADCAST) | UCG_M_(SINGLE_SOURCE)),
    /* scatter */
    UCG_ENTRY_(UCG_M_(SINGLE_SOURCE)),
    /* allreduce */
    UCG_ENTRY_(UCG_M_(AGGREGATE) | UCG_M_(BROADCAST)),
    /* alltoall */
    UCG_ENTRY_(0),
    /* reduce_scatter */
    UCG_ENTRY_(UCG_M_(AGGREGATE) | UCG_M_(SINGLE_SOURCE)),
    /* allgather */
    UCG_ENTRY_(UCG_M_(BROADCAST)),
    /* allgatherv */
    UCG_ENTRY_(UCG_M_(BROADCAST) | UCG_M_(VARIABLE_LENGTH)),
    /* alltoallw */
    UCG_ENTRY_(UCG_M_(VARIABLE_LENGTH) | UCG_M_(VARIABLE_DATATYPE)),
    /* neighbor_alltoallw */
    UCG_ENTRY_(UCG_M_(NEIGHBOR) | UCG_M_(VARIABLE_LENGTH) | UCG_M_(VARIABLE_DATATYPE)),
};

#define UCG_FIXED_(side, buffer, elements, length, datatype) \
    params.side.buf = (void *)(buffer); \
    params.side.count = (elements); \
    params.side.dt_len = (length); \
    params.side.dt_ext = (datatype); \
    params.side.op_ext = op;

#define UCG_VARIABLE_(side, buffer, elements, length_field, length, datatype, places) \
    params.side.buf = (void *)(buffer); \
    params.side.counts = (elements); \
    params.side.length_field = (length); \
    params.side.dt_ext = (void *)(datatype); \
    params.side.displs = (places);

#define UCG_HELPER_(name, NAME, sides, ...) \
    static inline ucs_status_t ucg_coll_##name##_init( \
        __VA_ARGS__, ucg_group_h group, ucg_collective_callback_t cb, void *op, \
        ucg_group_member_index_t root, unsigned modifiers, ucg_coll_h *coll_p) \
    { \
        const ucg_group_member_index_t largest_root = ((ucg_group_member_index_t)1 << 48) - 1; \
        ucg_collective_params_t params; \
        memset(&params, 0, sizeof(params)); \
        modifiers |= ucg_predefined_modifiers[UCG_PRIMITIVE_##NAME]; \
        params.type.modifiers = UCG_ENTRY_(modifiers & UCG_M_(MASK)); \
        params.type.root = (root < largest_root ? root : largest_root) & largest_root; \
        params.comp_cb = cb; \
        (void)op; \
        sides \
        return ucg_collective_create(group, &params, coll_p); \
    }

#define UCG_ONE_COUNT_(name, NAME) \
    UCG_HELPER_(name, NAME, \
                UCG_FIXED_(send, sbuf, count, len_dtype, mpi_dtype) \
                UCG_FIXED_(recv, rbuf, count, len_dtype, mpi_dtype), \
                const void *sbuf, void *rbuf, int count, size_t len_dtype, void *mpi_dtype)

#define UCG_TWO_COUNTS_(name, NAME) \
    UCG_HELPER_(name, NAME, \
                UCG_FIXED_(send, sbuf, scount, len_sdtype, mpi_sdtype) \
                UCG_FIXED_(recv, rbuf, rcount, len_rdtype, mpi_rdtype), \
                const void *sbuf, int scount, size_t len_sdtype, void *mpi_sdtype, \
                void *rbuf, int rcount, size_t len_rdtype, void *mpi_rdtype)

#define UCG_ARRAYS_(name, NAME) \
    UCG_HELPER_(name, NAME, \
                UCG_VARIABLE_(send, sbuf, scounts, dts_len, len_sdtypes, mpi_sdtypes, sdispls) \
                UCG_VARIABLE_(recv, rbuf, rcounts, dts_len, len_rdtypes, mpi_rdtypes, rdispls), \
                const void *sbuf, void *rbuf, \
                int *scounts, size_t *len_sdtypes, void **mpi_sdtypes, int *sdispls, \
                int *rcounts, size_t *len_rdtypes, void **mpi_rdtypes, int *rdispls)

UCG_HELPER_(barrier, BARRIER, (void)ignored;, int ignored)

/* The root's `rbuf` gets a copy if it differs from `sbuf`. */
UCG_ONE_COUNT_(bcast, BCAST)
UCG_ONE_COUNT_(reduce, REDUCE)
UCG_ONE_COUNT_(allreduce, ALLREDUCE)
/* As MPI_Reduce_scatter_block: `count` is what each member receives. */
UCG_ONE_COUNT_(reduce_scatter, REDUCE_SCATTER)

UCG_TWO_COUNTS_(gather, GATHER)
UCG_TWO_COUNTS_(scatter, SCATTER)
UCG_TWO_COUNTS_(allgather, ALLGATHER)
UCG_TWO_COUNTS_(alltoall, ALLTOALL)

UCG_HELPER_(allgatherv, ALLGATHERV,
            UCG_FIXED_(send, sbuf, scount, len_sdtype, mpi_sdtype)
            UCG_VARIABLE_(recv, rbuf, rcounts, dt_len, len_rdtype, mpi_rdtype, rdispls),
            const void *sbuf, void *rbuf, int scount, size_t len_sdtype, void *mpi_sdtype,
            int *rcounts, size_t len_rdtype, void *mpi_rdtype, int *rdispls)

UCG_ARRAYS_(alltoallw, ALLTOALLW)
UCG_ARRAYS_(neighbor_alltoallw, NEIGHBOR_ALLTOALLW)

#undef UCG_ARRAYS_
#undef UCG_ENTRY_
#undef UCG_FIXED_
#undef UCG_HELPER_
#undef UCG_M_
#undef UCG_ONE_COUNT_
#undef UCG_TWO_COUNTS_
#undef UCG_VARIABLE_

#endif
