/* Buffers with a page that the kernel cannot touch. Each fails its own request, and no other. */
#include "peer.h"

#include <sys/mman.h>

static const size_t sizes[] = {16 * KIB, 60 * KIB, 300 * KIB, 4 * MIB, 32 * MIB};

static char *with_hole(size_t size, size_t offset, int protection)
{
    size_t page = getpagesize();
    char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    SETUP(buffer != MAP_FAILED);
    fill(buffer, size, 1);
    SETUP(mprotect(buffer + offset / page * page, page, protection) == 0);
    return buffer;
}

static void unreadable_send(int err_mode)
{
    char *into = allocate(32 * MIB), *good = filled(MIB, 2), *good_into = allocate(MIB);
    struct op bad, behind;

    start(err_mode);
    exercise();
    for (size_t i = 0; i < COUNT(sizes) * 4; i++) {
        size_t size = sizes[i / 4], offsets[] = {0, size / 3, size / 8 * 7, size - 1};
        char *buffer = with_hole(size, offsets[i % 4], PROT_NONE);

        step("%zu bytes, bad at %zu", size, offsets[i % 4]);
        if (rank == 0) {
            (i % 3 ? tag_send : tag_send_sync)(&bad, buffer, size, 1);
            tag_send(&behind, good, MIB, 2);
            STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(&bad));
            COMPLETE(&behind);
        } else {
            tag_recv(&bad, into, size, 1, EXACT);
            COMPLETE(tag_recv(&behind, good_into, MIB, 2, EXACT));
            verify(good_into, MIB, 2);
            EXPECT(AWAIT(&bad) != UCS_OK);
        }
        munmap(buffer, size);
        barrier();
    }
    exercise();
    finish();
}

/* The library copies what it has read ahead itself, which may be all of a full frame but its last
 * bytes. So only those lie in the hole. */
static void unwritable_receive(int err_mode)
{
    enum { SIZE = 4 * MIB };
    struct op op;

    start(err_mode);
    exercise();
    if (rank == 0) {
        send_payload(SIZE, 1);
    } else {
        char *buffer = with_hole(SIZE + MIB, SIZE, PROT_READ) + 8;

        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(tag_recv(&op, buffer, SIZE, 1, EXACT)));
    }
    exercise();
    finish();
}

static void unreadable_region(int unused)
{
    struct region region = {0};
    struct remote remote = {0};
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 1) {
        region = expose(with_hole(MIB, 600 * KIB, PROT_NONE), MIB);
    } else {
        char *buffer = allocate(MIB);

        remote = attach();
        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(get(&op, buffer, MIB, &remote, 0)));
        COMPLETE(get(&op, buffer, 512 * KIB, &remote, 0));
        verify(buffer, 512 * KIB, 1);
        STATUS_IS(UCS_ERR_INVALID_ADDR,
                  AWAIT(put(&op, with_hole(MIB, 100 * KIB, PROT_NONE), 512 * KIB, &remote, 0)));
    }
    exercise();
    withdraw(region, remote);
    finish();
}

/* A stream cannot go on behind a gap, so its endpoint fails. */
static void unreadable_stream(int unused)
{
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 0)
        stream_send(&op, with_hole(MIB, 600 * KIB, PROT_NONE), MIB);
    else
        stream_recv(&op, allocate(MIB), MIB, UCP_STREAM_RECV_FLAG_WAITALL);
    EXPECT(AWAIT(&op) != UCS_OK);
    UNTIL(me.errors == 1);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    barrier();
    me.errors = 0;
    connect_peer();
    exercise();
    finish();
}

SCENARIOS = {
    {"tcp_unreadable_send", unreadable_send, TCP, UCP_ERR_HANDLING_MODE_PEER},
    {"tcp_unreadable_send_failover", unreadable_send, TCP, UCP_ERR_HANDLING_MODE_FAILOVER},
    {"tcp_unwritable_receive", unwritable_receive, TCP, UCP_ERR_HANDLING_MODE_PEER},
    {"tcp_unreadable_region", unreadable_region, TCP},
    {"tcp_unreadable_stream", unreadable_stream, TCP},
};
REGISTER;
