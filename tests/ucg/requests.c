/* Handles and requests: barriers, callbacks, cancel, free, the caches and the counters. */
#include "team.h"

enum { LARGE = 200000 };
static long large[SIZE][LARGE];

static struct {
    void *request;
    ucs_status_t status;
} ends[2 * SIZE];
static int end_count;

static void note_end(void *request, ucs_status_t status)
{
    CHECK(end_count < 2 * SIZE);
    ends[end_count].request = request;
    ends[end_count++].status = status;
}

static void a_barrier_holds_later_collectives_back(void)
{
    ucs_status_ptr_t barriers[SIZE], gathers[SIZE][2];
    long values[SIZE] = {5, 6, 7, 8}, gathered[2][SIZE] = {{0}};
    ucg_coll_h coll;

    check_that_the_group_works();
    EACH(m) {
        if (m == 3) {
            let_time_pass();
            /* Member 1 only sends, so nothing but the barrier keeps it. */
            CHECK_STATUS(ucg_request_check_status(gathers[1][0]), UCS_INPROGRESS);
            CHECK(gathered[0][0] == 0 && gathered[0][1] == 0);
        }
        barriers[m] = start_barrier(groups[m]);
        for (int i = 0; i < 2; i++) {
            OK(ucg_coll_gather_init(&values[m], 1, sizeof(long), NULL, gathered[i], 1, sizeof(long),
                                    NULL, groups[m], m == 1 ? note_end : NULL, NULL, 0, 0, &coll));
            gathers[m][i] = ucg_collective_start_nb(coll);
        }
        end_count = 0;
    }
    EACH(m) {
        OK(await(barriers[m], progress));
        OK(await(gathers[m][0], progress));
        OK(await(gathers[m][1], progress));
    }
    CHECK(end_count == 2 && ends[0].request == gathers[1][0] && ends[1].request == gathers[1][1]);
    CHECK(memcmp(gathered[1], values, sizeof values) == 0);
}

static void a_cancel_reaches_all_who_depend_on_it(void)
{
    ucs_status_ptr_t requests[SIZE];

    for (int count = 1; count <= LARGE; count += LARGE - 1) {
        end_count = 0;
        for (int m = 0; m < 3; m++)
            requests[m] = ucg_collective_start_nb(sum(groups[m], large[m], count, 0, note_end));
        let_time_pass();
        ucg_request_cancel(workers[2], requests[2]);
        CHECK_STATUS(await(requests[2], progress), UCS_ERR_CANCELED);
        requests[3] = start_sum(groups[3], large[3], count);
        EACH(m) if (m != 2) CHECK_STATUS(await(requests[m], progress), UCS_ERR_CANCELED);
        CHECK(end_count == 3);
        for (int i = 0; i < end_count; i++)
            CHECK_STATUS(ends[i].status, UCS_ERR_CANCELED);
    }
}

static void a_freed_request_goes_on_without_its_callback(void)
{
    ucs_status_ptr_t requests[SIZE];
    long values[SIZE] = {1, 1, 1, 1};
    ucg_coll_h persistent = sum(groups[0], &values[0], 1, MODIFIER(PERSISTENT), note_end);

    end_count = 0;
    ucg_request_free(ucg_collective_start_nb(persistent));
    ucg_collective_destroy(persistent);
    EACH(m) if (m > 0) requests[m] = start_sum(groups[m], &values[m], 1);
    EACH(m) if (m > 0) OK(await(requests[m], progress));
    while (values[0] != SIZE)
        progress();
    let_time_pass();
    CHECK(end_count == 0 && counter(groups[0], FERROLANE_UCG_OPERATIONS_CACHED) == 1);
}

static void destroying_a_group_cancels_its_collectives(void)
{
    ucg_group_h doomed[SIZE];

    make_groups(doomed);
    ucs_status_ptr_t running = start_sum(doomed[0], large[0], LARGE);
    ucs_status_ptr_t barrier = start_barrier(doomed[0]);
    ucs_status_ptr_t held = start_sum(doomed[0], large[2], 1);
    let_time_pass();
    ucg_group_destroy(doomed[0]);
    CHECK_STATUS(await(running, progress), UCS_ERR_CANCELED);
    CHECK_STATUS(await(barrier, progress), UCS_ERR_CANCELED);
    CHECK_STATUS(await(held, progress), UCS_ERR_CANCELED);
    CHECK_STATUS(await(start_sum(doomed[1], large[1], LARGE), progress), UCS_ERR_CANCELED);
    EACH(m) if (m > 0) ucg_group_destroy(doomed[m]);
}

static ucg_coll_h restarted;
static int restarts_left;

static void restart(void *request, ucs_status_t status)
{
    OK(status);
    ucg_request_free(request);
    while (--restarts_left > 0 && ucg_collective_start_nb(restarted) == NULL) {
    }
}

static void a_callback_may_start_its_collective_again(void)
{
    ucs_status_ptr_t requests[SIZE];
    long values[SIZE] = {1, 1, 1, 1};

    restarted = sum(groups[0], &values[0], 1, MODIFIER(PERSISTENT), restart);
    restarts_left = 3;
    CHECK(UCS_PTR_IS_PTR(ucg_collective_start_nb(restarted)));
    for (int round = 0; round < 3; round++) {
        EACH(m) if (m > 0) requests[m] = start_sum(groups[m], &values[m], 1);
        EACH(m) if (m > 0) OK(await(requests[m], progress));
    }
    while (restarts_left > 0)
        progress();
    EACH(m) CHECK(values[m] == SIZE * SIZE * SIZE);
}

static void a_request_may_be_the_callers(void)
{
    ucg_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    long values[SIZE] = {1, 2, 3, 4};
    char *ends_of_room[SIZE];

    OK(ucg_context_query(context, &attr));
    EACH(m) {
        ends_of_room[m] = (char *)malloc(attr.request_size) + attr.request_size;
        CHECK_STATUS(
            ucg_collective_start_nbr(sum(groups[m], &values[m], 1, 0, NULL), ends_of_room[m]),
            UCS_INPROGRESS);
    }
    EACH(m) {
        while (ucg_request_check_status(ends_of_room[m]) == UCS_INPROGRESS)
            EACH(other) ucg_group_progress(groups[other]);
        OK(ucg_request_check_status(ends_of_room[m]));
        CHECK(values[m] == 10);
        OK(ucg_collective_start_nbr(sum(groups[m], NULL, 0, 0, NULL), ends_of_room[m]));
        free(ends_of_room[m] - attr.request_size);
    }
}

static void bcast_on_all(int offset, int count, int root)
{
    ucs_status_ptr_t requests[SIZE];

    EACH(m) large[m][offset] = m == root ? 1000 + root : 0;
    EACH(m) requests[m] = start_bcast(groups[m], &large[m][offset], count, root);
    EACH(m) OK(await(requests[m], progress));
    EACH(m) CHECK(large[m][offset] == 1000 + root);
}

#define COUNTER(name) counter(groups[0], FERROLANE_UCG_##name)

static void the_caches_are_used_and_bounded(void)
{
    bcast_on_all(0, 1, 0);
    bcast_on_all(0, 1, 0);
    CHECK(COUNTER(OPERATIONS_CREATED) == 1 && COUNTER(OPERATIONS_REUSED) == 1);
    bcast_on_all(1, 1, 0);
    CHECK(COUNTER(OPERATIONS_CREATED) == 2 && COUNTER(PLANS_CREATED) == 1);
    CHECK(COUNTER(PLANS_REUSED) == 1);
    bcast_on_all(0, 1, 2);
    CHECK(COUNTER(PLANS_CREATED) == 2 && COUNTER(OPERATIONS_STARTED) == 4);

    uint64_t immediate = COUNTER(OPERATIONS_IMMEDIATE);
    CHECK(start_bcast(groups[0], NULL, 0, 0) == NULL);
    CHECK(COUNTER(OPERATIONS_IMMEDIATE) == immediate + 1 && immediate < 4);
    EACH(m) if (m > 0) CHECK(start_bcast(groups[m], NULL, 0, 0) == NULL);

    for (int count = 1; count <= 100; count++)
        bcast_on_all(0, count, count % SIZE);
    CHECK(COUNTER(PLANS_CACHED) == 32 && COUNTER(OPERATIONS_CACHED) == 16);
}

/* The workers are destroyed with this still running, and valgrind must find no leak. */
static void a_worker_takes_its_groups_with_it(void)
{
    ucg_group_h left[SIZE];

    make_groups(left);
    ucs_status_ptr_t request = start_sum(left[0], large[0], LARGE);
    let_time_pass();
    CHECK_STATUS(ucg_request_check_status(request), UCS_INPROGRESS);
}

TESTS(a_barrier_holds_later_collectives_back, a_cancel_reaches_all_who_depend_on_it,
      a_freed_request_goes_on_without_its_callback, destroying_a_group_cancels_its_collectives,
      a_callback_may_start_its_collective_again, a_request_may_be_the_callers,
      the_caches_are_used_and_bounded, a_worker_takes_its_groups_with_it)
