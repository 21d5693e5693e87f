/* UCG against Open MPI's own collectives, on the same two ranks and buffers.
 *
 * The two take turns in short batches, and the ratio is the median over all turns. UCG pays for
 * creating a handle on every call and reduces with MPI's operator. The root of a bcast alternates,
 * so that a call cannot end before the data of the last one has arrived. */
#include <math.h>

#include "world.h"

enum { BATCHES = 601, LARGEST = 1 << 20 };
static const double BATCH_SECONDS = 0.0005;

static const struct job {
    enum ucg_predefined kind;
    const char *name;
    int bytes;
} jobs[] = {
    {UCG_PRIMITIVE_BARRIER, "barrier", 0},
    {UCG_PRIMITIVE_BCAST, "bcast", 8},
    {UCG_PRIMITIVE_BCAST, "bcast", 4096},
    {UCG_PRIMITIVE_BCAST, "bcast", LARGEST},
    {UCG_PRIMITIVE_ALLREDUCE, "allreduce", 8},
    {UCG_PRIMITIVE_ALLREDUCE, "allreduce", 4096},
    {UCG_PRIMITIVE_ALLREDUCE, "allreduce", LARGEST},
};

static _Alignas(4096) double input[LARGEST / sizeof(double)], output[LARGEST / sizeof(double)];
static ucg_group_h group;

static void progress(void)
{
    ucg_worker_progress(worker);
}

static void by_ucg(const struct job *job, int root)
{
    int count = job->bytes / sizeof(double);
    void *data = rank == root ? input : output;
    ucg_coll_h coll;

    if (job->kind == UCG_PRIMITIVE_BARRIER)
        OK(ucg_coll_barrier_init(0, group, NULL, NULL, 0, 0, &coll));
    else if (job->kind == UCG_PRIMITIVE_BCAST)
        OK(ucg_coll_bcast_init(data, data, count, sizeof(double), MPI_DOUBLE, group, NULL, NULL,
                               root, 0, &coll));
    else
        OK(ucg_coll_allreduce_init(input, output, count, sizeof(double), MPI_DOUBLE, group, NULL,
                                   MPI_SUM, 0, 0, &coll));
    OK(await(ucg_collective_start_nb(coll), progress));
}

static void by_mpi(const struct job *job, int root)
{
    int count = job->bytes / sizeof(double);

    if (job->kind == UCG_PRIMITIVE_BARRIER)
        MPI_Barrier(MPI_COMM_WORLD);
    else if (job->kind == UCG_PRIMITIVE_BCAST)
        MPI_Bcast(rank == root ? input : output, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    else
        MPI_Allreduce(input, output, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* The seconds for one call, on the slower rank. */
static double batch(void (*contender)(const struct job *, int), const struct job *job, int calls)
{
    int last = job->bytes / (int)sizeof(double) - 1;

    memset(output, 0, job->bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int call = 0; call < calls; call++)
        contender(job, call % size);
    seconds += MPI_Wtime();
    CHECK(last < 0 || output[last] == (job->kind == UCG_PRIMITIVE_BCAST ? 1 : size) * input[last]);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / calls;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[BATCHES])
{
    qsort(values, BATCHES, sizeof *values, ascending);
    return values[BATCHES / 2];
}

/* Returns how many times as fast UCG is. */
static double measure(const struct job *job)
{
    double ours[BATCHES], theirs[BATCHES], ratios[BATCHES], fastest = INFINITY;

    batch(by_ucg, job, 100);
    for (int turn = 0; turn < 10; turn++)
        fastest = fmin(fastest, batch(by_mpi, job, 20));
    int calls = size * (4 + (int)(BATCH_SECONDS / fastest / size));
    for (int turn = 0; turn < BATCHES; turn++) {
        ours[turn] = batch(by_ucg, job, calls);
        theirs[turn] = batch(by_mpi, job, calls);
        ratios[turn] = theirs[turn] / ours[turn];
    }
    double ratio = median(ratios);
    if (rank == 0)
        printf("%-10s %8d %10.3f %12.3f %7.2f\n", job->name, job->bytes, 1e6 * median(ours),
               1e6 * median(theirs), ratio);
    return ratio;
}

int main(void)
{
    const int count = sizeof jobs / sizeof *jobs;
    ucg_group_params_t params = enter_world();
    double product = 1, lowest = INFINITY;

    for (size_t i = 0; i < sizeof input / sizeof *input; i++)
        input[i] = i + 1;
    OK(ucg_group_create(worker, &params, &group));
    if (rank == 0)
        printf("%-10s %8s %10s %12s %7s\n", "collective", "bytes", "UCG us", "Open MPI us",
               "ratio");
    for (int i = 0; i < count; i++) {
        double ratio = measure(&jobs[i]);
        product *= ratio;
        lowest = fmin(lowest, ratio);
    }
    if (rank == 0)
        printf("geometric mean %.2f (target 1.25), lowest %.2f (target 1.00)\n",
               pow(product, 1.0 / count), lowest);
    ucg_group_destroy(group);
    leave_world();
    return EXIT_SUCCESS;
}
