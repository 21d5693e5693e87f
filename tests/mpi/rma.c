/* One-sided communication, on a window that MPI allocates and on one over our own memory. */
#include "check.h"

enum { INTS = 300000, ADDS = 20 };

static void with_fences(MPI_Win window, const int *base)
{
    static const int counts[] = {1, 2500, INTS};

    for (int i = 0; i < COUNT(counts); i++) {
        int count = counts[i], *out = filled(count, rank + i), *in = zeroed(count);

        MPI_Win_fence(0, window);
        MPI_Put(out, count, MPI_INT, right, 0, count, MPI_INT, window);
        MPI_Win_fence(0, window);
        CHECK(holds(base, count, left + i));
        MPI_Get(in, count, MPI_INT, right, 0, count, MPI_INT, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        CHECK(holds(in, count, rank + i));
        free(out);
        free(in);
    }
}

/* Rank 0's first three integers count the adds of three kinds. */
static void with_locks(MPI_Win window)
{
    int one = 1, zeros[3] = {0}, totals[3], seen, last = -1;

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(zeros, 3, MPI_INT, 0, 0, 3, MPI_INT, window);
    MPI_Win_unlock(0, window);
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, window);
    for (int i = 0; i < ADDS; i++) {
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, 1, MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(seen > last);
        last = seen;
    }
    for (int guess = 0, next = 1;; guess = seen, next = seen + 1) {
        MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT, 0, 2, window);
        MPI_Win_flush(0, window);
        if (seen == guess)
            break;
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);

    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(totals, 3, MPI_INT, 0, 0, 3, MPI_INT, window);
    MPI_Win_unlock(0, window);
    CHECK(totals[0] == ADDS * ranks && totals[1] == ADDS * ranks && totals[2] == ranks);
}

static void use_and_free(MPI_Win window, const int *base)
{
    with_fences(window, base);
    MPI_Barrier(WORLD);
    with_locks(window);
    MPI_Win_free(&window);
}

int main(void)
{
    MPI_Win window;
    int *base;

    start(MPI_THREAD_SINGLE);
    MPI_Win_allocate(INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &window);
    use_and_free(window, base);
    base = zeroed(INTS);
    MPI_Win_create(base, INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    use_and_free(window, base);
    return finish();
}
