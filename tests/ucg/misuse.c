/* Bad parameters are refused with a line in the log that names the cause, and do no harm. */
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "team.h"

static int log_file, real_output;

static void capture_log(void)
{
    log_file = memfd_create("log", 0);
    real_output = dup(STDOUT_FILENO);
    CHECK(dup2(log_file, STDOUT_FILENO) >= 0);
}

static bool log_has(const char *words)
{
    char text[4096] = "";

    CHECK(pread(log_file, text, sizeof text - 1, 0) >= 0 && dup2(real_output, STDOUT_FILENO) >= 0);
    close(real_output);
    close(log_file);
    fputs(text, stderr);
    return strstr(text, words);
}

#define FAILS(call, status, words) \
    (capture_log(), CHECK_STATUS(call, status), CHECK(log_has(words)))
#define INVALID(call, words) FAILS(call, UCS_ERR_INVALID_PARAM, words)

#define BAD_GROUP(change, words) \
    do { \
        ucg_group_params_t p = group_params(SIZE, 0, addresses); \
        change; \
        EACH(m) INVALID(ucg_group_create(workers[m], &p, &group), words); \
    } while (0)

static ucg_group_h group;
static ucg_coll_h coll;
static long in[SIZE * 100000], out[SIZE * 100000];

static void bad_groups(void)
{
    const uint64_t ID = FERROLANE_UCG_GROUP_PARAM_FIELD_ID;
    const uint64_t NEIGHBORS = FERROLANE_UCG_GROUP_PARAM_FIELD_NEIGHBORS;
    enum ucg_group_member_distance two_selves[SIZE] = {0, 15, 0, 254};
    ucg_group_member_index_t stranger = SIZE, self = 0;

    INVALID(ucg_group_create(NULL, NULL, &group), "the worker is NULL");
    INVALID(ucg_group_create(workers[0], NULL, &group), "params is NULL");
    BAD_GROUP(p.field_mask &= ~UCG_GROUP_PARAM_FIELD_MEMBER_COUNT, "FIELD_MEMBER_COUNT");
    BAD_GROUP(p.field_mask &= ~UCG_GROUP_PARAM_FIELD_MEMBER_INDEX, "FIELD_MEMBER_INDEX");
    BAD_GROUP(p.field_mask &= ~UCG_GROUP_PARAM_FIELD_RESOLVER_CB, "FIELD_RESOLVER_CB");
    BAD_GROUP(p.member_count = 0, "member_count is 0");
    BAD_GROUP(p.member_count = UINT64_MAX, "member_count is 18446744073709551615");
    BAD_GROUP(p.member_index = SIZE, "member_index is 4");
    BAD_GROUP(p.resolve_address_f = NULL, "resolve_address_f is NULL");
    BAD_GROUP(p.field_mask |= UCG_GROUP_PARAM_FIELD_DISTANCES, "distance is NULL");
    BAD_GROUP((p.field_mask |= UCG_GROUP_PARAM_FIELD_DISTANCES, p.distance = two_selves),
              "distance[2] is 0");
    BAD_GROUP((p.field_mask |= ID, p.id = 1u << 31), "id is 2147483648");
    BAD_GROUP((p.field_mask |= NEIGHBORS, p.source_count = 1), "sources is NULL");
    BAD_GROUP((p.field_mask |= NEIGHBORS, p.source_count = 1, p.sources = &stranger), "member 4");
    BAD_GROUP((p.field_mask |= NEIGHBORS, p.source_count = 1, p.sources = &self), "own source");

    ucg_group_params_t named = group_params(SIZE, 0, addresses);
    ucg_group_h first;
    named.field_mask |= ID;
    OK(ucg_group_create(workers[0], &named, &first));
    INVALID(ucg_group_create(workers[0], &named, &group), "has a group with the id 0");
    ucg_group_destroy(first);
}

#define TAIL(root, modifiers) groups[0], NULL, NULL, root, modifiers, &coll

/* A group is of no more use once just one member was refused. */
static void renew_groups(void)
{
    EACH(m) ucg_group_destroy(groups[m]);
    make_groups(groups);
}

static void bad_collectives(void)
{
    int ones[SIZE] = {1, 1, 1, 1}, negative[SIZE] = {1, -1, 1, 1}, places[SIZE] = {0, 1, 2, 3};
    size_t lengths[SIZE] = {1, 1, 1, 1};
    uint64_t value;

    INVALID(ucg_collective_create(NULL, NULL, &coll), "the group is NULL");
    INVALID(ucg_collective_create(groups[0], NULL, &coll), "params is NULL");
    INVALID(ucg_coll_barrier_init(0, groups[0], NULL, NULL, 0, 0, NULL), "coll is NULL");
    INVALID(ucg_coll_bcast_init(in, in, 1, 8, NULL, TAIL(SIZE, 0)), "the root is 4");
    INVALID(ucg_coll_bcast_init(in, in, 1, 8, NULL, TAIL(1ull << 48, 0)), "the root is");
    INVALID(ucg_coll_bcast_init(NULL, NULL, 1, 8, NULL, TAIL(0, 0)), "buf is missing");
    INVALID(ucg_coll_bcast_init(in, in, 1, 8, NULL, TAIL(0, MODIFIER(SINGLE_DESTINATION))),
            "name no collective");
    INVALID(ucg_coll_allreduce_init(in, out, -1, 8, NULL, TAIL(0, 0)), "send.count is -1");
    INVALID(ucg_coll_allreduce_init(in, out, INT_MAX, SIZE_MAX / 2, NULL, TAIL(0, 0)), "in memory");
    INVALID(ucg_coll_allreduce_init(in, NULL, 1, 8, NULL, TAIL(0, 0)), "recv.buf is missing");
    INVALID(ucg_coll_gather_init(in, 1, 8, NULL, out, 2, 8, NULL, TAIL(0, 0)), "counts agree");
    INVALID(ucg_coll_allgatherv_init(in, out, 1, 8, NULL, NULL, 8, NULL, places, TAIL(0, 0)),
            "recv.counts is NULL");
    INVALID(ucg_coll_allgatherv_init(in, out, 1, 8, NULL, negative, 8, NULL, places, TAIL(0, 0)),
            "recv.counts[1] is -1");
    INVALID(ucg_coll_allgatherv_init(in, out, 2, 8, NULL, ones, 8, NULL, places, TAIL(0, 0)),
            "sends to itself");
    INVALID(ucg_coll_alltoallw_init(in, out, ones, NULL, NULL, places, ones, lengths, NULL, places,
                                    TAIL(0, 0)), "send.dts_len is NULL");
    INVALID(ucg_coll_neighbor_alltoallw_init(in, out, ones, lengths, NULL, places, ones, lengths,
                                             NULL, places, TAIL(0, MODIFIER(IN_PLACE))),
            "in place");
    FAILS(ucg_coll_allreduce_init(in, out, 1, 8, NULL, TAIL(0, MODIFIER(AGGREGATE_PARTIAL))),
          UCS_ERR_UNSUPPORTED, "no scans");
    INVALID(ferrolane_ucg_group_counter(groups[0], 99, &value), "no counter 99");
    renew_groups();
}

static void bad_starts(void)
{
    ucs_status_ptr_t requests[SIZE];

    INVALID(UCS_PTR_STATUS(ucg_collective_start_nb(NULL)), "the collective is NULL");
    INVALID(ucg_request_check_status(NULL), "the request is NULL");
    coll = sum(groups[0], in, 1, MODIFIER(MOCK_EPS), NULL);
    INVALID(UCS_PTR_STATUS(ucg_collective_start_nb(coll)), "is a mock");
    coll = sum(groups[0], in, 1, 0, NULL);
    INVALID(ucg_collective_start_nbr(coll, NULL), "req is 0x0");
    renew_groups();
    coll = sum(groups[0], in, 1, 0, NULL);
    requests[0] = ucg_collective_start_nb(coll);
    INVALID(UCS_PTR_STATUS(ucg_collective_start_nb(coll)), "is running already");
    EACH(m) if (m > 0) requests[m] = start_sum(groups[m], &in[m], 1);
    EACH(m) OK(await(requests[m], progress));
    INVALID(UCS_PTR_STATUS(ucg_collective_start_nb(coll)), "create it as persistent");
    renew_groups();
}

static ucs_status_t know_nobody(void *table, ucg_group_member_index_t index,
                                ucg_address_t **address, size_t *length)
{
    return UCS_ERR_NO_ELEM;
}

static void check_refusal(ucg_group_params_t params, ucs_status_t status, const char *words)
{
    params.field_mask |= FERROLANE_UCG_GROUP_PARAM_FIELD_ID;
    OK(ucg_group_create(workers[0], &params, &group));
    FAILS(ucg_coll_allreduce_init(in, out, 1, 8, NULL, group, NULL, NULL, 0, 0, &coll), status,
          words);
    ucg_group_destroy(group);
}

static void bad_callbacks(void)
{
    address_t garbage[2] = {0}, twice[2] = {addresses[0], addresses[0]};
    ucg_group_params_t params = group_params(2, 0, addresses);

    check_refusal(group_params(2, 0, garbage), UCS_ERR_INVALID_ADDR, "the worker address");
    check_refusal(group_params(2, 0, twice), UCS_ERR_INVALID_PARAM, "a worker of its own");
    params.resolve_address_f = know_nobody;
    check_refusal(params, UCS_ERR_NO_ELEM, "no address for member 1");
    params.field_mask &= ~UCG_GROUP_PARAM_FIELD_REDUCE_CB;
    check_refusal(params, UCS_ERR_INVALID_PARAM, "needs a reduce callback");
}

/* Member 1 is a leaf of the tree. It expects another length than the root sends. */
static void counts_that_differ(void)
{
    const int pairs[][2] = {{2, 1}, {1, 2}, {3000, 1100}, {7000, 1}, {1, 7000}, {7000, 6999}};
    ucs_status_ptr_t requests[SIZE];

    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        int sent = pairs[i][0], expected = pairs[i][1];
        out[100000 + expected] = -1;
        capture_log();
        EACH(m) requests[m] = start_bcast(groups[m], &out[m * 100000], m == 1 ? expected : sent, 0);
        CHECK_STATUS(await(requests[1], progress), UCS_ERR_MESSAGE_TRUNCATED);
        EACH(m) if (m != 1) await(requests[m], progress);
        CHECK(log_has("matching counts") && out[100000 + expected] == -1);
    }
}

static void bad_settings(void)
{
    ucg_config_t *config;

    OK(ucg_config_read(NULL, NULL, &config));
    OK(ucg_config_modify(config, "FERROLANE_UCG_ALGORITHMS", "Bcast:ring, allreduce:auto"));
    INVALID(ucg_config_modify(config, "FERROLANE_UCG_ALGORITHMS", "ring"), "collective:algorithm");
    INVALID(ucg_config_modify(config, "FERROLANE_UCG_ALGORITHMS", "scan:ring"), "one of barrier,");
    INVALID(ucg_config_modify(config, "FERROLANE_UCG_ALGORITHMS", "barrier:ring"),
            "for barrier, write one of tree, bruck");
    INVALID(ucg_config_modify(config, "FERROLANE_UCG_SEGMENT", "0"), "above zero");
    ucg_config_release(config);
}

TESTS(bad_groups, bad_collectives, bad_starts, bad_callbacks, counts_that_differ, bad_settings)
