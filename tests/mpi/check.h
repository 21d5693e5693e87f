/* What the MPI programs share. They know nothing of UCX. */
#pragma once

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))
#define WORLD MPI_COMM_WORLD
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

static int rank, ranks, left, right;

static inline void check(int holds, const char *what, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "rank %d: expected %s at %s:%d\n", rank, what, file, line);
        MPI_Abort(WORLD, 1);
    }
}

static inline void start(int thread_level)
{
    int provided;

    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(provided >= thread_level && ranks >= 2);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
}

static inline int finish(void)
{
    MPI_Finalize();
    puts("data checked");
    return 0;
}

/* Never zero, and small enough for sums over a few ranks. */
static inline int pattern(int seed, int index)
{
    return 1 + (int)(((uint32_t)seed * 40503u + (uint32_t)index) * 2654435761u >> 8);
}

static inline int *zeroed(int count)
{
    int *data = calloc(count + 1, sizeof *data);

    CHECK(data != NULL);
    return data;
}

static inline int *fill(int *data, int count, int seed)
{
    for (int i = 0; i < count; i++)
        data[i] = pattern(seed, i);
    return data;
}

static inline int *filled(int count, int seed)
{
    return fill(zeroed(count), count, seed);
}

static inline int holds(const int *data, int count, int seed)
{
    for (int i = 0; i < count; i++) {
        if (data[i] != pattern(seed, i))
            return 0;
    }
    return 1;
}

static inline void wait_all(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}
