/* Active messages. Rank 0 sends; message i has header i + HEADER_SEED and payload i. */
#include "peer.h"

enum { REQUEST = 3, REPLY = 700, MESSAGES = 22, HEADER_SEED = 1000 };

static struct message {
    char header[128];
    void *data;       /* a copy, or the library's own memory if it was kept */
    void *descriptor; /* a rendezvous that was put off */
    struct op op;
} inbox[MESSAGES], outbox[MESSAGES];

static size_t arrived;

static size_t header_size(size_t index)
{
    return index * 37 % sizeof inbox->header;
}

static void send_all(uint32_t flags)
{
    for (size_t i = 0; i < MESSAGES; i++) {
        struct message *message = &outbox[i];

        fill(message->header, header_size(i), i + HEADER_SEED);
        message->data = filled(mixed_size(i), i);
        am_send(&message->op, REQUEST, message->header, header_size(i), message->data,
                mixed_size(i), flags);
    }
    for (size_t i = 0; i < MESSAGES; i++)
        COMPLETE(&outbox[i].op);
}

/* Checks everything about the next message but its payload. */
static struct message *next_message(void *arg, const void *header, size_t header_length,
                                    size_t length)
{
    size_t i = arrived++;

    EXPECT(arg == inbox && i < MESSAGES);
    CHECK(header_length == header_size(i) && length == mixed_size(i),
          "message %zu has a header of %zu and a payload of %zu bytes", i, header_length, length);
    if (header_length > 0)
        verify(header, header_length, i + HEADER_SEED);
    return &inbox[i];
}

static ucs_status_t receive_now(void *arg, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *param)
{
    struct message *message = next_message(arg, header, header_length, length);

    message->data = allocate(length);
    return am_take(&message->op, message->data, data, length, param);
}

static void check_inbox(void)
{
    UNTIL(arrived == MESSAGES);
    for (size_t i = 0; i < MESSAGES; i++) {
        COMPLETE(&inbox[i].op);
        verify(inbox[i].data, mixed_size(i), i);
    }
}

static void start_with(unsigned id, uint32_t flags, ucp_am_recv_callback_t handler)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    on_am(id, flags, handler, inbox);
    barrier();
}

static void headers(int unused)
{
    start_with(REQUEST, 0, receive_now);
    if (rank == 0)
        send_all(0);
    else
        check_inbox();
    finish();
}

static ucs_status_t reply_now(void *arg, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    size_t i = arrived;
    struct message *reply = &outbox[i];
    ucs_status_t status = receive_now(arg, header, header_length, data, length, param);
    ucp_request_param_t reply_param = send_param(&reply->op);

    EXPECT((param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) && param->reply_ep);
    CHECK(!me.ep || param->reply_ep == me.ep, "the reply endpoint is not the one we created");
    fill(reply->header, header_size(i), i + HEADER_SEED);
    reply->data = filled(mixed_size(i), i);
    track(&reply->op, ucp_am_send_nbx(param->reply_ep, REPLY, reply->header, header_size(i),
                                      reply->data, mixed_size(i), &reply_param));
    return status;
}

/* Rank 1 answers from inside its callback, perhaps without ever having created an endpoint. */
static void replies(int server_connects)
{
    open_plain_node();
    swap_addresses();
    if (rank == 0 || server_connects)
        connect_peer();
    on_am(rank == 0 ? REPLY : REQUEST, 0, rank == 0 ? receive_now : reply_now, inbox);
    barrier();
    if (rank == 0)
        send_all(UCP_AM_SEND_FLAG_REPLY);
    check_inbox();
    for (size_t i = 0; i < MESSAGES; i++)
        COMPLETE(&outbox[i].op);
    finish();
}

static ucs_status_t keep_data(void *arg, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    EXPECT(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
    EXPECT(!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV));
    next_message(arg, header, header_length, length)->data = data;
    return UCS_INPROGRESS;
}

static void persistent_data(int unused)
{
    start_with(REQUEST, UCP_AM_FLAG_PERSISTENT_DATA, keep_data);
    if (rank == 0)
        send_all(UCP_AM_SEND_FLAG_EAGER);
    else
        UNTIL(arrived == MESSAGES);
    for (int round = 0; round < 10; round++) /* enough traffic to reuse any receive buffer */
        exercise();
    for (size_t i = 0; i < arrived; i++) {
        verify(inbox[i].data, mixed_size(i), i);
        ucp_am_data_release(me.worker, inbox[i].data);
    }
    finish();
}

static bool is_declined(size_t index)
{
    return index % 5 == 1;
}

static ucs_status_t put_off(void *arg, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *param)
{
    struct message *message = next_message(arg, header, header_length, length);

    if (length == 0 || is_declined(message - inbox))
        return UCS_OK;
    EXPECT(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
    message->descriptor = data;
    return UCS_INPROGRESS;
}

/* Rank 1 fetches the data later and in reverse order. A send that it declines completes too. */
static void rendezvous(int unused)
{
    start_with(REQUEST, 0, put_off);
    if (rank == 0)
        send_all(UCP_AM_SEND_FLAG_RNDV);
    else
        UNTIL(arrived == MESSAGES);
    for (size_t i = arrived; i-- > 0;) {
        struct message *message = &inbox[i];

        if (!message->descriptor)
            continue;
        message->data = allocate(mixed_size(i));
        COMPLETE(am_recv(&message->op, message->descriptor, message->data, mixed_size(i)));
        EXPECT(message->op.info.length == mixed_size(i));
        verify(message->data, mixed_size(i), i);
    }
    finish();
}

SCENARIOS = {
    {"am_headers", headers, SHM | TCP},
    {"am_reply_in_callback", replies, SHM | TCP, true},
    {"am_reply_without_endpoint", replies, SHM | TCP, false},
    {"am_persistent_data", persistent_data, SHM | TCP},
    {"am_rendezvous", rendezvous, SHM | TCP},
};
REGISTER;
