/* Which ports are used, and how fast. */
#include "fabric.h"
#include "log.h"

static char *context_text(void)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    ucp_context_print_info(me.context, stream);
    fclose(stream);
    return text;
}

static void choice(int unused)
{
    static const char *const names[] = {"rc", "rc_verbs", "ib", "all"};
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};

    if (!getenv("IN_GUEST"))
        skip("it needs the guest's devices");
    setenv("UCX_NET_DEVICES", "rxe1:1", 1);
    for (size_t i = 0; i < COUNT(names); i++) {
        setenv("UCX_TLS", names[i], 1);
        open_plain_node();
        char *text = context_text();
        EXPECT(strstr(text, "rc_verbs/rxe1:1") && !strstr(text, "rxe0"));
        close_node();
    }
    setenv("UCX_TLS", "rc", 1);
    setenv("UCX_IB_GID_INDEX", "200", 1);
    watch_log();
    STATUS_IS(UCS_ERR_NO_DEVICE, ucp_init(&params, NULL, &me.context));
    EXPECT(strstr(take_log(), "UCX_IB_GID_INDEX"));
    unsetenv("UCX_IB_GID_INDEX");
    setenv("UCX_IB_PKEY", "0x8005", 1);
    STATUS_IS(UCS_ERR_NO_DEVICE, ucp_init(&params, NULL, &me.context));
    EXPECT(strstr(take_log(), "UCX_IB_PKEY"));
}

/* The guest's firewall counts the packets that bear the class. */
static void marked_packets(int unused)
{
    use_the_switch(1);
    setenv("UCX_IB_GID_INDEX", "1", 1);
    setenv("UCX_IB_PKEY", "0xffff", 1);
    setenv("UCX_IB_SL", "3", 1);
    setenv("UCX_IB_TRAFFIC_CLASS", "104", 1);
    if (rank == 0)
        shell("nft 'table ip marks { chain in { type filter hook input priority 0; "
              "udp dport 4791 ip dscp 26 counter; }; }'");
    barrier();
    start(UCP_ERR_HANDLING_MODE_PEER);
    (rank == 0 ? send_payload : recv_payload)(MIB, 1);
    if (rank == 0)
        shell("nft list table ip marks | grep -E 'packets [0-9]{3}' && nft delete table ip marks");
    finish();
}

static void set_mtu(int bytes)
{
    if (getenv("IN_GUEST"))
        shell("ip link set rail2 mtu %d", bytes);
}

static void restore_mtu(int unused)
{
    set_mtu(4200);
}

static void smaller_mtu(int unused)
{
    use_the_switch(1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    long before = counter("rxe2", "rcvd_pkts");
    barrier();
    (rank == 0 ? send_payload : recv_payload)(256 * KIB, 1);
    EXPECT(counter("rxe2", "rcvd_pkts") - before >= 256);
    finish();
}

/* Anyone on the fabric can send to the queue pair on which a worker takes its calls. */
static void long_datagram(int unused)
{
    if (!getenv("IN_GUEST"))
        skip("it needs the guest's devices");
    open_plain_node();
    shell("$SEND_DATAGRAM 2000 $(rdma resource show qp | "
          "sed -n 's/.* lqpn \\([0-9]*\\) .*type UD .* pid %d .*/\\1/p')", getpid());
    swap_addresses();
    connect_peer();
    (rank == 0 ? send_payload : recv_payload)(8, 1);
    finish();
}

/* tests/verbs/run hides libibverbs for this one. */
static void missing_library(int unused)
{
    setenv("UCX_TLS", "rc,tcp", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    (rank == 0 ? send_payload : recv_payload)(100 * KIB, 1);
    EXPECT(lanes_of("tcp") > 0 && lanes_of("rc_verbs") == 0);
    finish();
}

static void pass(void *buffer, size_t size, int from)
{
    struct op op;

    if (rank == from)
        tag_send(&op, buffer, size, 1);
    else
        tag_recv(&op, buffer, size, 1, EXACT);
    while (!op.done)
        ucp_worker_progress(me.worker);
    COMPLETE(&op);
}

#define IS_LAST (board->value[0])

/* Half the time of a round trip. The rounds double until a series takes long enough. */
static double one_way(void *buffer, size_t size)
{
    for (long rounds = 1;; rounds *= 2) {
        double started = now();

        for (long round = 0; round < rounds; round++) {
            pass(buffer, size, 0);
            pass(buffer, size, 1);
        }
        double seconds = now() - started;
        if (rank == 0)
            IS_LAST = seconds > (getenv("IN_GUEST") ? 0.05 : 1);
        barrier();
        bool is_last = IS_LAST;
        barrier();
        if (is_last)
            return seconds / rounds / 2;
    }
}

static void speed(int unused)
{
    const size_t size = 4 * MIB;
    void *buffer = filled(size, rank);

    start(UCP_ERR_HANDLING_MODE_NONE);
    pass(buffer, size, 0);
    double latency = one_way(buffer, 8), transfer = one_way(buffer, size);
    verify(buffer, size, 0);
    if (rank == 0)
        note("8 bytes in %.2f us, 4 MiB at %.0f MB/s", latency * 1e6, size / transfer / 1e6);
    finish();
}

SCENARIOS = {
    {"choice_of_ports", choice, RC, .alone = true},
    {"traffic_class", marked_packets, RC},
    {"smaller_mtu", smaller_mtu, RC, 1500, .before = set_mtu, .after = restore_mtu},
    {"long_datagram", long_datagram, RC},
    {"missing_library", missing_library, SHM_TCP},
    {"speed", speed, RC, .timeout_s = 120},
};
REGISTER;
