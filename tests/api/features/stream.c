/* Streams. Rank 0 sends one payload in pieces and rank 1 reads it at other boundaries. */
#include "peer.h"

enum { SEED = 9, PIECES = 33 };

static size_t total_size(void)
{
    size_t total = 0;

    for (size_t i = 0; i < PIECES; i++)
        total += mixed_size(i);
    return total;
}

static void send_pieces(void)
{
    char *data = filled(total_size(), SEED);
    struct op ops[PIECES];

    for (size_t i = 0, offset = 0; i < PIECES; offset += mixed_size(i++))
        stream_send(&ops[i], data + offset, mixed_size(i));
    for (size_t i = 0; i < PIECES; i++)
        COMPLETE(&ops[i]);
    free(data);
}

static size_t read_copy(char *to, size_t room, uint32_t flags)
{
    struct op op;

    COMPLETE(stream_recv(&op, to, room, flags));
    CHECK(flags ? op.info.length == room : op.info.length > 0 && op.info.length <= room,
          "asked for %zu bytes and got %zd", room, op.info.length);
    return op.info.length;
}

static size_t read_in_place(char *to, size_t left)
{
    ucp_stream_poll_ep_t ready;
    size_t length;

    UNTIL(ucp_stream_worker_poll(me.worker, &ready, 1, 0) == 1);
    EXPECT(ready.ep == me.ep);
    /* Poll reports an endpoint once, so everything that is there must be read. */
    size_t done = 0;
    for (void *data; (data = ucp_stream_recv_data_nb(me.ep, &length)); done += length) {
        EXPECT(UCS_PTR_IS_PTR(data) && length <= left - done);
        memcpy(to + done, data, length);
        ucp_stream_data_release(me.ep, data);
    }
    return done;
}

enum reader { PARTIAL, WAITALL, IN_PLACE };

static void pieces(int reader)
{
    static const size_t reads[] = {3, 100000, 1, 4096, 777777};
    size_t total = total_size(), length;
    char *data = allocate(total);

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        send_pieces();
    } else {
        for (size_t i = 0, done = 0; done < total; i++) {
            size_t left = total - done, wanted = reads[i % COUNT(reads)];

            done += reader == IN_PLACE
                        ? read_in_place(data + done, left)
                        : read_copy(data + done, wanted < left ? wanted : left,
                                    reader == WAITALL ? UCP_STREAM_RECV_FLAG_WAITALL : 0);
        }
        verify(data, total, SEED);
        EXPECT(ucp_stream_recv_data_nb(me.ep, &length) == NULL);
    }
    finish();
}

/* With only part of the data sent, a plain receive completes and a WAITALL receive does not. */
static void short_data(int unused)
{
    enum { PART = 10, WHOLE = 3 * PART };
    char data[100] = {0};
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        fill(data, WHOLE, SEED);
        for (int offset = 0; offset < WHOLE; offset += PART) {
            barrier();
            COMPLETE(stream_send(&op, data + offset, PART));
        }
    } else {
        stream_recv(&op, data, sizeof data, 0);
        barrier();
        COMPLETE(&op);
        EXPECT(op.info.length == PART);
        stream_recv(&op, data + PART, WHOLE - PART, UCP_STREAM_RECV_FLAG_WAITALL);
        barrier();
        spin_for(0.1);
        CHECK(!op.done, "WAITALL completed with half of its data");
        barrier();
        COMPLETE(&op);
        verify(data, WHOLE, SEED);
    }
    finish();
}

/* The first of the two sends before the second exists. */
static void no_loopback(int unused)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_h twins[2];
    char in[4];
    struct op op;

    open_plain_node();
    OK(ucp_worker_query(me.worker, &attr));
    for (int i = 0; i < 2; i++) {
        OK(try_endpoint((ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                        UCP_EP_PARAM_FIELD_FLAGS,
                                          .address = attr.address,
                                          .flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK},
                        &twins[i]));
        me.ep = twins[i];
        COMPLETE(stream_send(&op, i == 0 ? "one" : "two", sizeof in));
        spin_for(0.01);
    }
    for (int i = 0; i < 2; i++) {
        me.ep = twins[i];
        COMPLETE(stream_recv(&op, in, sizeof in, UCP_STREAM_RECV_FLAG_WAITALL));
        EXPECT(strcmp(in, i == 0 ? "two" : "one") == 0);
    }
    ucp_worker_release_address(me.worker, attr.address);
    close_node();
}

SCENARIOS = {
    {"stream_no_loopback", no_loopback, SHM, .alone = true},
    {"stream_partial", pieces, SHM | TCP, PARTIAL},
    {"stream_waitall", pieces, SHM | TCP, WAITALL},
    {"stream_recv_data", pieces, SHM | TCP, IN_PLACE},
    {"stream_short_data", short_data, SHM | TCP},
};
REGISTER;
