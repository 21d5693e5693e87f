/* Put, get and atomics: each process works on memory that the other has exposed. */
#include "common.h"

#include <stddef.h>

struct window {
    uint64_t counter;
    char note[32];
};

static const ucp_request_param_t plain = {0};

/* Memory that the library allocates is the fastest for a peer on the same host. */
static struct window *allocate_window(struct node *node, ucp_mem_h *memh)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = sizeof(struct window),
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    check(ucp_mem_map(node->context, &params, memh), "ucp_mem_map");
    check(ucp_mem_query(*memh, &attr), "ucp_mem_query");
    return attr.address;
}

static ucp_rkey_h exchange_keys(struct node *node, ucp_mem_h memh)
{
    ucp_rkey_h rkey;
    void *packed;
    size_t size;

    check(ucp_rkey_pack(node->context, memh, &packed, &size), "ucp_rkey_pack");
    check(ucp_ep_rkey_unpack(node->ep, exchange(node, packed, size), &rkey), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(packed);
    return rkey;
}

static uint64_t fetch_add(struct node *node, uint64_t addend, uint64_t address, ucp_rkey_h rkey)
{
    uint64_t before = 0;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(sizeof addend),
        .reply_buffer = &before,
    };

    check(await(node,
                ucp_atomic_op_nbx(node->ep, UCP_ATOMIC_OP_ADD, &addend, 1, address, rkey, &param)),
          "ucp_atomic_op_nbx");
    return before;
}

int main(void)
{
    struct node node = start_pair(UCP_FEATURE_RMA | UCP_FEATURE_AMO64);
    char note[] = "written from afar", echo[sizeof note] = "";
    ucp_mem_h memh;

    struct window *mine = allocate_window(&node, &memh);
    *mine = (struct window){.counter = 40};
    uint64_t address = (uintptr_t)mine;
    uint64_t theirs = *(const uint64_t *)exchange(&node, &address, sizeof address);
    uint64_t their_note = theirs + offsetof(struct window, note);
    ucp_rkey_h rkey = exchange_keys(&node, memh);

    /* A finished put has only let go of our buffer. The flush waits until the data has landed. */
    check(await(&node, ucp_put_nbx(node.ep, note, sizeof note, their_note, rkey, &plain)), "put");
    check(await(&node, ucp_ep_flush_nbx(node.ep, &plain)), "flush");
    check(await(&node, ucp_get_nbx(node.ep, echo, sizeof echo, their_note, rkey, &plain)), "get");
    require(strcmp(echo, note) == 0, "the get returns what was put");
    require(fetch_add(&node, 2, theirs + offsetof(struct window, counter), rkey) == 40,
            "the atomic returns the old value");
    ucp_rkey_destroy(rkey);

    barrier(&node);
    require(mine->counter == 42 && strcmp(mine->note, note) == 0, "our window was changed");
    printf("process %d finds %d and \"%s\"\n", node.rank, (int)mine->counter, mine->note);
    check(ucp_mem_unmap(node.context, memh), "ucp_mem_unmap");
    return finish_pair(&node);
}
