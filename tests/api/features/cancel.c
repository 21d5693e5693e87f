/* Cancelling sends and stream receives (openucx/ucx#1162). Both ranks do it. */
#include "peer.h"

enum { CANCELLED = 1, FOLLOWING };

static ucs_status_t cancel(struct op *op)
{
    EXPECT(op->request != NULL);
    ucp_request_cancel(me.worker, op->request);
    CHECK(WITHIN(PATIENCE_S, op->done), "the cancelled operation is still pending");
    return AWAIT(op);
}

static void unmatched_send(int size)
{
    char *buffer = filled(size, CANCELLED);
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    (size < (int)MIB ? tag_send_sync : tag_send)(&op, buffer, size, CANCELLED);
    UNTIL(has_arrived(CANCELLED, EXACT));
    barrier();
    STATUS_IS(UCS_ERR_CANCELED, cancel(&op));
    free(buffer);
    send_payload(8, FOLLOWING);
    recv_payload(8, FOLLOWING);
    CHECK(!has_arrived(0, ANY), "the cancelled message can still be received");
    barrier();
    exercise();
    finish();
}

/* Whichever wins, the sender's status tells whether the message was delivered. */
static void race_with_receive(int unused)
{
    enum { ROUNDS = 200, SIZE = 300000 };
    char *out = allocate(SIZE), *in = allocate(SIZE);
    atomic_long *statuses = &board->value[0];
    int cancelled = 0;

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (int round = 0; round < ROUNDS; round++) {
        struct op sending, receiving;

        fill(out, SIZE, round);
        tag_send_sync(&sending, out, SIZE, round);
        if (round % 2)
            tag_recv(&receiving, in, SIZE, round, EXACT);
        for (int i = 0; i < round % 7; i++)
            spin();
        statuses[rank] = sending.done ? AWAIT(&sending) : cancel(&sending);
        if (round % 2 == 0)
            tag_recv(&receiving, in, SIZE, round, EXACT);
        barrier();
        if (statuses[peer_rank] == UCS_OK) {
            COMPLETE(&receiving);
            verify(in, SIZE, round);
        } else {
            STATUS_IS(UCS_ERR_CANCELED, statuses[peer_rank]);
            CHECK(!receiving.done, "a cancelled send completed a receive");
            STATUS_IS(UCS_ERR_CANCELED, cancel(&receiving));
            cancelled++;
        }
        barrier();
    }
    note("%d of %d cancelled", cancelled, ROUNDS);
    finish();
}

static void stream_receive(int unused)
{
    char cancelled[64] = {0}, kept[64] = {0};
    struct op first, second;

    start(UCP_ERR_HANDLING_MODE_NONE);
    stream_recv(&first, cancelled, sizeof cancelled, 0);
    stream_recv(&second, kept, sizeof kept, UCP_STREAM_RECV_FLAG_WAITALL);
    STATUS_IS(UCS_ERR_CANCELED, cancel(&first));
    barrier();
    COMPLETE(stream_send(&first, filled(sizeof kept, 1), sizeof kept));
    COMPLETE(&second);
    verify(kept, sizeof kept, 1);
    EXPECT(all_zero(cancelled, sizeof cancelled));
    finish();
}

SCENARIOS = {
    {"cancel_large_send", unmatched_send, EVERY, 10 * 1000 * 1000},
    {"cancel_sync_send", unmatched_send, EVERY, 100},
    {"cancel_races_with_receive", race_with_receive, EVERY},
    {"cancel_stream_receive", stream_receive, EVERY},
};
REGISTER;
