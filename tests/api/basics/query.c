/* What the library says about itself and its objects. */
#include "peer.h"

/* As in Open MPI, the stream has no descriptor. */
#define PRINTED(call)                                                                              \
    ({                                                                                             \
        char *text_;                                                                               \
        size_t size_;                                                                              \
        FILE *stream = open_memstream(&text_, &size_);                                             \
        call;                                                                                      \
        fclose(stream);                                                                            \
        text_;                                                                                     \
    })

static const char *expected_transport(void)
{
    return transport == LOOP ? "self" : transport == TCP ? "tcp" : "shm";
}

static void library(int unused)
{
    ucp_lib_attr_t attr = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    unsigned major, minor, release;
    char version[40];

    ucp_get_version(&major, &minor, &release);
    EXPECT(major == 1 && minor == 22);
    snprintf(version, sizeof version, "%u.%u.%u", major, minor, release);
    EXPECT(strcmp(ucp_get_version_string(), version) == 0);
    OK(ucp_lib_query(&attr));
    EXPECT(attr.max_thread_level == UCS_THREAD_MODE_MULTI);
    /* Debian's MPIs were built against 1.13. */
    OK(ucp_init_version(1, 13, &(ucp_params_t){UCP_PARAM_FIELD_FEATURES, FEATURES}, NULL,
                        &me.context));
    ucp_cleanup(me.context);
}

static void context(int unused)
{
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_NAME | UCP_PARAM_FIELD_TAG_SENDER_MASK |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN |
                      UCP_PARAM_FIELD_NODE_LOCAL_ID,
        .name = "a name that is longer than the space for it",
        .tag_sender_mask = 0xffff00,
        .estimated_num_eps = 2,
        .estimated_num_ppn = 2,
        .node_local_id = rank,
    };
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE | UCP_ATTR_FIELD_NAME |
                                             UCP_ATTR_FIELD_MEMORY_TYPES};

    open_node(params, UCS_THREAD_MODE_SINGLE);
    OK(ucp_context_query(me.context, &attr));
    EXPECT(attr.request_size > 0 && attr.request_size % 8 == 0);
    EXPECT(attr.memory_types == UCS_BIT(UCS_MEMORY_TYPE_HOST));
    EXPECT(strlen(attr.name) == UCP_ENTITY_NAME_MAX - 1);
    EXPECT(strncmp(attr.name, params.name, UCP_ENTITY_NAME_MAX - 1) == 0);
    swap_addresses();
    connect_peer();
    exercise();
    finish();
}

static uint64_t uid_in(ucp_address_t *address)
{
    ucp_worker_address_attr_t attr = {.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};

    OK(ucp_worker_address_query(address, &attr));
    return attr.worker_uid;
}

static void worker(int unused)
{
    ucp_worker_params_t params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_NAME | UCP_WORKER_PARAM_FIELD_CPU_MASK |
                      UCP_WORKER_PARAM_FIELD_FLAGS,
        .name = "second",
        .flags = UINT64_MAX, /* Open MPI 5 leaves the other bits uninitialised */
    };
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_NAME |
                                            UCP_WORKER_ATTR_FIELD_ADDRESS |
                                            UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    ucp_address_t *again;
    ucp_worker_h second;
    size_t length;

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(ucp_worker_create(me.context, &params, &second));
    OK(ucp_worker_query(second, &attr));
    EXPECT(strcmp(attr.name, "second") == 0 && attr.max_am_header >= KIB);
    EXPECT(attr.address_length > 0 && attr.address_length <= 4096); /* MPICH's limit */
    OK(ucp_worker_get_address(second, &again, &length));
    EXPECT(uid_in(again) == uid_in(attr.address) && uid_in(again) != uid_in(me.peer_address));
    EXPECT(strstr(PRINTED(ucp_worker_print_info(second, stream)), "#"));
    ucp_worker_release_address(second, again);
    ucp_worker_release_address(second, attr.address);
    ucp_worker_destroy(second);
    finish();
}

static void network_only_address(int unused)
{
    ucp_worker_attr_t attr = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };

    open_plain_node();
    OK(ucp_worker_query(me.worker, &attr));
    tell(attr.address, attr.address_length);
    ucp_worker_release_address(me.worker, attr.address);
    OK(try_connect(hear(NULL), &me.ep));
    exercise();
    EXPECT(strcmp(transport_of(me.ep), "tcp") == 0);
    finish();
}

static double estimate(size_t size)
{
    ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
    ucp_ep_evaluate_perf_attr_t attr = {UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME};

    OK(ucp_ep_evaluate_perf(me.ep, &param, &attr));
    return attr.estimated_time;
}

static void endpoint(int err_mode)
{
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_NAME |
                      UCP_EP_PARAM_FIELD_USER_DATA,
        .name = "to the peer",
        .user_data = &params,
    };
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA};

    me.err_mode = err_mode;
    open_plain_node();
    swap_addresses();
    params.address = me.peer_address;
    OK(try_endpoint(params, &me.ep));
    exercise();
    CHECK(strcmp(transport_of(me.ep), expected_transport()) == 0, "on %s", transport_of(me.ep));
    EXPECT(estimate(8) > 0 && estimate(MIB) > estimate(8));
    EXPECT(strstr(PRINTED(ucp_ep_print_info(me.ep, stream)), "#"));
    OK(ucp_ep_query(me.ep, &attr));
    EXPECT(attr.user_data == &params && *attr.name);
    finish();
}

static void request(int unused)
{
    ucp_worker_attr_t worker_attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING};
    char text[24], buffer[8];
    ucp_request_attr_t attr = {
        .field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE |
                      UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE,
        .debug_string = memset(text, 'x', sizeof text),
        .debug_string_size = sizeof text - 1,
    };
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(ucp_worker_query(me.worker, &worker_attr));
    EXPECT(worker_attr.max_debug_string > 0);
    OK(ucp_request_query(tag_recv(&op, buffer, sizeof buffer, 1, EXACT)->request, &attr));
    EXPECT(attr.status == UCS_INPROGRESS && attr.mem_type == UCS_MEMORY_TYPE_HOST);
    EXPECT(*text && memchr(text, 0, attr.debug_string_size) && text[sizeof text - 1] == 'x');
    send_payload(sizeof buffer, 1);
    UNTIL(op.done);
    OK(ucp_request_query(op.request, &attr));
    OK(attr.status);
    COMPLETE(&op);
    finish();
}

/* Open MPI and UCXX pick the transports out of this text. */
static void context_text(int unused)
{
    char name[32], device[32];
    bool has_loopback = false;

    open_plain_node();
    char *text = PRINTED(ucp_context_print_info(me.context, stream));
    for (char *line; (line = strsep(&text, "\n"));) {
        if (sscanf(line, "# resource %*d : md %*d dev %*d flags -- %31[^/ ]/%31s", name, device) !=
            2)
            continue;
        EXPECT(strlen(line) < 127);
        has_loopback |= strcmp(name, "tcp") == 0 && strcmp(device, "lo") == 0;
    }
    EXPECT(has_loopback == (transport == TCP));
    EXPECT(strstr(PRINTED(ucp_mem_print_info("32768", me.context, stream)), "32"));
    close_node();
}

SCENARIOS = {
    {"query_library", library, LOOP},
    {"query_context", context, EVERY},
    {"query_context_text", context_text, SHM | TCP, .alone = true},
    {"query_worker", worker, EVERY},
    {"query_network_only_address", network_only_address, SHM_TCP},
    {"query_endpoint", endpoint, EVERY | SHM_TCP, UCP_ERR_HANDLING_MODE_NONE},
    /* openucx/ucx#8477: asking for error handling must not cost shared memory. */
    {"query_endpoint_peer_mode", endpoint, SHM_TCP, UCP_ERR_HANDLING_MODE_PEER},
    {"query_request", request, LOOP},
};
REGISTER;
