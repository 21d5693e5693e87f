/* UCG's collectives under MPI's names, with a helper that creates each.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCG_API_UCG_MPI_H
#define UCG_API_UCG_MPI_H

#include <ucg/api/ucg.h>

/** Indexes `ucg_predefined_modifiers`. */
enum ucg_predefined {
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
};

#include <ucg/api/ucg_mpi_inline.h>

#endif
