/* A neighbour's help makes things faster, and nothing may come to depend on it. */
#include "peer.h"

enum { LARGE = MIB + 5, WARM_UP = 1, LATER = 100 };

/* Large messages that found their receives make the receiver welcome more of them. */
static void earn_welcome(void)
{
    char *in = allocate(LARGE);
    struct op op;

    for (ucp_tag_t tag = WARM_UP; tag < WARM_UP + 4; tag++) {
        if (rank == 1)
            tag_recv(&op, in, LARGE, tag, EXACT);
        barrier();
        if (rank == 1) {
            COMPLETE(&op);
            verify(in, LARGE, tag);
        } else {
            send_payload(LARGE, tag);
        }
    }
    barrier();
}

/* Without attach the ring is the only way, so the welcome does not depend on timing. */
static void start_on_ring(void)
{
    setenv("UCX_TLS", "posix,self", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
}

static void welcome_and_its_end(int unused)
{
    atomic_long *sent = &board->value[0];
    struct op op;

    start_on_ring();
    earn_welcome();
    if (rank == 0) {
        tag_send(&op, filled(LARGE, LATER), LARGE, LATER);
        CHECK(op.done, "a welcome message did not leave within its call");
        *sent = true;
    } else {
        ASLEEP_UNTIL(*sent);
        UNTIL(has_arrived(LATER, EXACT));
    }
    barrier();
    if (rank == 0) {
        tag_send(&op, filled(LARGE, LATER + 1), LARGE, LATER + 1);
        CHECK(!WITHIN(0.1, op.done), "a second large message was stored without a receive");
    }
    barrier();
    if (rank == 0)
        COMPLETE(&op);
    for (ucp_tag_t tag = LATER; rank == 1 && tag < LATER + 2; tag++)
        recv_payload(LARGE, tag);
    finish();
}

/* Together they exceed the ring, so the later ones must be offered and not begun. */
static void large_messages_need_no_sender(int unused)
{
    enum { MESSAGES = 5 };
    atomic_long *sent = &board->value[0], *received = &board->value[1];
    struct op ops[MESSAGES];

    start(UCP_ERR_HANDLING_MODE_NONE);
    earn_welcome();
    if (rank == 0) {
        for (size_t i = 0; i < MESSAGES; i++)
            tag_send(&ops[i], filled(LARGE / 2 * (i % 2 + 1), LATER + i), LARGE / 2 * (i % 2 + 1),
                     LATER + i);
        *sent = true;
        ASLEEP_UNTIL(*received);
        for (size_t i = 0; i < MESSAGES; i++)
            COMPLETE(&ops[i]);
    } else {
        ASLEEP_UNTIL(*sent);
        for (size_t i = 0; i < MESSAGES; i++)
            recv_payload(LARGE / 2 * (i % 2 + 1), LATER + i);
        *received = true;
    }
    finish();
}

/* Such a message is stored past the caches, in whole lines with odd ends. */
static void huge_message_at_odd_addresses(int unused)
{
    enum { HUGE = 9 * MIB + 77 };
    char *buffer = allocate(HUGE + 128);
    struct op op;

    start_on_ring();
    for (size_t offset = 1; offset < 64; offset += 31) {
        memset(buffer, 0, HUGE + 128);
        if (rank == 0) {
            send_payload(HUGE, offset);
            continue;
        }
        COMPLETE(tag_recv(&op, buffer + offset, HUGE, offset, EXACT));
        verify(buffer + offset, HUGE, offset);
        EXPECT(all_zero(buffer, offset) && all_zero(buffer + offset + HUGE, 64));
    }
    finish();
}

enum { REGION = 300 * KIB };
#define FINISHED board->value[0]
#define READY board->value[1]

/* The target polls and naps by turns, and the director may stop it at any instruction. */
static void rma_on_a_fitful_target(int naps)
{
    struct region region = {0};
    struct remote remote = {0};

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 1) {
        region = expose(allocate(REGION), REGION);
        READY = true;
        for (unsigned polls = 1; !FINISHED; polls++) {
            ucp_worker_progress(me.worker);
            if (naps && polls % 3000 == 0)
                usleep(200);
        }
    } else {
        char *out = allocate(REGION), *in = allocate(REGION);
        struct op op;

        remote = attach();
        for (size_t round = 0; round < 1500; round++) {
            size_t size = 1 + round * 7919 % (round % 3 ? 5000 : REGION - 64), offset = round % 64;

            step("%zu bytes in round %zu", size, round);
            fill(out, size, round);
            COMPLETE(put(&op, out, size, &remote, offset));
            COMPLETE(flush(&op));
            COMPLETE(get(&op, in, size, &remote, offset));
            verify(in, size, round);
        }
        FINISHED = true;
    }
    withdraw(region, remote);
    finish();
}

static void interrupt_target(int unused)
{
    ASLEEP_UNTIL(READY);
    for (int i = 0; i < 2000 && !FINISHED; i++) {
        kill(board->role[1].pid, SIGSTOP);
        usleep(300);
        kill(board->role[1].pid, SIGCONT);
        usleep(100);
    }
}

/* The origin has not heard of the worker's end, and the region's key is still good. */
static void put_after_worker_ended(int unused)
{
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 1) {
        struct region region = expose(allocate(REGION), REGION);

        barrier();
        ucp_worker_destroy(me.worker);
        READY = true;
        ASLEEP_UNTIL(FINISHED);
        CHECK(all_zero(region.base, REGION), "a put was stored though no unmap could wait for it");
        OK(ucp_mem_unmap(me.context, region.memh));
        ucp_cleanup(me.context);
    } else {
        struct remote remote = attach();
        struct op putting, flushing;

        barrier();
        ASLEEP_UNTIL(READY);
        put(&putting, filled(REGION, 1), REGION, &remote, 0);
        EXPECT(AWAIT(flush(&flushing)) != UCS_OK);
        AWAIT(&putting);
        FINISHED = true;
    }
}

/* An offer saves two copies of a message that finds no receive, but only where attach works. */
static void middling_without_a_receive(int has_attach)
{
    enum { MIDDLING = 65536 + 5 };
    struct op op;

    has_attach ? start(UCP_ERR_HANDLING_MODE_NONE) : start_on_ring();
    if (rank == 0) {
        tag_send(&op, filled(MIDDLING, LATER), MIDDLING, LATER);
        if (has_attach)
            CHECK(!WITHIN(0.1, op.done), "the message was stored without a receive");
        else
            COMPLETE(&op);
    }
    barrier();
    if (rank == 0)
        COMPLETE(&op);
    else
        recv_payload(MIDDLING, LATER);
    finish();
}

SCENARIOS = {
    {"neighbour_middling_is_offered", middling_without_a_receive, SHM, true},
    {"neighbour_middling_is_eager_on_ring", middling_without_a_receive, SHM, false},
    {"neighbour_welcome_and_its_end", welcome_and_its_end, SHM},
    {"neighbour_large_needs_no_sender", large_messages_need_no_sender, SHM},
    {"neighbour_huge_at_odd_addresses", huge_message_at_odd_addresses, SHM},
    {"neighbour_put_after_worker_ended", put_after_worker_ended, SHM},
    {"neighbour_rma_target_naps", rma_on_a_fitful_target, SHM, true},
    {"neighbour_rma_target_stopped", rma_on_a_fitful_target, SHM, false,
     .director = interrupt_target},
};
REGISTER;
