/* The only link goes away and comes back. Who waits for it, for how long, and what is logged. */
#include "listen.h"
#include "log.h"
#include "network.h"

#define stage (board->value[0])

/* Longer than the kernel's 15 probes take at one a second. */
enum { LONG_OUTAGE_S = 20, RESUME_S = 6 };
enum { CUT = 1, REPAIRED };

static void on_one_link(void)
{
    live_on_own_host();
    setenv("UCX_NET_DEVICES", "rail0", 1);
    setenv("UCX_KEEPALIVE_INTERVAL", "1s", 1);
}

static void cut(int how)
{
    cut_rail(0, how);
    enter_host(rank);
    stage = CUT;
}

static void repair(int how)
{
    repair_rail(0, how);
    enter_host(rank);
    stage = REPAIRED;
}

/* `watch_log` has made the output a file. */
static off_t log_seen;

static bool has_logged(void)
{
    return lseek(STDOUT_FILENO, 0, SEEK_END) > log_seen;
}

/* Waits without progress. */
static void expect_warning(const char *words)
{
    double began = now();

    ASLEEP_UNTIL(has_logged() || now() > began + 15);
    expect_one_line(words);
    log_seen = lseek(STDOUT_FILENO, 0, SEEK_END);
}

static void expect_path_warning(const char *event)
{
    char words[160], host[64];

    SETUP(gethostname(host, sizeof host) == 0);
    snprintf(words, sizeof words, "WARN %s rail0 10.77.0.%d %.*s", event, peer_rank + 1,
             (int)strcspn(host, "."), host);
    expect_warning(words);
}

static void exercise_promptly(void)
{
    double began = now();

    exercise();
    note("resumed after %.1f s", now() - began);
    CHECK(now() - began < RESUME_S, "the traffic was slow to resume");
}

/* Both ranks first send late in the outage, and rank 1 may then have no route. */
static void between_messages(int how)
{
    char in[8];
    struct op send, receive;

    on_one_link();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    spin_for(0.5);
    barrier();
    watch_log();
    if (rank == 1)
        cut(how);
    double began = now();
    expect_path_warning("lost");
    spin_for(began + LONG_OUTAGE_S - 2 - now());
    tag_send(&send, filled(8, 1), 8, 1);
    tag_recv(&receive, in, 8, 1, EXACT);
    spin_for(2);
    expect_silence();
    barrier();
    if (rank == 1)
        repair(how);
    CHECK(WITHIN(RESUME_S, receive.done), "the traffic was slow to resume");
    COMPLETE(&send);
    COMPLETE(&receive);
    verify(in, 8, 1);
    expect_path_warning("restored");
    exercise_promptly();
    finish();
}

enum { WINDOW_CLOSED = 1 << 8 };

static void in_transfer(int arg)
{
    enum { SIZE = 32 * MIB };
    char *buffer = rank == 0 ? filled(SIZE, 1) : allocate(SIZE);
    int how = arg & ~WINDOW_CLOSED;
    struct op op;

    on_one_link();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 0) {
        COMPLETE(tag_send(&op, buffer, SIZE, 1));
    } else {
        tag_recv(&op, buffer, SIZE, 1, EXACT);
        UNTIL(!all_zero(buffer + MIB, 8));
        if (arg & WINDOW_CLOSED)
            sleep(3);
        cut(how);
        spin_for(LONG_OUTAGE_S);
        EXPECT(!op.done);
        repair(how);
        CHECK(WITHIN(RESUME_S + 2, op.done), "the traffic was slow to resume");
        COMPLETE(&op);
        verify(buffer, SIZE, 1);
    }
    exercise();
    finish();
}

static void mixed_modes(int unused)
{
    ucp_ep_h watched;

    on_one_link();
    start(UCP_ERR_HANDLING_MODE_NONE);
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    OK(try_connect(me.peer_address, &watched));
    exercise();
    barrier();
    if (rank == 1)
        cut(SILENT_DROP);
    CHECK(WITHIN(10, me.errors == 1), "the endpoint that handles errors heard nothing");
    STATUS_IS(UCS_ERR_ENDPOINT_TIMEOUT, me.last_error);
    close_endpoint(&watched, UCP_EP_CLOSE_FLAG_FORCE);
    me.errors = 0;
    barrier();
    if (rank == 1)
        repair(SILENT_DROP);
    exercise_promptly();
    finish();
}

static bool has_connections(void)
{
    return system("ss -Htn | grep -q .") == 0;
}

static void past_the_limit(int unused)
{
    enum { LIMIT_S = 5 };
    struct op op;

    on_one_link();
    setenv("FERROLANE_SILENCE_LIMIT", "5s", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    barrier();
    if (rank == 1)
        cut(SILENT_DROP);
    UNTIL(stage == CUT);
    double began = now();
    EXPECT(has_connections());
    STATUS_IS(UCS_ERR_ENDPOINT_TIMEOUT, AWAIT(tag_send_sync(&op, "lost", 4, 1)));
    CHECK(now() - began > LIMIT_S - 1, "it gave up after %.1f s", now() - began);
    CHECK(WITHIN(PATIENCE_S, !has_connections()), "the kernel still retransmits");
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

enum { BY_ADDRESS, BY_LISTENER };

/* The caller's own link is down, or its packets vanish, for longer than error callbacks wait. */
static void while_connecting(int way)
{
    struct sockaddr_storage address = socket_address("10.77.0.1", 13337);
    int how = way == BY_ADDRESS ? CARRIER_LOSS : SILENT_DROP;
    ucp_conn_request_h request = NULL;
    ucp_listener_h listener;
    ucp_ep_h watched;

    on_one_link();
    open_plain_node();
    swap_addresses();
    if (rank == 0)
        OK(try_listen(&address, on_connection(keep_request, &request), &listener));
    barrier();
    if (rank == 1) {
        cut(how);
        way == BY_ADDRESS ? connect_peer() : connect_listener(&address);
        me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        OK(way == BY_ADDRESS ? try_connect(me.peer_address, &watched)
                             : try_endpoint(client_params(&address), &watched));
        CHECK(WITHIN(15, me.errors == 1), "the endpoint that handles errors heard nothing");
        close_endpoint(&watched, UCP_EP_CLOSE_FLAG_FORCE);
        me.errors = 0;
        spin_for(3);
        repair(how);
    } else if (way == BY_ADDRESS) {
        UNTIL(stage == REPAIRED);
        connect_peer();
    } else {
        UNTIL(request != NULL);
        OK(try_accept(request, &me.ep));
    }
    exercise_promptly();
    if (rank == 0)
        ucp_listener_destroy(listener);
    finish();
}

static void warnings_under_failover(int is_busy)
{
    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_FAILOVER);
    exercise();
    spin_for(0.5);
    barrier();
    watch_log();
    if (rank == 1)
        cut(SILENT_DROP);
    if (is_busy)
        UNTIL(has_logged());
    expect_path_warning("lost");
    barrier();
    exercise();
    expect_silence();
    barrier();
    if (rank == 1)
        repair(SILENT_DROP);
    UNTIL(has_logged());
    expect_path_warning("restored");
    finish();
}

/* Rank 0 calls no progress at the end, so only its service thread sees the peer go. */
static void no_warning_for_an_exit(int err_mode)
{
    on_one_link();
    start(err_mode);
    exercise();
    watch_log();
    barrier();
    if (rank == 1)
        _exit(0);
    ASLEEP_UNTIL(PEER->gone);
    cut(SILENT_DROP);
    sleep(6);
    expect_silence();
}

#define OUTAGE(name, run, arg)                                                                     \
    {                                                                                              \
        name, run, TCP, arg, 60, true, build_slow_network                                          \
    }

SCENARIOS = {
    OUTAGE("outage_between_messages_down", between_messages, CARRIER_LOSS),
    OUTAGE("outage_between_messages_blackhole", between_messages, SILENT_DROP),
    OUTAGE("outage_in_transfer_down", in_transfer, CARRIER_LOSS),
    OUTAGE("outage_in_transfer_blackhole", in_transfer, SILENT_DROP),
    OUTAGE("outage_at_closed_window", in_transfer, SILENT_DROP | WINDOW_CLOSED),
    OUTAGE("outage_while_dialling", while_connecting, BY_ADDRESS),
    OUTAGE("outage_while_calling_a_listener", while_connecting, BY_LISTENER),
    OUTAGE("outage_with_mixed_modes", mixed_modes, 0),
    OUTAGE("outage_past_the_limit", past_the_limit, 0),
    OUTAGE("outage_warns_under_failover", warnings_under_failover, true),
    OUTAGE("outage_warns_without_progress", warnings_under_failover, false),
    OUTAGE("outage_after_exit_is_no_news", no_warning_for_an_exit, UCP_ERR_HANDLING_MODE_PEER),
};
REGISTER;
