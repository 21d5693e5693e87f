/* Puts from lists of buffers. Both ranks do it. */
#include "peer.h"

enum { ELEMENTS = 4, SLOT = 512 * KIB };

static const size_t lengths[ELEMENTS] = {1, 300000, 0, 4097};

struct lists {
    void *buffers[ELEMENTS];
    uint64_t addresses[ELEMENTS];
    ucp_rkey_h rkeys[ELEMENTS];
    ucp_mem_h memhs[ELEMENTS];
    ucp_dt_local_sgl_t local;
    ucp_dt_remote_sgl_t remote;
};

static struct region regions[2];
static struct remote remotes[2];

static void start_with_regions(void)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    for (int i = 0; i < 2; i++) {
        regions[i] = expose(i ? allocate(2 * SLOT) : NULL, 2 * SLOT);
        memset(regions[i].base, 0, 2 * SLOT);
        remotes[i] = attach();
    }
    barrier();
}

static void finish_with_regions(void)
{
    for (int i = 0; i < 2; i++)
        withdraw(regions[i], remotes[i]);
    finish();
}

/* Element i goes to slot i / 2 of region i % 2. */
static void describe(struct lists *lists)
{
    for (int i = 0; i < ELEMENTS; i++) {
        struct region source;

        OK(try_map(&source, lists->buffers[i] = filled(SLOT, i), SLOT));
        lists->memhs[i] = source.memh;
        lists->addresses[i] = remotes[i % 2].address + i / 2 * SLOT;
        lists->rkeys[i] = remotes[i % 2].rkey;
    }
    lists->local =
        (ucp_dt_local_sgl_t){UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                             lists->buffers, lengths, lists->memhs};
    lists->remote =
        (ucp_dt_remote_sgl_t){UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                                  UCP_DT_REMOTE_SGL_FIELD_LENGTHS | UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                              lists->addresses, lengths, lists->rkeys};
}

static ucs_status_t put_lists(const struct lists *lists, size_t count, size_t remote_count)
{
    ucp_dt_local_sgl_t local = lists->local;
    ucp_dt_remote_sgl_t remote = lists->remote;
    struct op op;
    ucp_request_param_t param = send_param(&op);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                          UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT;
    param.datatype = param.remote_datatype = ucp_dt_make_sgl();
    param.remote = &remote;
    param.remote_count = remote_count;
    track(&op,
          ucp_put_nbx(me.ep, &local, count, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param));
    explicit_bzero(&local, sizeof local); /* only the arrays have to outlive the call */
    explicit_bzero(&remote, sizeof remote);
    ucs_status_t status = AWAIT(&op);
    COMPLETE(flush(&op));
    barrier();
    return status;
}

static void scatter_gather(int with_handles)
{
    struct lists lists;

    start_with_regions();
    describe(&lists);
    if (with_handles)
        lists.local.field_mask |= UCP_DT_LOCAL_SGL_FIELD_MEMHS;
    OK(put_lists(&lists, ELEMENTS, ELEMENTS));
    for (int i = 0; i < ELEMENTS; i++) {
        char *slot = regions[i % 2].base + i / 2 * SLOT;

        verify(slot, lengths[i], i);
        EXPECT(all_zero(slot + lengths[i], SLOT - lengths[i]));
    }
    finish_with_regions();
}

static void mismatched_lists(int unused)
{
    struct lists lists;

    start_with_regions();
    describe(&lists);
    STATUS_IS(UCS_ERR_INVALID_PARAM, put_lists(&lists, ELEMENTS, ELEMENTS - 1));
    lists.remote.field_mask &= ~UCP_DT_REMOTE_SGL_FIELD_RKEYS;
    STATUS_IS(UCS_ERR_INVALID_PARAM, put_lists(&lists, ELEMENTS, ELEMENTS));
    EXPECT(all_zero(regions[0].base, 2 * SLOT) && all_zero(regions[1].base, 2 * SLOT));
    finish_with_regions();
}

static void put_from_iov(int unused)
{
    char *data = filled(SLOT, 1);
    ucp_dt_iov_t iov[] = {{data, 3}, {NULL, 0}, {data + 3, SLOT - 3}};
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_iov()};
    struct op op;

    start_with_regions();
    for (int i = 0; i < 2; i++) {
        OK(await_request(
            ucp_put_nbx(me.ep, iov, COUNT(iov), remotes[i].address, remotes[i].rkey, &param)));
        COMPLETE(flush(&op));
        barrier();
        verify(regions[i].base, SLOT, 1);
        EXPECT(all_zero(regions[i].base + SLOT, SLOT));
    }
    finish_with_regions();
}

SCENARIOS = {
    {"put_sgl", scatter_gather, EVERY, false},
    {"put_sgl_with_handles", scatter_gather, EVERY, true},
    {"put_sgl_mismatched", mismatched_lists, LOOP},
    {"put_iov", put_from_iov, EVERY},
};
REGISTER;
