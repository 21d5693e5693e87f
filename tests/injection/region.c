/* The memory that an end offers to the other. Each access has a place of its own there. */
#include "rank.h"

static void map_region(struct end *end)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = end->allocates_region ? NULL : take_buffer(end->region_size),
        .length = end->region_size,
        .flags = end->allocates_region ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    size_t length;
    void *key;

    INSIST(ucp_mem_map, context, &params, &end->memh);
    EXPECT(ucp_mem_query(end->memh, &attributes) == UCS_OK);
    end->region = attributes.address;
    EACH_OP(op, end->other) {
        if (!is_message(op) && op->kind != OP_PUT)
            fill(end->region + op->offset, op->size, pattern_of(op));
    }
    INSIST(ucp_rkey_pack, context, end->memh, &key, &length);
    EXPECT(length <= sizeof end->key);
    memcpy(end->key, key, length);
    ucp_rkey_buffer_release(key);
    end->has_key = true;
}

bool advance_region(struct end *end)
{
    if (end->region_size > 0 && !end->has_key) {
        map_region(end);
        return true;
    }
    if (!end->memh)
        return false;
    EACH_OP(op, end->other) {
        if (op->flushed && !op->delivered)
            deliver(op, end->region + op->offset, op->size);
    }
    return false;
}

bool unpack_key(struct end *end)
{
    unsigned refusals = refusal_count();

    if (!end->other->has_key)
        return false;

    ucs_status_t status = CALL(ucp_ep_rkey_unpack, end->ep, end->other->key, &end->rkey);
    if (status == UCS_OK)
        return true;
    end->rkey = NULL;
    if (status != UCS_ERR_NO_MEMORY || refusal_count() == refusals)
        judge_endpoint_error(end, "ucp_ep_rkey_unpack", status);
    end->send_at = elapsed() + 0.01;
    return true;
}

void unmap_region(struct end *end)
{
    if (!end->memh)
        return;
    EXPECT(CALL(ucp_mem_unmap, context, end->memh) == UCS_OK);
    end->memh = NULL;
    if (!end->allocates_region)
        retire_buffer(end->region, end->region_size);
}
