#include "network.h"

#include <fcntl.h>
#include <sched.h>

static int hosts[RANKS];

void enter_host(int host)
{
    SETUP(setns(hosts[host], CLONE_NEWNET) == 0);
}

void live_on_own_host(void)
{
    enter_host(rank);
    mount_fresh("sysfs", "/sys", NULL);
}

static void make_hosts(void)
{
    for (int host = 0; host < RANKS; host++) {
        SETUP(unshare(CLONE_NEWNET) == 0);
        SETUP((hosts[host] = open("/proc/self/ns/net", O_RDONLY)) >= 0);
    }
}

static void join_hosts(void)
{
    enter_host(1);
    for (int rail = 0; rail < RAILS; rail++)
        shell("ip link add name rail%d type veth peer name rail%d netns /proc/self/fd/%d", rail,
              rail, hosts[0]);
    for (int host = 0; host < RANKS; host++) {
        enter_host(host);
        shell("set -e; ip link set lo up; for i in 0 1; do "
              "ip address add 10.77.$i.%d/24 dev rail$i; ip link set rail$i up; done",
              host + 1);
    }
    for (int host = 0; host < RANKS; host++) { /* the carrier can take a second to show */
        enter_host(host);
        shell("until [ $(ip -o link show | grep -c 'rail.*state UP') = 2 ]; do sleep 0.05; done");
    }
}

void build_network(int unused)
{
    make_hosts();
    join_hosts();
    setenv("UCX_NET_DEVICES", "rail0,rail1", 1);
}

void build_slow_network(int unused)
{
    build_network(0);
    for (int host = 0; host < RANKS; host++) {
        enter_host(host);
        shell("set -e; for i in 0 1; do "
              "tc qdisc add dev rail$i root tbf rate 200mbit burst 128k limit 4m; done");
    }
}

void build_network_with_strays(int same_address)
{
    make_hosts();
    for (int host = 0; host < RANKS; host++) {
        enter_host(host);
        shell(
            "set -e; ip link add name stray type veth peer name dead_end; "
            "ip address add 10.1.0.%d/24 dev stray; ip link set stray up; ip link set dead_end up",
            same_address ? 1 : host + 1);
    }
    join_hosts();
}

size_t rail_bytes(int rail)
{
    FILE *table = fopen("/proc/thread-self/net/dev", "r");
    size_t received[RAILS] = {0}, bytes;
    char line[512];
    unsigned index;

    SETUP(table != NULL);
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, " rail%u: %zu", &index, &bytes) == 2 && index < RAILS)
            received[index] = bytes;
    }
    fclose(table);
    return received[rail];
}

/* Packets are dropped on input at both ends: a drop on output is reported to the sender. */
void cut_rail(int rail, enum cut how)
{
    for (int host = how == CARRIER_LOSS; host < RANKS; host++) {
        enter_host(host);
        if (how == CARRIER_LOSS)
            shell("ip link set rail%d down", rail);
        else
            shell("nft 'add table inet cut%1$d; add chain inet cut%1$d in { type filter hook input "
                  "priority 0; }; add rule inet cut%1$d in iifname rail%1$d drop'",
                  rail);
    }
}

void repair_rail(int rail, enum cut how)
{
    for (int host = how == CARRIER_LOSS; host < RANKS; host++) {
        enter_host(host);
        if (how == CARRIER_LOSS)
            shell("ip link set rail%d up", rail);
        else
            shell("nft delete table inet cut%d", rail);
    }
}
