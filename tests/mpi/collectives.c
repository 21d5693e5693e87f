/* Collectives, each with a small and a large payload. */
#include "check.h"

static void spreading(int count, int *all, int *mine)
{
    int root = count % ranks;

    fill(mine, count, rank);
    MPI_Bcast(mine, count, MPI_INT, root, WORLD);
    CHECK(holds(mine, count, root));

    for (int to = 0; to < ranks; to++)
        fill(all + to * count, count, rank * ranks + to);
    MPI_Scatter(all, count, MPI_INT, mine, count, MPI_INT, root, WORLD);
    CHECK(holds(mine, count, root * ranks + rank));

    MPI_Alltoall(MPI_IN_PLACE, count, MPI_INT, all, count, MPI_INT, WORLD);
    for (int from = 0; from < ranks; from++)
        CHECK(holds(all + from * count, count, from * ranks + rank));

    MPI_Allgather(fill(mine, count, rank), count, MPI_INT, all, count, MPI_INT, WORLD);
    for (int from = 0; from < ranks; from++)
        CHECK(holds(all + from * count, count, from));
}

static void expect_sums(const int *sums, int count, int first_rank, int last_rank, int stride)
{
    for (int i = 0; i < count; i++) {
        int sum = 0;

        for (int from = first_rank; from <= last_rank; from += stride)
            sum += pattern(from, i);
        CHECK(sums[i] == sum);
    }
}

static void reducing(int count, int *sums, int *mine)
{
    MPI_Request request;
    MPI_Comm half;

    fill(mine, count, rank);
    MPI_Iallreduce(mine, sums, count, MPI_INT, MPI_SUM, WORLD, &request);
    wait_all(1, &request);
    expect_sums(sums, count, 0, ranks - 1, 1);

    MPI_Scan(mine, sums, count, MPI_INT, MPI_SUM, WORLD);
    expect_sums(sums, count, 0, rank, 1);

    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Allreduce(mine, sums, count, MPI_INT, MPI_SUM, half);
    expect_sums(sums, count, rank % 2, ranks - 1, 2);
    MPI_Comm_free(&half);
}

int main(void)
{
    static const int counts[] = {1, 3000, 200003};

    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < COUNT(counts); i++) {
        int *all = zeroed(counts[i] * ranks), *mine = zeroed(counts[i]);

        spreading(counts[i], all, mine);
        reducing(counts[i], all, mine);
        free(all);
        free(mine);
    }
    return finish();
}
