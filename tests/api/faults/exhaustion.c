/* Descriptors and memory run out, and come back. */
#include "peer.h"

#include <malloc.h>
#include <sys/resource.h>

/* Each descriptor that start-up needs is, in its turn, the one that is missing. */
static void descriptors_at_init(int unused)
{
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES | UCP_FEATURE_WAKEUP};
    int refusals = 0;

    for (int spare = 0; spare < 24; spare++) {
        ucp_context_h context;
        ucp_worker_h worker;

        step("%d spare descriptors", spare);
        leave_descriptors(spare);
        if (ucp_init(&params, NULL, &context) != UCS_OK) {
            refusals++;
        } else {
            if (ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK)
                ucp_worker_destroy(worker);
            else
                refusals++;
            ucp_cleanup(context);
        }
        return_descriptors();
    }
    note("%d refusals", refusals);
    step("afterwards");
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    finish();
}

/* A message sent meanwhile arrives once, or else its sender is told. Then a new endpoint works. */
static void descriptors_at_connection(int starved_rank)
{
    atomic_long *first_status = &board->value[0];
    char first[8] = {0};
    struct op op = {.done = true, .status = UCS_ERR_IO_ERROR};

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    if (rank == starved_rank)
        leave_descriptors(0);
    barrier();
    if (rank == 1)
        tag_recv(&op, first, sizeof first, 1, EXACT);
    else if (try_connect(me.peer_address, &me.ep) == UCS_OK)
        tag_send_sync(&op, filled(8, 1), 8, 1);
    double cpu = cpu_seconds();
    for (int i = 0; i < 50; i++, usleep(10000))
        ucp_worker_progress(me.worker);
    CHECK(cpu_seconds() - cpu < 0.2, "the library spins while it has no descriptors");
    return_descriptors();
    barrier();

    if (rank == 0) {
        CHECK(WITHIN(2 * PATIENCE_S, op.done), "neither an error nor a result");
        *first_status = AWAIT(&op);
        note("the first send: %s", ucs_status_string(op.status));
        connect_peer();
    }
    (rank == 0 ? send_payload : recv_payload)(MIB, 2);
    if (rank == 1) {
        EXPECT(op.done == (*first_status == UCS_OK) && !has_arrived(0, ANY));
        EXPECT(!op.done || matches(first, sizeof first, 1));
    }
    barrier();
    close_node();
}

static void limit_address_space(size_t spare)
{
    struct rlimit limit;

    SETUP(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = spare == SIZE_MAX ? limit.rlim_max : status_kib("VmSize") * KIB + spare;
    SETUP(setrlimit(RLIMIT_AS, &limit) == 0);
}

static void memory_for_requests(int unused)
{
    enum { MOST = 4 << 20 };
    const ucp_request_param_t plain = {0};
    void **requests = allocate(MOST * sizeof *requests);
    struct region region;
    size_t count = 0;

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    limit_address_space(8 * MIB);
    STATUS_IS(UCS_ERR_NO_MEMORY, try_map(&region, NULL, 256 * MIB));
    while (UCS_PTR_IS_PTR(requests[count] =
                              ucp_tag_recv_nbx(me.worker, NULL, 0, count, EXACT, &plain)))
        CHECK(++count < MOST, "setup: memory never ran out");
    STATUS_IS(UCS_ERR_NO_MEMORY, status_of(requests[count]));
    limit_address_space(SIZE_MAX);
    for (size_t i = 0; i < count; i++) {
        ucp_request_cancel(me.worker, requests[i]);
        STATUS_IS(UCS_ERR_CANCELED, await_request(requests[i]));
    }
    barrier();
    exercise();
    finish();
}

/* The receiver has no room for what arrives unexpectedly, so the sender has to wait. */
static void memory_for_arrivals(int unused)
{
    enum { MESSAGES = 40000, SIZE = 3000 };
    static struct op ops[MESSAGES];
    char *payload = filled(SIZE, 1);

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 1)
        limit_address_space(4 * MIB);
    barrier();
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        tag_send(&ops[i], payload, SIZE, i);
    spin_for(1);
    limit_address_space(SIZE_MAX);
    for (ucp_tag_t i = 0; i < MESSAGES; i++) {
        COMPLETE(rank == 0 ? &ops[i] : tag_recv(&ops[i], memset(payload, 0, SIZE), SIZE, 0, ANY));
        EXPECT(rank == 0 || (ops[i].info.sender_tag == i && matches(payload, SIZE, 1)));
    }
    finish();
}

/* The C library would otherwise fall back on space that it has set aside for other threads. */
static void use_one_arena(int unused)
{
    SETUP(mallopt(M_ARENA_MAX, 1) == 1);
}

SCENARIOS = {
    {"no_descriptors_at_init", descriptors_at_init, SHM | TCP},
    {"no_descriptors_at_connect", descriptors_at_connection, SHM | TCP, 0, .overlaps = true},
    {"no_descriptors_at_accept", descriptors_at_connection, SHM | TCP, 1, .overlaps = true},
    {"no_memory_for_requests", memory_for_requests, SHM, .before = use_one_arena, .alone = true},
    {"no_memory_for_arrivals", memory_for_arrivals, SHM | TCP, .before = use_one_arena},
};
REGISTER;
