/* What a close waits for, what it ends, and what outlasts it. */
#include "listen.h"

#define stage (board->value[0])

enum { LARGE = 4 * MIB };

static void *offer;

static ucs_status_t keep_offer(void *arg, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *param)
{
    offer = data;
    return UCS_INPROGRESS;
}

enum { BY_AM = 1, IN_FRAGMENTS = 2, UNEXPECTED = 4, CLOSE_FIRST = 8 };

/* The sender stops calling progress in the middle of a message, and later goes on. */
static void give_up_matched_receive(int how)
{
    enum { SIZE = 32 * MIB };
    char *buffer = rank == 0 ? filled(SIZE, 1) : allocate(SIZE);
    struct op op;

    if (transport == SHM)
        setenv("UCX_TLS", "posix,self", 1);
    if (how & IN_FRAGMENTS)
        setenv("UCX_RNDV_THRESH", "inf", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    on_am(1, 0, keep_offer, NULL);
    exercise();
    bool is_posted_first = (how & (IN_FRAGMENTS | UNEXPECTED)) == IN_FRAGMENTS;
    if (rank == 1 && is_posted_first)
        tag_recv(&op, buffer, SIZE, 1, EXACT);
    barrier();
    if (rank == 0) {
        ucp_worker_progress(me.worker);
        how & BY_AM ? am_send(&op, 1, NULL, 0, buffer, SIZE, 0) : tag_send(&op, buffer, SIZE, 1);
        ASLEEP_UNTIL(stage == 1);
        EXPECT((AWAIT(&op) == UCS_OK) == !!(how & IN_FRAGMENTS));
        send_payload(LARGE, 2);
        return finish();
    }
    UNTIL(offer || has_arrived(1, EXACT) || buffer[0]);
    if (!is_posted_first)
        how & BY_AM ? am_recv(&op, offer, buffer, SIZE) : tag_recv(&op, buffer, SIZE, 1, EXACT);
    if (how & CLOSE_FIRST)
        OK(close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE));
    else
        ucp_request_cancel(me.worker, op.request);
    CHECK(!WITHIN(0.2, op.done), "one of the two has ended it alone");
    if (how & CLOSE_FIRST)
        ucp_request_cancel(me.worker, op.request);
    else
        OK(close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE));
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&op));
    memset(buffer, 0, SIZE);
    stage = 1;
    recv_payload(LARGE, 2);
    EXPECT(all_zero(buffer, SIZE));
    finish();
}

/* The receiver buffers the message, so its sender may exit. */
static void close_before_match(int unused)
{
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        tag_send(&op, filled(LARGE, 1), LARGE, 1);
        OK(close_endpoint(&me.ep, 0));
        COMPLETE(&op);
    } else {
        UNTIL(PEER->gone);
        recv_payload(LARGE, 1);
    }
    close_node();
}

static void send_outlasts_close(int unused)
{
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 0) {
        tag_send_sync(&op, filled(LARGE, 1), LARGE, 1);
        OK(close_endpoint(&me.ep, 0));
        EXPECT(!op.done);
    }
    barrier();
    if (rank == 0)
        COMPLETE(&op);
    else
        recv_payload(LARGE, 1);
    finish();
}

/* Nothing but the close tells the sender when it may leave, and its receiver is busy. */
static void close_awaits_freed_send(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    barrier();
    if (rank == 0) {
        ucp_request_free(
            ucp_tag_send_nbx(me.ep, filled(LARGE, 1), LARGE, 1, &(ucp_request_param_t){0}));
        OK(close_endpoint(&me.ep, 0));
    } else {
        sleep(11);
        recv_payload(LARGE, 1);
    }
    close_node();
}

static void close_reports_rejection(int unused)
{
    ucp_conn_request_h request = NULL;

    open_plain_node();
    if (rank == 0) {
        connect_listener(hear(NULL));
        STATUS_IS(UCS_ERR_REJECTED, close_endpoint(&me.ep, 0));
    } else {
        ucp_listener_h listener = listen_and_tell(AF_INET, keep_request, &request);

        UNTIL(request != NULL);
        OK(ucp_listener_reject(listener, request));
    }
    barrier();
    close_node();
}

/* The close waits for a get, which its target does not serve. */
static void cancel_graceful_close(int unused)
{
    static char memory[64];
    struct op op, closing;

    start(UCP_ERR_HANDLING_MODE_NONE);
    expose(memory, sizeof memory);
    struct remote remote = attach();
    barrier();
    if (rank == 1) {
        stage = 1;
        ASLEEP_UNTIL(stage == 2);
        return finish();
    }
    ASLEEP_UNTIL(stage == 1);
    get(&op, memory, sizeof memory, &remote, 0);
    ucp_request_param_t param = send_param(&closing);
    track(&closing, ucp_ep_close_nbx(me.ep, &param));
    me.ep = NULL;
    EXPECT(!WITHIN(0.2, closing.done));
    ucp_request_cancel(me.worker, closing.request);
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&closing));
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&op));
    stage = 2;
    finish();
}

static void close_right_after_connect(int unused)
{
    ucp_conn_request_h request = NULL;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 0) {
        connect_listener(hear(NULL));
        OK(close_endpoint(&me.ep, 0));
        _exit(0);
    }
    listen_and_tell(AF_INET, keep_request, &request);
    UNTIL(request != NULL);
    OK(try_accept(request, &me.ep));
    CHECK(WITHIN(PATIENCE_S, me.errors > 0), "the close went unnoticed");
    STATUS_IS(UCS_ERR_CONNECTION_RESET, me.last_error);
    close_node();
}

/* Only the sender's second and third endpoints carry anything. */
static void stream_before_endpoint(int sender_exits)
{
    enum { ENDPOINTS = 3, SIZE = 20000 };
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    for (int i = 0; rank == 0 && i < ENDPOINTS; i++) {
        connect_peer();
        if (i > 0)
            COMPLETE(stream_send(&op, filled(SIZE, i), SIZE));
        COMPLETE(flush(&op));
        OK(close_endpoint(&me.ep, 0));
    }
    if (rank == 0)
        return sender_exits ? close_node() : (barrier(), finish());
    if (sender_exits)
        UNTIL(PEER->gone);
    else
        barrier();
    spin_for(1);
    for (int i = 0; i < ENDPOINTS; i++) {
        char *buffer = allocate(SIZE);

        connect_peer();
        if (i > 0) {
            COMPLETE(stream_recv(&op, buffer, SIZE, UCP_STREAM_RECV_FLAG_WAITALL));
            verify(buffer, SIZE, i);
        }
        if (sender_exits)
            CHECK(WITHIN(PATIENCE_S, me.errors == i + 1), "endpoint %d has not failed", i);
        close_endpoint(&me.ep, 0);
    }
    sender_exits ? close_node() : finish();
}

/* If each cancel searched the unexpected queue, this would take many minutes. */
static void cancel_many_offers(int unused)
{
    enum { SENDS = 300000 };
    static struct op ops[SENDS];

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (int i = 0; rank == 0 && i < SENDS; i++)
        tag_send_sync(&ops[i], "message", 8, i);
    (rank == 0 ? send_payload : recv_payload)(8, SENDS);
    for (int i = SENDS; rank == 0 && i--;)
        ucp_request_cancel(me.worker, ops[i].request);
    for (int i = SENDS; rank == 0 && i--;)
        STATUS_IS(UCS_ERR_CANCELED, AWAIT(&ops[i]));
    barrier();
    EXPECT(!has_arrived(0, ANY));
    finish();
}

#define GIVE_UP(name, how) {"give_up_" name, give_up_matched_receive, SHM | TCP, how, .overlaps = true}

SCENARIOS = {
    GIVE_UP("rendezvous", 0),
    GIVE_UP("rendezvous_close_first", CLOSE_FIRST),
    GIVE_UP("am", BY_AM),
    GIVE_UP("fragments", IN_FRAGMENTS),
    GIVE_UP("unexpected_fragments", IN_FRAGMENTS | UNEXPECTED | CLOSE_FIRST),
    {"close_before_match", close_before_match, SHM | TCP},
    {"send_outlasts_close", send_outlasts_close, SHM | TCP, .overlaps = true},
    {"close_awaits_freed_send", close_awaits_freed_send, TCP, .timeout_s = 40, .overlaps = true},
    {"close_reports_rejection", close_reports_rejection, TCP},
    {"cancel_graceful_close", cancel_graceful_close, TCP, .overlaps = true},
    {"close_right_after_connect", close_right_after_connect, SHM_TCP | TCP},
    {"stream_before_endpoint", stream_before_endpoint, SHM | TCP, false, .overlaps = true},
    {"stream_outlasts_sender", stream_before_endpoint, SHM | TCP, true, .overlaps = true},
    {"cancel_many_offers", cancel_many_offers, SHM, .timeout_s = 60},
};
REGISTER;
