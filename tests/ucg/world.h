/* A UCG worker on every rank of an MPI job, which reduces with MPI's own operators. */
#ifndef TESTS_UCG_WORLD_H
#define TESTS_UCG_WORLD_H

#include <mpi.h>

#include "check.h"

static int rank, size;
static ucg_context_h context;
static ucg_worker_h worker;
static address_t *addresses;

static inline void reduce_by_mpi(void *op, char *src, char *dst, unsigned count, void *datatype)
{
    MPI_Reduce_local(src, dst, count, datatype, op);
}

/* Returns the parameters of a group of all ranks. */
static inline ucg_group_params_t enter_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    addresses = calloc(size, sizeof *addresses);
    context = open_context(0);
    worker = open_worker(context, UCS_THREAD_MODE_SINGLE, &addresses[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, addresses, sizeof *addresses, MPI_BYTE,
                  MPI_COMM_WORLD);

    ucg_group_params_t params = group_params(size, rank, addresses);
    params.mpi_reduce_f = reduce_by_mpi;
    return params;
}

static inline void leave_world(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    ucg_worker_destroy(worker);
    ucg_cleanup(context);
    free(addresses);
    MPI_Finalize();
}

#endif
