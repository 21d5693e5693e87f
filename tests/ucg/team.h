/* Members that are workers of one process, so that a test decides who runs when. */
#ifndef TESTS_UCG_TEAM_H
#define TESTS_UCG_TEAM_H

#include <sched.h>

#include "check.h"

enum { SIZE = 4 };
#define EACH(member) for (int member = 0; member < SIZE; member++)

static ucg_context_h context;
static ucg_worker_h workers[SIZE];
static address_t addresses[SIZE];
static ucg_group_h groups[SIZE];

static inline void progress(void)
{
    unsigned events = 0;

    EACH(m) events += ucg_worker_progress(workers[m]);
    if (!events)
        sched_yield();
}

static inline void let_time_pass(void)
{
    for (int i = 0; i < 100; i++)
        progress();
}

static inline void make_groups(ucg_group_h made[SIZE])
{
    EACH(m) {
        ucg_group_params_t params = group_params(SIZE, m, addresses);
        OK(ucg_group_create(workers[m], &params, &made[m]));
    }
}

static inline uint64_t counter(ucg_group_h group, enum ferrolane_ucg_counter which)
{
    uint64_t value;

    OK(ferrolane_ucg_group_counter(group, which, &value));
    return value;
}

static inline ucg_coll_h sum(ucg_group_h group, long *values, int count, unsigned modifiers,
                             ucg_collective_callback_t callback)
{
    ucg_coll_h coll;

    OK(ucg_coll_allreduce_init(FERROLANE_UCG_IN_PLACE, values, count, sizeof(long), NULL, group,
                               callback, NULL, 0, modifiers, &coll));
    return coll;
}

static inline ucs_status_ptr_t start_sum(ucg_group_h group, long *values, int count)
{
    return ucg_collective_start_nb(sum(group, values, count, 0, NULL));
}

static inline ucs_status_ptr_t start_barrier(ucg_group_h group)
{
    ucg_coll_h coll;

    OK(ucg_coll_barrier_init(0, group, NULL, NULL, 0, 0, &coll));
    return ucg_collective_start_nb(coll);
}

static inline ucs_status_ptr_t start_bcast(ucg_group_h group, long *values, int count, int root)
{
    ucg_coll_h coll;

    OK(ucg_coll_bcast_init(values, values, count, sizeof(long), NULL, group, NULL, NULL, root, 0,
                           &coll));
    return ucg_collective_start_nb(coll);
}

static inline void check_that_the_group_works(void)
{
    ucs_status_ptr_t requests[SIZE];
    long values[SIZE] = {1, 20, 300, 4000};

    EACH(m) requests[m] = start_sum(groups[m], &values[m], 1);
    EACH(m) OK(await(requests[m], progress));
    EACH(m) CHECK(values[m] == 4321);
}

/* Runs each test, from a list that ends with NULL, on new groups. */
static inline int run_tests(void (*const *tests)(void))
{
    context = open_context(UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM);
    EACH(m) workers[m] = open_worker(context, UCS_THREAD_MODE_SINGLE, &addresses[m]);
    for (; *tests; tests++) {
        make_groups(groups);
        (*tests)();
        check_that_the_group_works();
        EACH(m) ucg_group_destroy(groups[m]);
    }
    EACH(m) ucg_worker_destroy(workers[m]);
    ucg_cleanup(context);
    return EXIT_SUCCESS;
}

#define TESTS(...) \
    int main(void) { return run_tests((void (*const[])(void)){__VA_ARGS__, NULL}); }

#endif
