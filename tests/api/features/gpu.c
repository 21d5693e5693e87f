/* GPU memory is refused openly, and never treated as host memory. */
#include "log.h"

#define UNSUPPORTED UCS_ERR_UNSUPPORTED

static void memory_type(int type)
{
    static uint64_t word;
    ucp_mem_map_params_t map = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = &word,
        .length = sizeof word,
        .memory_type = type,
    };
    ucp_request_param_t p = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE, .memory_type = type};
    ucp_mem_h memh;
    size_t length;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(NULL, sizeof word);
    struct remote on = attach();
    watch_log();
    REFUSED(UNSUPPORTED, "memory", ucp_mem_map(me.context, &map, &memh));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_tag_send_nbx(me.ep, &word, 8, 0, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_tag_recv_nbx(me.worker, &word, 8, 0, ANY, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_am_send_nbx(me.ep, 0, NULL, 0, &word, 8, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_stream_send_nbx(me.ep, &word, 8, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_stream_recv_nbx(me.ep, &word, 8, &length, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_put_nbx(me.ep, &word, 8, on.address, on.rkey, &p));
    REFUSED_OP(UNSUPPORTED, "memory", ucp_get_nbx(me.ep, &word, 8, on.address, on.rkey, &p));
    exercise();
    withdraw(region, on);
    finish();
}

static void device_feature(int unused)
{
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES | UCP_FEATURE_DEVICE};

    watch_log();
    REFUSED(UNSUPPORTED, "device", ucp_init(&params, NULL, &me.context));
}

SCENARIOS = {
    {"gpu_cuda", memory_type, LOOP, UCS_MEMORY_TYPE_CUDA},
    {"gpu_rocm", memory_type, LOOP, UCS_MEMORY_TYPE_ROCM},
    {"gpu_level_zero", memory_type, LOOP, UCS_MEMORY_TYPE_ZE_DEVICE},
    {"gpu_device_api", device_feature, LOOP},
};
REGISTER;
