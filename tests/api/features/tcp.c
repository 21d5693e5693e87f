/* TCP between two hosts: which interfaces, address families and ports are used. */
#include "network.h"
#include "peer.h"

static void send_bulk(void)
{
    for (int i = 0; i < 4; i++)
        (rank == 0 ? send_payload : recv_payload)(8 * MIB, i);
}

static void striping(int unused)
{
    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    send_bulk();
    if (rank == 1)
        CHECK(rail_bytes(0) > 6 * MIB && rail_bytes(1) > 6 * MIB,
              "the links carried %zu and %zu KiB", rail_bytes(0) / KIB, rail_bytes(1) / KIB);
    finish();
}

static void chosen_device(int rail)
{
    live_on_own_host();
    setenv("UCX_NET_DEVICES", rail ? "rail1" : "rail0", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    EXPECT(rail_bytes(rail) > MIB && rail_bytes(!rail) < 8 * KIB); /* the kernel's own chatter */
    finish();
}

static void only_ipv6(int unused)
{
    live_on_own_host();
    shell("set -e; for i in 0 1; do ip -4 address flush dev rail$i; "
          "ip address add fd77:$i::%d/64 dev rail$i nodad; done",
          rank + 1);
    barrier();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    send_bulk();
    finish();
}

/* openucx/ucx#9383 and #10733 */
static void unroutable_interface(int unused)
{
    live_on_own_host();
    barrier();
    double began = now();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    CHECK(now() - began < 2.5, "waited %.1f s, as if for the interface to time out", now() - began);
    send_bulk();
    finish();
}

/* Shared memory is allowed, but the peer is out of its reach. */
static void falls_back_between_hosts(int unused)
{
    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    EXPECT(strcmp(transport_of(me.ep), "tcp") == 0 && rail_bytes(0) + rail_bytes(1) > MIB);
    finish();
}

/* A firewall on each host lets connections in only on the ports of the range. */
static void port_range(int unused)
{
    live_on_own_host();
    shell(
        "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
        "add rule inet wall in tcp flags & (syn|ack) == syn tcp dport != 20000-20009 drop'");
    setenv("UCX_TCP_PORT_RANGE", "20000-20009", 1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    finish();
}

/* Small sends may share system calls, but must leave even if progress is never called again. */
static void burst_leaves_unaided(int unused)
{
    enum { BURST = 20 };
    atomic_long *arrived = &board->value[0];
    struct op ops[BURST];

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    for (int i = 0; i < BURST; i++) {
        if (rank == 0)
            tag_send(&ops[i], filled(8, i), 8, i);
        else
            recv_payload(8, i);
    }
    if (rank == 1)
        *arrived = true;
    ASLEEP_UNTIL(*arrived);
    for (int i = 0; rank == 0 && i < BURST; i++)
        COMPLETE(&ops[i]);
    finish();
}

SCENARIOS = {
    {"tcp_striping", striping, TCP, .overlaps = true, .before = build_slow_network},
    {"tcp_first_device", chosen_device, TCP, 0, .overlaps = true, .before = build_network},
    {"tcp_second_device", chosen_device, TCP, 1, .overlaps = true, .before = build_network},
    {"tcp_only_ipv6", only_ipv6, TCP, .overlaps = true, .before = build_network},
    {"tcp_port_range", port_range, TCP, .overlaps = true, .before = build_network},
    {"tcp_between_hosts", falls_back_between_hosts, SHM_TCP, .before = build_network},
    {"tcp_stray_interface", unroutable_interface, TCP, false, .before = build_network_with_strays},
    {"tcp_stray_same_address", unroutable_interface, TCP, true,
     .before = build_network_with_strays},
    {"tcp_burst_leaves_unaided", burst_leaves_unaided, TCP},
};
REGISTER;
