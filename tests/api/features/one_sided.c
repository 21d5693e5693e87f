/* One-sided means that the target need not take part, and that its rules hold all the same. */
#include "peer.h"

enum { SIZE = 2 * MIB };
enum memory { ALLOCATED, REGISTERED };

static void target_asleep(int memory)
{
    atomic_long *asleep = &board->value[0], *finished = &board->value[1];
    struct region region = {0};
    struct remote remote = {0};

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 1) {
        region = expose(memory == REGISTERED ? allocate(SIZE) : NULL, SIZE);
        memset(region.base, 0, SIZE);
        *asleep = true;
        ASLEEP_UNTIL(*finished);
        verify(region.base + 8, SIZE - 8, SIZE - 8);
        EXPECT(*(uint64_t *)region.base == (memory == ALLOCATED ? 10 : 0));
    } else {
        static const size_t sizes[] = {1, 5000, SIZE - 8};
        uint64_t five = 5, before = 99;
        struct op op;

        ASLEEP_UNTIL(*asleep);
        remote = attach();
        for (size_t i = 0; i < COUNT(sizes); i++) {
            char *in = allocate(sizes[i]);

            step("%zu bytes", sizes[i]);
            COMPLETE(put(&op, filled(sizes[i], sizes[i]), sizes[i], &remote, 8));
            COMPLETE(flush(&op));
            COMPLETE(get(&op, in, sizes[i], &remote, 8));
            verify(in, sizes[i], sizes[i]);
        }
        if (memory == ALLOCATED) {
            COMPLETE(atomic(&op, UCP_ATOMIC_OP_ADD, &five, NULL, 8, &remote, 0));
            COMPLETE(atomic(&op, UCP_ATOMIC_OP_ADD, &five, &before, 8, &remote, 0));
            EXPECT(before == 5);
        }
        COMPLETE(flush_worker(&op));
        *finished = true;
    }
    withdraw(region, remote);
    finish();
}

/* One word takes adds over shared memory, over TCP, and from its owner's own instructions. */
static void atomics_across_transports(int unused)
{
    enum { ADDS = 5000 };
    ucp_worker_attr_t attr = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };
    atomic_long *finished = &board->value[0];
    struct region region = {0};

    setenv("UCX_ATOMIC_MODE", "cpu", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 1) {
        long own_adds = 0;
        ucp_worker_h far;

        /* Endpoints to one worker share their lanes, so TCP needs a worker of its own. */
        OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &far));
        OK(ucp_worker_query(far, &attr));
        tell(attr.address, attr.address_length);
        atomic_long *word = (atomic_long *)(region = expose(NULL, sizeof *word)).base;
        for (; !*finished; ucp_worker_progress(far), spin())
            for (int i = 0; i < 100; i++, own_adds++)
                ++*word;
        CHECK(*word == own_adds + 2 * ADDS, "%ld adds were lost", own_adds + 2 * ADDS - *word);
    } else {
        ucp_ep_h eps[2] = {me.ep};
        uint64_t one = 1, before;
        struct op op;

        OK(try_connect(hear(NULL), &eps[1]));
        struct remote views[2] = {attach()};
        views[1] = views[0];
        OK(ucp_ep_rkey_unpack(eps[1], views[0].packed_key, &views[1].rkey));
        for (int i = 0; i < 2 * ADDS; i++) {
            me.ep = eps[i % 2];
            COMPLETE(atomic(&op, UCP_ATOMIC_OP_ADD, &one, i % 100 < 2 ? &before : NULL, 8,
                            &views[i % 2], 0));
        }
        COMPLETE(flush_worker(&op));
        EXPECT(strcmp(transport_of(eps[0]), "shm") == 0 &&
               strcmp(transport_of(eps[1]), "tcp") == 0);
        *finished = true;
        ucp_rkey_destroy(views[0].rkey);
        ucp_rkey_destroy(views[1].rkey);
    }
    withdraw(region, (struct remote){0});
    finish();
}

/* OpenSHMEM 5 passes an operand on its stack, and neither waits for nor frees a request. */
static void posted_atomic_copies_operand(int unused)
{
    enum { ADDS = 20000 };
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_contig(8)};
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(allocate(8), 8);
    struct remote remote = attach();
    for (uint64_t i = 1; i <= ADDS; i++)
        EXPECT(!ucp_atomic_op_nbx(me.ep, UCP_ATOMIC_OP_ADD, &i, 1, remote.address, remote.rkey,
                                  &param));
    COMPLETE(flush(&op));
    barrier();
    EXPECT(*(long *)region.base == (long)ADDS * (ADDS + 1) / 2);
    withdraw(region, remote);
    finish();
}

static ucs_status_t check_put_landed(void *region, const void *header, size_t header_length,
                                     void *data, size_t length, const ucp_am_recv_param_t *param)
{
    verify(((struct region *)region)->base, SIZE, 1);
    board->value[rank] = true;
    return UCS_OK;
}

/* NIXL announces its puts with an active message. */
static void message_after_fence(int unused)
{
    struct op putting, sending;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(allocate(SIZE), SIZE);
    struct remote remote = attach();
    on_am(0, 0, check_put_landed, &region);
    barrier();
    put(&putting, filled(SIZE, 1), SIZE, &remote, 0);
    OK(ucp_worker_fence(me.worker));
    COMPLETE(am_send(&sending, 0, NULL, 0, NULL, 0, 0));
    COMPLETE(&putting);
    UNTIL(board->value[rank]);
    withdraw(region, remote);
    finish();
}

SCENARIOS = {
    {"one_sided_allocated", target_asleep, SHM, ALLOCATED},
    {"one_sided_registered", target_asleep, SHM, REGISTERED},
    {"one_sided_atomics_across_transports", atomics_across_transports, SHM_TCP},
    {"one_sided_atomic_copies_operand", posted_atomic_copies_operand, EVERY},
    {"one_sided_message_after_fence", message_after_fence, EVERY},
};
REGISTER;
