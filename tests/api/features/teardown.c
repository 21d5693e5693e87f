/* Closing and destroying with work still outstanding. */
#include "listen.h"

enum { LARGE = 4 * MIB, KINDS = 5 };

static ucs_status_t hold_message(void *arg, const void *header, size_t header_length, void *data,
                                 size_t length, const ucp_am_recv_param_t *param)
{
    ++*(int *)arg;
    return UCS_INPROGRESS;
}

/* None of these can finish, as the peer never takes what they offer. */
static void start_stuck_operations(struct op ops[KINDS])
{
    static char in[8];
    static int held;
    char *out = filled(LARGE, 1);

    held = 0;
    on_am(0, UCP_AM_FLAG_PERSISTENT_DATA, hold_message, &held);
    barrier();
    tag_send(&ops[0], out, LARGE, 1);
    tag_send_sync(&ops[1], out, 8, 2);
    am_send(&ops[2], 0, NULL, 0, out, LARGE, UCP_AM_SEND_FLAG_RNDV);
    stream_recv(&ops[3], in, sizeof in, 0);
    tag_recv(&ops[4], in, sizeof in, 3, EXACT);
    UNTIL(held == 1 && has_arrived(2, EXACT));
    barrier();
    for (int i = 0; i < KINDS; i++)
        EXPECT(!ops[i].done);
}

static void forced_close(int unused)
{
    struct op ops[KINDS];

    start(UCP_ERR_HANDLING_MODE_PEER);
    start_stuck_operations(ops);
    barrier();
    OK(await_request(ucp_ep_close_nb(me.ep, UCP_EP_CLOSE_MODE_FORCE)));
    for (int i = 0; i < KINDS - 1; i++) {
        step("operation %d", i);
        CHECK(WITHIN(PATIENCE_S, ops[i].done), "still pending after the close");
        EXPECT(AWAIT(&ops[i]) != UCS_OK);
    }
    CHECK(!ops[KINDS - 1].done, "a tag receive belongs to the worker, and must stay posted");
    ucp_request_cancel(me.worker, ops[KINDS - 1].request);
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&ops[KINDS - 1]));
    barrier();
    close_node();
}

static void leave_everything_open(void)
{
    static struct op ops[KINDS];
    struct sockaddr_storage address = socket_address("127.0.0.1", 0);
    ucp_tag_recv_info_t info;
    ucp_listener_h listener;

    start(UCP_ERR_HANDLING_MODE_PEER);
    expose(NULL, MIB);
    attach();
    if (transport == TCP)
        OK(try_listen(&address, on_connection(keep_request, NULL), &listener));
    start_stuck_operations(ops);
    EXPECT(ucp_tag_probe_nb(me.worker, 1, EXACT, 1, &info));
    barrier();
}

/* The first round may start what lives as long as the process. */
static void destroy_with_everything_open(int worker_too)
{
    int descriptors = 0;

    for (int round = 0; round < 3; round++) {
        leave_everything_open();
        if (worker_too)
            ucp_worker_destroy(me.worker);
        ucp_cleanup(me.context);
        me = (struct node){0};
        barrier();
        if (round == 0)
            descriptors = open_descriptors();
    }
    CHECK(WITHIN(1, open_descriptors() <= descriptors), "%d descriptors leaked",
          open_descriptors() - descriptors);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    finish();
}

/* NIXL frees the request of a close without waiting for it. */
static void close_request_freed(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        struct batch sends = send_batch(22);
        ucs_status_ptr_t closing = ucp_ep_close_nbx(me.ep, &(ucp_request_param_t){0});

        EXPECT(UCS_PTR_IS_PTR(closing));
        ucp_request_free(closing);
        me.ep = NULL;
        barrier();
        complete_batch(sends);
    } else {
        barrier();
        check_batch(post_batch(22));
    }
    finish();
}

/* openucx/ucx#2254 */
static void close_while_peer_is_away(int unused)
{
    atomic_long *closed = &board->value[0];

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 0) {
        send_payload(8, 1);
        OK(close_endpoint(&me.ep, 0));
        *closed = true;
    } else {
        ASLEEP_UNTIL(*closed);
        recv_payload(8, 1);
    }
    finish();
}

/* openucx/ucx#7140 */
static void exit_before_slow_receiver(int unused)
{
    enum { MESSAGES = 1000, SIZE = 3000 };
    static struct op ops[MESSAGES];

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        for (int i = 0; i < MESSAGES; i++)
            tag_send(&ops[i], filled(SIZE, i), SIZE, i);
        OK(close_endpoint(&me.ep, 0));
        _exit(0);
    }
    for (int i = 0; i < MESSAGES; i++) {
        usleep(500);
        recv_payload(SIZE, i);
    }
    close_node();
}

SCENARIOS = {
    {"teardown_forced_close", forced_close, SHM | TCP},
    {"teardown_worker_with_everything_open", destroy_with_everything_open, EVERY, true},
    {"teardown_context_with_everything_open", destroy_with_everything_open, EVERY, false},
    {"teardown_close_request_freed", close_request_freed, SHM | TCP},
    {"teardown_close_while_peer_is_away", close_while_peer_is_away, SHM | TCP},
    {"teardown_exit_before_slow_receiver", exit_before_slow_receiver, SHM | TCP, .overlaps = true},
};
REGISTER;
