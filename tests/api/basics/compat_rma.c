/* The one-sided calls of ucp_compat.h. Each rank works on the memory of the other. */
#include "peer.h"

static struct region region;
static struct remote remote;
static int calls;

static void start_rma(void)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    region = expose(allocate(MIB), MIB);
    remote = attach();
}

static void finish_rma(void)
{
    withdraw(region, remote);
    finish();
}

static void count_call(void *request, ucs_status_t status)
{
    OK(status);
    calls++;
}

/* A request means one callback, after the call has returned. NULL means none. */
static void called_back(ucs_status_ptr_t result)
{
    CHECK(calls == 0, "a callback ran inside the call");
    OK(await_request(result));
    EXPECT(calls == (result != NULL));
    calls = 0;
}

static void started(ucs_status_t status)
{
    if (status != UCS_INPROGRESS)
        OK(status);
}

enum style { BLOCKING, IMPLICIT, CALLBACK };

static void put_in_style(enum style style, char *data, size_t size)
{
    if (style == BLOCKING) {
        OK(ucp_put(me.ep, data, size, remote.address, remote.rkey));
        memset(data, 0, size); /* MPICH frees the buffer here */
        OK(ucp_ep_flush(me.ep));
    } else if (style == IMPLICIT) {
        started(ucp_put_nbi(me.ep, data, size, remote.address, remote.rkey));
        OK(ucp_worker_flush(me.worker));
    } else {
        called_back(ucp_put_nb(me.ep, data, size, remote.address, remote.rkey, count_call));
        called_back(ucp_ep_flush_nb(me.ep, 0, count_call));
    }
}

static void get_in_style(enum style style, char *data, size_t size)
{
    if (style == BLOCKING) {
        OK(ucp_get(me.ep, data, size, remote.address, remote.rkey));
    } else if (style == IMPLICIT) {
        started(ucp_get_nbi(me.ep, data, size, remote.address, remote.rkey));
        called_back(ucp_worker_flush_nb(me.worker, 0, count_call));
    } else {
        called_back(ucp_get_nb(me.ep, data, size, remote.address, remote.rkey, count_call));
    }
}

static void put_get(int style)
{
    static const size_t sizes[] = {0, 8, 30000, MIB};

    start_rma();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char *out = filled(sizes[i], i + rank), *in = allocate(sizes[i]);

        step("%zu bytes", sizes[i]);
        put_in_style(style, out, sizes[i]);
        barrier();
        verify(region.base, sizes[i], i + peer_rank);
        get_in_style(style, in, sizes[i]);
        verify(in, sizes[i], i + rank);
        barrier();
    }
    finish_rma();
}

static void blocking_atomics(int unused)
{
    const uint64_t high = 1ull << 40;
    uint64_t wide;
    uint32_t narrow;

    start_rma();
    uint64_t at32 = remote.address, at64 = remote.address + 8;
    OK(ucp_atomic_add32(me.ep, 5, at32, remote.rkey));
    OK(ucp_atomic_add64(me.ep, high + 5, at64, remote.rkey));
    OK(ucp_ep_flush(me.ep));
    OK(ucp_atomic_fadd32(me.ep, 2, at32, remote.rkey, &narrow));
    OK(ucp_atomic_fadd64(me.ep, 2, at64, remote.rkey, &wide));
    EXPECT(narrow == 5 && wide == high + 5);
    OK(ucp_atomic_swap32(me.ep, 20, at32, remote.rkey, &narrow));
    OK(ucp_atomic_swap64(me.ep, high + 20, at64, remote.rkey, &wide));
    EXPECT(narrow == 7 && wide == high + 7);
    for (uint32_t guess = 19; guess <= 20; guess++) {
        OK(ucp_atomic_cswap32(me.ep, guess, 30, at32, remote.rkey, &narrow));
        OK(ucp_atomic_cswap64(me.ep, high + guess, high + 30, at64, remote.rkey, &wide));
        EXPECT(narrow == 20 && wide == high + 20);
    }
    barrier();
    EXPECT(((uint64_t *)region.base)[0] == 30 && ((uint64_t *)region.base)[1] == high + 30);
    finish_rma();
}

/* Values are kept in 64 bits, which is right for 32-bit operands on little-endian machines. */
static uint64_t fetch(ucp_atomic_fetch_op_t opcode, uint64_t value, uint64_t result, size_t width)
{
    called_back(ucp_atomic_fetch_nb(me.ep, opcode, value, &result, width, remote.address,
                                    remote.rkey, count_call));
    return result;
}

static void post(ucp_atomic_post_op_t opcode, uint64_t value, size_t width)
{
    OK(ucp_atomic_post(me.ep, opcode, value, width, remote.address, remote.rkey));
    OK(ucp_worker_fence(me.worker));
}

static void post_and_fetch(int unused)
{
    start_rma();
    for (size_t width = 4; width <= 8; width += 4) {
        step("%zu bytes wide", width);
        post(UCP_ATOMIC_POST_OP_ADD, 0x35, width);
        post(UCP_ATOMIC_POST_OP_AND, 0x1c, width);
        post(UCP_ATOMIC_POST_OP_OR, 0x05, width);
        post(UCP_ATOMIC_POST_OP_XOR, 0x41, width);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_FADD, 4, 0, width) == 0x54);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_FAND, 0x1f, 0, width) == 0x58);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_FOR, 0x09, 0, width) == 0x18);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_FXOR, 0x03, 0, width) == 0x19);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x1a, 0x77, width) == 0x1a);
        EXPECT(fetch(UCP_ATOMIC_FETCH_OP_SWAP, 0, 0, width) == 0x77);
    }
    finish_rma();
}

/* OpenSHMEM's quiet: a flush covers atomics that are still queued. */
static void burst_then_flush(int unused)
{
    enum { ADDS = 20000 };
    atomic_long *flushed = &board->value[0];

    start_rma();
    for (int i = 0; i < ADDS; i++)
        OK(ucp_atomic_post(me.ep, UCP_ATOMIC_POST_OP_ADD, 1, 8, remote.address, remote.rkey));
    OK(ucp_worker_flush(me.worker));
    flushed[rank] = true;
    UNTIL(flushed[peer_rank]);
    CHECK(*(long *)region.base == ADDS, "%ld of %d adds had landed", *(long *)region.base, ADDS);
    finish_rma();
}

/* Open MPI ends a request-based get with a fence and an atomic that adds nothing. */
static void fence_orders_gets(int unused)
{
    start_rma();
    fill(region.base, MIB, rank);
    barrier();
    for (int round = 0; round < 10; round++) {
        char *in = allocate(MIB);

        started(ucp_get_nbi(me.ep, in, MIB, remote.address, remote.rkey));
        OK(ucp_worker_fence(me.worker));
        fetch(UCP_ATOMIC_FETCH_OP_FADD, 0, 0, 8);
        verify(in, MIB, peer_rank);
    }
    finish_rma();
}

SCENARIOS = {
    {"compat_put_get_blocking", put_get, EVERY, BLOCKING},
    {"compat_put_get_implicit", put_get, EVERY, IMPLICIT},
    {"compat_put_get_callback", put_get, EVERY, CALLBACK},
    {"compat_atomics_blocking", blocking_atomics, EVERY},
    {"compat_atomics_post_fetch", post_and_fetch, EVERY},
    {"compat_atomics_burst", burst_then_flush, EVERY},
    {"compat_fence_orders_gets", fence_orders_gets, EVERY},
};
REGISTER;
