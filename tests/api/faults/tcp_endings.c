/* Workers that end with data on its way, and clients that end before their listener answers. */
#include "listen.h"
#include "log.h"
#include "network.h"

#include <sys/socket.h>

#define stage (board->value[0])
#define confirmed (board->value[1])

enum { SIZE = 4000 };

/* Sends until a message has to wait, which is left in `op`. */
static void fill_the_link(struct op *op)
{
    static char payload[SIZE];

    do
        tag_send(op, payload, SIZE, 1);
    while (WITHIN(0.2, op->done));
}

static void stalled_peers(int unused)
{
    enum { WORKERS = 6 };

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    for (int i = 0; i < WORKERS; i++) {
        ucp_worker_h worker;
        ucp_address_t *address;
        size_t size;
        struct op op;

        if (rank == 0) {
            OK(try_connect(hear(NULL), &me.ep));
            send_payload(8, 0);
            fill_the_link(&op);
            close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
            AWAIT(&op);
        } else {
            OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &worker));
            OK(ucp_worker_get_address(worker, &address, &size));
            tell(address, size);
        }
    }
    if (rank == 1) {
        ASLEEP_UNTIL(PEER->gone);
        return;
    }
    watch_log();
    double began = now();
    ucp_worker_destroy(me.worker);
    CHECK(now() - began < PATIENCE_S, "ucp_worker_destroy took %.1f s", now() - began);
    expect_one_line("WARN process lost");
}

/* The receiver keeps sending, which would reset a socket that was closed too early. */
static void slow_link(int unused)
{
    enum { MESSAGES = 150 };
    struct op op;

    live_on_own_host();
    setenv("UCX_NET_DEVICES", "rail0", 1);
    setenv("UCX_TCP_SNDBUF", "2m", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    barrier();
    if (rank == 0) {
        shell("tc qdisc add dev rail0 root tbf rate 500kbit burst 16k limit 16k");
        for (confirmed = 0; confirmed < MESSAGES; confirmed++) {
            tag_send(&op, filled(SIZE, 1), SIZE, 1);
            if (!op.done)
                break;
        }
        stage = 1;
        watch_log();
        double began = now();
        ucp_worker_destroy(me.worker);
        note("%ld messages took %.1f s", (long)confirmed, now() - began);
        expect_silence();
        return;
    }
    UNTIL(stage == 1);
    EXPECT(confirmed > 50);
    for (long i = 0; i < confirmed; i++) {
        AWAIT(tag_send(&op, "more", 4, 2));
        recv_payload(SIZE, 1);
    }
}

/* The peer has everything, and only the worker's farewell meets the cut. */
static void silent_link(int unused)
{
    live_on_own_host();
    setenv("UCX_NET_DEVICES", "rail0", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    spin_for(0.5);
    barrier();
    if (rank == 1) {
        usleep(300000);
        cut_rail(0, SILENT_DROP);
        stage = 1;
        ASLEEP_UNTIL(stage == 2);
        return;
    }
    ASLEEP_UNTIL(stage == 1);
    watch_log();
    double began = now();
    ucp_worker_destroy(me.worker);
    CHECK(now() - began < 2, "ucp_worker_destroy took %.1f s", now() - began);
    expect_silence();
    stage = 2;
}

enum { BEFORE_ACCEPT, AT_ACCEPT, EXITS };

static void client_leaves(int when)
{
    ucp_conn_request_h request = NULL;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 0) {
        connect_listener(hear(NULL));
        UNTIL(stage == 1);
        if (when == EXITS)
            _exit(0);
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        UNTIL(stage == 2);
    } else {
        ucp_listener_h listener = listen_and_tell(AF_INET, keep_request, &request);

        UNTIL(request != NULL);
        stage = 1;
        if (when != AT_ACCEPT)
            spin_for(1.5);
        OK(try_accept(request, &me.ep));
        CHECK(WITHIN(PATIENCE_S, me.errors == 1), "the server was not told");
        STATUS_IS(UCS_ERR_CONNECTION_RESET, me.last_error);
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        ucp_listener_destroy(listener);
        stage = 2;
    }
    close_node();
}

/* Something else has the port: it takes connections, and never says a word. */
static void silent_service(int closes)
{
    struct sockaddr_storage address = socket_address("127.0.0.1", 13337);
    int service = socket(AF_INET, SOCK_STREAM, 0);

    SETUP(bind(service, (void *)&address, sizeof(struct sockaddr_in)) == 0);
    SETUP(listen(service, 8) == 0);
    setenv("FERROLANE_SILENCE_LIMIT", "10s", 1);
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    watch_log();
    int before = open_descriptors();
    connect_listener(&address);
    UNTIL(open_descriptors() > before);
    if (!closes) {
        CHECK(WITHIN(15, me.errors == 1), "the call has no end");
        expect_one_line("WARN 127.0.0.1:13337 listener");
    }
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    CHECK(WITHIN(PATIENCE_S, open_descriptors() == before), "the call goes on");
    close_node();
}

SCENARIOS = {
    {"ending_with_stalled_peers", stalled_peers, TCP, .overlaps = true},
    {"ending_on_a_slow_link", slow_link, TCP, 0, 60, true, build_network},
    {"ending_on_a_silent_link", silent_link, TCP, 0, 60, true, build_network},
    {"ending_client_before_accept", client_leaves, TCP, BEFORE_ACCEPT, .overlaps = true},
    {"ending_client_at_accept", client_leaves, TCP, AT_ACCEPT, .overlaps = true},
    {"ending_client_by_exit", client_leaves, TCP, EXITS, .overlaps = true},
    {"ending_call_to_silent_service", silent_service, TCP, true, .overlaps = true, .alone = true},
    {"ending_call_at_its_limit", silent_service, TCP, false, .overlaps = true, .alone = true},
};
REGISTER;
