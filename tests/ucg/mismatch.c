/* Members that disagree, are refused or leave: nobody gets wrong data, and nobody waits for ever. */
#include <time.h>

#include "team.h"

enum { LARGE = 100000 };
static long data[SIZE][LARGE];
static ucs_status_ptr_t requests[SIZE];

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void progress_for(double time)
{
    for (double end = seconds() + time; seconds() < end;)
        progress();
}

static bool fails(ucs_status_ptr_t request)
{
    double end = seconds() + 30;

    while (UCS_PTR_IS_PTR(request) && ucg_request_check_status(request) == UCS_INPROGRESS) {
        CHECK(seconds() < end);
        progress();
    }
    return await(request, progress) != UCS_OK;
}

static void refuse_creation(int member, unsigned modifiers)
{
    ucg_coll_h coll;

    CHECK_STATUS(ucg_coll_allreduce_init(data[member], data[member], -1, sizeof(long), NULL,
                                         groups[member], NULL, NULL, 0, modifiers, &coll),
                 UCS_ERR_INVALID_PARAM);
}

static void refuse(int member, int way)
{
    ucg_coll_h coll;

    if (way == 0) {
        refuse_creation(member, 0);
    } else if (way == 1) {
        coll = sum(groups[member], data[member], 1, 0, NULL);
        CHECK_STATUS(ucg_collective_start_nbr(coll, NULL), UCS_ERR_INVALID_PARAM);
    } else {
        coll = sum(groups[member], data[member], 1, MODIFIER(MOCK_EPS), NULL);
        CHECK_STATUS(UCS_PTR_STATUS(ucg_collective_start_nb(coll)), UCS_ERR_INVALID_PARAM);
    }
}

static void a_refusal_fails_the_others(void)
{
    enum { GOES_ON, IDLES, LEAVES };

    for (int way = 0; way < 3; way++)
        for (int then = GOES_ON; then <= LEAVES; then++) {
            int count = way == 1 ? LARGE : 1;

            refuse(2, way);
            EACH(m) if (m != 2 || then == GOES_ON) requests[m] = start_sum(groups[m], data[m], count);
            if (then == LEAVES)
                ucg_group_destroy(groups[2]);
            EACH(m) if (m != 2 || then == GOES_ON) CHECK(fails(requests[m]));
            EACH(m) if (m != 2 || then != LEAVES) ucg_group_destroy(groups[m]);
            make_groups(groups);
        }
}

static void refusals_of_all_or_of_a_mock_spare_the_group(void)
{
    EACH(m) refuse_creation(m, 0);
    refuse_creation(1, MODIFIER(MOCK_EPS));
}

static void one_of_two_roots_fails(void)
{
    const int pairs[][2] = {{0, 2}, {1, 3}};

    check_that_the_group_works();
    for (int count = 1; count <= LARGE; count += LARGE - 1)
        for (int i = 0; i < 2; i++) {
            bool failed[SIZE];

            EACH(m) data[m][0] = m;
            EACH(m) requests[m] = start_bcast(groups[m], data[m], count, pairs[i][m / 2]);
            EACH(m) failed[m] = fails(requests[m]);
            EACH(m) CHECK(failed[m] || data[m][0] == pairs[i][m / 2]);
            CHECK(failed[pairs[i][1]]);
        }
}

static void a_bcast_without_a_root_fails(void)
{
    EACH(m) requests[m] = start_bcast(groups[m], data[m], 1, m == 0);
    EACH(m) CHECK(fails(requests[m]));
}

static void counts_that_lead_to_other_plans_fail(void)
{
    const int pairs[][2] = {{1, LARGE}, {LARGE, 1}, {1, 0}, {LARGE, 0}};

    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        EACH(m) requests[m] = start_sum(groups[m], data[m], pairs[i][m == 3]);
        EACH(m) CHECK(fails(requests[m]) == (pairs[i][m == 3] > 0));
    }
}

static void elements_of_other_sizes_fail(void)
{
    ucg_coll_h coll;

    EACH(m) {
        OK(ucg_coll_allreduce_init(FERROLANE_UCG_IN_PLACE, data[m], m ? 2 : 1, m ? 8 : 16, NULL,
                                   groups[m], NULL, NULL, 0, 0, &coll));
        requests[m] = ucg_collective_start_nb(coll);
    }
    EACH(m) CHECK(fails(requests[m]));
}

static void other_kinds_fail(void)
{
    EACH(m) requests[m] = m == 1 ? start_barrier(groups[m]) : start_sum(groups[m], data[m], 1);
    EACH(m) CHECK(fails(requests[m]));
}

/* Member 0 expects a block that member 1 does not send. Then 1 offers one that 0 does not expect. */
static void a_block_that_only_one_side_knows_fails_that_side(void)
{
    size_t lengths[SIZE] = {8, 8, 8, 8};
    int places[SIZE] = {0};
    ucg_coll_h coll;

    for (int knower = 0; knower < 2; knower++) {
        EACH(m) {
            int sent[SIZE] = {m == 1 && knower == 1 ? LARGE : 0};
            int received[SIZE] = {0, m == 0 && knower == 0};

            OK(ucg_coll_alltoallw_init(data[m], data[m] + 1, sent, lengths, NULL,
                                       places, received, lengths, NULL,
                                       places, groups[m], NULL, NULL, 0, 0, &coll));
            requests[m] = ucg_collective_start_nb(coll);
        }
        EACH(m) CHECK(fails(requests[m]) == (m == knower));
    }
}

static void make_named(ucg_group_h named[SIZE], int member, int id)
{
    ucg_group_params_t params = group_params(SIZE, member, addresses);

    params.field_mask |= FERROLANE_UCG_GROUP_PARAM_FIELD_ID;
    params.id = id;
    OK(ucg_group_create(workers[member], &params, &named[member]));
}

static void a_member_that_leaves_early_fails_the_others(void)
{
    ucg_group_h named[SIZE];

    EACH(m) make_named(named, m, 1);
    EACH(m) requests[m] = start_barrier(named[m]);
    EACH(m) CHECK(!fails(requests[m]));
    ucg_group_destroy(named[3]);
    EACH(m) if (m != 3) requests[m] = start_barrier(named[m]);
    EACH(m) if (m != 3) CHECK(fails(requests[m]));
    EACH(m) if (m != 3) ucg_group_destroy(named[m]);

    ucg_group_destroy(groups[3]);
    EACH(m) if (m != 3) requests[m] = start_barrier(groups[m]);
    EACH(m) if (m != 3) CHECK(fails(requests[m]));
    EACH(m) if (m != 3) ucg_group_destroy(groups[m]);
    make_groups(groups);
}

static void refuse_group(int member)
{
    ucg_group_params_t params = group_params(SIZE, SIZE, addresses);
    ucg_group_h group;

    CHECK_STATUS(ucg_group_create(workers[member], &params, &group), UCS_ERR_INVALID_PARAM);
}

/* Member 2's next group would else pass for the one that it never had. */
static void a_refused_group_fails_later_ones_without_an_id(void)
{
    ucg_group_h later[SIZE];

    refuse_group(2);
    make_groups(later);
    EACH(m) requests[m] = start_sum(later[m], data[m], 1);
    EACH(m) CHECK(fails(requests[m]));
    EACH(m) ucg_group_destroy(later[m]);

    EACH(m) make_named(later, m, 7);
    EACH(m) requests[m] = start_sum(later[m], data[m], 1);
    EACH(m) CHECK(!fails(requests[m]));
    EACH(m) ucg_group_destroy(later[m]);
    /* With equal counts, the next test's groups work. */
    EACH(m) if (m != 2) refuse_group(m);
}

/* Member 3 is late even in making its group, whose id was used before. The operators differ too. */
static void a_slow_member_is_no_mismatch(void)
{
    ucg_group_h named[SIZE];
    ucg_coll_h coll;

    for (int round = 0; round < 3; round++) {
        EACH(m) {
            if (m == 3)
                progress_for(0.3);
            make_named(named, m, 2);
            data[m][0] = 1;
            OK(ucg_coll_allreduce_init(FERROLANE_UCG_IN_PLACE, data[m], round == 1 ? LARGE : 1,
                                       sizeof(long), &data[m], named[m], NULL, &named[m], 0, 0, &coll));
            requests[m] = ucg_collective_start_nb(coll);
        }
        EACH(m) CHECK(!fails(requests[m]) && data[m][0] == SIZE);
        EACH(m) ucg_group_destroy(named[m]);
    }
}

TESTS(a_refusal_fails_the_others, refusals_of_all_or_of_a_mock_spare_the_group,
      one_of_two_roots_fails, a_bcast_without_a_root_fails, counts_that_lead_to_other_plans_fail,
      elements_of_other_sizes_fail, other_kinds_fail,
      a_block_that_only_one_side_knows_fails_that_side, a_member_that_leaves_early_fails_the_others,
      a_refused_group_fails_later_ones_without_an_id, a_slow_member_is_no_mismatch)
