/* Memory handles and remote keys. */
#include "peer.h"

#include <sys/mman.h>

#define MAP_FIELDS                                                                                 \
    (UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |                            \
     UCP_MEM_MAP_PARAM_FIELD_FLAGS)

static ucp_mem_attr_t query(ucp_mem_h memh)
{
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH |
                                         UCP_MEM_ATTR_FIELD_MEM_TYPE};

    OK(ucp_mem_query(memh, &attr));
    EXPECT(attr.mem_type == UCS_MEMORY_TYPE_HOST);
    return attr;
}

static struct remote swap_keys(ucp_mem_h memh)
{
    void *base = query(memh).address, *key;
    size_t size;

    OK(ucp_rkey_pack(me.context, memh, &key, &size));
    EXPECT(size > 0 && size <= 1024); /* Open MPI's limit */
    tell(&base, sizeof base);
    tell(key, size);
    ucp_rkey_buffer_release(key);
    return attach();
}

static void map_and_use(void *address, size_t size, unsigned flags)
{
    ucp_mem_map_params_t params = {MAP_FIELDS, address, size, flags};
    char *payload = filled(size, rank);
    struct region region;
    struct op op;

    OK(ucp_mem_map(me.context, &params, &region.memh));
    ucp_mem_attr_t attr = query(region.memh);
    EXPECT(attr.length >= size && (!address || attr.address == address));
    ucp_mem_advise_params_t advice = {UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                          UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                          UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                      attr.address, size, UCP_MADV_WILLNEED};
    if (size > 0)
        OK(ucp_mem_advise(me.context, region.memh, &advice));
    struct remote remote = swap_keys(region.memh);
    COMPLETE(put(&op, payload, size, &remote, 0));
    COMPLETE(flush(&op));
    barrier();
    verify(attr.address, size, peer_rank);
    withdraw(region, remote);
}

static void kinds_of_memory(int unused)
{
    static char static_data[5000];
    char stack_data[100];

    start(UCP_ERR_HANDLING_MODE_NONE);
    step("static, stack and heap");
    map_and_use(static_data + 1, sizeof static_data - 1, 0);
    map_and_use(stack_data, sizeof stack_data, UCP_MEM_MAP_LOCK);
    map_and_use(allocate(MIB), MIB, UCP_MEM_MAP_NONBLOCK);
    step("empty");
    map_and_use(NULL, 0, UCP_MEM_MAP_ALLOCATE);
    step("allocated");
    map_and_use(NULL, 12345, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_NONBLOCK);
    step("at a fixed address, as OpenSHMEM's heap is");
    map_and_use((void *)0x200000000, 2 * MIB,
                UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED | UCP_MEM_MAP_SYMMETRIC_RKEY);
    step("over a range that was reserved first, as OpenSHMEM 5 does");
    void *reserved = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    map_and_use(reserved, MIB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED);
    finish();
}

static void bad_mappings(int unused)
{
    ucp_mem_map_params_t no_memory = {MAP_FIELDS, NULL, 4096, 0};
    ucp_mem_h memh;

    open_plain_node();
    STATUS_IS(UCS_ERR_INVALID_PARAM, ucp_mem_map(me.context, &no_memory, &memh));
    STATUS_IS(UCS_ERR_INVALID_PARAM, ucp_mem_map(me.context, &(ucp_mem_map_params_t){0}, &memh));
    close_node();
}

static void direct_pointer(int unused)
{
    void *pointer;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(NULL, 8192);
    struct remote remote = attach();
    ucs_status_t status = ucp_rkey_ptr(remote.rkey, remote.address + 5000, &pointer);
    EXPECT((status == UCS_OK) == (transport == SHM));
    if (status == UCS_OK) {
        fill(pointer, 100, rank);
        barrier();
        verify(region.base + 5000, 100, peer_rank);
    }
    withdraw(region, remote);
    finish();
}

static int compare(ucp_rkey_h a, ucp_rkey_h b)
{
    int order;

    OK(ucp_rkey_compare(me.worker, a, b, &(ucp_rkey_compare_params_t){0}, &order));
    return (order > 0) - (order < 0);
}

/* OpenSHMEM sorts keys, and keeps only one of two that compare equal. */
static void key_order(int unused)
{
    struct region regions[3];
    struct remote remotes[3];
    uint64_t word;
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (int i = 0; i < 3; i++) {
        regions[i] = expose(NULL, sizeof word);
        fill(regions[i].base, sizeof word, i);
        remotes[i] = attach();
    }
    barrier();
    for (int i = 0; i < 9; i++) {
        struct remote a = remotes[i / 3], b = remotes[i % 3];

        EXPECT(compare(a.rkey, a.rkey) == 0 && compare(a.rkey, b.rkey) == -compare(b.rkey, a.rkey));
        if (compare(a.rkey, b.rkey) == 0) {
            a.rkey = b.rkey;
            COMPLETE(get(&op, &word, sizeof word, &a, 0));
            verify(&word, sizeof word, i / 3);
        }
    }
    for (int i = 0; i < 3; i++)
        withdraw(regions[i], remotes[i]);
    finish();
}

/* A memory handle and a memory type are hints: the result is the same with them. */
static void hinted_transfer(int unused)
{
    struct op sending, receiving;
    ucp_request_param_t params[] = {send_param(&sending), tag_recv_param(&receiving)};
    struct region region;

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(try_map(&region, NULL, 2 * MIB));
    fill(region.base, MIB, rank);
    for (size_t i = 0; i < COUNT(params); i++) {
        params[i].op_attr_mask |=
            UCP_OP_ATTR_FIELD_MEMH | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_MULTI_SEND;
        params[i].memh = region.memh;
        params[i].memory_type = UCS_MEMORY_TYPE_HOST;
    }
    track(&receiving, ucp_tag_recv_nbx(me.worker, region.base + MIB, MIB, 0, ANY, &params[1]));
    COMPLETE(track(&sending, ucp_tag_send_nbx(me.ep, region.base, MIB, 0, &params[0])));
    COMPLETE(&receiving);
    verify(region.base + MIB, MIB, peer_rank);
    withdraw(region, (struct remote){0});
    finish();
}

/* openucx/ucx#3581: nothing remembered about an address may outlive its mapping. */
static void remapped_buffer(int unused)
{
    char *in = allocate(MIB), *out = NULL;
    struct op sending, receiving;

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (int round = 0; round < 3; round++) {
        out = mmap(out, MIB, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | (out ? MAP_FIXED : 0), -1, 0);
        SETUP(out != MAP_FAILED);
        fill(out, MIB, round);
        tag_send(&sending, out, MIB, 0);
        COMPLETE(tag_recv(&receiving, in, MIB, 0, EXACT));
        COMPLETE(&sending);
        verify(in, MIB, round);
    }
    finish();
}

SCENARIOS = {
    {"memory_kinds", kinds_of_memory, EVERY},
    {"memory_bad_mappings", bad_mappings, LOOP},
    {"memory_direct_pointer", direct_pointer, SHM | TCP},
    {"memory_key_order", key_order, EVERY},
    {"memory_hinted_transfer", hinted_transfer, EVERY},
    {"memory_remapped_buffer", remapped_buffer, EVERY},
};
REGISTER;
