/* Put, get and atomics. Rank 0 acts on rank 1's memory while rank 1 progresses. */
#include "peer.h"

enum memory { ALLOCATED, REGISTERED };
#define REGION_SIZE (4 * MIB)

static struct region region;
static struct remote remote;

static void start_rma(enum memory memory)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        remote = attach();
    } else {
        region = expose(memory == REGISTERED ? allocate(REGION_SIZE) : NULL, REGION_SIZE);
        memset(region.base, 0, REGION_SIZE);
    }
    barrier();
}

static void finish_rma(void)
{
    withdraw(region, remote);
    finish();
}

/* Rank 1 looks as soon as the flush is over, without progressing again, so a late put shows. */
static void put_get(int memory)
{
    static const size_t sizes[] = {1, 8, 1000, 70001, 3 * MIB};
    atomic_long *flushed = &board->value[0];

    start_rma(memory);
    for (long i = 0; i < 2 * (long)COUNT(sizes); i++) {
        size_t size = sizes[i / 2], offset = i % 2 ? REGION_SIZE - size : 3;
        struct op op, flushing;

        step("%zu bytes at offset %zu", size, offset);
        if (rank == 0) {
            void *buffer = filled(size, i);

            put(&op, buffer, size, &remote, offset);
            COMPLETE((i % 2 ? flush_worker : flush)(&flushing));
            *flushed = i + 1;
            COMPLETE(&op);
            barrier();
            COMPLETE(get(&op, buffer, size, &remote, offset));
            verify(buffer, size, i + 100);
            free(buffer);
            barrier();
        } else {
            UNTIL(*flushed > i);
            verify(region.base + offset, size, i);
            EXPECT(all_zero(region.base, offset));
            EXPECT(all_zero(region.base + offset + size, REGION_SIZE - offset - size));
            fill(region.base + offset, size, i + 100);
            barrier();
            barrier();
            memset(region.base + offset, 0, size);
        }
        barrier();
    }
    finish_rma();
}

/* A large put, a fence, then a flag: whoever sees the flag must see the data. */
static void fence(int memory)
{
    enum { ROUNDS = 44, DATA = 64 };

    start_rma(memory);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        size_t size = mixed_size(round);

        if (rank == 0) {
            void *buffer = filled(size, round);
            struct op data, flag, flushing;

            put(&data, buffer, size, &remote, DATA);
            OK(ucp_worker_fence(me.worker));
            put(&flag, &round, sizeof round, &remote, 0);
            COMPLETE(flush(&flushing));
            COMPLETE(&data);
            COMPLETE(&flag);
            free(buffer);
        } else {
            UNTIL(*(_Atomic uint64_t *)region.base == round);
            verify(region.base + DATA, size, round);
        }
        barrier();
    }
    finish_rma();
}

static uint64_t apply(ucp_atomic_op_t opcode, uint64_t old, uint64_t operand, uint64_t swap)
{
    switch (opcode) {
    case UCP_ATOMIC_OP_ADD:
        return old + operand;
    case UCP_ATOMIC_OP_SWAP:
        return operand;
    case UCP_ATOMIC_OP_CSWAP:
        return old == operand ? swap : old;
    case UCP_ATOMIC_OP_AND:
        return old & operand;
    case UCP_ATOMIC_OP_OR:
        return old | operand;
    default:
        return old ^ operand;
    }
}

/* Values are kept in 64 bits, which is right for 32-bit operands on little-endian machines. */
static void atomics_of_width(size_t width, size_t offset)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * width), model = 0;

    for (int i = 0; i < 8 * UCP_ATOMIC_OP_LAST; i++) {
        ucp_atomic_op_t opcode = i % UCP_ATOMIC_OP_LAST;
        bool odd_lap = i / UCP_ATOMIC_OP_LAST % 2;
        bool fetch = odd_lap || opcode == UCP_ATOMIC_OP_SWAP || opcode == UCP_ATOMIC_OP_CSWAP;
        uint64_t random[2];
        struct op op;

        fill(random, sizeof random, i);
        uint64_t operand = opcode == UCP_ATOMIC_OP_CSWAP && odd_lap ? model : random[0] & mask;
        uint64_t reply = random[1] & mask, old = model; /* CSWAP takes its new value from here */
        model = apply(opcode, old, operand, reply) & mask;
        step("%zu-byte atomic %d %s fetch", width, opcode, fetch ? "with" : "without");
        if (rank == 0) {
            COMPLETE(atomic(&op, opcode, &operand, fetch ? &reply : NULL, width, &remote, offset));
            CHECK(!fetch || reply == old, "fetched %#lx, wanted %#lx", reply, old);
            COMPLETE(flush(&op));
        }
        barrier();
        if (rank == 1) {
            EXPECT(memcmp(region.base + offset, &model, width) == 0);
            EXPECT(all_zero(region.base + offset - 8, 8));
            EXPECT(all_zero(region.base + offset + width, 8));
        }
        barrier();
    }
}

static void atomics(int memory)
{
    start_rma(memory);
    atomics_of_width(4, 68);
    atomics_of_width(8, 128);
    finish_rma();
}

SCENARIOS = {
    {"rma_put_get_allocated", put_get, SHM | TCP, ALLOCATED},
    {"rma_put_get_registered", put_get, SHM | TCP, REGISTERED},
    {"rma_fence_allocated", fence, SHM | TCP, ALLOCATED},
    {"rma_fence_registered", fence, SHM | TCP, REGISTERED},
    {"rma_atomics_allocated", atomics, SHM | TCP, ALLOCATED},
    {"rma_atomics_registered", atomics, SHM | TCP, REGISTERED},
};
REGISTER;
