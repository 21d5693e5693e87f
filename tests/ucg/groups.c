/* Groups: finding members, telling groups apart, and sharing a worker with UCP's own traffic. */
#include "team.h"

static int resolved[SIZE], released;

static ucs_status_t counting_look_up(void *table, ucg_group_member_index_t index,
                                     ucg_address_t **address, size_t *length)
{
    resolved[index]++;
    return look_up(table, index, address, length);
}

static void count_release(ucg_address_t *address)
{
    released += address != NULL;
}

static void members_are_resolved_once_and_only_when_needed(void)
{
    ucs_status_ptr_t requests[SIZE];
    ucg_group_h lazy[SIZE];
    ucg_coll_h mock;
    long values[SIZE] = {0};

    EACH(m) {
        ucg_group_params_t params = group_params(SIZE, m, addresses);
        if (m == 3) {
            params.resolve_address_f = counting_look_up;
            params.release_address_f = count_release;
        }
        OK(ucg_group_create(workers[m], &params, &lazy[m]));
    }
    mock = sum(lazy[3], values, 1, MODIFIER(MOCK_EPS), NULL);
    ucg_collective_destroy(mock);
    CHECK(released == 0);
    for (int round = 1; round <= 3; round++) {
        values[0] = round;
        EACH(m) requests[m] = start_bcast(lazy[m], &values[m], 1, 0);
        EACH(m) OK(await(requests[m], progress));
        CHECK(values[3] == round);
    }
    /* Member 3 is a leaf of the tree, below member 2. */
    CHECK(memcmp(resolved, (int[]){0, 0, 1, 0}, sizeof resolved) == 0 && released == 1);
    CHECK(counter(lazy[3], FERROLANE_UCG_MEMBERS_CONNECTED) == 1);
    EACH(m) ucg_group_destroy(lazy[m]);
}

static void groups_may_start_in_different_orders(void)
{
    ucs_status_ptr_t requests[SIZE][2];
    ucg_group_h second[SIZE];
    long values[SIZE][2];

    make_groups(second);
    EACH(m) for (int turn = 0; turn < 2; turn++) {
        int which = (m + turn) % 2;
        values[m][which] = which ? 100 : 1;
        requests[m][which] = start_sum((which ? second : groups)[m], &values[m][which], 1);
    }
    EACH(m) {
        OK(await(requests[m][0], progress));
        OK(await(requests[m][1], progress));
        CHECK(values[m][0] == SIZE && values[m][1] == 100 * SIZE);
    }
    EACH(m) ucg_group_destroy(second[m]);
}

static ucg_group_h join_pair(int id, int index, int worker, address_t pair[2])
{
    ucg_group_params_t params = group_params(2, index, pair);
    ucg_group_h group;

    params.field_mask |= FERROLANE_UCG_GROUP_PARAM_FIELD_ID;
    params.id = id;
    OK(ucg_group_create(workers[worker], &params, &group));
    return group;
}

/* The data also reaches each partner before that one has made its side of the group. */
static void ids_name_subgroups(void)
{
    for (int partner = 1; partner < SIZE; partner++) {
        address_t pair[2] = {addresses[0], addresses[partner]};
        long sent = 7 * partner, received = 0;
        ucg_group_h first = join_pair(partner, 0, 0, pair);

        OK(await(start_bcast(first, &sent, 1, 0), progress));
        ucg_group_destroy(first);
        let_time_pass();
        ucg_group_h second = join_pair(partner, 1, partner, pair);
        OK(await(start_bcast(second, &received, 1, 0), progress));
        CHECK(received == sent);
        ucg_group_destroy(second);
    }
}

static ucs_status_t count_message(void *count, const void *header, size_t header_length, void *data,
                                  size_t length, const ucp_am_recv_param_t *param)
{
    ++*(int *)count;
    return UCS_OK;
}

static ucp_ep_h connect_to(int from, int to)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)&addresses[to]};
    ucp_ep_h ep;

    OK(ucp_ep_create(workers[from], &params, &ep));
    return ep;
}

static void ucp_traffic_is_undisturbed(void)
{
    static long large[SIZE][100000];
    const ucp_request_param_t plain = {0};
    ucs_status_ptr_t requests[SIZE];
    ucp_tag_recv_info_t info;
    long sent = 42, by_tag = 0, by_stream = 0;
    int handled = 0;
    size_t length;

    for (unsigned id = 0; id < 64; id++) {
        ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id = id, .cb = count_message, .arg = &handled};
        OK(ucp_worker_set_am_recv_handler(workers[1], &handler));
    }
    void *any_tag = ucp_tag_recv_nbx(workers[1], &by_tag, sizeof by_tag, 0, 0, &plain);
    ucp_ep_h there = connect_to(0, 1);
    check_that_the_group_works();
    EACH(m) requests[m] = start_sum(groups[m], large[m], 100000);
    CHECK_STATUS(ucp_request_check_status(any_tag), UCS_INPROGRESS);
    OK(await(ucp_am_send_nbx(there, 0, NULL, 0, &sent, sizeof sent, &plain), progress));
    OK(await(ucp_tag_send_nbx(there, &sent, sizeof sent, 5, &plain), progress));
    OK(await(any_tag, progress));
    EACH(m) OK(await(requests[m], progress));
    CHECK(by_tag == sent && handled == 1);
    EACH(m) CHECK(!ucp_tag_probe_nb(workers[m], 0, 0, 0, &info));

    /* Endpoints pair by count, so a group that made one of its own would part these two. */
    ucp_ep_h back = connect_to(1, 0);
    OK(await(ucp_stream_send_nbx(there, &sent, sizeof sent, &plain), progress));
    OK(await(ucp_stream_recv_nbx(back, &by_stream, sizeof by_stream, &length, &plain), progress));
    CHECK(by_stream == sent);
}

static void a_plan_is_printed(void)
{
    long value;
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    ucg_coll_h coll = sum(groups[1], &value, 1, MODIFIER(MOCK_EPS), NULL);

    ferrolane_ucg_collective_print(coll, stream);
    fclose(stream);
    CHECK(strcmp(text, "allreduce, member 1 of 4: doubling, rounds: 2, scratch bytes: 64\n"
                       "  send output[0..8] to 0\n"
                       "  receive scratch[0..8] from 0\n"
                       "  wait\n"
                       "  reduce scratch[0..8] into output[0..8]\n"
                       "  send output[0..8] to 3\n"
                       "  receive scratch[0..8] from 3\n"
                       "  wait\n"
                       "  reduce scratch[0..8] into output[0..8]\n") == 0);
    free(text);
    ucg_collective_destroy(coll);
}

TESTS(members_are_resolved_once_and_only_when_needed, groups_may_start_in_different_orders,
      ids_name_subgroups, ucp_traffic_is_undisturbed, a_plan_is_printed)
