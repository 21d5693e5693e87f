/* Callbacks that call progress until much more has arrived from the same peer. */
#include "listen.h"

enum { HEADER = 200, LATER = 300, DEPTH = 3 };

/* In a line of the ring, in a parcel, as long as a frame can be, and by rendezvous. */
static const size_t sizes[] = {8, 900, 7800, 2 * MIB};

static int handled;

static size_t later_size(int index)
{
    return index % 2 ? 8000 : mixed_size(index) % (100 * KIB);
}

static void receive_later_ones(ucp_tag_t base)
{
    for (int i = 0; i < LATER; i++)
        recv_payload(later_size(i), base + i);
}

/* Each handler waits for the next to return, and finds its own message as it was. */
static ucs_status_t wait_in_handler(void *size, const void *header, size_t header_size, void *data,
                                    size_t length, const ucp_am_recv_param_t *param)
{
    static int entered;
    int number = entered++;
    char *buffer = allocate(length);
    struct op op;

    receive_later_ones(1000 * (number + 1));
    if ((number + 1) % DEPTH != 0)
        UNTIL(handled == number / DEPTH * DEPTH + DEPTH - 1 - number % DEPTH);
    verify(header, header_size, number);
    ucs_status_t status = am_take(&op, buffer, data, length, param);
    COMPLETE(&op);
    verify(buffer, length, number);
    free(buffer);
    handled++;
    return status;
}

static void nest_in_handlers(int small_ring)
{
    if (small_ring)
        setenv("FERROLANE_SHM_RING_SIZE", small_ring == 1 ? "32K" : "64K", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    on_am(1, 0, wait_in_handler, NULL);
    barrier();
    for (size_t group = 0; group < COUNT(sizes); group++) {
        struct op ops[DEPTH];

        for (int i = 0; rank == 0 && i < DEPTH; i++) {
            int number = group * DEPTH + i;

            am_send(&ops[i], 1, filled(HEADER, number), sizes[group] > 8 ? HEADER : 0,
                    filled(sizes[group], number), sizes[group], 0);
            for (int k = 0; k < LATER; k++)
                send_payload(later_size(k), 1000 * (number + 1) + k);
        }
        for (int i = 0; rank == 0 && i < DEPTH; i++)
            COMPLETE(&ops[i]);
        UNTIL(rank == 0 || handled == (int)(group + 1) * DEPTH);
        barrier();
    }
    finish();
}

static void wait_in_completion(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                               void *unused)
{
    OK(status);
    receive_later_ones(1000);
    ucp_request_free(request);
    handled++;
}

static void nest_in_completion(int unused)
{
    enum { SIZE = 20000 };
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                 .cb.recv = wait_in_completion};
    char *buffer = allocate(SIZE);

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 1)
        ucp_tag_recv_nbx(me.worker, buffer, SIZE, 1, EXACT, &param);
    barrier();
    if (rank == 0) {
        send_payload(SIZE, 1);
        for (int k = 0; k < LATER; k++)
            send_payload(later_size(k), 1000 + k);
    } else {
        UNTIL(handled);
        verify(buffer, SIZE, 1);
    }
    finish();
}

enum { BURST = 24 };

static void wait_for_rest(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                          void *waiter)
{
    OK(status);
    ucp_request_free(request);
    if (++handled == *(int *)waiter)
        CHECK(WITHIN(PATIENCE_S, handled == BURST), "message %d has the last room", *(int *)waiter);
}

/* The burst fills the link before any is taken, and each message in turn is the one that waits. */
static void nest_in_full_link(int unused)
{
    size_t size = transport == SHM ? 8000 : 60000;
    char *buffer = filled(size, 1);
    struct op ops[BURST];

    setenv("FERROLANE_SHM_RING_SIZE", "64K", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    for (int waiter = 1; waiter < BURST / 2; waiter++) {
        ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                     .cb.recv = wait_for_rest,
                                     .user_data = &waiter};

        handled = 0;
        for (int i = 0; rank == 1 && i < BURST; i++)
            ucp_tag_recv_nbx(me.worker, buffer, size, 1, EXACT, &param);
        if (rank == 1) {
            board->value[0] = waiter;
            usleep(20000);
            UNTIL(handled == BURST);
            continue;
        }
        UNTIL(board->value[0] == waiter);
        for (int i = 0; i < BURST; i++)
            tag_send(&ops[i], buffer, size, 1);
        for (int i = 0; i < BURST; i++)
            COMPLETE(&ops[i]);
    }
    finish();
}

/* The first callback returns only after the second has run. */
static void wait_for_next_request(ucp_conn_request_h request, void *listener)
{
    OK(ucp_listener_reject(*(ucp_listener_h *)listener, request));
    if (++handled == 1)
        CHECK(WITHIN(PATIENCE_S, handled == 2), "a request that had come is not passed on");
}

static void nest_in_listener(int unused)
{
    struct sockaddr_storage address = socket_address("127.0.0.1", 0);
    ucp_listener_h listener;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 0) {
        void *server = hear(NULL);

        connect_listener(server);
        connect_listener(server);
        UNTIL(me.errors == 2);
    } else {
        OK(try_listen(&address, on_connection(wait_for_next_request, &listener), &listener));
        tell(&address, sizeof address);
        usleep(300000);
        UNTIL(handled == 2);
    }
    close_node();
}

static bool init_calls_progress;

static void progress_in_init(void *request)
{
    for (double end = now() + 0.3; init_calls_progress && now() < end;)
        ucp_worker_progress(me.worker);
    init_calls_progress = false;
}

/* The peer's death is there to be found between the send's checks and its start. */
static void death_in_request_init(int unused)
{
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_node((ucp_params_t){.field_mask = UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT,
                             .request_size = 8,
                             .request_init = progress_in_init},
              UCS_THREAD_MODE_SINGLE);
    swap_addresses();
    connect_peer();
    spin_for(0.3);
    barrier();
    if (rank == 1) {
        ASLEEP_UNTIL(board->value[0]);
        kill_rank(1);
    }
    board->value[0] = true;
    ASLEEP_UNTIL(PEER->gone);
    init_calls_progress = true;
    EXPECT(AWAIT(tag_send_sync(&op, "payload", 8, 1)) != UCS_OK && !init_calls_progress);
    close_node();
}

SCENARIOS = {
    {"wait_in_handlers", nest_in_handlers, SHM | TCP},
    {"wait_in_handlers_32k_ring", nest_in_handlers, SHM, 1},
    {"wait_in_handlers_64k_ring", nest_in_handlers, SHM, 2},
    {"wait_in_completion", nest_in_completion, SHM | TCP},
    {"wait_in_full_link", nest_in_full_link, SHM | TCP},
    {"wait_in_listener", nest_in_listener, TCP, .overlaps = true},
    {"death_in_request_init", death_in_request_init, SHM | TCP, .overlaps = true},
};
REGISTER;
