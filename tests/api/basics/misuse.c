/* Bad input gets the right status and one log line that names the cause. The library carries on. */
#include "log.h"

#define INVALID UCS_ERR_INVALID_PARAM

static const ucp_request_param_t plain = {0};
static uint64_t word;

static void null_handles(int unused)
{
    ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_mem_map_params_t map_params = {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, &word, sizeof word};
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_rkey_h rkey;
    ucp_mem_h memh;
    ucp_ep_h ep;
    size_t length;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(&word, sizeof word);
    struct remote remote = attach();
    ep_params.address = me.peer_address;
    watch_log();
    REFUSED(INVALID, "null", ucp_init(NULL, NULL, &context));
    REFUSED(INVALID, "null", ucp_context_query(NULL, &(ucp_context_attr_t){0}));
    REFUSED(INVALID, "null", ucp_worker_create(NULL, &(ucp_worker_params_t){0}, &worker));
    REFUSED(INVALID, "null", ucp_worker_query(NULL, &(ucp_worker_attr_t){0}));
    REFUSED(INVALID, "null", ucp_worker_fence(NULL));
    REFUSED(INVALID, "null", ucp_ep_create(NULL, &ep_params, &ep));
    REFUSED(INVALID, "null", ucp_ep_create(me.worker, NULL, &ep));
    REFUSED(INVALID, "null", ucp_mem_map(NULL, &map_params, &memh));
    REFUSED(INVALID, "null", ucp_mem_query(NULL, &(ucp_mem_attr_t){0}));
    REFUSED(INVALID, "null", ucp_ep_rkey_unpack(NULL, remote.packed_key, &rkey));
    REFUSED(INVALID, "null", ucp_ep_rkey_unpack(me.ep, NULL, &rkey));
    REFUSED_OP(INVALID, "null", ucp_tag_send_nbx(NULL, &word, 8, 0, &plain));
    REFUSED_OP(INVALID, "null", ucp_tag_send_sync_nbx(NULL, &word, 8, 0, &plain));
    REFUSED_OP(INVALID, "null", ucp_tag_recv_nbx(NULL, &word, 8, 0, ANY, &plain));
    REFUSED_OP(INVALID, "null", ucp_tag_msg_recv_nbx(me.worker, &word, 8, NULL, &plain));
    REFUSED_OP(INVALID, "null", ucp_am_send_nbx(NULL, 0, NULL, 0, &word, 8, &plain));
    REFUSED_OP(INVALID, "null", ucp_stream_send_nbx(NULL, &word, 8, &plain));
    REFUSED_OP(INVALID, "null", ucp_stream_recv_nbx(NULL, &word, 8, &length, &plain));
    REFUSED_OP(INVALID, "null", ucp_put_nbx(NULL, &word, 8, remote.address, remote.rkey, &plain));
    REFUSED_OP(INVALID, "null", ucp_put_nbx(me.ep, &word, 8, remote.address, NULL, &plain));
    REFUSED_OP(INVALID, "null", ucp_get_nbx(me.ep, &word, 8, remote.address, NULL, &plain));
    REFUSED_OP(INVALID, "null", ucp_ep_flush_nbx(NULL, &plain));
    REFUSED_OP(INVALID, "null", ucp_worker_flush_nbx(NULL, &plain));
    REFUSED_OP(INVALID, "null", ucp_ep_close_nbx(NULL, &plain));
    step("calls that return no status");
    EXPECT(ucp_worker_progress(NULL) == 0);
    ucp_request_free(NULL);
    ucp_rkey_destroy(NULL);
    ucp_worker_destroy(NULL);
    ucp_cleanup(NULL);
    exercise();
    withdraw(region, remote);
    finish();
}

static void start_with_only(uint64_t features)
{
    OK(ucp_init(&(ucp_params_t){UCP_PARAM_FIELD_FEATURES, features}, NULL, &me.context));
    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &me.worker));
    swap_addresses();
    connect_peer();
}

static ucs_status_ptr_t add(size_t width, ucp_atomic_op_t opcode, struct remote *on)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_contig(width)};
    static const uint64_t operand[2] = {1};

    return ucp_atomic_op_nbx(me.ep, opcode, operand, 1, on->address, on->rkey, &param);
}

static void missing_features(int unused)
{
    size_t length;
    int fd;

    start_with_only(UCP_FEATURE_AMO32);
    struct region region = expose(&word, sizeof word);
    struct remote on = attach();
    watch_log();
    REFUSED_OP(INVALID, "UCP_FEATURE_TAG", ucp_tag_send_nbx(me.ep, &word, 8, 0, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_TAG", ucp_tag_recv_nbx(me.worker, &word, 8, 0, ANY, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_AM", ucp_am_send_nbx(me.ep, 0, NULL, 0, &word, 8, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_STREAM", ucp_stream_send_nbx(me.ep, &word, 8, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_STREAM",
               ucp_stream_recv_nbx(me.ep, &word, 8, &length, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_RMA",
               ucp_put_nbx(me.ep, &word, 8, on.address, on.rkey, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_RMA",
               ucp_get_nbx(me.ep, &word, 8, on.address, on.rkey, &plain));
    REFUSED_OP(INVALID, "UCP_FEATURE_AMO64", add(8, UCP_ATOMIC_OP_ADD, &on));
    REFUSED(INVALID, "UCP_FEATURE_WAKEUP", ucp_worker_get_efd(me.worker, &fd));
    REFUSED(INVALID, "UCP_FEATURE_WAKEUP", ucp_worker_arm(me.worker));
    OK(await_request(add(4, UCP_ATOMIC_OP_ADD, &on)));
    UNTIL(*(_Atomic uint64_t *)&word == 1);
    withdraw(region, on);
    finish();
}

static void unknown_datatypes(int unused)
{
    static const ucp_datatype_t unknown[] = {UCP_DATATYPE_STRIDED, 3, 5, 6};
    size_t length;

    start(UCP_ERR_HANDLING_MODE_NONE);
    watch_log();
    for (size_t i = 0; i < COUNT(unknown); i++) {
        ucp_request_param_t p = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = unknown[i]};

        REFUSED_OP(INVALID, "datatype", ucp_tag_send_nbx(me.ep, &word, 1, 0, &p));
        REFUSED_OP(INVALID, "datatype", ucp_tag_recv_nbx(me.worker, &word, 1, 0, ANY, &p));
        REFUSED_OP(INVALID, "datatype", ucp_am_send_nbx(me.ep, 0, NULL, 0, &word, 1, &p));
        REFUSED_OP(INVALID, "datatype", ucp_stream_send_nbx(me.ep, &word, 1, &p));
        REFUSED_OP(INVALID, "datatype", ucp_stream_recv_nbx(me.ep, &word, 1, &length, &p));
    }
    exercise();
    finish();
}

static void bad_arguments(int unused)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    ucp_ep_h ep;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(&word, sizeof word);
    struct remote remote = attach();
    OK(ucp_worker_query(me.worker, &attr));
    size_t too_long = attr.max_am_header + 1;
    char *header = allocate(too_long);
    watch_log();
    REFUSED(INVALID, "address", ucp_ep_create(me.worker, &(ucp_ep_params_t){0}, &ep));
    REFUSED_OP(INVALID, "atomic", add(1, UCP_ATOMIC_OP_ADD, &remote));
    REFUSED_OP(INVALID, "atomic", add(16, UCP_ATOMIC_OP_ADD, &remote));
    REFUSED_OP(INVALID, "atomic", add(8, UCP_ATOMIC_OP_LAST, &remote));
    REFUSED_OP(INVALID, "header", ucp_am_send_nbx(me.ep, 0, header, too_long, NULL, 0, &plain));
    exercise();
    EXPECT(word == 0);
    withdraw(region, remote);
    finish();
}

/* openucx/ucx#10222: another implementation or wire version differs in the very first bytes. */
static void damaged_addresses(int unused)
{
    open_plain_node();
    swap_addresses();
    size_t size = me.peer_address_size, places[] = {0, 1, 2, 3, 4, 5, size / 2, size - 1};
    unsigned char *copy = allocate(size + 64 * KIB);
    watch_log();
    REFUSED(UCS_ERR_INVALID_ADDR, "address", try_connect(copy, &me.ep));
    for (size_t i = 0; i < COUNT(places); i++) {
        memcpy(copy, me.peer_address, size);
        copy[places[i]]++;
        REFUSED(UCS_ERR_INVALID_ADDR, "address", try_connect(copy, &me.ep));
    }
    memcpy(copy + 1, me.peer_address, size); /* MPIs keep addresses at any alignment */
    OK(try_connect(copy + 1, &me.ep));
    memset(copy, 0, size + 1);
    exercise();
    finish();
}

static void unparsable_values(int unused)
{
    static const char *const settings[][2] = {
        {"RNDV_THRESH", "12parsecs"},   {"RNDV_THRESH", "-4k"},
        {"KEEPALIVE_INTERVAL", "soon"}, {"TCP_PORT_RANGE", "9000-high"},
        {"ATOMIC_MODE", "sometimes"},
    };
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES};
    ucp_config_t *config;
    char name[64], words[128];

    watch_log();
    for (size_t i = 0; i < COUNT(settings); i++) {
        snprintf(name, sizeof name, "UCX_%s", settings[i][0]);
        snprintf(words, sizeof words, "%s %s", settings[i][0], settings[i][1]);
        setenv(name, settings[i][1], 1);
        REFUSED(INVALID, words, ucp_config_read(NULL, NULL, &config));
        REFUSED(INVALID, words, ucp_init(&params, NULL, &me.context));
        unsetenv(name);
        OK(ucp_config_read(NULL, NULL, &config));
        REFUSED(INVALID, words, ucp_config_modify(config, settings[i][0], settings[i][1]));
        ucp_config_release(config);
    }
}

static void good_use_is_silent(int unused)
{
    watch_log();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    finish();
    expect_silence();
}

SCENARIOS = {
    {"misuse_null_handles", null_handles, LOOP},
    {"misuse_missing_features", missing_features, LOOP},
    {"misuse_unknown_datatypes", unknown_datatypes, LOOP},
    {"misuse_bad_arguments", bad_arguments, LOOP},
    {"misuse_damaged_addresses", damaged_addresses, EVERY},
    {"misuse_unparsable_values", unparsable_values, LOOP},
    {"good_use_is_silent", good_use_is_silent, EVERY},
};
REGISTER;
