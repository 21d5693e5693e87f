/* A peer goes while rank 0 waits for its data. No program may go on as if it had that data. */
#include "log.h"

#include <sys/wait.h>

#define stage (board->value[0])

enum { WAITING = 1, GONE };
enum { SIZE = 4 * MIB };

enum operation { POSTED, LATE, AM, GET, ATOMIC, STREAM, NOTHING };
enum {
    OPERATION_MASK = 15,
    CHECKS = 16,      /* FERROLANE_EXIT_ON_LOSS=n */
    CALLBACK = 32,    /* mode NONE, but with an error callback */
    NO_ENDPOINT = 64, /* rank 0 only receives */
    IN_ORDER = 128,   /* the peer destroys its worker */
    CLOSED = 256,     /* the peer closes its endpoint gracefully, and then dies */
    WITHDRAWN = 512,  /* the peer lives, and closes its endpoint by force */
};

static void *offer;

static ucs_status_t keep_offer(void *arg, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *param)
{
    offer = data;
    return UCS_INPROGRESS;
}

static void count_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    me.errors++;
}

static void vanishing_peer(int how)
{
    enum operation operation = how & OPERATION_MASK;
    char *buffer = filled(SIZE, 1);
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    expose(buffer, SIZE);
    COMPLETE(flush(&op));
    if (operation == POSTED || operation == LATE)
        tag_send(&op, buffer, SIZE, 1);
    else if (operation == AM)
        am_send(&op, 1, NULL, 0, buffer, SIZE, 0);
    else if (operation == STREAM)
        COMPLETE(stream_send(&op, buffer, 8));
    struct op marker;
    COMPLETE(tag_send(&marker, buffer, 8, 2));
    barrier();
    board->value[1] = true;
    ASLEEP_UNTIL(stage == WAITING);
    if (how & WITHDRAWN) {
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        UNTIL(stage == GONE);
    } else if (!(how & IN_ORDER)) {
        if (how & CLOSED)
            OK(close_endpoint(&me.ep, 0));
        kill_rank(1);
    }
    close_node();
}

static struct op *start_waiting(struct op *op, enum operation operation, struct remote *remote)
{
    static uint64_t addend = 1;
    char *buffer = allocate(SIZE);

    switch (operation) {
    case AM:
        return am_recv(op, offer, buffer, SIZE);
    case GET:
        return get(op, buffer, SIZE, remote, 0);
    case ATOMIC:
        return atomic(op, UCP_ATOMIC_OP_ADD, &addend, buffer, sizeof addend, remote, 0);
    case STREAM:
    case NOTHING:
        return stream_recv(op, buffer, SIZE, UCP_STREAM_RECV_FLAG_WAITALL);
    default:
        return tag_recv(op, buffer, SIZE, 1, EXACT);
    }
}

static void bereft(int how)
{
    enum operation operation = how & OPERATION_MASK;
    struct remote remote;
    struct op op;

    if (how & CHECKS)
        setenv("FERROLANE_EXIT_ON_LOSS", "n", 1);
    open_plain_node();
    on_am(1, 0, keep_offer, NULL);
    swap_addresses();
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            (how & CALLBACK ? UCP_EP_PARAM_FIELD_ERR_HANDLER : 0),
                              .address = me.peer_address,
                              .err_handler.cb = count_error};
    if (!(how & NO_ENDPOINT))
        OK(try_endpoint(params, &me.ep));
    remote = how & NO_ENDPOINT ? hear_remote() : attach();
    UNTIL(has_arrived(2, EXACT));
    barrier();
    ASLEEP_UNTIL(board->value[1]);
    if (operation == LATE) {
        stage = WAITING;
        UNTIL(PEER->gone);
        spin_for(1);
    }
    start_waiting(&op, operation, &remote);
    stage = WAITING;
    ucs_status_t status = AWAIT(&op);
    stage = GONE;
    bool is_truncated = operation <= AM && how & (IN_ORDER | WITHDRAWN);
    STATUS_IS(is_truncated ? UCS_ERR_MESSAGE_TRUNCATED : UCS_ERR_CONNECTION_RESET, status);
    close_node();
}

static void lose_data(int how)
{
    bool must_exit = how < NOTHING;
    int status;

    /* A neighbour's memory could be read without it. */
    if (transport == SHM)
        setenv("UCX_TLS", "posix,self", 1);
    if (rank == 1)
        return vanishing_peer(how);
    watch_log();
    pid_t child = fork_child(bereft, how);
    SETUP(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == must_exit, "it ended with %#x", status);
    if (must_exit)
        expect_one_line("FATAL process reset FERROLANE_EXIT_ON_LOSS");
    else if (how & (IN_ORDER | WITHDRAWN))
        EXPECT(strstr(take_log(), "did not arrive"));
}

#define LOSS(name, how) {"loss_" name, lose_data, SHM | TCP, how, .overlaps = true}

SCENARIOS = {
    LOSS("in_receive_exits", POSTED),
    LOSS("before_receive_exits", LATE),
    LOSS("in_am_exits", AM),
    LOSS("in_get_exits", GET),
    LOSS("in_atomic_exits", ATOMIC),
    LOSS("in_stream_exits", STREAM),
    LOSS("of_nothing_is_a_status", NOTHING),
    LOSS("of_a_closed_stream_is_a_status", STREAM | CLOSED),
    LOSS("is_a_status_by_setting", POSTED | CHECKS),
    LOSS("is_a_status_with_callback", POSTED | CALLBACK),
    LOSS("in_get_is_a_status_with_callback", GET | CALLBACK),
    LOSS("is_a_status_without_endpoint", POSTED | NO_ENDPOINT),
    LOSS("to_shutdown_is_truncation", POSTED | IN_ORDER),
    LOSS("in_get_to_shutdown_is_a_status", GET | IN_ORDER),
    LOSS("to_forced_close_is_truncation", POSTED | WITHDRAWN),
};
REGISTER;
