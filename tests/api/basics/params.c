/* Parameter fields and flags. Both ranks send and receive. */
#include "peer.h"

/* Callers leave the fields whose bits are clear uninitialised. */
static void unset_fields_are_ignored(int unused)
{
    ucp_params_t *params = filled(sizeof *params, 1);
    ucp_worker_params_t *worker_params = filled(sizeof *worker_params, 2);
    ucp_ep_params_t *ep_params = filled(sizeof *ep_params, 3);
    ucp_request_param_t *param = filled(sizeof *param, 4);
    char *out = filled(MIB, 5), *in = allocate(MIB);

    params->field_mask = UCP_PARAM_FIELD_FEATURES;
    params->features = FEATURES;
    worker_params->field_mask = param->op_attr_mask = 0;
    OK(ucp_init(params, NULL, &me.context));
    OK(ucp_worker_create(me.context, worker_params, &me.worker));
    swap_addresses();
    ep_params->field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    ep_params->address = me.peer_address;
    OK(ucp_ep_create(me.worker, ep_params, &me.ep));
    void *receiving = ucp_tag_recv_nbx(me.worker, in, MIB, 0, ANY, param);
    OK(await_request(ucp_tag_send_nbx(me.ep, out, MIB, 0, param)));
    OK(await_request(receiving));
    OK(await_request(ucp_ep_flush_nbx(me.ep, param)));
    verify(in, MIB, 5);
    finish();
}

static void forced_immediate(int unused)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    char *large = allocate(64 * MIB), *small = filled(8, 1);

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    STATUS_IS(UCS_ERR_NO_RESOURCE, status_of(ucp_tag_send_nbx(me.ep, large, 64 * MIB, 2, &param)));
    UNTIL(ucp_tag_send_nbx(me.ep, small, 8, 1, &param) == NULL);
    recv_payload(8, 1);
    CHECK(!has_arrived(0, ANY), "a refused send was delivered");
    finish();
}

enum { ALIGNMENT = 256 };
static size_t header_limit, checked;

static ucs_status_t check_aligned(void *arg, const void *header, size_t header_length, void *data,
                                  size_t length, const ucp_am_recv_param_t *param)
{
    EXPECT(header_length == (checked % 2 ? header_limit : 3));
    verify(header, header_length, checked);
    EXPECT(length == 0 || (uintptr_t)data % ALIGNMENT == 0);
    verify(data, length, checked++);
    return UCS_OK;
}

static void am_alignment_and_copied_header(int unused)
{
    enum { MESSAGES = 44 };
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT,
                                  .am_alignment = ALIGNMENT};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    struct op ops[MESSAGES];

    OK(ucp_init(&(ucp_params_t){UCP_PARAM_FIELD_FEATURES, FEATURES}, NULL, &me.context));
    OK(ucp_worker_create(me.context, &params, &me.worker));
    OK(ucp_worker_query(me.worker, &attr));
    char *header = allocate(header_limit = attr.max_am_header);
    on_am(0, UCP_AM_FLAG_PERSISTENT_DATA, check_aligned, NULL);
    swap_addresses();
    connect_peer();
    for (size_t i = 0; i < MESSAGES; i++) {
        fill(header, header_limit, i);
        am_send(&ops[i], 0, header, i % 2 ? header_limit : 3, filled(mixed_size(i), i),
                mixed_size(i), UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_COPY_HEADER);
    }
    for (size_t i = 0; i < MESSAGES; i++)
        COMPLETE(&ops[i]);
    UNTIL(checked == MESSAGES);
    finish();
}

SCENARIOS = {
    {"param_unset_fields", unset_fields_are_ignored, EVERY},
    {"param_forced_immediate", forced_immediate, SHM},
    {"param_am_alignment_and_header", am_alignment_and_copied_header, EVERY},
};
REGISTER;
