/* `mpi_cases CASE SIZE` reports nanoseconds an operation, for each byte on its input. */
#define _GNU_SOURCE
#include <mpi.h>

#include "payload.h"

enum { DATA, ACK, TURN };
static int rank, ranks, size;
static unsigned window;
static uint64_t sent, received;
static char *out, *in;

static void lat(uint64_t n)
{
    for (uint64_t i = 0; i < 2 * n; i++) {
        if ((int)(i % 2) == rank) {
            stamp(out, size, ++sent);
            MPI_Send(out, size, MPI_BYTE, !rank, DATA, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, size, MPI_BYTE, !rank, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            REQUIRE(stamped(in, size, ++received));
        }
    }
}

static void stream(uint64_t n)
{
    MPI_Request requests[64];
    while (n--) {
        for (size_t i = 0; i < window; i++) {
            if (rank) {
                MPI_Irecv(in + i * size, size, MPI_BYTE, 0, DATA, MPI_COMM_WORLD, &requests[i]);
            } else {
                stamp(out + i * size, size, ++sent);
                MPI_Isend(out + i * size, size, MPI_BYTE, 1, DATA, MPI_COMM_WORLD, &requests[i]);
            }
        }
        for (size_t i = 0; i < window; i++) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            REQUIRE(!rank || stamped(in + i * size, size, ++received));
        }
        if (rank) MPI_Send(NULL, 0, MPI_BYTE, 0, ACK, MPI_COMM_WORLD);
        else MPI_Recv(NULL, 0, MPI_BYTE, 1, ACK, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void all_to_all(uint64_t n)
{
    while (n--) {
        sent++;
        for (size_t i = 0; i < (size_t)ranks; i++) stamp(out + i * size, size, sent);
        MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
        for (size_t i = 0; i < (size_t)ranks; i++) REQUIRE(stamped(in + i * size, size, sent));
    }
}

static double timed(void (*run)(uint64_t), uint64_t iterations)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    run(iterations);
    double seconds = now() - start;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

/* Between turns all ranks sleep, so that the other contenders have the cores. */
static int next_turn(void)
{
    char go = rank == 0 && read(STDIN_FILENO, &go, 1) == 1;
    for (int other = 1; rank == 0 && other < ranks; other++)
        MPI_Send(&go, 1, MPI_CHAR, other, TURN, MPI_COMM_WORLD);
    for (int there = rank == 0; !there; usleep(5000)) {
        MPI_Iprobe(0, TURN, MPI_COMM_WORLD, &there, MPI_STATUS_IGNORE);
        if (there) MPI_Recv(&go, 1, MPI_CHAR, 0, TURN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return go;
}

static void measure(void (*run)(uint64_t), double operations_per_iteration)
{
    uint64_t batch = 1;
    /* A turn of crowded ranks must span many time slices. */
    double least_seconds = ranks > 2 ? 0.05 : 0.008;
    timed(run, 1);
    /* Twice, so that one stall does not pass for a batch that is long enough. */
    while (timed(run, batch) < least_seconds || timed(run, batch) < least_seconds) batch *= 2;
    for (double cost = 0;; cost = timed(run, batch) * 1e9 / batch / operations_per_iteration) {
        if (rank == 0) dprintf(STDOUT_FILENO, "%.2f\n", cost);
        if (!next_turn()) return;
        timed(run, batch / 8 + 1);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    REQUIRE(argc == 3);
    size   = atoi(argv[2]);
    window = window_for(size);
    out    = patterned((size_t)size * (window + ranks), 0);
    in     = patterned((size_t)size * (window + ranks), 1);
    /* Left to itself, the scheduler spreads crowded ranks differently in each launch. */
    if (ranks > 2) pin_to(rank % 2);
    if (!strcmp(argv[1], "lat")) measure(lat, 2);
    else if (!strcmp(argv[1], "stream")) measure(stream, window);
    else measure(all_to_all, 1);
    return MPI_Finalize();
}
