/* How endpoints pair, share a worker, and close. */
#include "peer.h"

static void close_delivers(int unused)
{
    enum { MESSAGES = 220 };

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        struct batch sends = send_batch(MESSAGES);

        barrier();
        OK(close_endpoint(&me.ep, 0));
        complete_batch(sends);
    } else {
        struct batch receives = post_batch(MESSAGES);

        barrier();
        check_batch(receives);
    }
    finish();
}

/* Rank 1 posts its receives only when rank 0 has exited, unless rank 0 turns out to need it. */
static void sender_exits(int receiver_progresses)
{
    enum { MESSAGES = 40, LARGE_TAG = 1000, LARGE = 8 * MIB };

    start(UCP_ERR_HANDLING_MODE_NONE);
    (rank == 0 ? send_payload : recv_payload)(LARGE, LARGE_TAG);
    if (rank == 0) {
        for (int i = 0; i < MESSAGES; i++)
            send_payload(1 + i * 20, i);
        OK(close_endpoint(&me.ep, 0));
        close_node();
        return;
    }
    for (double end = now() + 1; !PEER->gone && now() < end;)
        (receiver_progresses ? spin : idle)();
    note("the sender %s", PEER->gone ? "had exited" : "waited for the receiver");
    for (int i = 0; i < MESSAGES; i++)
        recv_payload(1 + i * 20, i);
    UNTIL(PEER->gone);
    close_endpoint(&me.ep, 0);
    close_node();
}

static void two_workers(int unused)
{
    static const struct {
        int from, to;
    } routes[] = {{0, 1}, {1, 0}, {0, 0}};
    ucp_worker_h workers[2];

    open_plain_node();
    workers[0] = me.worker;
    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &workers[1]));
    for (size_t r = 0; r < COUNT(routes); r++) {
        ucp_worker_h from = workers[routes[r].from], to = workers[routes[r].to];
        ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

        step("worker %d to worker %d", routes[r].from, routes[r].to);
        OK(ucp_worker_query(to, &attr));
        me.worker = from;
        OK(try_connect(attr.address, &me.ep));
        ucp_worker_release_address(to, attr.address);
        struct batch sends = send_batch(22);
        me.worker = to;
        struct batch receives = post_batch(sends.count);
        for (size_t i = 0; i < sends.count; i++)
            UNTIL((ucp_worker_progress(from), sends.ops[i].done && receives.ops[i].done));
        complete_batch(sends);
        check_batch(receives);
    }
    step("destroying workers that still have endpoints");
    ucp_worker_destroy(workers[1]);
    close_node();
}

/* Rank 1 does not touch its worker until rank 0 has an endpoint and has begun to send. */
static void peer_not_progressing(int unused)
{
    atomic_long *issued = &board->value[0];

    open_plain_node();
    swap_addresses();
    if (rank == 0) {
        connect_peer();
        struct batch sends = send_batch(22);
        *issued = true;
        complete_batch(sends);
    } else {
        ASLEEP_UNTIL(*issued);
        check_batch(post_batch(22));
        connect_peer();
    }
    exercise();
    finish();
}

static ucp_ep_h reply_endpoints[3];

static ucs_status_t note_reply_endpoint(void *arg, const void *header, size_t header_length,
                                        void *data, size_t length, const ucp_am_recv_param_t *param)
{
    reply_endpoints[*(const char *)header - '0'] = param->reply_ep;
    return UCS_OK;
}

static void pair_by_count(int unused)
{
    ucp_ep_h eps[COUNT(reply_endpoints)];
    struct op op;

    open_plain_node();
    on_am(0, 0, note_reply_endpoint, NULL);
    swap_addresses();
    for (size_t i = 0; i < COUNT(eps); i++)
        OK(try_connect(me.peer_address, &eps[i]));
    barrier();
    for (size_t i = COUNT(eps); i-- > 0;) {
        me.ep = eps[i];
        COMPLETE(am_send(&op, 0, &"012"[i], 1, NULL, 0, UCP_AM_SEND_FLAG_REPLY));
        UNTIL(reply_endpoints[i]);
        EXPECT(reply_endpoints[i] == eps[i]);
    }
    finish();
}

/* Both endpoints queue behind a receiver that is away. The short queue must not wait for the long.
 */
static void fair_queues(int unused)
{
    enum { LONG_QUEUE = 20000, SIZE = 2000, FLOOD = 1, LONE };
    static struct op ops[LONG_QUEUE + 1];
    static char buffer[SIZE];
    atomic_long *issued = &board->value[0];
    int position = -1;

    start(UCP_ERR_HANDLING_MODE_NONE);
    ucp_ep_h first = me.ep;
    exercise();
    connect_peer();
    exercise();
    if (rank == 0) {
        for (int i = 0; i < LONG_QUEUE; i++)
            tag_send(&ops[i], buffer, SIZE, FLOOD);
        me.ep = first;
        tag_send(&ops[LONG_QUEUE], buffer, SIZE, LONE);
        *issued = true;
    } else {
        ASLEEP_UNTIL(*issued);
        for (int i = 0; i <= LONG_QUEUE; i++)
            tag_recv(&ops[i], buffer, SIZE, 0, ANY);
    }
    for (int i = 0; i <= LONG_QUEUE; i++) {
        COMPLETE(&ops[i]);
        if (ops[i].info.sender_tag == LONE)
            position = i;
    }
    CHECK(rank == 0 || (position >= 0 && position < LONG_QUEUE / 2),
          "the lone message came after %d of %d others", position, LONG_QUEUE);
    finish();
}

/* MPICH's finalisation: the peer may have destroyed its worker before our close begins. */
static void close_after_peer_left(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 0)
        UNTIL(PEER->gone);
    ucs_status_t status = await_request(ucp_disconnect_nb(me.ep));
    CHECK(status == UCS_OK || rank == 0, "closing first gave '%s'", ucs_status_string(status));
    close_node();
}

SCENARIOS = {
    {"close_delivers_queued", close_delivers, SHM | TCP},
    {"close_after_peer_left", close_after_peer_left, SHM | TCP},
    {"sender_exits_receiver_polling", sender_exits, SHM | TCP, true},
    {"sender_exits_receiver_busy", sender_exits, SHM | TCP, false},
    {"two_workers", two_workers, SHM | TCP, .alone = true},
    {"endpoint_to_busy_peer", peer_not_progressing, SHM | TCP},
    {"endpoints_pair_by_count", pair_by_count, SHM | TCP},
    {"endpoints_served_fairly", fair_queues, SHM | TCP},
};
REGISTER;
