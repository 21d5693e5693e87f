/* Unexpected data past its budget. Rank 0 sends. tests/sim/tests/budget.rs has the exact times. */
#include "log.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { DATA = 1, DONE, OTHER };
enum { SIZE = KIB, BUDGET = 4 * MIB };

static void start_with_budget(ucp_err_handling_mode_t mode, bool is_capped)
{
    setenv("FERROLANE_UNEXPECTED_BUDGET", "4M", 1);
    if (is_capped)
        setenv("FERROLANE_UNEXPECTED_LIMIT", "4M", 1);
    start(mode);
}

enum wait { BY_RECEIVE, BY_PROBE, WITH_TRICKLE, ON_STREAM };

/* The receiver wants the last message first, as it could on UCX. */
static void last_message_first(int wait)
{
    enum { MESSAGES = 10 * BUDGET / SIZE };
    char *buffer = filled(SIZE, DATA);
    int taken = 0;
    struct op op, done;

    start_with_budget(UCP_ERR_HANDLING_MODE_NONE, false);
    if (rank == 0) {
        for (int i = 0; i < MESSAGES; i++)
            COMPLETE(wait == ON_STREAM ? stream_send(&op, buffer, SIZE)
                                       : tag_send(&op, buffer, SIZE, DATA));
        send_payload(8, DONE);
        return finish();
    }
    if (wait == BY_PROBE)
        CHECK(WITHIN(PATIENCE_S, has_arrived(DONE, EXACT)), "the sender stands still");
    tag_recv(&done, allocate(8), 8, DONE, EXACT);
    for (double end = now() + PATIENCE_S; !done.done; spin_for(0.01)) {
        CHECK(now() < end, "the sender stands still");
        if (wait == WITH_TRICKLE)
            recv_payload(SIZE, DATA), taken++;
    }
    for (; taken < MESSAGES; taken++) {
        memset(buffer, 0, SIZE);
        COMPLETE(wait == ON_STREAM ? stream_recv(&op, buffer, SIZE, UCP_STREAM_RECV_FLAG_WAITALL)
                                   : tag_recv(&op, buffer, SIZE, DATA, EXACT));
        verify(buffer, SIZE, DATA);
    }
    finish();
}

/* Both ranks wait for their send before they receive, at a length that UCX buffers. */
static void send_before_receive(int without_attach)
{
    size_t size = without_attach ? 500000 : 200000;
    struct op op;

    if (without_attach)
        setenv("UCX_TLS", "posix,self", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    ucp_request_param_t param = send_param(&op);
    param.op_attr_mask |= without_attach ? 0 : UCP_OP_ATTR_FLAG_FAST_CMPL;
    COMPLETE(track(&op, ucp_tag_send_nbx(me.ep, filled(size, DATA), size, DATA, &param)));
    recv_payload(size, DATA);
    finish();
}

enum confirmation { BY_FLUSH, BY_WORKER_FLUSH, BY_CLOSE };

/* The sender watches none of its sends, and leaves once they are confirmed. */
static void leave_after_flood(int how)
{
    enum { MESSAGES = 2 * BUDGET / SIZE };
    const ucp_request_param_t plain = {0};
    char *buffer = filled(SIZE, DATA);
    struct op op;

    start_with_budget(UCP_ERR_HANDLING_MODE_NONE, false);
    if (rank == 1) {
        UNTIL(PEER->gone);
        for (int i = 0; i < MESSAGES; i++)
            recv_payload(SIZE, DATA);
        return close_node();
    }
    for (int i = 0; i < MESSAGES; i++, spin()) {
        ucs_status_ptr_t send = ucp_tag_send_nbx(me.ep, buffer, SIZE, DATA, &plain);

        if (UCS_PTR_IS_PTR(send))
            ucp_request_free(send);
    }
    if (how == BY_CLOSE)
        OK(close_endpoint(&me.ep, 0));
    else
        COMPLETE(how == BY_FLUSH ? flush(&op) : flush_worker(&op));
    close_node();
}

/* Sends until the receiver takes no more. */
static void fill_budget(bool by_stream)
{
    static struct op ops[64 * BUDGET / (8 * SIZE)];
    char *buffer = filled(8 * SIZE, DATA);

    for (size_t i = 0; i < COUNT(ops); i++) {
        by_stream ? stream_send(&ops[i], buffer, 8 * SIZE) : tag_send(&ops[i], buffer, SIZE, DATA);
        if (!WITHIN(1, ops[i].done))
            return;
    }
    fail("the limit was not kept");
}

/* A second worker of rank 0 is another peer. */
static void flood_spares_others(int by_stream)
{
    start_with_budget(UCP_ERR_HANDLING_MODE_NONE, true);
    if (rank == 0) {
        fill_budget(by_stream);
        OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &me.worker));
        connect_peer();
        for (int i = 0; i < 16; i++)
            send_payload(SIZE, OTHER);
        send_payload(8, DONE);
    } else {
        recv_payload(8, DONE);
        for (int i = 0; i < 16; i++)
            recv_payload(SIZE, OTHER);
    }
    barrier();
    _exit(0);
}

static void expect_death_reported(void)
{
    kill_rank(0);
    CHECK(WITHIN(2 * PATIENCE_S, me.errors > 0), "the death waits behind the data");
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

static void death_behind_limit(int unused)
{
    start_with_budget(UCP_ERR_HANDLING_MODE_PEER, true);
    if (rank == 0)
        fill_budget(true);
    barrier();
    if (rank == 0)
        ASLEEP_UNTIL(false);
    expect_death_reported();
}

static ucs_status_t unreachable_handler(void *arg, const void *header, size_t header_size,
                                        void *data, size_t size, const ucp_am_recv_param_t *param)
{
    fail("a message arrived that cannot fit");
}

static void death_behind_no_memory(int unused)
{
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    on_am(1, 0, unreachable_handler, NULL);
    exercise();
    if (rank == 0) {
        void *zeros = mmap(NULL, GIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        barrier();
        AWAIT(am_send(&op, 1, NULL, 0, zeros, GIB, UCP_AM_SEND_FLAG_EAGER));
        fail("the send has ended");
    }
    rlim_t most = status_kib("VmSize") * KIB + 256 * MIB;
    SETUP(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    watch_log();
    barrier();
    spin_for(1);
    expect_death_reported();
    expect_one_line("memory 1073741824");
}

SCENARIOS = {
    {"past_budget_awaited", last_message_first, SHM | TCP, BY_RECEIVE, .overlaps = true},
    {"past_budget_probed", last_message_first, SHM, BY_PROBE, .overlaps = true},
    {"past_budget_with_trickle", last_message_first, SHM, WITH_TRICKLE, .overlaps = true},
    {"past_budget_on_stream", last_message_first, SHM | TCP, ON_STREAM, .overlaps = true},
    {"blocking_send_before_receive", send_before_receive, EVERY, false},
    {"send_before_receive_without_attach", send_before_receive, SHM, true},
    {"flood_then_flush", leave_after_flood, SHM | TCP, BY_FLUSH, .overlaps = true},
    {"flood_then_worker_flush", leave_after_flood, TCP, BY_WORKER_FLUSH, .overlaps = true},
    {"flood_then_close", leave_after_flood, TCP, BY_CLOSE, .overlaps = true},
    {"flood_of_tags_spares_others", flood_spares_others, SHM | TCP, false, .overlaps = true},
    {"flood_of_stream_spares_others", flood_spares_others, SHM | TCP, true, .overlaps = true},
    {"death_behind_limit", death_behind_limit, SHM | TCP, .overlaps = true},
    {"death_behind_no_memory", death_behind_no_memory, SHM | TCP, .overlaps = true},
};
REGISTER;
