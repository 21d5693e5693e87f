/* Once the worker's pools are warm, restarting a persistent collective takes no memory. */
#include "team.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static __thread long allocations;

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    allocations++;
    return __libc_realloc(old, size);
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    allocations++;
    *result = __libc_memalign(alignment, size);
    return *result ? 0 : -1;
}

static void restart(ucg_coll_h colls[SIZE], int times)
{
    ucs_status_ptr_t requests[SIZE];

    for (int i = 0; i < times; i++) {
        EACH(m) requests[m] = ucg_collective_start_nb(colls[m]);
        EACH(m) OK(await(requests[m], progress));
    }
}

static void restarts_take_no_memory(void)
{
    static long values[SIZE][100000];
    const int counts[] = {1, 2000, 100000};
    ucg_coll_h colls[SIZE];

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        long before = allocations;
        EACH(m) colls[m] = sum(groups[m], values[m], counts[i], MODIFIER(PERSISTENT), NULL);
        CHECK(allocations > before);
        /* Timing decides how much arrives early, so the pools may grow a few more times. */
        for (int attempt = 0; allocations != before; attempt++) {
            CHECK(attempt < 10);
            before = allocations;
            restart(colls, 50);
        }
        EACH(m) ucg_collective_destroy(colls[m]);
    }
}

TESTS(restarts_take_no_memory)
