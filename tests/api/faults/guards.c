/* Who may connect, and what a remote key permits. Rank 1 is the one guarded. */
#include "peer.h"

static void read_only_region(int allocated)
{
    enum { SIZE = 4096 };
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = allocated ? NULL : allocate(SIZE),
        .length = SIZE,
        .flags = allocated ? UCP_MEM_MAP_ALLOCATE : 0,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE |
                UCP_MEM_MAP_PROT_REMOTE_READ,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 1) {
        ucp_mem_h memh;
        size_t key_size;
        void *key;

        OK(ucp_mem_map(me.context, &params, &memh));
        OK(ucp_mem_query(memh, &attr));
        fill(attr.address, SIZE, 1);
        OK(ucp_rkey_pack(me.context, memh, &key, &key_size));
        tell(&attr.address, sizeof attr.address);
        tell(key, key_size);
        barrier();
        CHECK(matches(attr.address, SIZE, 1), "read-only memory was overwritten");
    } else {
        struct remote remote = attach();
        char *buffer = allocate(SIZE);
        struct op op;

        COMPLETE(get(&op, buffer, SIZE, &remote, 0));
        verify(buffer, SIZE, 1);
        bool refused = AWAIT(put(&op, filled(SIZE, 2), SIZE, &remote, 0)) != UCS_OK ||
                       AWAIT(flush(&op)) != UCS_OK || WITHIN(PATIENCE_S, me.errors > 0);
        CHECK(refused, "no error was reported");
        barrier();
    }
    barrier();
    close_node();
}

/* The new worker has the old one's port, so only the secret in the address tells them apart. */
static void address_of_an_earlier_worker(int unused)
{
    struct op op;

    if (rank == 1)
        setenv("UCX_TCP_PORT_RANGE", "20000-20000", 1);
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    if (rank == 1) {
        close_node();
        open_plain_node();
    }
    barrier();
    if (rank == 0 && try_connect(me.peer_address, &me.ep) == UCS_OK) {
        tag_send_sync(&op, "stale", 5, 1);
        CHECK(WITHIN(PATIENCE_S, op.done), "neither an error nor a result");
        EXPECT(AWAIT(&op) != UCS_OK);
    }
    barrier();
    CHECK(!has_arrived(0, ANY), "a message for the earlier worker was accepted");
    close_node();
}

static void another_user(int unused)
{
    enum { NOBODY = 65534 };

    if (rank == 0 && setuid(NOBODY) != 0)
        skip("changing to another user needs root");
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    CHECK(strcmp(transport_of(me.ep), "tcp") == 0, "memory is shared with another user");
    finish();
}

SCENARIOS = {
    {"guard_shm_is_for_one_user", another_user, SHM_TCP},
    {"guard_read_only_allocated", read_only_region, SHM | TCP, true},
    {"guard_read_only_registered", read_only_region, SHM | TCP, false},
    {"guard_address_of_an_earlier_worker", address_of_an_earlier_worker, SHM | TCP},
};
REGISTER;
