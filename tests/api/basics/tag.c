/* Tag matching. Rank 0 sends and rank 1 receives. */
#include "peer.h"

enum arrival { EXPECTED, UNEXPECTED };

static const size_t small_and_large[] = {16, 5000, 70000, 4 * MIB};

static void order(int arrival)
{
    enum { MESSAGES = 220 };

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        barrier();
        complete_batch(send_batch(MESSAGES));
    } else if (arrival == EXPECTED) {
        struct batch receives = post_batch(MESSAGES);

        barrier();
        check_batch(receives);
    } else {
        barrier();
        UNTIL(has_arrived(MESSAGES - 1, EXACT));
        check_batch(post_batch(MESSAGES));
    }
    finish();
}

/* The same pairing must result whichever side is first. Message i carries payload i. */
static void wildcards(int arrival)
{
    enum { SIZE = 100, MESSAGES = 7 };
    static const ucp_tag_t top = 1ull << 63;
    static const ucp_tag_t tags[MESSAGES] = {0x11, 0x21, 0x12, 0x21, top | 0x11, 0x11, 0x33};
    static const struct {
        ucp_tag_t tag, mask;
        int message;
    } receives[MESSAGES] = {
        {0x2f, 0xf0, 1}, {0x11, EXACT, 0}, {top, top, 4},    {0x21, EXACT, 3},
        {0x01, 0x0f, 5}, {0x77, ANY, 2},   {0x33, EXACT, 6},
    };
    char buffers[MESSAGES][SIZE] = {0};
    struct op ops[MESSAGES];

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        barrier();
        for (int i = 0; i < MESSAGES; i++) {
            fill(buffers[i], SIZE, i);
            tag_send(&ops[i], buffers[i], SIZE, tags[i]);
        }
        for (int i = 0; i < MESSAGES; i++)
            COMPLETE(&ops[i]);
    } else {
        if (arrival == UNEXPECTED) {
            barrier();
            UNTIL(has_arrived(tags[MESSAGES - 1], EXACT));
        }
        for (int i = 0; i < MESSAGES; i++)
            tag_recv(&ops[i], buffers[i], SIZE, receives[i].tag, receives[i].mask);
        if (arrival == EXPECTED)
            barrier();
        for (int i = 0; i < MESSAGES; i++) {
            step("receive %d", i);
            COMPLETE(&ops[i]);
            verify(buffers[i], SIZE, receives[i].message);
            EXPECT(ops[i].info.sender_tag == tags[receives[i].message]);
        }
    }
    finish();
}

static void probe_then_receive(size_t size, ucp_tag_t tag)
{
    void *buffer = allocate(size);
    ucp_tag_recv_info_t info;
    struct op op;

    UNTIL(ucp_tag_probe_nb(me.worker, tag, EXACT, 0, &info));
    EXPECT(info.sender_tag == tag && info.length == size);
    EXPECT(!has_arrived(~tag, EXACT));
    ucp_tag_message_h message = ucp_tag_probe_nb(me.worker, tag, EXACT, 1, &info);
    EXPECT(message != NULL && info.length == size);
    EXPECT(!has_arrived(tag, EXACT));
    COMPLETE(msg_recv(&op, buffer, size, message));
    verify(buffer, size, tag);
    free(buffer);
}

static void probe(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    for (size_t i = 0; i < COUNT(small_and_large); i++) {
        step("%zu bytes", small_and_large[i]);
        (rank == 0 ? send_payload : probe_then_receive)(small_and_large[i], i);
    }
    finish();
}

/* Meets the sender's barrier either before or after `post` runs. */
#define POST_AS(arrival, tag, post)                                                                \
    do {                                                                                           \
        if ((arrival) == UNEXPECTED) {                                                             \
            barrier();                                                                             \
            UNTIL(has_arrived(tag, EXACT));                                                        \
        }                                                                                          \
        post;                                                                                      \
        if ((arrival) == EXPECTED)                                                                 \
            barrier();                                                                             \
    } while (0)

static void truncation(int arrival)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    for (size_t i = 0; i < COUNT(small_and_large); i++) {
        size_t size = small_and_large[i], room = size / 2;
        char *buffer = allocate(size);
        struct op op;

        step("%zu bytes into %zu", size, room);
        if (rank == 0) {
            barrier();
            send_payload(size, 1);
            send_payload(size, 2);
        } else {
            POST_AS(arrival, 1, tag_recv(&op, buffer, room, 1, EXACT));
            STATUS_IS(UCS_ERR_MESSAGE_TRUNCATED, AWAIT(&op));
            recv_payload(size, 2);
            CHECK(all_zero(buffer + room, size - room), "wrote past the end of the buffer");
            CHECK(!has_arrived(1, EXACT), "the truncated message was not consumed");
            if (i == 0)
                note("the part that fits was %s", matches(buffer, room, 1) ? "kept" : "dropped");
        }
        free(buffer);
    }
    finish();
}

static void cancel(int unused)
{
    char cancelled[64] = {0}, kept[64] = {0};
    struct op first, second;

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        barrier();
        send_payload(sizeof kept, 7);
    } else {
        tag_recv(&first, cancelled, sizeof cancelled, 7, EXACT);
        tag_recv(&second, kept, sizeof kept, 7, EXACT);
        EXPECT(first.request && second.request);
        ucp_request_cancel(me.worker, first.request);
        STATUS_IS(UCS_ERR_CANCELED, AWAIT(&first));
        barrier();
        UNTIL(second.done);
        ucp_request_cancel(me.worker, second.request); /* too late, so it changes nothing */
        OK(ucp_request_check_status(second.request));
        COMPLETE(&second);
        verify(kept, sizeof kept, 7);
        EXPECT(all_zero(cancelled, sizeof cancelled));
    }
    finish();
}

static void sync_send(int unused)
{
    static const size_t sizes[] = {0, 8, 70000, 4 * MIB};

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        step("%zu bytes", sizes[i]);
        if (rank == 0) {
            void *buffer = filled(sizes[i], i);
            struct op op;

            tag_send_sync(&op, buffer, sizes[i], i);
            barrier();
            spin_for(0.05);
            CHECK(!op.done, "completed before a receive was posted");
            barrier();
            COMPLETE(&op);
            free(buffer);
        } else {
            UNTIL(has_arrived(i, EXACT));
            barrier();
            barrier();
            recv_payload(sizes[i], i);
        }
    }
    finish();
}

static void zero_length(int arrival)
{
    char buffer[16] = {0};
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (size_t room = 0; room <= sizeof buffer; room += sizeof buffer) {
        if (rank == 0) {
            barrier();
            COMPLETE(tag_send(&op, NULL, 0, 5));
        } else {
            POST_AS(arrival, 5, tag_recv(&op, room ? buffer : NULL, room, 5, EXACT));
            COMPLETE(&op);
            EXPECT(op.info.length == 0 && op.info.sender_tag == 5);
            EXPECT(all_zero(buffer, sizeof buffer));
        }
    }
    exercise();
    finish();
}

SCENARIOS = {
    {"tag_order_expected", order, SHM | TCP, EXPECTED},
    {"tag_order_unexpected", order, SHM | TCP, UNEXPECTED},
    {"tag_wildcards_expected", wildcards, SHM | TCP, EXPECTED},
    {"tag_wildcards_unexpected", wildcards, SHM | TCP, UNEXPECTED},
    {"tag_probe", probe, SHM | TCP},
    {"tag_truncation_expected", truncation, SHM | TCP, EXPECTED},
    {"tag_truncation_unexpected", truncation, SHM | TCP, UNEXPECTED},
    {"tag_cancel", cancel, SHM | TCP},
    {"tag_sync_send", sync_send, SHM | TCP},
    {"tag_zero_length_expected", zero_length, SHM | TCP, EXPECTED},
    {"tag_zero_length_unexpected", zero_length, SHM | TCP, UNEXPECTED},
};
REGISTER;
