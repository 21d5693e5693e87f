/* Every kind of operation over verbs, with checked payloads. */
#include "fabric.h"

/* Around the inline limit, a frame, the rendezvous threshold, a work and Soft-RoCE's largest. */
static const size_t sizes[] = {0,     1,     8,         172,     173,         4096,    8064,
                               8065,  8192,  8193,      65535,   65536,       300 * KIB + 1,
                               MIB + 3, 32 * MIB};
#define LARGEST (32 * MIB)
enum { TAG, AM, STREAM };

static struct op incoming;
static void *room;
static bool has_come;

static ucs_status_t take(void *arg, const void *header, size_t header_size, void *data, size_t size,
                         const ucp_am_recv_param_t *param)
{
    EXPECT(header_size == sizeof size && memcmp(header, &size, sizeof size) == 0);
    has_come = true;
    return am_take(&incoming, room, data, size, param);
}

static void send_as(int kind, size_t size)
{
    struct op op;

    fill(room, size, size + 1);
    if (kind == TAG)
        COMPLETE(tag_send(&op, room, size, 1));
    else if (kind == AM)
        COMPLETE(am_send(&op, 1, &size, sizeof size, room, size, 0));
    else
        COMPLETE(stream_send(&op, room, size));
}

static void receive_as(int kind, size_t size)
{
    if (kind == TAG) {
        tag_recv(&incoming, room, size, 1, EXACT);
    } else if (kind == AM) {
        UNTIL(has_come);
        has_come = false;
    } else if (size > 0) {
        stream_recv(&incoming, room, size, UCP_STREAM_RECV_FLAG_WAITALL);
    } else {
        return;
    }
    COMPLETE(&incoming);
    verify(room, size, size + 1);
}

static void messages(int kind)
{
    size_t total = 0;
    long before = packets();

    start(UCP_ERR_HANDLING_MODE_PEER);
    room = allocate(LARGEST);
    on_am(1, 0, take, NULL);
    barrier();
    for (size_t i = 0; i < COUNT(sizes); total += sizes[i++]) {
        step("%zu bytes", sizes[i]);
        (rank == 0 ? send_as : receive_as)(kind, sizes[i]);
        barrier();
    }
    expect_carried(before, total);
    finish();
}

#define DONE (board->value[0])

/* From here on the target makes no call until the origin is done. */
static struct remote idle_target(void *memory, size_t size, struct region *region)
{
    struct remote remote = {0};
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    *region = (struct region){0};
    if (rank == 1)
        *region = expose(memory, size);
    else
        remote = attach();
    COMPLETE(flush(&op));
    spin_for(0.2);
    barrier();
    if (rank == 1)
        ASLEEP_UNTIL(DONE);
    return remote;
}

static void put_and_get(int unused)
{
    long before = packets();
    size_t total = 0;
    struct region region;
    struct op ops[2];
    char *buffer = allocate(LARGEST + 1);
    struct remote remote = idle_target(buffer, LARGEST + 1, &region);

    for (size_t i = 0; rank == 0 && i < COUNT(sizes); total += 2 * sizes[i++]) {
        step("%zu bytes", sizes[i]);
        fill(buffer, sizes[i], i);
        COMPLETE(put(&ops[0], buffer, sizes[i], &remote, 1));
        COMPLETE(flush(&ops[1]));
        memset(buffer, 0, sizes[i]);
        COMPLETE(get(&ops[0], buffer, sizes[i], &remote, 1));
        verify(buffer, sizes[i], i);
    }
    for (uint64_t round = 1, seen = 0; rank == 0 && round < 50; round++) {
        step("a get behind a fence");
        put(&ops[0], &round, sizeof round, &remote, 0);
        OK(ucp_worker_fence(me.worker));
        COMPLETE(get(&ops[1], &seen, sizeof seen, &remote, 0));
        COMPLETE(&ops[0]);
        EXPECT(seen == round);
    }
    DONE = true;
    if (rank == 1) {
        char *expected = filled(LARGEST, COUNT(sizes) - 1);

        EXPECT(memcmp(buffer + 8, expected + 7, LARGEST - 7) == 0);
    }
    expect_carried(before, total);
    withdraw(region, remote);
    finish();
}

static void atomics_by_the_adapter(int unused)
{
    static const struct {
        ucp_atomic_op_t opcode;
        uint64_t operand, after;
    } steps[] = {
        {UCP_ATOMIC_OP_ADD, 1ull << 40, 1ull << 40},
        {UCP_ATOMIC_OP_SWAP, 0xf0f0, 0xf0f0},
        {UCP_ATOMIC_OP_OR, 0x0f00, 0xfff0},
        {UCP_ATOMIC_OP_AND, 0x0fff, 0x0ff0},
        {UCP_ATOMIC_OP_XOR, 0x00ff, 0x0f0f},
        {UCP_ATOMIC_OP_CSWAP, 1, 0x0f0f},
        {UCP_ATOMIC_OP_CSWAP, 0x0f0f, 77},
    };
    enum { ADDS = 300 };
    static uint64_t word;
    static struct op ops[ADDS];
    uint64_t value = 0, one = 1;
    struct region region;

    setenv("UCX_ATOMIC_MODE", "device", 1);
    struct remote remote = idle_target(&word, sizeof word, &region);
    for (size_t i = 0; rank == 0 && i < COUNT(steps); value = steps[i++].after) {
        uint64_t reply = 77;

        COMPLETE(atomic(ops, steps[i].opcode, &steps[i].operand, &reply, 8, &remote, 0));
        CHECK(reply == value, "step %zu fetched %#lx, not %#lx", i, reply, value);
    }
    if (rank == 0) {
        long before = packets();

        for (int i = 0; i < ADDS; i++)
            atomic(&ops[i], UCP_ATOMIC_OP_ADD, &one, NULL, 8, &remote, 0);
        for (int i = 0; i < ADDS; i++)
            COMPLETE(&ops[i]);
        COMPLETE(flush(ops));
        EXPECT(before < 0 || packets() - before >= ADDS);
        if (before >= 0)
            note("%d additions, %ld packets", ADDS, packets() - before);
    }
    DONE = true;
    EXPECT(rank == 0 || word == 77 + ADDS);
    withdraw(region, remote);
    finish();
}

static void sender_idle(int unused)
{
    const size_t size = 4 * MIB;
    void *buffer = filled(size, rank);
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 0) {
        tag_send(&op, buffer, size, 1);
        ASLEEP_UNTIL(DONE);
        COMPLETE(&op);
    } else {
        COMPLETE(tag_recv(&op, buffer, size, 1, EXACT));
        verify(buffer, size, 0);
        DONE = true;
    }
    finish();
}

/* The guest's first two devices have each received a good part of `size` since the last call. */
static void expect_striped(size_t size)
{
    static long seen[2];

    for (int rail = 0; rail < 2; rail++) {
        long count = counter(rail ? "rxe1" : "rxe0", "rcvd_pkts");

        CHECK(count - seen[rail] >= (long)(size / 4096 / 4), "rail %d was left out", rail);
        seen[rail] = count;
    }
    barrier();
}

static void striping(int unused)
{
    const size_t size = 4 * MIB;
    char *buffer = filled(size, 2 + rank);
    struct op op;

    if (!getenv("IN_GUEST"))
        skip("it needs the guest's counters");
    setenv("UCX_NET_DEVICES", "rxe0,rxe1", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    UNTIL(lanes_of("rc_verbs") == 2);
    /* Both lanes must have exchanged greetings before they share a transfer. */
    exercise();
    expect_striped(0);
    (rank == 0 ? send_payload : recv_payload)(size, 1);
    barrier();
    expect_striped(size);

    step("a put");
    struct region region = expose(buffer, size);
    struct remote remote = attach();
    if (rank == 0) {
        COMPLETE(put(&op, buffer, size, &remote, 0));
        COMPLETE(flush(&op));
    }
    barrier();
    verify(buffer, size, 2);
    expect_striped(size);

    step("a put after the unmap");
    if (rank == 1)
        OK(ucp_mem_unmap(me.context, region.memh));
    barrier();
    if (rank == 0) {
        fill(buffer, size, 4);
        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(put(&op, buffer, size, &remote, 0)));
    }
    barrier();
    verify(buffer, size, rank == 0 ? 4 : 2);
}

/* A flood at a receiver that takes nothing must wait at the sender, and not on the wire. */
static void flood(int unused)
{
    enum { MESSAGES = 2000 };
    static struct op ops[MESSAGES];
    static uint64_t values[MESSAGES];
    long before = counter("rxe0", "send_rnr_err");

    /* Only one rank dials, since a retired twin would leave spare buffers behind. */
    open_plain_node();
    swap_addresses();
    if (rank == 1)
        recv_payload(8, 1);
    connect_peer();
    if (rank == 0)
        send_payload(8, 1);
    /* Credits that come back alone use up buffers too. */
    for (int round = 0; round < 14; round++) {
        for (int i = 0; i < 8; i++)
            (rank == 1 ? send_payload : recv_payload)(8, 1);
        barrier();
    }
    if (rank == 1)
        ASLEEP_UNTIL(DONE);
    for (uint64_t i = 0; i < MESSAGES; i++) {
        values[i] = rank == 0 ? i : ~i;
        if (rank == 0)
            tag_send(&ops[i], &values[i], sizeof *values, i);
        else
            tag_recv(&ops[i], &values[i], sizeof *values, 0, ANY);
    }
    spin_for(0.3);
    EXPECT(rank == 1 || !ops[MESSAGES - 1].done);
    DONE = true;
    for (uint64_t i = 0; i < MESSAGES; i++) {
        COMPLETE(&ops[i]);
        EXPECT(values[i] == i);
    }
    EXPECT(counter("rxe0", "send_rnr_err") == before);
    finish();
}

SCENARIOS = {
    {"tag_sizes", messages, RC, TAG, .timeout_s = 90},
    {"am_sizes", messages, RC, AM, .timeout_s = 90},
    {"stream_sizes", messages, RC, STREAM, .timeout_s = 90},
    {"put_get_target_idle", put_and_get, RC, .timeout_s = 90},
    {"atomics_target_idle", atomics_by_the_adapter, RC},
    {"rendezvous_sender_idle", sender_idle, RC},
    {"striping", striping, RC},
    {"flood_without_rnr", flood, RC},
};
REGISTER;
