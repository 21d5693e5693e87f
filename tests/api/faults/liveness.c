/* Telling the dead from the slow, and what is left after a death. Rank 1 is the victim. */
#include "listen.h"
#include "network.h"

static void expect_one_error_then_close(void)
{
    spin_for(0.1);
    CHECK(me.errors == 1, "%d error callbacks", me.errors);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

static void sleep_until_error(int limit_s)
{
    double began = now();

    for (begin_wait("the error callback"); me.errors == 0;) {
        if (!ucp_worker_progress(me.worker) && me.errors == 0)
            CHECK(!sleep_on_efd(limit_s * 1000), "slept for %d s", limit_s);
        CHECK(now() - began < limit_s, "no error callback within %d s", limit_s);
    }
    note("told after %.2f s", now() - began);
}

static void start_sleeper(void)
{
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    exercise();
}

static void linger(int unused)
{
    pause();
}

/* openucx/ucx#7531. A forked child keeps all of the victim's sockets open. */
static void killed_while_we_sleep(int leaves_child)
{
    start_sleeper();
    if (rank == 1) {
        if (leaves_child)
            fork_child(linger, 0);
        usleep(200000);
        kill_rank(1);
    }
    sleep_until_error(PATIENCE_S);
    expect_one_error_then_close();
}

/* Nothing is in flight, so only a keepalive can tell. */
static void host_vanishes(int interval_s)
{
    live_on_own_host();
    if (interval_s)
        setenv("UCX_KEEPALIVE_INTERVAL", "1s", 1);
    start_sleeper();
    if (rank == 1) {
        spin_for(0.3);
        for (int rail = 0; rail < RAILS; rail++)
            cut_rail(rail, SILENT_DROP);
        ASLEEP_UNTIL(PEER->gone);
        _exit(0);
    }
    sleep_until_error(interval_s ? 8 : 20);
    expect_one_error_then_close();
}

static void stopped_for_a_minute(int err_mode)
{
    enum { MESSAGES = 10000, SIZE = 4000 };
    static struct op ops[MESSAGES];
    atomic_long *has_left_barrier = &board->value[0];
    char *payload = filled(SIZE, 1);

    start(err_mode);
    exercise();
    if (rank == 1) {
        *has_left_barrier = true;
        for (int i = 0; i < MESSAGES; i++)
            recv_payload(SIZE, 1);
    } else {
        UNTIL(*has_left_barrier);
        SETUP(kill(PEER->pid, SIGSTOP) == 0);
        for (int i = 0; i < MESSAGES; i++)
            tag_send(&ops[i], payload, SIZE, 1);
        CHECK(!WITHIN(60, me.errors > 0), "declared dead: %s", ucs_status_string(me.last_error));
        SETUP(kill(PEER->pid, SIGCONT) == 0);
        for (int i = 0; i < MESSAGES; i++)
            COMPLETE(&ops[i]);
    }
    exercise();
    finish();
}

static void killed_under_atomics(int allocated)
{
    enum { ADDS_TO_LIVE = 1000 };
    uint64_t one = 1, before, adds = 0;
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 1) {
        atomic_long *word = (atomic_long *)expose(allocated ? NULL : allocate(8), 8).base;

        UNTIL(*word > ADDS_TO_LIVE);
        kill_rank(1);
    }
    struct remote remote = attach();
    while (AWAIT(atomic(&op, UCP_ATOMIC_OP_ADD, &one, &before, 8, &remote, 0)) == UCS_OK) {
        EXPECT(before == adds++);
        ucp_worker_progress(me.worker);
    }
    CHECK(adds >= ADDS_TO_LIVE, "add %lu failed while the peer was alive", adds);
    ucp_rkey_destroy(remote.rkey);
    expect_one_error_then_close();
}

/* openucx/ucx#11351. The harness fails any operation that completes twice. */
static void killed_under_active_messages(int err_mode)
{
    enum { MESSAGES = 400, HEADER = 512 };
    static struct op ops[MESSAGES];
    char *payload = filled(MIB, 1), posted_buffer[8];
    atomic_long *issued = &board->value[0];
    struct op posted;
    int failures = 0;

    start(err_mode);
    exercise();
    if (rank == 1) {
        ASLEEP_UNTIL(*issued);
        kill_rank(1);
    }
    tag_recv(&posted, posted_buffer, sizeof posted_buffer, 1, EXACT);
    for (int i = 0; i < MESSAGES; i++)
        am_send(&ops[i], 0, payload, HEADER, payload, MIB,
                UCP_AM_SEND_FLAG_COPY_HEADER | (i % 2 ? UCP_AM_SEND_FLAG_EAGER : 0));
    *issued = true;
    for (int i = 0; i < MESSAGES; i++)
        failures += AWAIT(&ops[i]) != UCS_OK;
    EXPECT(failures >= MESSAGES / 2 && !posted.done);
    spin_for(0.1);
    CHECK(ucp_worker_progress(me.worker) == 0, "the worker is still busy with the dead peer");
    ucp_request_cancel(me.worker, posted.request);
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&posted));
    expect_one_error_then_close();
}

static void *start_doomed_pack(void *context, const void *buffer, size_t count)
{
    return NULL;
}

static size_t doomed_size(void *state)
{
    return 100;
}

static size_t exit_in_pack(void *state, size_t offset, void *to, size_t room)
{
    _exit(0);
}

static void send_and_exit(int unused)
{
    ucp_generic_dt_ops_t ops = {start_doomed_pack, NULL, doomed_size, exit_in_pack};
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE};

    open_plain_node();
    connect_peer();
    send_payload(8, 1);
    OK(ucp_dt_create_generic(&ops, NULL, &param.datatype));
    await_request(ucp_tag_send_nbx(me.ep, "", 1, 2, &param));
    fail("the send never called pack");
}

/* openucx/ucx#10370: rank 0 serves two clients, of which the first is a child of rank 1. */
static void client_exits_in_pack(int unused)
{
    ucp_address_t *address;
    size_t length;

    if (rank == 0) {
        open_plain_node();
        OK(ucp_worker_get_address(me.worker, &address, &length));
        tell(address, length);
        recv_payload(8, 1);
        check_batch(post_batch(220));
    } else {
        me.peer_address = hear(NULL);
        join_child(fork_child(send_and_exit, 0));
        open_plain_node();
        connect_peer();
        complete_batch(send_batch(220));
    }
    finish();
}

static struct sockaddr_storage well_known;

static void serve_one_client(int dies)
{
    ucp_conn_request_h request = NULL;
    ucp_listener_h listener;

    open_plain_node();
    OK(try_listen(&well_known, on_connection(keep_request, &request), &listener));
    barrier();
    UNTIL(request != NULL);
    OK(try_accept(request, &me.ep));
    exercise();
    barrier();
    if (dies)
        _exit(0);
    ucp_listener_destroy(listener);
}

/* openucx/ucx#10737 */
static void server_restarts(int unused)
{
    well_known = socket_address("127.0.0.1", 13337);
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    if (rank == 1) {
        join_child(fork_child(serve_one_client, true));
        serve_one_client(false);
        finish();
        return;
    }
    open_plain_node();
    for (int life = 0; life < 2; life++) {
        barrier();
        connect_listener(&well_known);
        exercise();
        barrier();
        if (life == 0) {
            UNTIL(me.errors == 1);
            close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
            me.errors = 0;
        }
    }
    finish();
}

#define PEER_MODE UCP_ERR_HANDLING_MODE_PEER
#define FAILOVER UCP_ERR_HANDLING_MODE_FAILOVER

SCENARIOS = {
    {"stopped_for_a_minute", stopped_for_a_minute, SHM | TCP, PEER_MODE, 100, true},
    {"stopped_for_a_minute_failover", stopped_for_a_minute, TCP, FAILOVER, 100, true},
    {"host_vanishes", host_vanishes, TCP, 0, .overlaps = true, .before = build_network},
    {"host_vanishes_short_keepalive", host_vanishes, TCP, 1, .overlaps = true,
     .before = build_network},
    {"killed_while_we_sleep", killed_while_we_sleep, SHM | TCP, false, .overlaps = true},
    {"killed_leaving_a_child", killed_while_we_sleep, SHM, true, .overlaps = true},
    {"killed_under_atomics_allocated", killed_under_atomics, SHM | TCP, true},
    {"killed_under_atomics_registered", killed_under_atomics, SHM | TCP, false},
    {"killed_under_active_messages", killed_under_active_messages, SHM | TCP, PEER_MODE,
     .overlaps = true},
    {"killed_under_active_messages_failover", killed_under_active_messages, TCP, FAILOVER,
     .overlaps = true},
    {"client_exits_in_pack", client_exits_in_pack, SHM},
    {"server_restarts_on_its_port", server_restarts, SHM_TCP | TCP},
};
REGISTER;
