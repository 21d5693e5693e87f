/* OpenSHMEM's puts, gets and atomics, on the symmetric heap and on static data. */
#include <shmem.h>
#include <stdio.h>

enum { LONGEST = 1 << 18, ADDITIONS = 1000 };

static long counter, tickets;

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char *what, int line)
{
    if (!holds) {
        fprintf(stderr, "PE %d: expected %s at line %d\n", shmem_my_pe(), what, line);
        shmem_global_exit(1);
    }
}

int main(void)
{
    static int mine[LONGEST], fetched[LONGEST];

    shmem_init();
    int me = shmem_my_pe(), all = shmem_n_pes();
    int left = (me + all - 1) % all, right = (me + 1) % all;
    int *shared = shmem_malloc(sizeof mine);
    CHECK(shared != NULL && all >= 2);

    for (int count = 1; count <= LONGEST; count *= 8) {
        for (int i = 0; i < count; i++)
            mine[i] = (count + i) * all + me;
        shmem_int_put(shared, mine, count, right);
        shmem_barrier_all();
        shmem_int_get(fetched, shared, count, right);
        for (int i = 0; i < count; i++)
            CHECK(shared[i] == (count + i) * all + left && fetched[i] == mine[i]);
        shmem_barrier_all();
    }

    for (int i = 0; i < ADDITIONS; i++) {
        shmem_long_atomic_add(&counter, me + 1, 0);
        CHECK(shmem_long_atomic_fetch_inc(&tickets, right) == i);
    }
    shmem_barrier_all();
    CHECK(shmem_long_g(&counter, 0) == (long)ADDITIONS * all * (all + 1) / 2);

    shmem_free(shared);
    shmem_finalize();
    puts("data checked");
    return 0;
}
