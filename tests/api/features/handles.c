/* Packed memory handles. */
#include "peer.h"

static void *pack(ucp_mem_h memh, uint64_t flags, size_t *size)
{
    ucp_memh_pack_params_t params = {UCP_MEMH_PACK_PARAM_FIELD_FLAGS, flags};
    void *packed;

    OK(ucp_memh_pack(memh, &params, &packed, size));
    void *copy = memcpy(allocate(*size), packed, *size);
    ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
    return copy;
}

/* Without the export flag, the result is a remote key. */
static void packed_handle_is_a_key(int unused)
{
    char in[100] = {0};
    struct region region;
    struct op op;
    size_t size;

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(try_map(&region, filled(sizeof in, rank), sizeof in));
    void *key = pack(region.memh, 0, &size);
    tell(&region.base, sizeof region.base);
    tell(key, size);
    struct remote remote = attach();
    COMPLETE(get(&op, in, sizeof in, &remote, 0));
    verify(in, sizeof in, peer_rank);
    withdraw(region, remote);
    finish();
}

static void exported_handle(int unused)
{
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES | UCP_FEATURE_EXPORTED_MEMH};
    ucp_mem_map_params_t import = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH};
    ucp_context_h importer;
    struct region region;
    ucp_mem_h imported;
    size_t size;

    open_node(params, UCS_THREAD_MODE_SINGLE);
    OK(ucp_init(&params, NULL, &importer));
    OK(try_map(&region, filled(MIB, 1), MIB));
    import.exported_memh_buffer = pack(region.memh, UCP_MEMH_PACK_FLAG_EXPORT, &size);
    OK(ucp_mem_map(importer, &import, &imported));
    OK(ucp_mem_query(imported, &attr));
    EXPECT(attr.address == region.base && attr.length >= MIB);
    OK(ucp_mem_unmap(importer, imported));
    ucp_cleanup(importer);
    verify(region.base, MIB, 1);
    OK(ucp_mem_unmap(me.context, region.memh));
    close_node();
}

SCENARIOS = {
    {"handle_packed_as_key", packed_handle_is_a_key, EVERY},
    {"handle_exported", exported_handle, SHM, .alone = true},
};
REGISTER;
