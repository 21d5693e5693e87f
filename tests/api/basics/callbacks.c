/* User code that runs inside the library, and calls it again. Both ranks send and receive. */
#include "peer.h"

enum { LINKS = 2000 };

static uint64_t numbers[LINKS], incoming, sent, received;

static void send_next(void);
static void receive_next(void);

static void on_link_sent(void *request, ucs_status_t status, void *unused)
{
    OK(status);
    ucp_request_free(request);
    sent++;
}

/* Like MPICH, this frees its own request. It also starts a send and the next receive. */
static void on_link_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                             void *unused)
{
    OK(status);
    EXPECT(incoming == received && info->length == sizeof incoming);
    ucp_request_free(request);
    if (++received < LINKS) {
        send_next();
        receive_next();
    }
}

static void send_next(void)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                 .cb.send = on_link_sent};

    numbers[received] = received;
    ucs_status_ptr_t result = ucp_tag_send_nbx(me.ep, &numbers[received], 8, 1, &param);
    EXPECT(!UCS_PTR_IS_ERR(result));
    sent += result == NULL;
}

static void receive_next(void)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .cb.recv = on_link_received,
    };
    ucs_status_ptr_t result = ucp_tag_recv_nbx(me.worker, &incoming, 8, 1, EXACT, &param);

    EXPECT(UCS_PTR_IS_PTR(result));
}

static void chain(int thread_mode)
{
    start_as(0, thread_mode);
    send_next();
    receive_next();
    UNTIL(received == LINKS && sent == LINKS);
    finish();
}

static struct op victim;

static void cancel_victim(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                          void *done)
{
    ucp_request_cancel(me.worker, victim.request);
    CHECK(victim.done, "a cancelled receive did not complete at once");
    *(bool *)done = true;
}

static void cancel_from_callback(int unused)
{
    bool done = false;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.recv = cancel_victim,
        .user_data = &done,
    };
    char first[8], second[8] = {0};

    start(UCP_ERR_HANDLING_MODE_NONE);
    void *request = ucp_tag_recv_nbx(me.worker, first, sizeof first, 1, EXACT, &param);
    tag_recv(&victim, second, sizeof second, 1, EXACT);
    barrier();
    send_payload(8, 1);
    send_payload(8, 1);
    OK(await_request(request));
    STATUS_IS(UCS_ERR_CANCELED, AWAIT(&victim));
    EXPECT(done && all_zero(second, sizeof second));
    recv_payload(8, 1);
    finish();
}

/* A generic datatype of 16-byte elements which, like MPICH's, cannot take part of one. */
enum { ELEMENT = 16 };
static size_t whole_size;
static ucs_status_t unpack_result;
static int open_states;

static void *open_state(void *context, void *buffer, size_t count)
{
    open_states++;
    return buffer;
}

static size_t size_of_state(void *state)
{
    return whole_size;
}

static ucs_status_t unpack_elements(void *state, size_t offset, const void *from, size_t size)
{
    CHECK(offset % ELEMENT == 0 && size % ELEMENT == 0, "%zu bytes at %zu split an element", size,
          offset);
    memcpy((char *)state + offset, from, size);
    return unpack_result;
}

static void close_state(void *state)
{
    open_states--;
}

static void contiguous_into_generic(int result)
{
    static const size_t counts[] = {1, 300, 4001, 100003};
    ucp_generic_dt_ops_t ops = {.start_unpack = open_state,
                                .packed_size = size_of_state,
                                .unpack = unpack_elements,
                                .finish = close_state};
    ucp_datatype_t type;

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(ucp_dt_create_generic(&ops, NULL, &type));
    unpack_result = result;
    for (size_t i = 0; i < COUNT(counts); i++) {
        char *in = allocate(whole_size = counts[i] * ELEMENT);
        struct op op;
        ucp_request_param_t param = tag_recv_param(&op);

        step("%zu elements", counts[i]);
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = type;
        track(&op, ucp_tag_recv_nbx(me.worker, in, counts[i], i, EXACT, &param));
        CHECK(open_states == 1, "start_unpack had not run when the receive returned");
        barrier();
        send_payload(whole_size, i);
        STATUS_IS(result, AWAIT(&op));
        EXPECT(open_states == 0 && (result != UCS_OK || matches(in, whole_size, i)));
    }
    exercise();
    finish();
    ucp_dt_destroy(type);
}

SCENARIOS = {
    {"callback_chain", chain, EVERY, UCS_THREAD_MODE_SINGLE},
    {"callback_chain_multi", chain, EVERY, UCS_THREAD_MODE_MULTI},
    {"callback_cancels", cancel_from_callback, EVERY},
    {"callback_unpack_whole_elements", contiguous_into_generic, EVERY, UCS_OK},
    {"callback_unpack_fails", contiguous_into_generic, EVERY, UCS_ERR_MESSAGE_TRUNCATED},
};
REGISTER;
