/* Exposing memory to the other rank, and reaching into its memory. */
#include "peer.h"

ucs_status_t try_map(struct region *region, void *memory, size_t size)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = memory,
        .length = size,
        .flags = memory ? 0 : UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH};
    ucs_status_t status = ucp_mem_map(me.context, &params, &region->memh);

    if (status != UCS_OK)
        return status;
    OK(ucp_mem_query(region->memh, &attr));
    EXPECT(attr.length >= size);
    region->base = memory ?: attr.address;
    return UCS_OK;
}

struct region expose(void *memory, size_t size)
{
    struct region region;
    size_t key_size;
    void *key;

    require_status(try_map(&region, memory, size), UCS_OK, "ucp_mem_map");
    OK(ucp_rkey_pack(me.context, region.memh, &key, &key_size));
    tell(&region.base, sizeof region.base);
    tell(key, key_size);
    ucp_rkey_buffer_release(key);
    return region;
}

struct remote hear_remote(void)
{
    uint64_t *address = hear(NULL);
    struct remote remote = {.address = *address};

    free(address);
    remote.packed_key = hear(&remote.packed_size);
    return remote;
}

struct remote attach(void)
{
    struct remote remote = hear_remote();

    OK(ucp_ep_rkey_unpack(me.ep, remote.packed_key, &remote.rkey));
    return remote;
}

void withdraw(struct region region, struct remote remote)
{
    if (remote.rkey)
        ucp_rkey_destroy(remote.rkey);
    free(remote.packed_key);
    barrier();
    if (region.memh)
        OK(ucp_mem_unmap(me.context, region.memh));
}

struct op *put(struct op *op, const void *buffer, size_t size, struct remote *to, ptrdiff_t offset)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_put_nbx(me.ep, buffer, size, to->address + offset, to->rkey, &param));
}

struct op *get(struct op *op, void *buffer, size_t size, struct remote *from, ptrdiff_t offset)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_get_nbx(me.ep, buffer, size, from->address + offset, from->rkey, &param));
}

struct op *atomic(struct op *op, ucp_atomic_op_t opcode, const void *operand, void *reply,
                  size_t width, struct remote *on, ptrdiff_t offset)
{
    ucp_request_param_t param = send_param(op);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | (reply ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    param.datatype = ucp_dt_make_contig(width);
    param.reply_buffer = reply;
    return track(
        op, ucp_atomic_op_nbx(me.ep, opcode, operand, 1, on->address + offset, on->rkey, &param));
}
